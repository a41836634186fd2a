import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.neighbors import kneighbors_graph

from specclust_dask import SpecclustWarning, SpectralClustering, SpectralEmbedding, kneighbors
from specclust_dask.blocks.layout import spans
from specclust_dask.graph.block import Rows
from specclust_dask.inputs.open import open_input
from specclust_dask.pipeline import Pipeline
from specclust_dask.runtime.executor import Executor
from specclust_dask.runtime.run import Run
from specclust_dask.settings import Settings

X, Y = make_moons(300, noise=0.08, random_state=42)
blocks = pytest.mark.parametrize("block_rows", [None, 40])


def hollow(matrix):
    return matrix - np.diag(matrix.diagonal())


def affinity_of(data, **parameters):
    return SpectralEmbedding(**parameters).fit(data).affinity_matrix_.toarray()


@blocks
def test_nearest_neighbors_is_scikit_learns_graph(block_rows):
    C = kneighbors_graph(X, 10, include_self=True).toarray()
    found = affinity_of(X, affinity="nearest_neighbors", n_neighbors=10, block_rows=block_rows)
    assert np.array_equal(found, (C + C.T) / 2)
    lists = kneighbors_graph(X, 20, mode="distance", include_self=True)
    options = {"affinity": "precomputed_nearest_neighbors", "n_neighbors": 10}
    assert np.array_equal(affinity_of(lists, **options, block_rows=block_rows), found)


@blocks
@pytest.mark.parametrize("neighbor", [2, 7])
def test_local_scaling(block_rows, neighbor):
    distances = cdist(X, X)
    scales = np.sort(distances, axis=1)[:, neighbor]
    C = kneighbors_graph(X, 15).toarray()
    expected = np.exp(-(distances**2) / np.outer(scales, scales)) * np.maximum(C, C.T)
    found = affinity_of(X, affinity="local_scaling", scale_neighbor=neighbor, block_rows=block_rows)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("name", ["rbf", "laplacian", "polynomial", "linear", "cosine", "chi2"])
def test_kernels_are_scikit_learns(name):
    options = {} if name in ("linear", "cosine") else {"gamma": 2.0}
    expected = pairwise_kernels(X + 2, metric=name, **options)
    found = affinity_of(X + 2, affinity=name, block_rows=100, **options)
    np.testing.assert_allclose(found, hollow(expected), rtol=1e-4, atol=1e-9)


def test_exponential_and_callable_kernels():
    distances = cdist(X[:60], X[:60])
    expected = np.exp(-3 * distances / distances.std())
    np.testing.assert_allclose(
        affinity_of(X[:60], affinity="exponential", beta=3), hollow(expected), 1e-4
    )
    for function in (rbf_kernel, lambda a, b: np.exp(-((a - b) @ (a - b)) / 2)):
        np.testing.assert_allclose(
            affinity_of(X[:60], affinity=function), hollow(rbf_kernel(X[:60])), 1e-4
        )


def test_a_negative_kernel_is_refused():
    with pytest.raises(ValueError, match="must not be negative"):
        affinity_of(X, affinity="linear")


@blocks
def test_distances_and_lists_give_the_graph_of_the_features(block_rows):
    expected = affinity_of(X)
    for given in (cdist(X, X), kneighbors(X, 20)):
        found = affinity_of(given, affinity="precomputed_distances", block_rows=block_rows)
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-7)


@blocks
def test_an_asymmetric_matrix_is_averaged(block_rows):
    C = kneighbors_graph(X, 10).toarray()
    with pytest.warns(SpecclustWarning, match="not symmetric"):
        found = affinity_of(C, affinity="precomputed", block_rows=block_rows)
    assert np.array_equal(found, (C + C.T) / 2)


@pytest.mark.parametrize("gamma", [0.01, 1, 30])
def test_a_zero_diagonal_is_not_taken_for_distances(gamma):
    W = rbf_kernel(X, gamma=gamma) - np.eye(len(X))
    np.testing.assert_allclose(affinity_of(W, affinity="precomputed"), W, atol=1e-6)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", "cityblock"])
