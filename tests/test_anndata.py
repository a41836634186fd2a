import gzip
import pickle

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from atlas import make_atlas, save
from scipy.io import mmwrite

from specclust_dask.blocks.reduce import stack
from specclust_dask.errors import InputError
from specclust_dask.inputs.anndata_store import open_anndata
from specclust_dask.inputs.dataset import InputOptions
from specclust_dask.inputs.source import SlicedSource
from specclust_dask.inputs.subset import Subset
from specclust_dask.inputs.tenx import open_tenx
from specclust_dask.runtime.executor import ClusterExecutor, Executor, ThreadExecutor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def dense(values):
    return values.toarray() if sp.issparse(values) else np.asarray(values)


def read(source, executor=None, block_rows=40):
    return dense(stack(source.blocks(executor or Executor(), source.bounds(block_rows)).get()))


@pytest.fixture(scope="module")
def atlas():
    adata = make_atlas(120, 60)
    rng = np.random.default_rng(0)
    adata.layers["by_column"] = adata.X.tocsc()
    adata.layers["dense"] = adata.X.toarray()
    adata.obsm["X_pca"] = rng.normal(size=(120, 5))
    adata.obsm["table"] = pd.DataFrame(rng.normal(size=(120, 2)), adata.obs_names, ["a", "b"])
    adata.obsp["connectivities"] = sp.random(120, 120, 0.1, "csr", random_state=0)
    adata.obsp["distances"] = sp.random(120, 120, 0.1, "csc", random_state=1)
    adata.obs["round"] = rng.integers(0, 3, 120)
    adata.obs["doublet"] = pd.array([True, None, False] * 40, "boolean")
    adata.obs["donor"] = pd.Categorical(["Zoë", None, "007"] * 40)
    adata.raw = adata
    return adata[:, :50].copy()


@pytest.fixture(scope="module", params=["object", "h5ad", "zarr2", "zarr3"])
def data(request, atlas, tmp_path_factory):
    if request.param == "object":
        return atlas
    return save(atlas, tmp_path_factory.mktemp("atlas"), request.param)


def test_every_key_reads_what_anndata_holds(data, atlas):
    expected = {
        None: ("features", atlas.obsm["X_pca"]),
        "table": ("features", atlas.obsm["table"]),
        "X": ("expression", atlas.X),
        "raw": ("expression", atlas.raw.X),
        "layers/by_column": ("expression", atlas.X),
        "dense": ("expression", atlas.X),
        "obsp/connectivities": ("graph", atlas.obsp["connectivities"]),
        "distances": ("distances", atlas.obsp["distances"]),
    }
    for key, (kind, values) in expected.items():
        dataset = open_anndata(data, InputOptions(key=key))
        assert dataset.kind == kind
        np.testing.assert_array_equal(read(dataset.values), dense(values))
    assert open_anndata(data, InputOptions(key="raw")).column_names == list(atlas.raw.var_names)
    assert "obsm/X_pca" in open_anndata(data, InputOptions()).notes[0]
    assert open_anndata(data, InputOptions(), "precomputed").kind == "graph"


def test_names_and_columns_stay_text(data, atlas):
    dataset = open_anndata(data, InputOptions(compare_with="donor"))
    assert read(dataset.row_names).tolist() == list(atlas.obs_names)
    assert read(dataset.comparison).tolist() == ["Zoë", "", "007"] * 40


def test_subsets(data, atlas):
    obs = atlas.obs
    masks = {
        "passed": obs.passed,
        "passed=false": ~obs.passed,
        "doublet": obs.doublet.fillna(False),
        "round=0, 2": obs["round"] != 1,
        "donor=007": obs.donor == "007",
    }
    for subset, mask in masks.items():
        expected = atlas[mask.to_numpy(bool)]
        dataset = open_anndata(data, InputOptions(key="by_column", subset=subset))
        np.testing.assert_array_equal(read(dataset.values), dense(expected.X))
        assert read(dataset.row_names).tolist() == list(expected.obs_names)
    graph = open_anndata(data, InputOptions(key="connectivities", subset=subset))
    np.testing.assert_array_equal(read(graph.values), dense(expected.obsp["connectivities"]))
    if data is not atlas:
        np.testing.assert_array_equal(read(graph.genes.values), dense(expected.X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": "obsm/X_PCA"}, "did you mean 'obsm/X_pca'"),
        ({"subset": "pased"}, "did you mean 'passed'"),
        ({"subset": "cell_type"}, "write cell_type=VALUE"),
        ({"subset": "donor=7"}, "no cell has donor=7"),
        ({"compare_with": "batch"}, "no column 'batch'"),
        ({"transpose": True}, "for tables"),
    ],
)
def test_bad_options_are_named(data, options, message):
    with pytest.raises(InputError, match=message):
        open_anndata(data, InputOptions(**options))


