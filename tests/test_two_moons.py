"""The figures that people know from tutorials on this data."""

import numpy as np
import pytest
from sklearn.cluster import DBSCAN, KMeans
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

from specclust_dask import (
    SpecclustWarning,
    SpectralClustering,
    SpectralEmbedding,
    choose_k,
    sweep_neighbors,
)

X, Y = make_moons(300, noise=0.08, random_state=42)
CLASSIC = {"affinity": "nearest_neighbors", "assign_labels": "kmeans"}
TABLE = [(2, 97, None), (5, 3, None), (10, 2, 1), (15, 1, 1), (30, 1, 0.716), (100, 1, 0.443)]


@pytest.mark.parametrize("block_rows", [None, 64])
@pytest.mark.parametrize(("n_neighbors", "components", "ari"), TABLE)
def test_neighbourhood_sizes(n_neighbors, components, ari, block_rows):
    model = SpectralClustering(2, n_neighbors=n_neighbors, block_rows=block_rows, **CLASSIC).fit(X)
    assert model.n_connected_components_ == components
    assert ari is None or round(adjusted_rand_score(Y, model.labels_), 3) == ari


def test_a_sweep_finds_the_same_table():
    table = sweep_neighbors(X, [row[0] for row in TABLE], n_clusters=2, **CLASSIC)
    assert table["components"].tolist() == [row[1] for row in TABLE]
    assert table["agreement"][[15, 30]].round(3).tolist() == [1, 0.716]


@pytest.mark.parametrize("affinity", ["self_tuning", "rbf", "local_scaling"])
def test_moons_are_found_where_kmeans_fails(affinity):
    assert adjusted_rand_score(Y, SpectralClustering(2, affinity=affinity).fit_predict(X)) == 1
    plain = KMeans(2, n_init=10, random_state=0).fit_predict(X)
    assert round(adjusted_rand_score(Y, plain), 3) == 0.261


def test_eigenvalues_and_embedding():
    C = kneighbors_graph(X, 10)
    model = SpectralEmbedding(4, affinity="precomputed").fit(C.maximum(C.T))
    assert model.eigenvalues_.round(5).tolist() == [0, 0.0006, 0.00303, 0.00494, 0.01363]
    start = model.embedding_[:3, :2] * np.sign(model.embedding_[2, :2])
    np.testing.assert_allclose(
        start, [[0.0164, -0.0001], [0.0209, -0.0054], [0.0075, 0.0064]], 0, 5e-5
    )
    C = kneighbors_graph(X, 11, include_self=True)
    for model in (
        SpectralEmbedding(4, affinity="precomputed").fit((C + C.T) / 2),
        SpectralEmbedding(4, affinity="nearest_neighbors", n_neighbors=11).fit(X),
    ):
        assert model.eigenvalues_.round(5).tolist() == [0, 0.00038, 0.00255, 0.00371, 0.01105]


def test_labels_for_a_range_of_k():
    comparison = choose_k(X, range(2, 6))
    assert comparison.table.index.tolist() == [2, 3, 4, 5]
    assert adjusted_rand_score(Y, comparison.labels[2]) == 1
    assert [len(set(labels)) for labels in comparison.labels.values()] == [2, 3, 4, 5]


def test_comparisons_take_the_estimators_parameters(tmp_path):
    with_noise = DBSCAN(eps=1e-3, min_samples=8)
    assert -1 in SpectralClustering(3, assign_labels=with_noise).fit_predict(X)
    table = sweep_neighbors(X, [14, 15], n_clusters=3, assign_labels=with_noise, scratch=tmp_path)
    assert 0 < table["agreement"][15] <= 1
    assert list(choose_k(X, [3, 2], scratch=tmp_path).labels) == [2, 3]


@pytest.mark.parametrize(
    "idle",
    [
        {"gamma": 2},
        {"max_clusters": 9},
        {"fusion": "snf"},
        {"n_init": 3, "assign_labels": "discretize"},
    ],
)
def test_a_parameter_without_effect_is_named(idle):
    with pytest.warns(SpecclustWarning, match=f"{next(iter(idle))} has no effect"):
        SpectralClustering(2, **idle).fit(X)
