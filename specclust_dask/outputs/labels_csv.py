"""Writes labels.csv: a line per row, one block at a time."""

import csv
import os
import re
from typing import Any

from specclust_dask.blocks.layout import spans
from specclust_dask.inputs.dataset import Dataset
from specclust_dask.inputs.source import MemorySource
from specclust_dask.outputs.result import Result

# A spreadsheet would run these as formulas. A plain negative number is harmless.
_FORMULA = re.compile(r"(?!-\d+$)(\s*[=+\-@＝＋－＠]|[\t\r\n])")
# Where a spreadsheet splits lines at semicolons or tabs, a formula could start there too.
_INNER_FORMULA = re.compile(r'([;\t\r\n][ "]*)(?=[=+\-@])')


def as_spreadsheet_text(name: str) -> str:
    """The name, with an apostrophe before anything that a spreadsheet would run."""
    name = _INNER_FORMULA.sub(r"\1'", name)
    return f"'{name}" if _FORMULA.match(name) else name


def write_labels_csv(result: Result, dataset: Dataset, path: str | os.PathLike[str]) -> None:
    """`id,cluster,confidence` in input order. Rows without names are numbered from 1."""
    executor, source = result.labels.executor, dataset.row_names
    stored = None
    if source is not None and not isinstance(source, MemorySource):
        stored = source.blocks(executor, result.bounds)
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["id", "cluster", "confidence"])
        for block, span in enumerate(spans(result.bounds)):
            labels, confidence = executor.gather([result.labels[block], result.confidence[block]])
            names: Any = range(span.start + 1, span.stop + 1)
            if stored is not None:
                names = stored[block].get()
            elif isinstance(source, MemorySource):
                names = source.values[span]
            ids = (as_spreadsheet_text(str(name)) for name in names)
            rounded = confidence.astype(float).round(4).tolist()
            writer.writerows(zip(ids, labels.tolist(), rounded, strict=True))
