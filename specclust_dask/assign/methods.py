"""The labelling that `assign_labels` names."""

import numpy as np

from specclust_dask.assign.kmeans import kmeans
from specclust_dask.assign.merging import Labeller
from specclust_dask.assign.rotations import cluster_qr, discretize
from specclust_dask.neighbors.brute import as_points
from specclust_dask.runtime.tasks import Blocks


def assign_labels(labeller: Labeller, count: int, seed: int) -> Blocks:
    """A label per node. A user's clusterer decides for itself how many there are."""
    settings, bounds = labeller.settings, labeller.laplacian.graph.bounds
    method = settings.assign_labels
    if method == "auto" or (count == 1 and isinstance(method, str)):
        return labeller.labels(count)
    width = count if method == "cluster_qr" else settings.n_components or count
    vectors = labeller.pairs.vectors.map(leading, width)
    if method == "kmeans":
        return kmeans(vectors, bounds, count, settings.n_init, seed)
    if method == "discretize":
        return discretize(vectors, bounds, count, seed)
    if method == "cluster_qr":
        return cluster_qr(vectors, count)
    from specclust_dask.assign.external import run_clusterer

    return run_clusterer(method, vectors, bounds, seed)


def leading(vectors: np.ndarray, count: int) -> np.ndarray:
    return as_points(vectors[:, :count])
