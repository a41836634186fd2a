import shutil
import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
from atlas import make_atlas, save
from fsspec.implementations.local import LocalFileSystem

from specclust_dask.errors import InputError
from specclust_dask.inputs.anndata_store import open_anndata
from specclust_dask.inputs.dataset import InputOptions
from specclust_dask.inputs.source import MemorySource
from specclust_dask.outputs.result import Result
from specclust_dask.outputs.write_back import check_write_back, write_back
from specclust_dask.outputs.write_back_zarr import ZarrEditor
from specclust_dask.runtime.executor import Executor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FORMS = ["h5ad", "zarr2", "zarr3"]


def add_result(path, k, key="specclust", subset=None):
    """Writes back labels 0, 1, ..., k - 1, 0, ... and returns them with their embedding."""
    options = InputOptions(subset=subset)
    dataset = open_anndata(path, options)
    labels = np.arange(dataset.n_rows, dtype=np.int32) % k
    embedding, bounds = np.eye(k, dtype=np.float32)[labels], np.array([0, 7, dataset.n_rows])
    parts = (MemorySource(a).blocks(Executor(), bounds) for a in (labels, labels / k, embedding))
    result = Result(bounds, *parts, np.zeros(k), k, {"notes": ["a"], "warnings": []})
    write_back(path, result, dataset, options, key, {"n_clusters": k, "gamma": None})
    return labels, embedding


def load(path):
    return (anndata.read_h5ad if str(path).endswith(".h5ad") else anndata.read_zarr)(path)


def holds(adata, key, k):
    labels = np.arange(adata.n_obs) % k
    return (
        key in adata.obs
        and adata.obs[key].tolist() == list(map(str, labels))
        and np.array_equal(adata.obsm[f"X_{key}"], np.eye(k)[labels])
        and adata.uns[key]["params"] == {"n_clusters": k}
    )


def assert_keeps(found, original):
    pd.testing.assert_frame_equal(found.obs[original.obs.columns], original.obs)
    assert (found.X != original.X).nnz == 0


@pytest.mark.parametrize("form", FORMS)
def test_anndata_reads_added_replaced_and_partial_results(form, tmp_path):
    atlas = make_atlas(40, 20)
    path = save(atlas, tmp_path, form)
    add_result(path, 2)
    add_result(path, 3)
    labels, embedding = add_result(path, 4, "sub", subset="specclust=1")
    found = load(path)
    assert_keeps(found, atlas)
    assert holds(found, "specclust", 3)
    assert list(found.obs)[2:] == ["specclust", "specclust_confidence", "sub", "sub_confidence"]
    assert set(found.uns) == {"specclust", "sub"}
    inside = (found.obs.specclust == "1").to_numpy()
    np.testing.assert_array_equal(found.obs["sub"].cat.codes[inside], labels)
    np.testing.assert_array_equal(found.obsm["X_sub"][inside], embedding)
    assert found.obs["sub"][~inside].isna().all() and np.isnan(found.obsm["X_sub"][~inside]).all()


@pytest.mark.parametrize("form", FORMS)
def test_users_entries_are_never_replaced(form, tmp_path):
    path = save(make_atlas(40, 20), tmp_path, form)
    with pytest.raises(InputError, match="obs/cell_type exists"):
        add_result(path, 2, "cell_type")
    for key in ("a/b", "_index", ""):
        with pytest.raises(InputError, match="key_added takes"):
            check_write_back(path, key)
    with pytest.raises(InputError, match="write-back needs"):
        check_write_back(tmp_path, "specclust")


@pytest.mark.parametrize("form", ["zarr2", "zarr3"])
def test_zarr_keeps_a_whole_result_after_every_step(form, tmp_path, monkeypatch):
    atlas = make_atlas(20, 20)
    path = save(atlas, tmp_path, form)
    add_result(path, 2)
    snapshots = []

    def with_snapshot(method):
        def call(*args, **kwargs):
            snapshots.append(shutil.copytree(path, tmp_path / str(len(snapshots))))
            return method(*args, **kwargs)

        return call

    with monkeypatch.context() as patch:
        for name in ("put_file", "rm_file", "rm"):
            patch.setattr(LocalFileSystem, name, with_snapshot(getattr(LocalFileSystem, name)))
        patch.setattr(ZarrEditor, "_consolidate", with_snapshot(ZarrEditor._consolidate))
        add_result(path, 3)
    assert len(snapshots) > 40
    for snapshot in snapshots[::3]:
        found = load(snapshot)
        assert_keeps(found, atlas)
        whole = [("specclust", 2), ("specclust_previous", 2), ("specclust", 3)]
        assert any(holds(found, *result) for result in whole)
    for snapshot in snapshots[10::25]:
        add_result(snapshot, 4)
        found = load(snapshot)
        assert holds(found, "specclust", 4) and list(found.obsm) == ["X_specclust"]


def test_killed_h5ad_is_unchanged_and_can_be_written_again(tmp_path, request):
    path = save(make_atlas(40, 20), tmp_path, "h5ad")
    path.chmod(0o640)
    before = path.read_bytes()
    script = (
        "import os, sys, test_write_back as test; from specclust_dask.outputs import write_back;"
        "write_back.fill_embedding = lambda *_: os._exit(9); test.add_result(sys.argv[1], 2)"
    )
    killed = subprocess.run([sys.executable, "-c", script, path], cwd=request.path.parent)
    assert killed.returncode == 9 and path.read_bytes() == before
    link = tmp_path / "link.h5ad"
    link.symlink_to(path)
    add_result(link, 2)
    assert holds(load(path), "specclust", 2)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640
    assert not list(tmp_path.glob("*copy"))


def test_zarr_on_s3(tmp_path, monkeypatch):
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    s3fs = pytest.importorskip("s3fs")
    server.start()
    try:
        for name, value in {
            "ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "ACCESS_KEY_ID": "test",
            "SECRET_ACCESS_KEY": "test",
            "EC2_METADATA_DISABLED": "true",
        }.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        s3fs.S3FileSystem.clear_instance_cache()
        files, atlas = s3fs.S3FileSystem(), make_atlas(40, 20)
        files.mkdir("atlases")
        files.put(str(save(atlas, tmp_path, "zarr3")), "atlases/a.zarr", recursive=True)
        path = "s3://atlases/a.zarr"
        values = open_anndata(path, InputOptions()).values
        assert (values.blocks(Executor(), np.array([0, 40]))[0].get() != atlas.X).nnz == 0
        add_result(path, 2)
        add_result(path, 3)
        found = load(path)
        assert_keeps(found, atlas)
        assert holds(found, "specclust", 3) and list(found.obsm) == ["X_specclust"]
    finally:
        server.stop()
        s3fs.S3FileSystem.clear_instance_cache()
