"""Similarity Network Fusion as published (Wang et al. 2014), on whole matrices."""

import numpy as np
import scipy.sparse as sp

NEIGHBORS = 20
ROUNDS = 20
_WIDTH = 0.5


def kernel(distances: np.ndarray, reach: np.ndarray, other_reach: np.ndarray) -> np.ndarray:
    """A normal density whose width follows both rows' mean distances to their neighbours."""
    floor = 1e-6 * float(np.mean(reach)) or 1.0  # copies of one row have no reach
    width = _WIDTH * np.maximum((reach + other_reach + distances) / 3, floor)
    return np.exp(-0.5 * (distances / width) ** 2) / width


def similarities(distances: np.ndarray) -> np.ndarray:
    count = min(NEIGHBORS, len(distances) - 1)
    reach = np.partition(distances, count, axis=1)[:, : count + 1].sum(axis=1) / max(count, 1)
    return kernel(distances, reach[:, None], reach)


def normalize(matrix: np.ndarray) -> np.ndarray:
    """Half of each row on the diagonal and half off it, then averaged with the transpose."""
    matrix = matrix.astype(np.float64)
    np.fill_diagonal(matrix, 0)
    sums = matrix.sum(axis=1, keepdims=True)
    matrix /= 2 * np.where(sums > 0, sums, 1)
    np.fill_diagonal(matrix, 0.5)
    return (matrix + matrix.T) / 2


def fuse(matrices: list[np.ndarray]) -> np.ndarray:
    """One network from square similarities. A patient who lacks a view has zeros in it."""
    networks = [normalize(matrix) for matrix in matrices]
    steps = [_strongest(network) for network in networks]
    for _ in range(ROUNDS if len(networks) > 1 else 0):
        whole = sum(networks)
        for view, step in enumerate(steps):
            others = (whole - networks[view]) / (len(networks) - 1)
            networks[view] = normalize(step @ (step @ np.maximum(others, 0)).T)
    return normalize(sum(networks[1:], networks[0]))


def _strongest(network: np.ndarray) -> sp.csr_array:
    """Each row's largest entries, summing to 1."""
    columns = np.argsort(-network, axis=1, kind="stable")[:, :NEIGHBORS]
    weights = np.take_along_axis(network, columns, axis=1)
    return from_lists(weights / weights.sum(axis=1, keepdims=True), columns, len(network))


def from_lists(weights: np.ndarray, columns: np.ndarray, n_columns: int) -> sp.csr_array:
    """Equally long lists as the rows of a matrix, without their zeros."""
    index = sp.get_index_dtype(maxval=max(weights.size, n_columns))
    starts = np.arange(len(weights) + 1, dtype=index) * weights.shape[1]
    columns = columns.astype(index, copy=False)
    matrix = sp.csr_array((weights.flatten(), columns.flatten(), starts), (len(weights), n_columns))
    matrix.eliminate_zeros()
    return matrix
