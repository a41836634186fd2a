import numpy as np
import pytest
from sklearn.cluster import DBSCAN, AffinityPropagation, AgglomerativeClustering, KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from specclust_dask import SpectralClustering
from specclust_dask.assign.kmeans import kmeans
from specclust_dask.assign.rotations import cluster_qr, discretize
from specclust_dask.inputs.source import MemorySource
from specclust_dask.runtime.executor import Executor

X, Y = make_blobs([300, 200, 100], 5, cluster_std=2.0, random_state=1)


def in_blocks(points, block_rows):
    source = MemorySource(points.astype(np.float32))
    bounds = source.bounds(block_rows)
    return source.blocks(Executor(), bounds), bounds


def run_kmeans(points, count, block_rows):
    return np.concatenate(kmeans(*in_blocks(points, block_rows), count, 10, 0).get())


@pytest.mark.parametrize("n_rows", [500, 30_000])
def test_kmeans_fits_as_tightly_as_scikit_learn(n_rows):
    points, _ = make_blobs(n_rows, 8, centers=12, cluster_std=3, random_state=0)
    labels = run_kmeans(points, 12, n_rows // 5)
    inertia = sum(points[labels == c].var(axis=0).sum() * (labels == c).sum() for c in range(12))
    assert inertia <= 1.01 * KMeans(12, n_init=10, random_state=0).fit(points).inertia_


def test_kmeans_finds_a_group_that_a_sample_would_miss():
    points = np.random.default_rng(0).normal(size=(100_000, 3))
    points[:3] += 1000
    labels = run_kmeans(points, 2, 30_000)
    assert np.flatnonzero(labels == labels[0]).tolist() == [0, 1, 2]


def test_no_cluster_is_empty_even_among_equal_points():
    points = np.repeat(np.eye(2, 5), 30, axis=0)
    blocks, bounds = in_blocks(points, 16)
    for labels in (
        kmeans(blocks, bounds, 5, 2, 0),
        discretize(blocks, bounds, 5, 0),
        cluster_qr(blocks, 5),
    ):
        assert set(np.concatenate(labels.get())) == set(range(5))


@pytest.mark.parametrize("block_rows", [None, 100])
@pytest.mark.parametrize(
    "method", ["auto", "kmeans", "discretize", "cluster_qr", AgglomerativeClustering(3)]
)
def test_each_method_numbers_clusters_by_falling_size(method, block_rows):
    labels = SpectralClustering(3, assign_labels=method, block_rows=block_rows).fit_predict(X)
    assert (labels == Y).mean() > 0.98


def test_a_dask_ml_clusterer():
    from dask_ml.cluster import KMeans as DaskKMeans

    model = SpectralClustering(3, assign_labels=DaskKMeans(3), block_rows=300)
    assert adjusted_rand_score(Y, model.fit_predict(X)) > 0.95


def test_noise_keeps_its_label():
    model = SpectralClustering(3, assign_labels=DBSCAN(1e-3, min_samples=150)).fit(X)
    assert np.array_equal(model.labels_, np.where(Y == 2, -1, Y))
    assert model.n_clusters_ == 2
    assert model.diagnostics_["cluster_sizes"] == [300, 200]


def test_a_clusterer_that_gathers_has_a_row_limit():
    with pytest.raises(ValueError, match="limited to 30,000 rows"):
        SpectralClustering(assign_labels=AffinityPropagation()).fit(np.zeros((30_001, 1)))
