"""Rows that tasks can read: the one shape every input takes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from specclust_dask.blocks.exchange import Mailbox, exchange
from specclust_dask.blocks.layout import block_bounds, block_of, spans
from specclust_dask.blocks.reduce import stack
from specclust_dask.errors import InputError
from specclust_dask.runtime import storage, workers
from specclust_dask.runtime.executor import Executor
from specclust_dask.runtime.tasks import Blocks


class Source(ABC):
    """A matrix or a column. Its blocks are NumPy arrays, or SciPy CSR arrays if it is sparse."""

    shape: tuple[int, ...]
    in_memory: bool = False  # the caller holds it, and wants NumPy results

    @property
    def values_per_row(self) -> float:
        """Stored values in an average row, which sizes the blocks."""
        return float(np.prod(self.shape[1:]))

    def bounds(self, block_rows: int | None = None) -> np.ndarray:
        return block_bounds(self.shape[0], self.values_per_row, block_rows)

    @abstractmethod
    def blocks(self, executor: Executor, bounds: np.ndarray) -> Blocks:
        """The rows, cut at `bounds`."""

    def read(self, executor: Executor) -> Any:
        """All rows, in this process."""
        return stack(self.blocks(executor, self.bounds()).get())


class MemorySource(Source):
    """A NumPy array or a SciPy CSR array."""

    in_memory = True

    def __init__(self, values: Any) -> None:
        self.values, self.shape = values, values.shape

    @property
    def values_per_row(self) -> float:
        return self.values.size / max(self.shape[0], 1)

    def blocks(self, executor: Executor, bounds: np.ndarray) -> Blocks:
        if executor.client is not None:
            return executor.adopt(_published(executor.client, self.values, bounds))
        return Blocks(executor.put(self.values[span]) for span in spans(bounds))


def _published(client: Any, values: Any, bounds: np.ndarray) -> list[Any]:
    """Sends the rows straight to the workers: inside a graph, the scheduler would keep them."""
    import dask

    parts = [values[span] for span in spans(bounds)]
    return [dask.delayed(future) for future in client.scatter(parts, hash=False)]


class SlicedSource(Source):
    """A stored array that each task slices for itself. Every worker must find its `path`."""

    def __init__(self, array: Any, path: str | None = None) -> None:
        self.array, self.path, self.shape = array, path, tuple(array.shape)

    def blocks(self, executor: Executor, bounds: np.ndarray) -> Blocks:
        # Zarr reads chunks that it cannot find as zeros, without an error.
        elsewhere = not workers.in_this_process(executor.client)
        if self.path and elsewhere and not workers.all_find(executor.client, self.path):
            shown = storage.redact(self.path)
            raise InputError(f"{shown} must be on storage that every worker sees")
        return executor.map(_read, self.array, spans(bounds))


def _read(array: Any, span: slice) -> Any:
    return array[span]


@dataclass
class BlockSource(Source):
    """Blocks that tasks have produced, cut at `cuts`."""

    parts: Blocks
    cuts: np.ndarray
    shape: tuple[int, ...]
    stored_per_row: float | None = None  # for sparse blocks

    @property
    def values_per_row(self) -> float:
        return self.stored_per_row or super().values_per_row

    def blocks(self, executor: Executor, bounds: np.ndarray) -> Blocks:
        if np.array_equal(bounds, self.cuts):
            return self.parts
        outboxes = self.parts.map(_recut, spans(self.cuts), bounds)
        return exchange(outboxes, _join, count=len(bounds) - 1)


def _recut(block: Any, span: slice, bounds: np.ndarray) -> Mailbox:
    first, last = block_of(np.array([span.start, span.stop - 1]), bounds)
    local = np.clip(bounds - span.start, 0, None)
    return {target: block[local[target] : local[target + 1]] for target in range(first, last + 1)}


def _join(inbox: Mailbox) -> Any:
    return stack(list(inbox.values()))
