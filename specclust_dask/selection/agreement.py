"""How well two labellings agree."""

import numpy as np

from specclust_dask.blocks.reduce import combine, stack
from specclust_dask.runtime.tasks import Blocks

Table = tuple[np.ndarray, np.ndarray]  # pairs of labels packed into one number, and their counts


def adjusted_rand(first: Blocks, second: Blocks) -> float:
    """The adjusted Rand index of two labellings in the same blocks. Noise, -1, is one cluster."""
    return rand_of_table(*cross_table(first.map(np.add, 1), second.map(np.add, 1)))


def cross_table(first: Blocks, second: Blocks) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair of labels that occurs, and how often."""
    pairs, counts = combine(first.map(_count_pairs, second), _add_tables).get()
    return pairs >> 32, pairs & 0xFFFFFFFF, counts


def rand_of_table(first: np.ndarray, second: np.ndarray, counts: np.ndarray) -> float:
    """The index when `counts[i]` rows have the labels `first[i]` and `second[i]`."""
    _, joint = _add_tables([(first.astype(np.int64) << 32 | second, counts)])
    both, in_first, in_second, every = (
        float(sizes @ (sizes - 1))
        for sizes in (
            joint,
            np.bincount(first, counts),
            np.bincount(second, counts),
            joint.sum()[None],
        )
    )
    if in_first == in_second == both:
        return 1.0
    by_chance = in_first * in_second / every
    return (both - by_chance) / ((in_first + in_second) / 2 - by_chance)


def _count_pairs(first: np.ndarray, second: np.ndarray) -> Table:
    return np.unique(first.astype(np.int64) << 32 | second, return_counts=True)


def _add_tables(tables: list[Table]) -> Table:
    pairs, counts = stack(tables)
    pairs, places = np.unique(pairs, return_inverse=True)
    return pairs, np.bincount(places, counts)
