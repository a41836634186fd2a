"""The commands that leave a result folder: `run` and `predict`."""

import sys
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import click

from specclust_dask import __version__
from specclust_dask.cli import plan, session
from specclust_dask.cli.job import Job
from specclust_dask.inputs.dataset import Dataset
from specclust_dask.inputs.fingerprint import fingerprint
from specclust_dask.inputs.open import is_folder
from specclust_dask.outputs import store_folder as names
from specclust_dask.outputs.result import Result
from specclust_dask.outputs.store_folder import ResultFolder, job_key
from specclust_dask.runtime import storage
from specclust_dask.runtime.checkpoints import digest
from specclust_dask.runtime.run import Run

_LIBRARIES = ("dask", "distributed", "numpy", "scipy", "numba", "zarr")


def data_key(job: Job) -> str:
    """Changes with the rows and columns that the job clusters."""
    options = asdict(job.options)
    # A table loses that column as a feature; in AnnData it never is one.
    if all(path.lower().endswith(".h5ad") or is_folder(path) for path in job.inputs):
        options["compare_with"] = None
    return digest(fingerprint(job.inputs, skip=[job.out, job.scratch]), options)


def _facts(job: Job, data: str) -> tuple[Any, ...]:
    return data, asdict(job.settings)


def _extras(job: Job) -> dict[str, Any]:
    """What the job adds to a result without changing it. Asking for more needs no --overwrite."""
    wanted = {
        names.REPORT: job.report and (job.options.compare_with or True),
        names.MODEL: job.save_model,
        names.GRAPH: job.save_graph,
        "write_back": job.write_back and job.key_added,
    }
    return {name: value for name, value in wanted.items() if value}


def dry_run(job: Job) -> None:
    dataset, folder = session.open_checked(job), ResultFolder(job.out, job.inputs)
    facts = _facts(job, data_key(job))
    finished = folder.has(facts, _extras(job))
    if not finished:
        folder.check(job_key(facts), _files(job, dataset), job.overwrite)
    estimate = plan.make_plan(dataset, job)
    resources = None if job.cluster.scheduler else job.cluster.resources()
    click.echo(storage.redact(plan.describe(estimate, job, resources)))
    if finished:
        click.echo("This job is already finished.")
    elif resources:
        plan.refuse_if_too_large(estimate, job, resources)


def cluster(job: Job) -> None:
    data = data_key(job)

    def work(dataset: Dataset, run: Run, folder: ResultFolder) -> dict[str, Any]:
        from specclust_dask.pipeline import Pipeline

        pipeline = Pipeline(dataset, job.settings, run)
        result = pipeline.cluster()

        def write() -> None:
            if job.save_model:
                from specclust_dask.outputs.model import save_model
                from specclust_dask.prediction import make_model

                save_model(make_model(pipeline), folder.staged(names.MODEL))
            if job.save_graph:
                from specclust_dask.outputs.network import write_network

                with folder.local_file(names.GRAPH) as path:
                    write_network(pipeline.graph.export(), dataset, run.executor, path)
            _write_rows(result, dataset, folder)

        run.stage("write", {}, write, save=False)
        summary = _summary(job, result, run, asdict(job.settings))
        if job.report:
            run.stage("report", {}, lambda: _report(result, dataset, summary, run, folder), False)
        if job.write_back:
            from specclust_dask.outputs.write_back import write_back

            write_back(
                job.inputs[0], result, dataset, job.options, job.key_added, summary["parameters"]
            )
            summary["job"] = [job_key(_facts(job, data_key(job)))]  # we changed the input
        return summary

    _produce(job, _facts(job, data), session.open_checked, work, data)


def predict(model_path: str, job: Job) -> None:
    from specclust_dask import prediction
    from specclust_dask.outputs.model import load_model

    path = storage.absolute(model_path)
    if is_folder(path):
        path = f"{path}/{names.MODEL}"
    model = load_model(path)
    job = replace(job, settings=model.settings)

    def work(dataset: Dataset, run: Run, folder: ResultFolder) -> dict[str, Any]:
        result = prediction.predict(model, dataset, run)
        run.stage("write", {}, lambda: _write_rows(result, dataset, folder), save=False)
        return _summary(job, result, run, asdict(model.settings)) | {"model": storage.redact(path)}

    _produce(job, (fingerprint([path]), data_key(job)), session.open_dataset, work, model=path)


