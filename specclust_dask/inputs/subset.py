"""Some rows of a source, read without touching the blocks that hold none of them."""

from typing import Any

import numpy as np

from specclust_dask.blocks.layout import block_of, spans
from specclust_dask.blocks.reduce import stack
from specclust_dask.inputs.source import MemorySource, Source
from specclust_dask.runtime.executor import Executor
from specclust_dask.runtime.tasks import Blocks

# How a true-or-false column that chooses a subset may be spelt, in lower case.
YES, NO = ("true", "yes", "y", "t", "1", "1.0"), ("false", "no", "n", "f", "0", "0.0", "", "na")


class Subset(Source):
    """The sorted `rows` of `whole`; of a `square` matrix, the same columns too."""

    def __init__(self, whole: Source, rows: np.ndarray, square: bool = False) -> None:
        self.whole, self.rows, self.square = whole, rows, square
        self.shape = (len(rows), len(rows)) if square else (len(rows), *whole.shape[1:])
        self.in_memory = whole.in_memory

    @property
    def values_per_row(self) -> float:
        return self.whole.values_per_row

    def blocks(self, executor: Executor, bounds: np.ndarray) -> Blocks:
        columns = self.rows if self.square else None
        if isinstance(self.whole, MemorySource):
            chosen = _pick(self.whole.values, self.rows, columns)
            return MemorySource(chosen).blocks(executor, bounds)
        # A run of rows lies in one block of the whole and in one block of the subset.
        runs = np.union1d(bounds, np.searchsorted(self.rows, self.whole.bounds()))
        starts, stops = self.rows[runs[:-1]], self.rows[runs[1:] - 1] + 1
        cuts = np.unique(np.r_[0, starts, stops, self.whole.shape[0]])
        stretches = self.whole.blocks(executor, cuts)
        shared = executor.put(columns) if self.square else None
        pieces = [
            stretches[stretch].then(_pick, self.rows[run] - start, shared)
            for stretch, run, start in zip(block_of(starts, cuts), spans(runs), starts, strict=True)
        ]
        groups = (Blocks(pieces[group]) for group in spans(np.searchsorted(runs, bounds)))
        return Blocks(executor.task(stack, group, place=group[0].node.place) for group in groups)


def _pick(block: Any, rows: np.ndarray, columns: np.ndarray | None) -> Any:
    return block[rows] if columns is None else block[rows][:, columns]
