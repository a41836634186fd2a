"""The commands that print a table: `choose-k` and `sweep-neighbors`."""

import os
from collections.abc import Callable
from typing import Any

import click

from specclust_dask.cli import session
from specclust_dask.cli.clustering import data_key
from specclust_dask.cli.job import Job
from specclust_dask.comparisons import Table, compare_k, compare_neighbors
from specclust_dask.errors import InputError
from specclust_dask.inputs.dataset import Dataset
from specclust_dask.outputs.labels_csv import write_columns
from specclust_dask.outputs.store_folder import as_json
from specclust_dask.runtime import storage
from specclust_dask.runtime.run import Run


def choose_k(job: Job, counts: list[int], labels_path: str | None, json: bool) -> None:
    if labels_path and storage.exists(labels_path):
        raise InputError(f"{labels_path} exists already")
    folder = os.path.dirname(storage.absolute(labels_path or "."))
    if not storage.is_url(folder) and not os.path.isdir(folder):
        raise InputError(f"the folder {folder} does not exist")

    def work(dataset: Dataset, run: Run) -> Table:
        table, labels, bounds = compare_k(dataset, job.settings, run, counts)
        if labels_path:
            columns = {f"k{count}": blocks for count, blocks in labels.items()}
            with storage.replacing(labels_path, 0o666) as file:
                write_columns(columns, bounds, dataset, file)
        return table

    table = _compare(job, work, json)
    if not json:
        ranked = sorted((row["rank"], row["k"]) for row in table if row["rank"])
        if ranked and table[0]["clear_structure"]:
            click.echo(f"Best first: k = {', '.join(str(k) for _, k in ranked[:3])}")
        else:
            click.echo("No number of clusters in this range stands out.")


def sweep_neighbors(job: Job, counts: list[int], json: bool) -> None:
    _compare(job, lambda dataset, run: compare_neighbors(dataset, job.settings, run, counts), json)


def _compare(job: Job, work: Callable[[Dataset, Run], Table], json: bool) -> Table:
    session.start_logging()
    dataset = session.open_checked(job)
    with session.running(job, dataset, data_key(job) if job.scratch else "") as run:
        table = run.retrying(lambda: work(dataset, run))
    click.echo(as_json(table) if json else _aligned(table))
    return table


def _aligned(table: Table) -> str:
    def text(value: Any) -> str:
        return "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)

    names = [name for name in table[0] if name != "clear_structure"]
    rows = [names, *([text(row.get(name)) for name in names] for row in table)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)
