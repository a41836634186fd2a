"""Searches and sums on one block of float32 points."""

import numpy as np

from specclust_dask.blocks.aligned import aligned_empty, aligned_join
from specclust_dask.blocks.layout import bounds_of

Lists = tuple[np.ndarray, np.ndarray]  # squared distances, ascending, and indices


def as_points(values: np.ndarray) -> np.ndarray:
    """The one array type that the kernels are compiled for."""
    return np.require(values, np.float32, ["C", "W"])


def as_indices(values: np.ndarray) -> np.ndarray:
    return np.require(values, np.int32, ["C", "W"])


def nearest_centre(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest centre and its squared distance."""
    from specclust_dask.neighbors import kernels

    labels, distances = np.empty(len(points), np.int32), np.empty(len(points), np.float32)
    kernels.nearest(as_points(points), as_points(centres), labels, distances)
    return labels, distances


def sum_by_group(values: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Rows added up in float64."""
    from specclust_dask.neighbors import kernels

    sums = np.zeros((n_groups, values.shape[1]))
    kernels.add_by_group(as_points(values), as_indices(groups), sums)
    return sums


def sort_by_group(
    items: np.ndarray, groups: np.ndarray, n_groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """Integers in the stable order of their groups, and where each group starts."""
    from specclust_dask.neighbors import kernels

    starts = bounds_of(np.bincount(groups, minlength=n_groups))
    placed = np.empty(len(items), np.int32)
    kernels.place_by_group(as_indices(items), as_indices(groups), starts.copy(), placed)
    return placed, starts


def lloyd(points: np.ndarray, centres: np.ndarray, rounds: int) -> np.ndarray:
    """Centres after a few rounds of k-means, without those that lost all their points."""
    for _ in range(rounds):
        labels, _ = nearest_centre(points, centres)
        sizes = np.bincount(labels, minlength=len(centres))
        centres = sum_by_group(points, labels, len(centres))[sizes > 0] / sizes[sizes > 0, None]
    return as_points(centres)


def quantize(
    points: np.ndarray, count: int, rng: np.random.Generator, rounds: int = 4
) -> np.ndarray:
    """At most `count` centres that share the points about equally."""
    return lloyd(points, points[rng.choice(len(points), min(count, len(points)), False)], rounds)


def empty_lists(n_rows: int, count: int, reach: np.ndarray | float = np.inf) -> Lists:
    """Lists that accept squared distances below `reach`, padded to whole vectors."""
    shape = n_rows, -(-count // 16) * 16
    distances, indices = aligned_empty(shape), aligned_empty(shape, np.int32)
    distances[:], indices[:] = np.reshape(reach, (-1, 1)), -1
    return distances, indices


def copy_lists(lists: Lists) -> Lists:
    return aligned_join([lists[0]]), aligned_join([lists[1]])


def search(queries: np.ndarray, points: np.ndarray, count: int) -> Lists:
    """The `count` nearest points of each query, by comparing every pair."""
    from specclust_dask.neighbors import kernels

    distances, indices = empty_lists(len(queries), count)
    everyone = np.arange(len(queries), dtype=np.int32), bounds_of([len(queries)])
    one_cell = as_points(points), bounds_of([len(points)])
    kernels.scan(as_points(queries), *everyone, *one_cell, 0, count, distances, indices)
    return distances[:, :count], indices[:, :count]


def search_many(queries: np.ndarray, points: np.ndarray, count: int) -> Lists:
    """`search` for a long list, where sorting costs less than inserting."""
    from specclust_dask.neighbors import kernels

    points, parts = as_points(points), []
    padded, step = -(-len(points) // kernels.WIDE) * kernels.WIDE, max(2**21 // len(points), 16)
    for first in range(0, max(len(queries), 1), step):
        chunk = as_points(queries[first : first + step])
        distances = np.empty((len(chunk), padded), np.float32)
        kernels.measure(chunk, points, distances)
        # One key, the distance's bits and then the index, breaks ties the same way on any CPU.
        keys = distances.view(np.int32).astype(np.int64)
        keys <<= 32
        keys |= np.arange(padded)
        keys.partition(count - 1)
        parts.append(np.sort(keys[:, :count]))
    keys = np.concatenate(parts)
    return (keys >> 32).astype(np.int32).view(np.float32), keys.astype(np.int32)


def closest_of(parts: list[Lists]) -> Lists:
    """The nearest entries among several lists of one width."""
    distances, indices = (np.hstack(side) for side in zip(*parts, strict=True))
    order = np.argsort(distances, axis=1, kind="stable")[:, : parts[0][0].shape[1]]
    return np.take_along_axis(distances, order, 1), np.take_along_axis(indices, order, 1)


def hash_rows(points: np.ndarray) -> np.ndarray:
    from specclust_dask.neighbors import kernels

    hashes = np.empty(len(points), np.uint64)
    kernels.hash_rows(as_points(points).view(np.uint32), hashes)
    return hashes


def distinct_rows(points: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The first row of each value and each row's place among those; None if all differ."""
    hashes = hash_rows(points)
    if np.diff(np.sort(hashes)).all():
        return None
    _, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return firsts[order], np.argsort(order)[inverse]


def renumber(values: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique(values, return_inverse=True)` for integers below `limit`, without a sort."""
    present = np.zeros(limit, bool)
    present[values] = True
    places = np.cumsum(present, dtype=np.int32) - 1
    return np.flatnonzero(present).astype(np.int32), places.take(values)
