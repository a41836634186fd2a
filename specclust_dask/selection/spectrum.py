"""What the eigenpairs alone say about the number of clusters."""

import numpy as np
from scipy.linalg import qr

_MOST_ROTATIONS = 50


def eigengaps(eigenvalues: np.ndarray) -> np.ndarray:
    """Item k - 1 is the step from the k-th smallest eigenvalue to the next."""
    return np.diff(np.asarray(eigenvalues, dtype=np.float64))


def rank_by_eigengap(eigenvalues: np.ndarray) -> list[int]:
    """Numbers of clusters from 2 up, the widest eigengap first.

    >>> rank_by_eigengap([0, 0.1792, 0.3826, 0.4168, 0.4269, 0.4387, 0.4432, 0.4516])[:3]
    [2, 3, 5]
    """
    return (np.argsort(-eigengaps(eigenvalues)[1:], kind="stable") + 2).tolist()


def rotation_cost(vectors: np.ndarray) -> float:
    """Zelnik-Manor and Perona's cost per row: the mean of Σⱼ Zᵢⱼ² / maxⱼ Zᵢⱼ².

    Z is the rotation of `vectors` that brings each row nearest to one axis. The cost is 1 when
    every row lies on an axis, and at most the number of columns.
    """
    norms = np.linalg.norm(vectors, axis=1)
    seen = norms > 1e-6 * norms.max()
    rows = vectors[seen].astype(np.float64) / norms[seen, None]
    every = np.arange(len(rows))
    pivots = qr(vectors[seen].T, mode="r", pivoting=True)[1][: rows.shape[1]]
    pull = np.zeros((rows.shape[1],) * 2)
    pull[:, : len(pivots)] = rows[pivots].T
    best = np.inf
    for _ in range(_MOST_ROTATIONS):
        left, _, right = np.linalg.svd(pull)
        rotated = rows @ (left @ right)
        axes = np.abs(rotated).argmax(axis=1)
        peaks = rotated[every, axes]
        cost = float(np.mean(peaks**-2))
        if cost > best - 1e-6:
            return min(cost, best)
        best = cost
        # The next rotation is the one nearest to the cost's descent direction. Adding the present
        # one shortens the step, which would overshoot where rows lie far from their axes.
        descent = rotated * np.mean(peaks**-4)
        descent[every, axes] += peaks**-3
        pull = rows.T @ descent
    return best
