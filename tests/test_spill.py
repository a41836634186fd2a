import errno
import os
import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from distributed import Client
from sklearn.datasets import make_blobs

from specclust_dask import SpectralClustering
from specclust_dask.graph.block import Rows
from specclust_dask.runtime.spill import SpillOnce


def test_values_come_back_equal_from_one_write(tmp_path):
    store, rng = SpillOnce(1000, str(tmp_path)), np.random.default_rng(0)
    matrix = sp.random_array((300, 300), format="csr", rng=rng, dtype=np.float32)
    vectors = rng.random((301, 7), np.float32)
    store["key"] = Rows(matrix.indptr, matrix.indices, matrix.data, 300), vectors, vectors[::2, 1:]
    (file,) = tmp_path.iterdir()
    written = file.stat()
    for _ in range(2):
        rows, whole, part = store["key"]
        assert (rows.to_scipy() != matrix).nnz == 0
        assert np.array_equal(whole, vectors) and np.array_equal(part, vectors[::2, 1:])
        assert whole.ctypes.data % 64 == 0
        whole[:] = 0  # changes only this copy
    assert file.stat().st_mtime_ns == written.st_mtime_ns and written.st_mode & 0o077 == 0
    assert store.spilled_total[1] == written.st_size
    del store["key"]
    assert not list(tmp_path.iterdir()) and not store
    with pytest.raises(KeyError):
        store["key"]


def test_a_full_disk_loses_nothing(tmp_path, monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("tempfile.mkstemp", full)
    store = SpillOnce(1000, str(tmp_path))
    for key in range(3):
        store[key] = np.full(100 * key + 100, key)
    assert store.evict() == -1
    assert [store[key].sum() for key in range(3)] == [0, 200, 600]


@pytest.mark.parametrize(
    ("quota", "store"), [("False", "SpillOnce"), ("1GB", "SpillBuffer")], ids=["ours", "quota"]
)
def test_a_users_worker_of_our_class_spills_as_they_set_it(tmp_path, quota, store):
    X = make_blobs(1500, 6, centers=4, cluster_std=3, random_state=0)[0]
    model = SpectralClustering(4, block_rows=500)
    expected = model.fit_predict(X)
    memory = "DASK_DISTRIBUTED__WORKER__MEMORY__"
    settings = {f"{memory}TARGET": "0.00001", f"{memory}MAX_SPILL": quota}
    with Client(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
        command = [
            *(sys.executable, "-m", "dask", "worker", client.scheduler.address),
            *("--worker-class=specclust_dask.Worker", "--memory-limit=2GB", "--host=127.0.0.1"),
            *("--no-dashboard", "--dashboard-address=127.0.0.1:0", f"--local-directory={tmp_path}"),
        ]
        worker = subprocess.Popen(command, env=os.environ | settings)
        try:
            client.wait_for_workers(1, timeout=60)
            labels = model.fit_predict(da.from_array(X, (500, 6)))
            assert np.array_equal(labels.compute(), expected)

            def describe(dask_worker):
                data, manager = dask_worker.data, dask_worker.memory_manager
                return type(data).__name__, len(data.slow) > 0, manager.memory_pause_fraction

            assert list(client.run(describe).values()) == [(store, True, 0.7)]
        finally:
            worker.terminate()
            worker.wait()
