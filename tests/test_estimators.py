import doctest
import gc
import pickle
import stat
import time

import dask.array as da
import numpy as np
import pytest
import zarr
from dask.callbacks import Callback
from distributed import Client
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from specclust_dask import InputError, SpectralClustering, SpectralEmbedding, estimators, functions
from specclust_dask.inputs.open import open_input
from specclust_dask.runtime.executor import ThreadExecutor
from specclust_dask.settings import Settings

X, Y = make_blobs(900, 6, centers=4, cluster_std=1.5, random_state=0)
OLD, NEW = X[:600], X[600:]


@parametrize_with_checks([SpectralClustering(), SpectralEmbedding()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("module", [estimators, functions])
def test_examples_in_docstrings(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed


def test_the_estimator_has_every_setting_with_its_default():
    assert SpectralClustering().get_params() == {**vars(Settings()), "scratch": None}


def test_in_a_pipeline():
    pipeline = clone(make_pipeline(StandardScaler(), SpectralClustering(4))).fit(OLD)
    assert adjusted_rand_score(Y[600:], pipeline.predict(NEW)) > 0.95


@pytest.mark.parametrize(
    ("options", "kernel"),
    [
        ({}, None),
        ({"block_rows": 100, "affinity": "nearest_neighbors"}, None),
        ({"affinity": "rbf", "gamma": 0.1}, None),
        ({"eigen_solver": "nystrom", "n_landmarks": 60}, None),
        ({"affinity": "precomputed"}, lambda a, b: rbf_kernel(a, b, 0.1)),
        ({"affinity": "precomputed_distances"}, euclidean_distances),
    ],
)
def test_a_saved_model_labels_new_rows(options, kernel, tmp_path):
    old, new = (kernel(rows, OLD) if kernel else rows for rows in (OLD, NEW))
    model = SpectralClustering(4, **options).fit(old)
    model.save(tmp_path / "model")
    assert stat.S_IMODE((tmp_path / "model").stat().st_mode) == 0o600
    labels = SpectralClustering.load(tmp_path / "model").predict(new)
    assert adjusted_rand_score(Y, np.r_[model.labels_, labels]) > 0.95
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(new), labels)


def test_transform_is_the_nystrom_extension():
    W = rbf_kernel(OLD, gamma=0.02)
    model = SpectralEmbedding(3, affinity="precomputed", eigen_tol=1e-5).fit(W)
    np.testing.assert_allclose(model.transform(W), model.embedding_, atol=2e-5)


def with_value(value):
    data = X.copy()
    data[417, 3] = value
    return data


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (with_value(np.nan), {"block_rows": 100}, "NaN at row 417, column 3"),
        (with_value(-np.inf), {}, "infinity at row 417, column 3"),
        (with_value(1e300), {}, "row 417, column 3.*too far"),
        (X[:, 0], {}, "must be 2-D"),
        (X[:0], {}, "no rows"),
        (np.tile(X[:3], (50, 1)), {}, "only 3 distinct rows"),
        (X.astype(str), {}, "must hold numbers"),
        ("no-such.zarr", {}, "does not exist"),
        (X, {"affinity": "precomputed"}, "square"),
        (X, {"affinity": "rfb"}, "did you mean 'rbf'"),
        (X, {"n_neighbors": 0}, "n_neighbors must be a whole number"),
        (np.r_[X, X[:1] * 0], {"metric": "cosine"}, "row 900 is all zeros"),
    ],
)
def test_bad_input_names_its_cause(data, options, message):
    with pytest.raises(ValueError, match=message):
        SpectralClustering(4, **options).fit(data)


@pytest.mark.parametrize("options", [{}, {"eigen_solver": "nystrom", "assign_labels": "kmeans"}])
def test_a_seed_gives_one_result_anywhere(options, cluster):
    data, _ = make_blobs(24_000, 10, centers=5, cluster_std=4, random_state=0)
    model = SpectralClustering(6, block_rows=5000, **options)
    expected = clone(model).fit(data)
    with Client(cluster):
        lazy = clone(model).fit(da.from_array(data, chunks=(1700, 3)))
        assert isinstance(lazy.labels_, da.Array)
        assert np.array_equal(lazy.labels_.compute(), expected.labels_)
        assert np.array_equal(lazy.embedding_.compute(), expected.embedding_)
        assert (lazy.affinity_matrix_.compute() != expected.affinity_matrix_).nnz == 0
        in_memory = clone(model).fit(data)
    assert np.array_equal(in_memory.labels_, expected.labels_)
    assert in_memory.affinity_matrix_.nnz == expected.affinity_matrix_.nnz


def test_a_dropped_model_leaves_nothing_on_the_cluster(client):
    model = SpectralClustering(4, block_rows=300).fit(da.from_array(X))
    assert adjusted_rand_score(Y, model.predict(da.from_array(X + 0.01)).compute()) > 0.95
    del model
    gc.collect()
    for _ in range(100):
        if not (left := client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))):
            break
        time.sleep(0.1)
    assert left == 0


def test_a_store_that_workers_cannot_see_is_refused(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the workers stay where they are
    stored = zarr.create_array("relative.zarr", data=X)
    with pytest.raises(ValueError, match="every worker sees"):
        SpectralClustering(4).fit(stored)


def test_a_url_that_workers_cannot_see_is_refused(client):
    zarr.create_array("memory://here-only.zarr", data=X, overwrite=True)
    with pytest.raises(ValueError, match="every worker sees"):
        SpectralClustering(4).fit("memory://here-only.zarr")


def test_npy_files(tmp_path):
    path = tmp_path / "rows.npy"
    np.save(path, OLD)
    assert adjusted_rand_score(Y[:600], SpectralClustering(4).fit_predict(path)) > 0.95
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match=r"rows\.npy cannot be read"):
        SpectralClustering(4).fit(path)


def test_from_zarr_costs_no_task_per_chunk_unless_it_was_changed(tmp_path):
    lazy = da.from_zarr(zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(9, 6)))
    changed = lazy.copy()
    changed[:450] = X[450:]
    for array, expected, is_direct in (
        (lazy, X, True),
        (lazy[::-1], X[::-1], False),
        (changed, np.vstack([X[450:], X[450:]]), False),
    ):
        ran = []
        with Callback(pretask=lambda key, *_, ran=ran: ran.append(key)):
            found = open_input(array).values.read(ThreadExecutor())
        assert np.array_equal(found, expected)
        assert (len(ran) < lazy.npartitions / 2) == is_direct
