"""Reductions over blocks in one fixed order, whichever workers hold them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from specclust_dask.blocks.layout import spans
from specclust_dask.blocks.random import generator
from specclust_dask.errors import InputError
from specclust_dask.runtime.tasks import Blocks, Each, Ref, light

_FAN_IN = 32


def combine(blocks: Blocks, function: Callable[[list[Any]], Any]) -> Ref:
    """Folds the blocks with an associative `function` of a list."""
    while True:
        groups = [blocks.refs[first : first + _FAN_IN] for first in range(0, len(blocks), _FAN_IN)]
        blocks = Blocks(
            blocks.executor.task(function, Blocks(group), place=group[0].node.place)
            for group in groups
        )
        if len(blocks) == 1:
            return blocks[0]


@light
def add(parts: list[Any]) -> Any:
    if isinstance(parts[0], tuple):
        return tuple(add(list(items)) for items in zip(*parts, strict=True))
    return sum(parts[1:], parts[0])


@light
def stack(parts: list[Any]) -> Any:
    if isinstance(parts[0], tuple):
        return tuple(stack(list(items)) for items in zip(*parts, strict=True))
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    import scipy.sparse as sp

    return sp.vstack(parts, format="csr")


def total(blocks: Blocks) -> Ref:
    """The sum of numbers, arrays or tuples of them."""
    return combine(blocks, add)


def stacked(blocks: Blocks) -> Ref:
    """Arrays, or tuples of them, joined by rows."""
    return combine(blocks, stack)


def raise_first(problems: Blocks, preface: str = "") -> None:
    """Raises the first message that a block returned in place of None."""
    for problem in filter(None, problems.get()):
        raise InputError(preface + problem)


def sample_rows(n_rows: int, count: int, seed: int, purpose: str) -> np.ndarray:
    """Sorted row numbers: `count` of them, or all if there are no more."""
    if n_rows <= count:
        return np.arange(n_rows)
    return np.sort(generator(seed, purpose).choice(n_rows, count, replace=False, shuffle=False))


def rows_by_block(rows: np.ndarray, bounds: np.ndarray) -> Each:
    """Sorted row numbers as positions inside each block."""
    cuts = np.searchsorted(rows, bounds)
    return Each(rows[part] - start for part, start in zip(spans(cuts), bounds, strict=False))


def take(blocks: Blocks, bounds: np.ndarray, rows: np.ndarray) -> Ref:
    """A few rows, given by sorted row numbers, as one array."""
    return stacked(blocks.map(_take, rows_by_block(rows, bounds)))


def _take(block: Any, rows: np.ndarray) -> Any:
    return block[rows]
