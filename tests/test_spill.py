import errno
import os

import numpy as np
import pytest
import scipy.sparse as sp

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
