"""The default weights and labels, against brute force and known answers."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

from specclust_dask import SpectralClustering
from specclust_dask.assign.ladder import Ladder, PieceGraph
from specclust_dask.assign.merge_kernels import merge_once
from specclust_dask.assign.nearness import join_by_nearness


def reference_weights(X):
    distances = cdist(X, X)
    lists = distances.argsort(axis=1)[:, :16]
    near = np.take_along_axis(distances, lists, 1)
    listed = np.zeros_like(distances)
    np.put_along_axis(listed, lists, 1, 1)
    shared, radii = listed @ listed.T, near[:, 1:].mean(axis=1)
    weights = np.exp(-(distances**2) / np.outer(near[:, 7], near[:, 7])) * shared / (32 - shared)
    weights *= np.choose((listed + listed.T).astype(int), [0, 0.2, 1])
    weights *= (np.exp(np.log(radii).mean()) / np.maximum.outer(radii, radii)) ** 2
    return weights - np.diag(weights.diagonal())


def ragged_network(n_nodes=1500, n_groups=3, seed=0):
    """Planted groups with heavy-tailed degrees, so with hubs, leaves and small components."""
    rng = np.random.default_rng(seed)
    truth, activity = np.arange(n_nodes) % n_groups, 1 + rng.pareto(2, n_nodes)
    chances = np.outer(activity, activity) * np.where(truth[:, None] == truth, 12, 1)
    links = np.triu(rng.random(chances.shape) < 5 * n_nodes * chances / chances.sum(), 1)
    return sp.csr_array((links | links.T).astype(float)), truth


def random_pieces(n_pieces, seed):
    rng = np.random.default_rng(seed)
    links = np.triu(rng.random((n_pieces, n_pieces)) ** 6, 1)
    nodes = rng.integers(20, 60, n_pieces).astype(float)
    return links + links.T + np.diag(nodes), nodes


@pytest.mark.parametrize("block_rows", [None, 70])
def test_weights_follow_their_formula(block_rows):
    X = np.random.default_rng(0).normal(size=(300, 4))
    model = SpectralClustering(2, block_rows=block_rows).fit(X)
    np.testing.assert_allclose(
        model.affinity_matrix_.toarray(), reference_weights(X), rtol=2e-3, atol=1e-8
    )


@pytest.mark.parametrize("seed", range(5))
def test_merging_keeps_true_sums_and_ends_where_no_move_gains(seed):
    weights, nodes = random_pieces(14, seed)
    links = weights - np.diag(nodes)
    pieces = np.column_stack([links.sum(1), weights.sum(1), nodes / nodes.sum(), nodes])

    def cost(groups):
        members = np.eye(groups.max() + 1)[groups]
        inside = np.diag(members.T @ weights @ members)
        volumes, rows = members.T @ weights.sum(1), members.T @ nodes
        sizes = 4 * rows / nodes.sum()
        penalties = 0.02 * 0.05 / (0.05 + sizes) + 0.1 / rows + 0.01 * sizes * np.log(sizes)
        return ((1 - inside / volumes) * (1 + 0.3 * sizes) + penalties).sum()

    groups = np.arange(14)
    for count in range(14, 4, -1):
        _, total = merge_once(
            links, pieces, groups, count, (4.0, nodes.sum(), 0.02, 0.1, 0.01, 0.3)
        )
        assert set(groups) == set(range(count - 1))
        assert total == pytest.approx(cost(groups))
    for piece, group in itertools.product(range(14), range(4)):
        moved = np.where(np.arange(14) == piece, group, groups)
        assert len(set(moved)) < 4 or cost(moved) >= total - 1e-9


@pytest.mark.parametrize("seed", range(3))
def test_the_ladder_gives_every_count_at_any_scale(seed):
    weights, nodes = random_pieces(20, seed)
    ladder, scaled = (Ladder(PieceGraph(weights * s, nodes, nodes)) for s in (1, 2.0**-30))
    for count in range(1, 21):
        assert set(ladder.groups(count)) == set(range(count))
        assert np.array_equal(ladder.groups(count), scaled.groups(count))


def test_major_components_are_bridged_only_when_they_must_be():
    components, shares = np.arange(4), np.array([0.33, 0.33, 0.33, 0.01])
    centroids = np.array([[0.0], [1.0], [10.0], [15.0]])
    assert join_by_nearness(components, shares, centroids, 3) == [(2, 3)]
    assert join_by_nearness(components, shares, centroids, 2) == [(0, 1), (2, 3)]


@pytest.mark.parametrize(
    ("X", "truth"),
    [
        make_moons(300, noise=0.08, random_state=42),
        make_circles(2000, noise=0.07, factor=0.5, random_state=0),
        make_blobs([1500, 150, 60], centers=[[0, 0], [8, 0], [0, 8]], random_state=0),
    ],
    ids=["moons", "rings", "uneven"],
)
@pytest.mark.parametrize("seed", range(2))
def test_shapes_are_kept_whole(X, truth, seed):
    labels = SpectralClustering(truth.max() + 1, random_state=seed).fit_predict(X)
    assert adjusted_rand_score(truth, labels) >= 0.98


@pytest.mark.parametrize("seed", range(12))
def test_any_count_gives_that_many_clusters_by_falling_size(seed):
    rng = np.random.default_rng(seed)
    n_rows = int(rng.choice([4, 12, 40, 150]))
    X = rng.normal(size=(n_rows, 3)) + 100 * rng.geometric(0.6, (n_rows, 1))
    for count in {1, 2, n_rows // 2, n_rows - 1, n_rows}:
        model = SpectralClustering(count).fit(X)
        sizes = np.bincount(model.labels_)
        assert len(sizes) == count and sizes.min() > 0 and (np.diff(sizes) <= 0).all()
        assert ((model.confidence_ >= 0) & (model.confidence_ <= 1)).all()


def test_confidence_and_conductance():
    X, truth = make_blobs(1500, centers=3.5 * np.eye(3), random_state=0)
    model = SpectralClustering(3, block_rows=400).fit(X)
    names = np.array([np.bincount(truth[model.labels_ == c]).argmax() for c in range(3)])
    wrong = (names[model.labels_] != truth)[np.argsort(model.confidence_)]
    assert wrong[:150].mean() > 4 * wrong[150:].mean()
    W = model.affinity_matrix_.toarray()
    inside = [model.labels_ == cluster for cluster in range(3)]
    expected = [W[rows][:, ~rows].sum() / W[rows].sum() for rows in inside]
    np.testing.assert_allclose(model.diagnostics_["conductance"], expected, rtol=1e-3)


@pytest.mark.parametrize("block_rows", [None, 400])
def test_a_ragged_network_is_regularized(block_rows):
    W, truth = ragged_network()
    model = SpectralClustering(3, affinity="precomputed", block_rows=block_rows).fit(W)
    assert model.diagnostics_["regularization"] == 1
    assert adjusted_rand_score(truth, model.labels_) >= 0.6
    degrees = W.sum(axis=1) + W.sum() / 1500
    expected = 1 - np.linalg.eigvalsh(W.toarray() / np.sqrt(np.outer(degrees, degrees)))[:-4:-1]
    np.testing.assert_allclose(model.eigenvalues_, expected, rtol=0.01)


def test_a_healthy_graph_is_left_as_it_is():
    links = kneighbors_graph(make_moons(300, noise=0.08, random_state=42)[0], 10)
    model = SpectralClustering(2, affinity="precomputed").fit(links.maximum(links.T))
    assert model.diagnostics_["regularization"] == model.diagnostics_["grounded_rows"] == 0
    np.testing.assert_allclose(model.eigenvalues_, [0, 0.0006], atol=1e-5)


def test_worker_processes_give_the_same_labels(cluster):
    import dask.array as da
    from distributed import Client

    X, _ = make_blobs([1500, 1200, 900] + [17] * 30, 6, center_box=(-40, 40), random_state=0)
    model = SpectralClustering("auto", block_rows=1100)
    expected, confidence = model.fit_predict(X), model.confidence_
    with Client(cluster):
        model.fit(da.from_array(X, chunks=(1000, 6)))
        assert np.array_equal(model.labels_.compute(), expected)
        np.testing.assert_allclose(model.confidence_.compute(), confidence, atol=1e-5)
    assert model.n_clusters_ == 3


@pytest.mark.parametrize("rows, count", [(40, 2), (100, 2), (400, 4), (900, 3)])
def test_an_exact_block_matrix(rows, count):
    groups = np.arange(rows) % count
    model = SpectralClustering(count, affinity="precomputed")
    assert adjusted_rand_score(groups, model.fit_predict((groups[:, None] == groups) + 0.01)) == 1
