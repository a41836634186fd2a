"""Eigenvectors as users get them."""

import numpy as np

from specclust_dask.blocks.reduce import combine, total
from specclust_dask.eigen.pairs import Eigenpairs
from specclust_dask.graph.laplacian import Laplacian
from specclust_dask.neighbors.brute import as_points
from specclust_dask.runtime.tasks import Blocks

_ZERO = 1e-9


def clustering_embedding(laplacian: Laplacian, pairs: Eigenpairs, count: int, kind: str) -> Blocks:
    """The first eigenvectors of the Laplacian of that kind."""
    return pairs.vectors.map(_leading, laplacian.masses if kind == "symmetric" else None, count)


def diffusion_embedding(laplacian: Laplacian, pairs: Eigenpairs, count: int) -> Blocks:
    """The vectors u after the constant one, each with its entry of largest size positive."""
    mixing = np.eye(len(pairs.values))
    # With several components the constant is any mix of the null vectors: make it the first.
    nulls = int((pairs.values <= _ZERO * max(pairs.values[-1], 1)).sum())
    if nulls > 1:
        overlaps = total(laplacian.masses.map(np.matmul, pairs.vectors)).get()[:nulls, None]
        mixing[:nulls, :nulls] = np.linalg.qr(overlaps, mode="complete")[0]
    vectors = pairs.vectors.map(np.matmul, as_points(mixing[:, 1 : count + 1]))
    return vectors.map(_signed, combine(vectors.map(_peaks), _peaks_of))


def _leading(vectors: np.ndarray, masses: np.ndarray | None, count: int) -> np.ndarray:
    return as_points(
        vectors[:, :count] if masses is None else vectors[:, :count] * np.sqrt(masses)[:, None]
    )


def _peaks(vectors: np.ndarray) -> np.ndarray:
    return np.take_along_axis(vectors, np.abs(vectors).argmax(axis=0, keepdims=True), 0)


def _peaks_of(parts: list[np.ndarray]) -> np.ndarray:
    return _peaks(np.vstack(parts))


def _signed(vectors: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    return np.where(peaks < 0, -vectors, vectors)
