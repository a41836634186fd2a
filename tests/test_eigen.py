from functools import reduce

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph

from specclust_dask import SpecclustWarning, SpectralClustering, SpectralEmbedding
from specclust_dask.inputs.open import open_input
from specclust_dask.pipeline import Pipeline
from specclust_dask.runtime.executor import Executor
from specclust_dask.runtime.run import Run
from specclust_dask.settings import Settings

X = make_moons(1200, noise=0.12, random_state=0)[0]
laplacians = pytest.mark.parametrize("laplacian", ["symmetric", "random_walk", "unnormalized"])
blocks = pytest.mark.parametrize("block_rows", [None, 250])


def laplacian_of(W, kind, regularization=0):
    W = W.astype(float)
    degrees = W.sum(axis=1) + regularization * W.sum() / len(W)
    L = np.diag(degrees) - W
    if kind == "symmetric":
        return L / np.sqrt(np.outer(degrees, degrees))
    return L / degrees[:, None] if kind == "random_walk" else L


def assert_solves(model, W, kind, rtol, regularization=0):
    symmetric = laplacian_of(W, kind.replace("random_walk", "symmetric"), regularization)
    expected = eigh(symmetric, eigvals_only=True, subset_by_index=[0, len(model.eigenvalues_) - 1])
    np.testing.assert_allclose(model.eigenvalues_, expected, rtol, 1e-6 * symmetric.max())
    L, vectors = laplacian_of(W, kind, regularization), model.embedding_
    residuals = np.linalg.norm(L @ vectors - vectors * model.eigenvalues_, axis=0)
    assert (residuals / np.linalg.norm(vectors, axis=0) < rtol * L.max()).all()


@blocks
@laplacians
@pytest.mark.parametrize("solver", ["auto", "randomized"])
@pytest.mark.parametrize("regularization", [0, 0.5])
def test_neighbour_graphs_agree_with_scipy(laplacian, solver, regularization, block_rows):
    options = {"laplacian": laplacian, "eigen_solver": solver, "regularization": regularization}
    model = SpectralClustering(5, block_rows=block_rows, **options).fit(
        X[:: 3 if solver == "auto" else 1]
    )
    assert_solves(model, model.affinity_matrix_.toarray(), laplacian, 0.01, regularization)


@blocks
@laplacians
def test_nystrom_solves_its_landmark_graph(laplacian, block_rows):
    options = {"laplacian": laplacian, "eigen_solver": "nystrom", "n_landmarks": 150}
    model = SpectralClustering(5, block_rows=block_rows, **options).fit(X)
    Z = model.affinity_matrix_.toarray()
    assert Z.shape == (len(X), 150)
    assert_solves(model, Z @ Z.T, laplacian, 0.01)


@blocks
@laplacians
def test_nystrom_approximates_a_kernel(laplacian, block_rows):
    options = {"laplacian": laplacian, "eigen_solver": "nystrom", "n_landmarks": 300}
    model = SpectralClustering(4, affinity="rbf", gamma=8, block_rows=block_rows, **options).fit(X)
    assert_solves(model, rbf_kernel(X, gamma=8), laplacian, 0.05)


@blocks
@laplacians
def test_nystrom_approximates_a_given_graph(laplacian, block_rows):
    C = kneighbors_graph(X, 12)
    options = {"laplacian": laplacian, "eigen_solver": "nystrom", "n_landmarks": 300}
    model = SpectralClustering(4, affinity="precomputed", block_rows=block_rows, **options)
    assert_solves(model.fit(C + C.T), (C + C.T).toarray(), laplacian, 0.1)


def test_tiny_eigenvalues_are_right_to_a_percent():
    rng = np.random.default_rng(0)
    strip = np.column_stack([rng.uniform(0, 60, 30_000), rng.uniform(0, 1, 30_000)])
    model = SpectralClustering(4, regularization=0).fit(strip)
    W = model.affinity_matrix_.astype(float)
    D = sp.diags_array(W.sum(axis=1))
    expected = np.sort(eigsh((D - W).tocsc(), 4, D.tocsc(), sigma=-1e-7)[0])
    assert expected[1] < 1e-5
    np.testing.assert_allclose(model.eigenvalues_, expected, 0.01, 1e-8)


@pytest.mark.parametrize("gamma", [1e-3, 0.3])
def test_a_flat_spectrum(gamma):
    points = np.random.default_rng(0).normal(size=(700, 5)) * [3, 2, 1, 1, 1]
    model = SpectralClustering(3, affinity="rbf", gamma=gamma, regularization=0).fit(points)
    assert_solves(model, rbf_kernel(points, gamma=gamma) - np.eye(700), "symmetric", 0.01)


def test_a_long_solve_breeds_no_copies_of_settled_vectors():
    points = make_blobs(2400, 8, centers=30, center_box=(-30, 30), random_state=0)[0]
    model = SpectralClustering(100, regularization=0, eigen_tol=1e-6, block_rows=600).fit(points)
    assert_solves(model, model.affinity_matrix_.toarray(), "symmetric", 1e-3)
    np.testing.assert_allclose(model.embedding_.T @ model.embedding_, np.eye(100), atol=1e-3)


def test_aggregates_never_join_components_that_span_blocks():
    points, groups = make_blobs(12_000, 40, centers=4, center_box=(-5, 5), random_state=0)
    dataset, settings = open_input(points), Settings(4, block_rows=500)
    graph = Pipeline(dataset, settings, Run(Executor())).graph
    pairs = set()
    for hierarchy, members in zip(graph.hierarchies.get(), graph.order.members.get(), strict=True):
        tops = reduce(lambda below, above: above[below], hierarchy.parents)
        pairs |= {*zip(hierarchy.aggregates[tops], groups[members.first_rows()], strict=True)}
    assert len(pairs) == graph.n_aggregates


def test_failing_to_converge_is_reported():
    with pytest.warns(SpecclustWarning, match="did not converge"):
        model = SpectralClustering(5, max_iter=1).fit(X)
    assert model.diagnostics_["converged"] is False


def test_the_constant_vector_is_dropped_from_a_graph_in_pieces():
    apart = np.vstack([X[:200], X[:100] + 50])
    model = SpectralEmbedding(1).fit(apart)
    degrees, vector = model.affinity_matrix_.sum(axis=1), model.embedding_[:, 0]
    assert abs(degrees @ vector) < 1e-4 * np.sqrt(degrees.sum())
    assert degrees @ vector**2 == pytest.approx(1, rel=1e-4)