def test_distances_are_not_taken_for_similarities(metric):
    with pytest.raises(ValueError, match="precomputed_distances"):
        affinity_of(cdist(X, X, metric), affinity="precomputed")


@pytest.mark.parametrize("seed", range(8))
def test_a_graph_in_blocks_acts_like_its_matrix(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(100, 600))
    W = sp.random_array((n, n), density=rng.uniform(0.3, 3) / n, rng=rng, format="csr")
    W = W + W.T
    settings = Settings(2, affinity="precomputed", block_rows=int(rng.integers(16, 200)))
    graph = Pipeline(open_input(W), settings, Run(Executor())).graph
    own, executor = spans(graph.bounds), graph.degrees.executor
    nodes = executor.map(lambda span: np.arange(span.start, span.stop), own)
    rows = np.argsort(np.concatenate(graph.order.restore(nodes)[0].get()))
    W = W[rows][:, rows].toarray()

    count, names = connected_components(W)
    components = graph.components()
    assert components.count == count
    assert adjusted_rand_score(names, np.concatenate(components.labels.get())) == 1
    assert np.array_equal(np.concatenate(components.sizes.get()), np.bincount(names)[names])

    groups = rng.integers(0, 5, n).astype(np.int32)
    members, in_blocks = np.eye(5)[groups], executor.map(groups.__getitem__, own)
    np.testing.assert_allclose(graph.contract(in_blocks, 5), members.T @ W @ members, 1e-5)
    product = np.vstack(graph.multiply(executor.map(members.__getitem__, own)).get())
    np.testing.assert_allclose(product, W @ members, atol=1e-5)


def test_copies_share_a_label_and_keep_the_graph_connected():
    points, truth = make_blobs(200, centers=[[0, 0], [4, 0]], cluster_std=0.7, random_state=0)
    model = SpectralClustering(2, block_rows=90).fit(np.tile(points, (3, 1)))
    assert (model.labels_.reshape(3, -1) == model.labels_[:200]).all()
    assert adjusted_rand_score(truth, model.labels_[:200]) > 0.9
    W = model.affinity_matrix_
    assert abs(W - W.T).max() < 1e-6 * W.max()
    assert connected_components(W)[0] == model.n_connected_components_


@pytest.mark.parametrize("n_rows", [600, 4500])
@pytest.mark.parametrize("affinity", ["cosine", "laplacian"])
def test_a_nearly_flat_kernel_still_separates(affinity, n_rows):
    points, truth = make_blobs(
        n_rows, centers=2 + 1.6 * np.eye(3, 10), cluster_std=0.3, random_state=0
    )
    labels = SpectralClustering(3, affinity=affinity, n_landmarks=200).fit_predict(points)
    assert adjusted_rand_score(truth, labels) > 0.95


@pytest.mark.parametrize("width", [*range(8, 80, 8), 104, 136])
def test_products_and_sweeps_agree_with_scipy_at_every_width(width):
    rng = np.random.default_rng(width)
    W = sp.random_array((60, 75), density=0.2, rng=rng, dtype=np.float32).tolil()
    W.setdiag(0)
    W[7] = 0
    W = W.tocsr()
    rows, extra = Rows(W.indptr, W.indices, W.data, 75), rng.random(60, np.float32) + 0.1
    vectors, target = rng.random((75, width), np.float32), rng.random((60, width), np.float32)
    L = np.eye(60, 75) * (W.sum(axis=1) + extra)[:, None] - W.toarray()
    np.testing.assert_allclose(rows.laplace(vectors, extra), L @ vectors, atol=1e-5)

    behind = np.tril(L)
    swept = np.linalg.solve(behind[:, :60], target - (L - behind) @ vectors)
    rows.relax(vectors, extra, target, 1 / L.diagonal())
    np.testing.assert_allclose(vectors[:60], swept, atol=1e-5)
