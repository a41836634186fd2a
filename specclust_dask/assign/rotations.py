"""Labels read off a rotated embedding: each row goes to its largest coordinate."""

import numpy as np

from specclust_dask.assign.filling import fill_empty
from specclust_dask.assign.pieces import directions
from specclust_dask.blocks.random import generator
from specclust_dask.blocks.reduce import combine, sample_rows, take, total
from specclust_dask.neighbors.brute import as_points, sum_by_group
from specclust_dask.runtime.tasks import Blocks, Ref

_MOST_ROUNDS = 30


def discretize(vectors: Blocks, bounds: np.ndarray, count: int, seed: int) -> Blocks:
    """Yu and Shi (2003): in turn, the labels nearest to a rotation and the reverse."""
    points = vectors.map(directions)
    first = int(generator(seed, "discretize").integers(bounds[-1]))
    sample = take(points, bounds, np.union1d(sample_rows(bounds[-1], 20_000, seed, "axes"), first))
    # The pivots bring in the rare groups that a sample misses.
    rotation = sample.then(_orthogonal_rows, _pivots(vectors), first, count)
    fit = 0.0
    for _ in range(_MOST_ROUNDS):
        labels, sums = points.map(_round, rotation).unzip(2)
        rotation, new_fit = total(sums).then(_nearest_rotation).unzip(2)
        fit, last = new_fit.get(), fit
        if fit - last <= 1e-7 * fit:
            break
    return fill_empty(labels, points, count)


def cluster_qr(vectors: Blocks, count: int) -> Blocks:
    """Damle, Minden and Ying (2019): the rotation onto the rows that a pivoted QR picks."""
    rotation, _ = _pivots(vectors).then(_nearest_rotation).unzip(2)
    return fill_empty(vectors.map(_largest, rotation), vectors, count)


def _pivots(vectors: Blocks) -> Ref:
    """Tournament pivoting: the pivots among each block's pivots."""
    return combine(vectors.map(_pivot_rows), _pivot_rows_of)


def _pivot_rows(vectors: np.ndarray) -> np.ndarray:
    from scipy.linalg import qr

    *_, order = qr(vectors.T, mode="r", pivoting=True, check_finite=False)
    return vectors[order[: vectors.shape[1]]]


def _pivot_rows_of(parts: list[np.ndarray]) -> np.ndarray:
    return _pivot_rows(np.vstack(parts))


def _orthogonal_rows(sample: np.ndarray, pivots: np.ndarray, first: int, count: int) -> np.ndarray:
    rows = np.vstack([sample, directions(pivots)])
    axes, overlap = [rows[first % len(sample)]], np.where(rows.any(axis=1), 0, np.inf)
    while len(axes) < count:
        overlap += np.abs(rows @ axes[-1])
        axes.append(rows[overlap.argmin()])
    return np.column_stack(axes)


def _round(points: np.ndarray, rotation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    labels = (points @ rotation).argmax(axis=1).astype(np.int32)
    return labels, sum_by_group(points, labels, rotation.shape[1])


def _nearest_rotation(rows: np.ndarray) -> tuple[np.ndarray, float]:
    left, values, right = np.linalg.svd(rows.T, full_matrices=False)
    return as_points(left @ right), float(values.sum())


def _largest(vectors: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    return np.abs(vectors @ rotation).argmax(axis=1).astype(np.int32)
