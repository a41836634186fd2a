"""Writes labels as CSV: a line per row, one block at a time."""

import csv
import io
import os
import re
from typing import IO, Any

import numpy as np

from specclust_dask.blocks.layout import spans
from specclust_dask.inputs.dataset import Dataset
from specclust_dask.inputs.source import MemorySource
from specclust_dask.outputs.result import Result
from specclust_dask.runtime.tasks import Blocks

# A spreadsheet would run these as formulas. A plain negative number is harmless.
_FORMULA = re.compile(r"(?!-\d+$)(\s*[=+\-@＝＋－＠]|[\t\r\n])")
# Where a spreadsheet splits lines at semicolons or tabs, a formula could start there too.
_INNER_FORMULA = re.compile(r'([;\t\r\n][ "]*)(?=[=+\-@])')


def as_spreadsheet_text(name: str) -> str:
    """The name, with an apostrophe before anything that a spreadsheet would run."""
    name = _INNER_FORMULA.sub(r"\1'", name)
    return f"'{name}" if _FORMULA.match(name) else name


def write_labels_csv(result: Result, dataset: Dataset, path: str | os.PathLike[str]) -> None:
    with open(path, "wb") as file:
        columns = {"cluster": result.labels, "confidence": result.confidence}
        write_columns(columns, result.bounds, dataset, file)


def write_columns(
    columns: dict[str, Blocks], bounds: np.ndarray, dataset: Dataset, file: IO[bytes]
) -> None:
    """`id` and these columns, in input order. Rows without names are numbered from 1."""
    executor, source = next(iter(columns.values())).executor, dataset.row_names
    stored = None
    if source is not None and not isinstance(source, MemorySource):
        stored = source.blocks(executor, bounds)
    text = io.TextIOWrapper(file, "utf-8", newline="")
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["id", *columns])
    for block, span in enumerate(spans(bounds)):
        values = executor.gather([blocks[block] for blocks in columns.values()])
        names: Any = range(span.start + 1, span.stop + 1)
        if stored is not None:
            names = stored[block].get()
        elif isinstance(source, MemorySource):
            names = source.values[span]
        ids = (as_spreadsheet_text(str(name)) for name in names)
        writer.writerows(zip(ids, *map(_rounded, values), strict=True))
    text.detach()


def _rounded(values: np.ndarray) -> list[Any]:
    return (values.astype(float).round(4) if values.dtype.kind == "f" else values).tolist()
