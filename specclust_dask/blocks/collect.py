"""Blocks as the arrays that users get."""

from typing import Any, TypeVar

import numpy as np

from specclust_dask.blocks.reduce import stack
from specclust_dask.runtime.archive import map_leaves
from specclust_dask.runtime.checkpoints import refs_in
from specclust_dask.runtime.executor import Executor
from specclust_dask.runtime.tasks import Blocks, Ref

T = TypeVar("T")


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


def fetch(tree: T) -> T:
    """A record with handles, as one whose values are all in this process."""
    refs, here = refs_in(tree), Executor()
    local = dict(zip(refs, map(here.put, refs[0].executor.gather(refs)), strict=True))

    def replace(handle: Ref | Blocks) -> Ref | Blocks:
        return (
            Blocks(map(local.__getitem__, handle)) if isinstance(handle, Blocks) else local[handle]
        )

    return map_leaves(replace, tree, (Ref, Blocks))


def dense(block: Any) -> np.ndarray:
    return block.toarray() if hasattr(block, "toarray") else np.asarray(block)


def _no_rows(block: Any) -> Any:
    return block[:0].copy()
