"""Kinds of ordinary input that break spectral clustering, under default settings."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from specclust_dask import SpectralClustering
from specclust_dask.errors import InputError


@pytest.fixture(params=[1, 5], ids=["one block", "five blocks"])
def fit(request):
    def fit(data, n_clusters=3, **parameters):
        block_rows = max(16, -(-data.shape[0] // request.param))
        return SpectralClustering(n_clusters, block_rows=block_rows, **parameters).fit(data)

    return fit


def blobs(n_rows=750, dims=8, gap=5.5, seed=1):
    """Three unit Gaussians that just touch, in random order."""
    rng = np.random.default_rng(seed)
    truth = rng.permutation(n_rows) % 3
    X = rng.normal(size=(n_rows, dims))
    X[np.arange(n_rows), truth] += gap
    return X, truth


def clump(n_rows, centre, spread, seed=2):
    return centre + spread * np.random.default_rng(seed).normal(size=(n_rows, len(centre)))


def agreement(truth, model):
    return adjusted_rand_score(truth, model.labels_[: len(truth)])


def similarities():
    X, truth = blobs()
    return np.exp(-cdist(X, X, "sqeuclidean") / 10), truth


def test_copies_share_a_label(fit):
    X, truth = blobs(75)
    labels = fit(np.tile(X, (25, 1))).labels_.reshape(25, 75)
    assert (labels == labels[0]).all()
    assert adjusted_rand_score(truth, labels[0]) >= 0.95


def test_many_copies_inside_a_group_take_no_cluster(fit):
    X, truth = blobs()
    model = fit(np.vstack([X, np.tile(X[0], (20_000, 1))]))
    assert agreement(truth, model) >= 0.95
    assert set(model.labels_[750:]) == {model.labels_[0]}


def test_many_copies_far_away_are_a_cluster(fit):
    X, truth = blobs()
    model = fit(np.vstack([X, np.full((20_000, 8), 90.0)]), 4)
    assert agreement(truth, model) >= 0.95
    assert set(model.labels_[750:]) == {0}
    assert model.diagnostics_["cluster_sizes"][0] == 20_000
    assert model.confidence_[-1] > 0.9


def test_identical_rows_are_refused(fit):
    with pytest.raises(InputError, match=r"(1|one) distinct row"):
        fit(np.full((200, 4), 2.5))


@pytest.mark.parametrize("sizes", [[90] * 6, [60, 70, 200, 180, 40, 150]])
def test_surplus_components_join_their_nearest(fit, sizes):
    centres = np.array([[0, 0], [0, 3], [40, 0], [40, 3], [0, 50], [3, 50]])
    X = np.vstack([clump(n, centres[i], 0.1, seed=i) for i, n in enumerate(sizes)])
    assert agreement(np.repeat([0, 0, 1, 1, 2, 2], sizes), fit(X)) == 1


def test_far_outliers_take_no_cluster_and_are_doubted(fit):
    X, truth = blobs()
    model = fit(np.vstack([X, 200 * np.eye(4, 8, 3)]))
    assert agreement(truth, model) >= 0.95
    assert model.confidence_[750:].max() < 0.05 < 0.9 < np.median(model.confidence_)


@pytest.mark.parametrize("n_strays", [10, 25])
def test_a_stray_island_is_reported_and_takes_no_cluster(fit, n_strays):
    X, truth = blobs()
    model = fit(np.vstack([X, clump(n_strays, np.full(8, 60), 0.3)]))
    assert agreement(truth, model) >= 0.95
    assert model.diagnostics_["small_island_rows"] == n_strays
    assert model.confidence_[750:].max() < 0.1


@pytest.mark.parametrize("distance", [10, 100])
def test_a_rare_type_takes_the_spare_cluster(fit, distance):
    X, truth = blobs(3000)
    model = fit(np.vstack([X, clump(14, distance * np.eye(8)[6], 1)]), 4)
    assert agreement(truth, model) >= 0.95
    assert np.flatnonzero(model.labels_ == 3).tolist() == list(range(3000, 3014))


@pytest.mark.parametrize("n_clusters", [3, "auto"])
def test_a_crowd_of_islands_leaves_the_groups_alone(fit, n_clusters):
    X, truth = blobs(3000)
    centres = clump(80, np.zeros(8), 100)
    islands = [clump(20, centre, 0.2, seed=i) for i, centre in enumerate(centres)]
    model = fit(np.vstack([X, *islands]), n_clusters)
    assert agreement(truth, model) >= 0.95
    labels = model.labels_[3000:].reshape(80, 20)
    assert (labels == labels[:, :1]).all()
    assert model.diagnostics_["n_small_islands"] == 80


def test_only_islands_are_grouped_by_nearness(fit):
    centres, truth = blobs(300, gap=12)
    X = np.vstack([clump(18, centre, 0.01, seed=i) for i, centre in enumerate(centres)])
    assert agreement(np.repeat(truth, 18), fit(X)) == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda X: (0.15 * X + 20_000).astype(np.float32),
        lambda X: 1e6 * X,
        lambda X: 1e-6 * X,
        lambda X: np.rint(10 * X + 120).astype(np.uint8),
    ],
    ids=["offset", "wide", "narrow", "bytes"],
)
def test_units_do_not_matter(fit, change):
    X, truth = blobs(dims=40, gap=8)
    assert agreement(truth, fit(change(X))) >= 0.95


def test_rbf_finds_a_wide_bandwidth(fit):
    X, truth = blobs(dims=40, gap=9)
    assert agreement(truth, fit(200 * X, affinity="rbf")) >= 0.95


@pytest.mark.parametrize("n_rows", [6, 9, 15, 24])
def test_fewer_rows_than_two_neighbourhoods(fit, n_rows):
    X, truth = blobs(n_rows, gap=20)
    assert agreement(truth, fit(X)) == 1


def test_a_missing_value_is_located(fit):
    X, _ = blobs()
    X[611, 5] = np.nan
    with pytest.raises(InputError, match=r"row 611.*column 5"):
        fit(X)


def test_isolated_nodes_are_reported(fit):
    W, truth = similarities()
    model = fit(np.pad(W, (0, 4)), affinity="precomputed")
    assert agreement(truth, model) >= 0.95
    assert model.diagnostics_["small_island_rows"] == 4
    assert model.confidence_[750:].max() < 0.05


def test_wide_sparse_indices(fit):
    W, truth = similarities()
    graph = sp.csr_array(np.where(W > 0.2, W, 0))
    graph.indptr, graph.indices = graph.indptr.astype(np.int64), graph.indices.astype(np.int64)
    assert agreement(truth, fit(graph, affinity="precomputed")) >= 0.95


def test_distances_are_not_taken_for_similarities(fit):
    X, _ = blobs()
    with pytest.raises(InputError, match="precomputed_distances"):
        fit(cdist(X, X), affinity="precomputed")


def test_negative_similarities_are_refused(fit):
    with pytest.raises(InputError, match="negative"):
        fit(np.corrcoef(blobs()[0]), affinity="precomputed")
