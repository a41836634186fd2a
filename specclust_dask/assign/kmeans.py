"""Distributed k-means: several starts on a weighted sample, then Lloyd's rounds on all rows."""

import math

import numpy as np

from specclust_dask.assign.filling import fill_empty
from specclust_dask.blocks.random import generator
from specclust_dask.blocks.reduce import sample_rows, stacked, take, total
from specclust_dask.neighbors.brute import as_points, lloyd, nearest_centre, sum_by_group
from specclust_dask.runtime.tasks import Blocks, Each

_MOST_ROUNDS = 100
_SETTLED = 1e-4  # the share of the inertia that a round must still gain


def kmeans(points: Blocks, bounds: np.ndarray, count: int, n_init: int, seed: int) -> Blocks:
    """A label per row. No cluster is empty."""
    n_rows, size = int(bounds[-1]), max(8000, 100 * count)
    if n_rows <= size:
        sample = stacked(points.map(_unweighted))
    else:
        # A uniform sample misses rare far groups, so rows far from its centres are favoured.
        uniform = take(points, bounds, sample_rows(n_rows, size // 2, seed, "k-means"))
        rough = uniform.then(_rough_centres, count, seed)
        share = size / n_rows
        sample = stacked(points.map(_weighted_sample, rough, share, seed, points.numbers))
    starts = points.executor.map(_start, sample, count, seed, Each(range(n_init)))
    centres, inertia = points.executor.task(_best, starts), math.inf
    for _ in range(_MOST_ROUNDS):
        labels, sums = points.map(_assign, centres).unzip(2)
        centres, new_inertia = total(sums).then(_move, centres).unzip(2)
        inertia, last = new_inertia.get(), inertia
        if n_rows <= size or last - inertia <= _SETTLED * inertia:
            break
    return fill_empty(labels, points, count)


def seed_centres(
    points: np.ndarray, count: int, rng: np.random.Generator, weights: np.ndarray | None = None
) -> np.ndarray:
    """Greedy k-means++: each centre is the best of a few rows drawn by squared distance."""
    weights = np.ones(len(points), np.float32) if weights is None else as_points(weights)
    centred = as_points(points - points.mean(axis=0))
    norms = np.einsum("ij,ij->i", centred, centred)
    # With these two, one product gives squared distances.
    left = np.column_stack([-2 * centred, np.ones_like(norms), norms])
    right = np.ascontiguousarray(np.column_stack([centred, norms, np.ones_like(norms)]).T)
    draws = rng.random((count, 2 + int(math.log(count))))
    chosen, nearest, chances = [], np.full(len(points), np.inf, np.float32), weights
    for position, draw in enumerate(draws):
        ladder = chances.cumsum(dtype=np.float64)
        trials = ladder.searchsorted(draw[: None if position else 1] * ladder[-1])
        reached = np.minimum(left[trials] @ right, nearest)
        best = (reached @ weights).argmin()
        chosen.append(trials[best])
        nearest = np.maximum(reached[best], 0)
        chances = nearest * weights
    return as_points(points[chosen])


def _unweighted(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return as_points(points), np.ones(len(points), np.float32)


def _rough_centres(sample: np.ndarray, count: int, seed: int) -> np.ndarray:
    return lloyd(sample, seed_centres(sample, count, generator(seed, "rough centres")), 2)


def _weighted_sample(
    points: np.ndarray, centres: np.ndarray, share: float, seed: int, block: int
) -> tuple[np.ndarray, np.ndarray]:
    _, distances = nearest_centre(points, centres)
    chances = np.minimum(share * (0.5 + 0.5 * distances / max(distances.mean(), 1e-30)), 1)
    drawn = generator(seed, "k-means sample", block).random(len(points), np.float32) < chances
    return as_points(points[drawn]), as_points(1 / chances[drawn])


def _start(
    sample: tuple[np.ndarray, np.ndarray], count: int, seed: int, number: int
) -> tuple[float, np.ndarray]:
    points, weights = sample
    centres = seed_centres(points, count, generator(seed, "k-means start", number), weights)
    weighted, inertia = np.column_stack([points * weights[:, None], weights]), math.inf
    for _ in range(_MOST_ROUNDS):
        labels, distances = nearest_centre(points, centres)
        inertia, last = float(distances @ weights), inertia
        if last - inertia <= _SETTLED / 10 * inertia:
            break
        sums = sum_by_group(weighted, labels, count)
        centres, _ = _move((sums[:, :-1], sums[:, -1], inertia), centres)
        if (empty := np.flatnonzero(sums[:, -1] == 0)).size:
            centres[empty] = points[np.argsort(-distances, kind="stable")[: len(empty)]]
    return inertia, centres


def _best(starts: list[tuple[float, np.ndarray]]) -> np.ndarray:
    return min(starts, key=lambda start: start[0])[1]


def _assign(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, tuple]:
    labels, distances = nearest_centre(points, centres)
    sizes = np.bincount(labels, minlength=len(centres))
    return labels, (sum_by_group(points, labels, len(centres)), sizes, distances.sum(dtype=float))


def _move(totals: tuple, centres: np.ndarray) -> tuple[np.ndarray, float]:
    sums, sizes, inertia = totals
    means = np.divide(sums, sizes[:, None], out=centres.astype(float), where=sizes[:, None] > 0)
    return as_points(means), float(inertia)
