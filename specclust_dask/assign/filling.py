"""Never fewer clusters than asked."""

import numpy as np

from specclust_dask.blocks.reduce import stacked, total
from specclust_dask.neighbors.brute import sum_by_group
from specclust_dask.runtime.tasks import Blocks


def fill_empty(labels: Blocks, points: Blocks, count: int) -> Blocks:
    """Gives each empty cluster the far side of the cluster that is most spread out."""
    while (sizes := total(labels.map(np.bincount, None, count)).get()).min() == 0:
        sums, squares = total(points.map(_moments, labels, count)).get()
        means = sums / np.maximum(sizes, 1)[:, None]
        spreads = np.where(sizes > 1, squares - sizes * (means**2).sum(axis=1), -np.inf)
        donor = int(spreads.argmax())
        found = stacked(points.map(_farthest, labels, donor, means[donor], labels.numbers)).get()
        _, block, row, far = (column[found[0].argmax()] for column in found)
        cut = donor, int(sizes.argmin()), means[donor], far, block, row
        labels = points.map(_split, labels, cut, labels.numbers)
    return labels


def _moments(points: np.ndarray, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    squares = np.bincount(labels, np.einsum("ij,ij->i", points, points), count)
    return sum_by_group(points, labels, count), squares


def _farthest(
    points: np.ndarray, labels: np.ndarray, donor: int, mean: np.ndarray, block: int
) -> tuple[np.ndarray, ...]:
    distances = np.where(labels == donor, ((points - mean) ** 2).sum(axis=1), -1)
    row = np.array([distances.argmax()])
    return distances[row], np.array([block]), row, points[row]


def _split(points: np.ndarray, labels: np.ndarray, cut: tuple, number: int) -> np.ndarray:
    donor, empty, mean, far, block, row = cut
    moves = ((points - far) ** 2).sum(axis=1) < 0.99 * ((points - mean) ** 2).sum(axis=1)
    moves &= not np.allclose(far, mean, rtol=1e-5, atol=0)  # equal points: only one moves
    if number == block:
        moves[row] = True
    return np.where(moves & (labels == donor), empty, labels).astype(np.int32)
