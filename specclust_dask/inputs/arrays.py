"""Users' arrays as sources: NumPy, SciPy sparse, Dask and Zarr."""

import os
from typing import Any

import numpy as np

from specclust_dask.blocks.layout import spans
from specclust_dask.errors import InputError
from specclust_dask.inputs.source import MemorySource, SlicedSource, Source
from specclust_dask.runtime.executor import Executor
from specclust_dask.runtime.tasks import Blocks

MAX_ROWS = 2_000_000_000  # nodes are numbered in 32 bits
_SMALL_CHUNK_VALUES = 2**20


def comes_from(value: Any, package: str) -> bool:
    """Tells a type without importing its package."""
    return any(kind.__module__.partition(".")[0] == package for kind in type(value).__mro__)


def as_source(array: Any) -> Source:
    if comes_from(array, "dask"):
        stored = _finely_chunked_zarr(array)
        return DaskSource(array) if stored is None else as_source(stored)
    if comes_from(array, "zarr"):
        folder = getattr(array.store, "root", None)  # only a local store has one
        return SlicedSource(array, folder and os.fspath(folder))
    if hasattr(array, "tocsr"):
        return MemorySource(_as_csr(array) if array.ndim == 2 else array.toarray())
    if np.ma.is_masked(array):
        array = array.astype(float).filled(np.nan)
    values = np.asarray(array)
    return MemorySource(values.astype(np.float64) if values.dtype == object else values)


def _finely_chunked_zarr(array: Any) -> Any:
    """The store behind an untouched `from_zarr`, if a task per chunk would cost more than it."""
    is_fine = np.prod(array.chunksize) < _SMALL_CHUNK_VALUES
    if is_fine and array.name.startswith("from-zarr-") and len(array.dask.layers) == 2:
        key = f"original-{array.name}"
        stored = array.dask.layers.get(key, {}).get(key)
        if comes_from(stored, "zarr") and stored.shape == array.shape:
            return stored
    return None


def is_sparse(array: Any) -> bool:
    return hasattr(getattr(array, "_meta", array), "tocsr")


def open_array(array: Any) -> Source:
    """A matrix of real numbers, refused at once if it is anything else."""
    if comes_from(array, "dask") and not hasattr(array, "chunks"):
        array = array.to_dask_array(lengths=True)
    source = as_source(array)
    shape = source.shape
    dtype = np.dtype((source.values if isinstance(source, MemorySource) else array).dtype)
    if dtype.kind == "c":
        raise InputError("Complex data not supported: the input must hold real numbers")
    if dtype.kind not in "biuf":
        raise InputError(f"the input must hold numbers, not {dtype}")
    if len(shape) != 2:
        hint = (
            ". Reshape your data with reshape(-1, 1) if it is one column" if len(shape) == 1 else ""
        )
        raise InputError(f"the input must be 2-D, rows by columns, but its shape is {shape}{hint}")
    if shape[0] == 0:
        raise InputError("the input has no rows")
    if shape[1] == 0:
        raise InputError(
            f"the input has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )
    if shape[0] > MAX_ROWS:
        raise InputError(f"the input has {shape[0]:,} rows; the limit is {MAX_ROWS:,}")
    return source


class DaskSource(Source):
    """A Dask array of dense or sparse chunks, cut any way."""

    def __init__(self, array: Any) -> None:
        self.is_sparse = is_sparse(array)
        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()
        self.array, self.shape = array, tuple(map(int, array.shape))

    @property
    def values_per_row(self) -> float:
        # How full sparse chunks are is unknown until they are computed.
        return min(super().values_per_row, 200) if self.is_sparse else super().values_per_row

    def blocks(self, executor: Executor, bounds: np.ndarray) -> Blocks:
        import dask

        chunks = self.array.to_delayed().reshape(self.array.numblocks[0], -1)
        cuts = np.cumsum([0, *self.array.chunks[0]])
        blocks = []
        for span in spans(bounds):
            overlap = np.minimum(cuts[1:], span.stop) > np.maximum(cuts[:-1], span.start)
            used = np.flatnonzero(overlap)
            rows = [(max(span.start - cuts[i], 0), span.stop - cuts[i]) for i in used]
            blocks.append(dask.delayed(_join_chunks)(chunks[used].tolist(), rows))
        return executor.adopt(blocks)


def _join_chunks(grid: list[list[Any]], rows: list[tuple[int, int]]) -> Any:
    sparse = is_sparse(grid[0][0])
    convert = _as_csr if sparse else np.asarray
    parts = [
        [convert(c)[slice(*kept)] for c in line] for line, kept in zip(grid, rows, strict=True)
    ]
    if sparse:
        import scipy.sparse as sp

        return sp.block_array(parts, format="csr")
    return np.concatenate([np.hstack(line) if len(line) > 1 else line[0] for line in parts])


def _as_csr(matrix: Any) -> Any:
    import scipy.sparse as sp

    return sp.csr_array(matrix)
