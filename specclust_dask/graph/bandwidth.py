"""The bandwidth of the "rbf" kernel, for users who give none."""

import numpy as np

from specclust_dask.blocks.random import generator
from specclust_dask.graph.similarity import squared_distances
from specclust_dask.neighbors.brute import lloyd, nearest_centre

_CANDIDATES = 20


def search_gamma(sample: np.ndarray, n_clusters: int | None, seed: int) -> float:
    """The one whose embedding k-means fits most tightly (Ng, Jordan and Weiss 2002)."""
    squared = squared_distances(sample.astype(float), sample.astype(float))
    apart = np.sort(np.where(squared > 1e-12 * squared.max(), squared, np.inf), axis=1)
    if not np.isfinite(apart).any():
        return 1.0
    near = np.median(np.minimum(apart[:, min(6, len(sample) - 2)], squared.max()))
    if n_clusters is None or not 1 < n_clusters < len(sample):
        return float(1 / near)
    gammas = np.geomspace(1 / np.median(apart[np.isfinite(apart)]), 16 / near, _CANDIDATES)
    costs = np.array([_looseness(np.exp(-gamma * squared), n_clusters, seed) for gamma in gammas])
    if np.isinf(costs).all():
        return float(1 / near)
    return float(gammas[np.argmax(costs <= 1.05 * costs.min() + 1e-4)])  # the widest of equals


def _looseness(weights: np.ndarray, count: int, seed: int) -> float:
    """The mean squared distance to the centres; infinite where the kernel only isolates rows."""
    from scipy.linalg import eigh

    np.fill_diagonal(weights, 0)
    scales, last = np.maximum(weights.sum(axis=1), 1e-300) ** -0.5, len(weights) - 1
    values, vectors = eigh(weights * scales * scales[:, None], subset_by_index=[last - count, last])
    if len(values) <= count or values[0] > 1 - 1e-7:
        return np.inf
    points = vectors[:, 1:] / np.maximum(np.linalg.norm(vectors[:, 1:], axis=1), 1e-30)[:, None]
    centres = [points[generator(seed, "bandwidth").integers(len(points))]]
    while len(centres) < count:  # tight clusters lie at right angles
        centres.append(points[np.abs(points @ np.transpose(centres)).max(axis=1).argmin()])
    labels, distances = nearest_centre(points, lloyd(points, np.array(centres), 10))
    smallest = np.bincount(labels, minlength=count).min()
    return float(distances.mean()) if smallest >= 0.05 * len(points) / count else np.inf