def _produce(
    job: Job,
    facts: tuple[Any, ...],
    open_dataset: Callable[[Job], Dataset],
    work: Callable[[Dataset, Run, ResultFolder], dict[str, Any]],
    data: str = "",
    model: str | None = None,
) -> None:
    """Fills the job's folder with `work`, unless it holds that result already."""
    start = time.monotonic()
    session.start_logging()
    folder = ResultFolder(job.out, [*job.inputs, *filter(None, [model])])
    if folder.has(facts, _extras(job)):
        click.echo(f"This job is already finished: {storage.redact(job.out)}")
        return
    dataset = open_dataset(job)
    identity, files = job_key(facts), _files(job, dataset)
    with (
        folder.writing(identity, files, job.overwrite),
        session.running(job, dataset, data, plan=model is None) as run,
    ):
        summary = run.retrying(lambda: work(dataset, run, folder))
        summary["stage_seconds"] = summary["diagnostics"]["stage_seconds"] = run.stage_seconds
        summary["seconds"] = time.monotonic() - start
        folder.publish(summary, [identity, *summary.pop("job", [])], files, _extras(job))
    click.echo(_closing_words(summary, job, files))


def _files(job: Job, dataset: Dataset) -> list[str]:
    csv = [names.LABELS] if _has_csv(dataset) else []
    return [names.ARRAYS, *csv, *(name for name in _extras(job) if name != "write_back")]


def _has_csv(dataset: Dataset) -> bool:
    return dataset.row_names is not None or dataset.kind == "table"


def _write_rows(result: Result, dataset: Dataset, folder: ResultFolder) -> None:
    from specclust_dask.outputs.store import write_arrays

    write_arrays(result, folder.staged(names.ARRAYS))
    if _has_csv(dataset):
        from specclust_dask.outputs.labels_csv import write_labels_csv

        with folder.local_file(names.LABELS) as path:
            write_labels_csv(result, dataset, path)


def _report(
    result: Result, dataset: Dataset, summary: dict[str, Any], run: Run, folder: ResultFolder
) -> None:
    from specclust_dask.outputs.report import write_report

    with folder.local_file(names.REPORT) as path:
        write_report(result, dataset, summary, run, path)


def _summary(job: Job, result: Result, run: Run, parameters: dict[str, Any]) -> dict[str, Any]:
    from importlib.metadata import version

    threads = run.executor.client.nthreads()
    return {
        "inputs": [storage.redact(path) for path in job.inputs],
        "input_options": asdict(job.options),
        "parameters": parameters,
        "n_rows": int(result.bounds[-1]),
        "n_clusters": result.n_clusters,
        "eigenvalues": result.eigenvalues,
        "versions": {"specclust_dask": __version__, "python": sys.version.split()[0]}
        | {name: version(name) for name in _LIBRARIES},
        "cluster": {"kind": job.cluster.kind, "workers": len(threads)}
        | {"threads": sum(threads.values())},
        "stage_seconds": dict(run.stage_seconds),
        "resumed_stages": run.timeline.resumed,
        "diagnostics": dict(result.diagnostics),
    }


def _closing_words(summary: dict[str, Any], job: Job, files: list[str]) -> str:
    figures, count = summary["diagnostics"], summary["n_clusters"]
    lines = [
        f"{summary['n_rows']:,} rows in {count:,} cluster{'s' * (count != 1)},"
        f" in {summary['seconds']:.1f} s."
    ]
    if sizes := figures.get("cluster_sizes"):
        more = f", and {len(sizes) - 10} more" if len(sizes) > 10 else ""
        lines.append(f"Sizes: {', '.join(map(str, sizes[:10]))}{more}")
    if figures.get("recall") is not None:
        lines.append(f"Neighbour recall: {figures['recall']:.2f}")
    lines.append(f"Wrote {', '.join([*files, names.SUMMARY])} in {storage.redact(job.out)}")
    if job.write_back:
        lines.append(f"Added {job.key_added!r} to {storage.redact(job.inputs[0])}")
    return "\n".join(lines)
