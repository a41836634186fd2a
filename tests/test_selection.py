"""Choosing the number of clusters."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.stats import ortho_group
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

from specclust_dask import SpecclustWarning, SpectralClustering, choose_k
from specclust_dask.runtime.executor import Executor
from specclust_dask.runtime.tasks import Each
from specclust_dask.selection.agreement import adjusted_rand
from specclust_dask.selection.spectrum import rank_by_eigengap, rotation_cost


def planted_network(n_groups, inside, between, n_nodes=600, seed=0):
    truth = np.arange(n_nodes) % n_groups
    chances = np.where(truth[:, None] == truth, inside, between)
    links = np.triu(np.random.default_rng(seed).random(chances.shape) < chances, 1)
    return sp.csr_array((links | links.T).astype(float)), truth


def test_eigengap_ranks_the_widest_step_first():
    assert rank_by_eigengap([0, 0.1792, 0.3826, 0.4168, 0.4269, 0.4387, 0.4432, 0.4516])[0] == 2


def test_rotation_cost_undoes_a_rotation():
    rng = np.random.default_rng(0)
    axes = np.eye(5)[rng.integers(5, size=200)] * rng.uniform(0.5, 2, (200, 1))
    assert rotation_cost(axes @ ortho_group.rvs(5, random_state=0)) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(3))
def test_rotation_cost_matches_a_search_over_angles(seed):
    rng = np.random.default_rng(seed)
    points = np.eye(2)[rng.integers(2, size=300)] + 0.3 * rng.normal(size=(300, 2))
    angles = np.arctan2(*points.T)[:, None] + np.linspace(0, np.pi / 2, 2000)
    best = (1 / np.maximum(np.cos(angles) ** 2, np.sin(angles) ** 2)).mean(axis=0).min()
    assert rotation_cost(points) == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("counts", [(1, 1), (1, 4), (3, 3), (20, 5)])
def test_agreement_matches_scikit_learn(counts):
    rng = np.random.default_rng(0)
    first = rng.integers(counts[0], size=500)
    second = np.where(rng.random(500) < 0.7, first, rng.integers(20, size=500)) % counts[1]
    blocks = (Executor().map(np.asarray, Each(np.array_split(x, 3))) for x in (first, second))
    assert adjusted_rand(*blocks) == pytest.approx(adjusted_rand_score(first, second))


@pytest.mark.parametrize(
    ("X", "truth"),
    [
        make_moons(300, noise=0.08, random_state=42),
        make_circles(1500, noise=0.05, factor=0.5, random_state=0),
        make_blobs(1400, centers=6 * np.eye(7), random_state=0),
        make_blobs(4000, centers=[[7 * (i % 8), 7 * (i // 8)] for i in range(40)], random_state=0),
    ],
    ids=["moons", "rings", "7 blobs", "40 blobs"],
)
@pytest.mark.parametrize("block_rows", [None, 500])
def test_auto_finds_the_true_count(X, truth, block_rows):
    model = SpectralClustering("auto", block_rows=block_rows).fit(X)
    assert model.n_clusters_ == truth.max() + 1
    assert model.embedding_.shape == (len(X), len(model.eigenvalues_))
    assert model.diagnostics_["clear_structure"]
    assert model.n_clusters_ not in model.diagnostics_["runners_up"]
    assert adjusted_rand_score(truth, model.labels_) >= 0.98


@pytest.mark.parametrize("kind", ["normal", "uniform"])
@pytest.mark.parametrize("shape", [(300, 2), (3000, 2), (1000, 5), (1000, 50)])
def test_auto_reports_featureless_data(kind, shape):
    X = getattr(np.random.default_rng(0), kind)(size=shape)
    with pytest.warns(SpecclustWarning, match="no clear structure"):
        model = SpectralClustering("auto").fit(X)
    assert model.n_clusters_ == 1 and not model.labels_.any()
    assert not model.diagnostics_["clear_structure"]


def test_a_coarser_level_is_the_first_runner_up():
    centres = [[x + shift, y] for x, y in [(0, 0), (60, 0), (0, 60)] for shift in (0, 5.5)]
    model = SpectralClustering("auto").fit(make_blobs(3000, centers=centres, random_state=0)[0])
    assert {model.n_clusters_, model.diagnostics_["runners_up"][0]} == {3, 6}


def test_auto_warns_at_its_limit():
    X, _ = make_blobs(1200, centers=30 * np.eye(30), random_state=0)
    with pytest.warns(SpecclustWarning, match="max_clusters"):
        assert SpectralClustering("auto", max_clusters=12).fit(X).n_clusters_ == 12


@pytest.mark.parametrize("between", [0.002, 0.03])
def test_auto_on_networks(between):
    W, truth = planted_network(5, 0.2, between)
    model = SpectralClustering("auto", affinity="precomputed").fit(W)
    assert adjusted_rand_score(truth, model.labels_) >= 0.95


@pytest.mark.parametrize("chance", [0.008, 0.05])
def test_a_random_network_has_no_structure(chance):
    with pytest.warns(SpecclustWarning, match="no clear structure"):
        SpectralClustering("auto", affinity="precomputed").fit(planted_network(1, chance, 0)[0])


def test_auto_on_a_close_knit_kernel_of_landmarks():
    X, _ = make_blobs(1500, centers=6 * np.eye(3), random_state=0)
    options = {"affinity": "rbf", "gamma": 0.03, "eigen_solver": "nystrom", "n_landmarks": 100}
    model = SpectralClustering("auto", **options).fit(X)
    assert model.eigenvalues_[1] > 0.1 and model.n_clusters_ == 3


@pytest.mark.parametrize("seed", [10, 11])
def test_an_unconverged_spare_eigenvalue_is_no_gap(seed):
    W, _ = planted_network(1, 0.02, 0, n_nodes=3000, seed=seed)
    with pytest.warns(SpecclustWarning, match="no clear structure"):
        assert SpectralClustering("auto", affinity="precomputed").fit(W).n_clusters_ == 1


@pytest.mark.parametrize("assign_labels", ["auto", "kmeans"])
@pytest.mark.parametrize("block_rows", [None, 300])
def test_all_measures_agree_on_plain_groups(assign_labels, block_rows):
    X, truth = make_blobs(1000, centers=5.5 * np.eye(4), random_state=0)
    found = choose_k(X, range(2, 9), assign_labels=assign_labels, block_rows=block_rows)
    table = found.table
    assert table["rank"].idxmin() == table["eigengap"].idxmax() == 4
    assert table["rotation_cost"].idxmin() == 4
    assert table["stability"][4] > 0.98 > table["stability"][7]
    assert [len(set(labels)) for labels in found.labels.values()] == list(range(2, 9))
    assert adjusted_rand_score(truth, found.labels[4]) >= 0.97


def test_too_few_rows_to_resample():
    found = choose_k([[0.0], [1.0], [9.0]], [1, 2])
    assert found.table["stability"].isna().all()
    assert found.labels[2].tolist() == [0, 0, 1] or found.labels[2].tolist() == [1, 1, 0]