def test_workers_read_for_themselves(atlas, tmp_path, client):
    for form in ("h5ad", "zarr3"):
        path = save(atlas, tmp_path, form)
        assert len(pickle.dumps(open_anndata(path, InputOptions(key="X")).values)) < 1000
        for key in ("X", "by_column"):
            values = open_anndata(path, InputOptions(key=key, subset="passed")).values
            found = read(values, ClusterExecutor(client))
            np.testing.assert_array_equal(found, dense(atlas[atlas.obs.passed].X))


def test_backed_object(atlas, tmp_path):
    backed = anndata.read_h5ad(save(atlas, tmp_path, "h5ad"), backed="r")
    whole = open_anndata(backed, InputOptions(key="X"))
    np.testing.assert_array_equal(read(whole.values), dense(atlas.X))
    part = open_anndata(backed[10:30], InputOptions(key="X"))
    np.testing.assert_array_equal(read(part.values), dense(atlas.X[10:30]))


def test_file_of_an_old_anndata(tmp_path):
    values = np.arange(6, dtype="f4").reshape(3, 2)
    with h5py.File(tmp_path / "old.h5ad", "w") as file:
        file["X"] = values
        file["obs"] = np.array([("a",), ("b",), ("c",)], [("index", "S1")])
        file["var"] = np.array([("g",), ("h",)], [("index", "S1")])
    dataset = open_anndata(tmp_path / "old.h5ad", InputOptions())
    np.testing.assert_array_equal(read(dataset.values), values)
    assert dataset.column_names == ["g", "h"]


def test_truncated_file(atlas, tmp_path):
    path = save(atlas, tmp_path, "h5ad")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="cannot read"):
        open_anndata(path, InputOptions())


@pytest.mark.parametrize("seed", range(10))
def test_subset_reads_only_blocks_that_hold_its_rows(seed):
    class Watched:
        shape = (400_000, 1)
        rows_read = 0

        def __getitem__(self, span):
            self.rows_read += span.stop - span.start
            return np.arange(span.start, span.stop)[:, None]

    rng, array = np.random.default_rng(seed), Watched()
    starts = rng.choice([0, 200_000, 399_000], rng.integers(1, 200))
    rows = np.unique(starts + rng.integers(0, 1000, len(starts)))
    found = read(Subset(SlicedSource(array), rows), ThreadExecutor(), int(rng.integers(16, 99)))
    np.testing.assert_array_equal(found[:, 0], rows)
    assert array.rows_read <= 3000


@pytest.mark.parametrize("layout", ["v2", "v3", "h5"])
def test_tenx_matches_scanpy(layout, tmp_path):
    scanpy = pytest.importorskip("scanpy")
    adata = make_atlas(30, 20)
    genes = pd.DataFrame({"id": [f"E{i}" for i in range(20)], "name": adata.var_names})
    if layout != "v2":
        genes["feature_type"] = ["Gene Expression"] * 18 + ["Antibody Capture"] * 2
    if layout == "h5":
        path = tmp_path / "filtered.h5"
        with h5py.File(path, "w") as file:
            for name in ("data", "indices", "indptr"):
                file[f"matrix/{name}"] = getattr(adata.X, name).astype("i4")
            file["matrix/shape"] = adata.shape[::-1]
            file["matrix/barcodes"] = adata.obs_names.to_numpy().astype("S")
            for name, column in genes.assign(genome="GRCh38").items():
                file[f"matrix/features/{name}"] = column.to_numpy().astype("S")
        expected = scanpy.read_10x_h5(path)
    else:
        path, end = tmp_path, ".gz" * (layout == "v3")
        with (gzip.open if end else open)(path / f"GSM1_matrix.mtx{end}", "wb") as file:
            mmwrite(file, adata.X.T.astype(int))
        name = "features" if end else "genes"
        genes.to_csv(path / f"GSM1_{name}.tsv{end}", sep="\t", header=False, index=False)
        adata.obs[[]].to_csv(path / f"GSM1_barcodes.tsv{end}", header=False)
        expected = scanpy.read_10x_mtx(path, prefix="GSM1_")
    dataset = open_tenx(path, InputOptions())
    np.testing.assert_array_equal(read(dataset.values), dense(expected.X))
    assert dataset.column_names == list(expected.var_names)
    assert read(dataset.row_names).tolist() == list(adata.obs_names)


def test_tenx_folder_without_barcodes(tmp_path):
    (tmp_path / "matrix.mtx").touch()
    with pytest.raises(InputError, match=r"one barcodes\.tsv"):
        open_tenx(tmp_path, InputOptions())
