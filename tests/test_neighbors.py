import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import zarr
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from specclust_dask import kneighbors


def true_distances(X, count, metric="euclidean"):
    distances = cdist(X, X, metric)
    np.fill_diagonal(distances, np.inf)
    return distances, np.sort(distances, axis=1)[:, :count]


@pytest.mark.parametrize("seed", range(12))
def test_small_inputs_are_exact(seed):
    rng = np.random.default_rng(seed)
    n, width = rng.integers(45, 900), rng.choice([2, 3, 7, 70])
    count, metric = int(rng.integers(1, 40)), ["euclidean", "cosine"][seed % 2]
    X = rng.normal(size=(n, width)) + 3 * rng.normal(size=(4, width))[rng.integers(4, size=n)]
    distances, rows = kneighbors(X, count, metric=metric, block_rows=[None, 64, 300][seed % 3])
    table, expected = true_distances(X, count, metric)
    np.testing.assert_allclose(distances, expected, rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(np.take_along_axis(table, rows, 1), expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (0, 1e-25), (0, 1e25)])
def test_offset_and_scale_cost_no_digits(offset, scale):
    X = np.random.default_rng(0).normal(size=(300, 6))
    distances, _ = kneighbors(X * scale + offset, 5)
    np.testing.assert_allclose(distances / scale, true_distances(X, 5)[1], rtol=1e-4)


def test_a_row_is_not_its_own_neighbour_among_copies():
    X = np.repeat(np.random.default_rng(0).normal(size=(20, 3)), [40, 3] * 10, axis=0)
    distances, rows = kneighbors(X, 10, block_rows=100)
    assert (rows != np.arange(len(X))[:, None]).all()
    assert (np.diff(np.sort(rows, axis=1)) > 0).all()
    np.testing.assert_allclose(distances, true_distances(X, 10)[1], rtol=1e-5)


@pytest.mark.parametrize("width", [2, 30])
def test_large_inputs_reach_the_recall(width):
    X = np.random.default_rng(0).normal(size=(60_000, width)).astype(np.float32)
    _, rows = kneighbors(X)
    exact = NearestNeighbors(n_neighbors=16).fit(X).kneighbors(X[:1500])[1][:, 1:]
    assert (rows[:1500, :, None] == exact[:, None, :]).any(axis=2).mean() >= 0.9


def test_every_container_gives_the_same_lists(tmp_path):
    X = np.random.default_rng(0).integers(0, 200, (500, 6)).astype(np.uint8)
    expected = kneighbors(X.astype(float), 5, block_rows=128)[1]
    chunked = da.from_array(X, chunks=((0, 130, 0, 370), (4, 2)))
    inputs = [
        zarr.create_array(tmp_path / "v2", data=X, chunks=(77, 4), zarr_format=2),
        zarr.create_array(tmp_path / "v3", data=X, chunks=(10, 3), shards=(100, 6)),
        chunked,
        chunked[chunked[:, 0] >= 0],
        da.from_array(X, chunks=(90, 6)).map_blocks(sp.csr_array),
    ]
    for lazy in inputs:
        rows = kneighbors(lazy, 5, block_rows=128)[1]
        assert isinstance(rows, da.Array)
        assert np.array_equal(rows.compute(), expected)
    assert np.array_equal(kneighbors(sp.coo_matrix(X), 5, block_rows=128)[1], expected)
