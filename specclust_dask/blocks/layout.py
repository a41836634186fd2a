"""How rows are cut into blocks: from the shape of the data alone, never from the cluster."""

import itertools
import math

import numpy as np

from specclust_dask.runtime.tasks import Each

ONE_BLOCK_ROWS = 20_000
MAX_BLOCK_ROWS = 400_000
MAX_BLOCK_VALUES = 2**25  # 128 MiB of float32
_WORTHWHILE_VALUES = 5e6  # a smaller block costs Dask more than its work; a row counts at least 100
_USUAL_BLOCKS = 8  # enough for a few cores, and few enough for Dask's cost per task


def count_blocks(n_rows: int, values_per_row: float, block_rows: int | None = None) -> int:
    if block_rows is not None:
        return math.ceil(n_rows / block_rows)
    worth_splitting = math.ceil(n_rows * max(values_per_row, 100) / _WORTHWHILE_VALUES)
    for_cores = 1 if n_rows <= ONE_BLOCK_ROWS else min(max(worth_splitting, 2), _USUAL_BLOCKS)
    for_memory = math.ceil(max(n_rows / MAX_BLOCK_ROWS, n_rows * values_per_row / MAX_BLOCK_VALUES))
    count = min(max(for_cores, for_memory, 1), max(n_rows, 1))
    return count + count % 2 if 1 < count < n_rows else count


def block_bounds(n_rows: int, values_per_row: float, block_rows: int | None = None) -> np.ndarray:
    """The first row of each block, then `n_rows`."""
    count = count_blocks(n_rows, values_per_row, block_rows)
    return np.arange(count + 1) * n_rows // count


def bounds_of(sizes: list[int] | np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def spans(bounds: np.ndarray) -> Each:
    """Each block's rows as a slice, for `map`."""
    return Each(slice(int(start), int(stop)) for start, stop in itertools.pairwise(bounds))


def block_of(rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    return np.searchsorted(bounds, rows, side="right") - 1
