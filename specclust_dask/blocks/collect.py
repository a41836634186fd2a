"""Blocks as the arrays that users get."""

from typing import Any

import numpy as np

from specclust_dask.blocks.reduce import stack
from specclust_dask.runtime.tasks import Blocks


def collect(blocks: Blocks, bounds: np.ndarray, lazy: bool) -> Any:
    """One NumPy or SciPy array; or, if `lazy`, a Dask array that leaves the blocks in place."""
    if not lazy:
        return stack(blocks.get())
    import dask.array as da

    meta = blocks[0].then(_no_rows).get()
    parts = [
        da.from_delayed(blocks.executor.delayed(ref), (size, *meta.shape[1:]), meta=meta)
        for ref, size in zip(blocks, np.diff(bounds).tolist(), strict=True)
    ]
    return da.concatenate(parts)


def dense(block: Any) -> np.ndarray:
    return block.toarray() if hasattr(block, "toarray") else np.asarray(block)


def _no_rows(block: Any) -> Any:
    return block[:0].copy()
