"""From AnnData to labels and plots, through the public functions and the command."""

import subprocess
import sys

import anndata
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from atlas import make_atlas, save
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score

import specclust_dask as specclust
from specclust_dask.errors import InputError

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def fitted():
    adata = make_atlas()
    return specclust.SpectralClustering(n_clusters=3).fit(adata), adata


def test_fills_anndata_for_scanpy(tmp_path):
    adata = make_atlas()
    assert specclust.cluster_anndata(adata, 3, key_added="types", n_neighbors=12) is None
    assert adjusted_rand_score(adata.obs.cell_type, adata.obs.types) > 0.95
    assert (adata.X != make_atlas().X).nnz == 0
    saved = anndata.read_h5ad(save(adata, tmp_path, "h5ad"))
    assert saved.uns["types"]["params"]["n_neighbors"] == 12
    scanpy = pytest.importorskip("scanpy")
    ax = scanpy.pl.embedding(saved, "types", color="types", show=False)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["0", "1", "2"]


def test_subset_equals_clustering_those_cells_alone():
    adata = make_atlas()
    changed = specclust.cluster_anndata(adata, 3, subset="passed", copy=True)
    assert "specclust" not in adata.obs
    alone = specclust.cluster_anndata(adata[adata.obs.passed], 3, copy=True)
    pd.testing.assert_series_equal(changed.obs.specclust.dropna(), alone.obs.specclust)


def test_replaces_only_its_own_result():
    adata = make_atlas()
    for k in (2, 3):
        specclust.cluster_anndata(adata, k)
        assert adata.obs.specclust.nunique() == adata.obsm["X_specclust"].shape[1] == k
    with pytest.raises(InputError, match="obs/cell_type exists"):
        specclust.cluster_anndata(adata, 3, key_added="cell_type")
    with pytest.raises(InputError, match="which chose the subset"):
        specclust.cluster_anndata(adata, 2, subset="specclust=0")


def test_saved_model_labels_new_cells_with_genes_in_another_order(fitted, tmp_path):
    fitted[0].save(tmp_path / "model")
    new = make_atlas(90, seed=1)[:, ::-1].copy()
    labels = specclust.SpectralClustering.load(tmp_path / "model").predict(new)
    both = np.r_[fitted[1].obs.cell_type, new.obs.cell_type], np.r_[fitted[0].labels_, labels]
    assert adjusted_rand_score(*both) > 0.95


def test_command_writes_back_and_reports_without_matplotlib(tmp_path):
    path = save(make_atlas(), tmp_path, "h5ad")
    command = [sys.executable, "-X", "importtime", "-m", "specclust_dask", "run", path]
    options = ["--n-clusters", "3", "--compare-with", "cell_type", "--write-back"]
    done = subprocess.run([*command, *options, "--out", tmp_path / "out"], capture_output=True)
    assert done.returncode == 0 and b" matplotlib.pyplot" not in done.stderr
    obs = anndata.read_h5ad(path).obs
    labels = pd.read_csv(tmp_path / "out" / "labels.csv", dtype=str)
    assert dict(zip(labels.id, labels.cluster, strict=True)) == dict(obs.specclust)
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert all(f"gene{gene} (+" in page for gene in range(15))


@pytest.mark.parametrize(
    "name", ["clusters", "sizes", "conductance", "eigenvalues", "k_evidence", "convergence"]
)
def test_plots_draw_on_the_axes_given(name, fitted):
    plot, ax = getattr(specclust, f"plot_{name}"), plt.subplots()[1]
    assert plot(fitted[0], ax=ax) is ax and ax.has_data()
    with pytest.raises(NotFittedError):
        plot(specclust.SpectralClustering())


def test_plots_show_the_fit(fitted):
    model, adata = fitted
    heights = [bar.get_height() for bar in specclust.plot_sizes(model).patches]
    assert heights == np.bincount(model.labels_).tolist()
    genes = {name.get_text() for name in specclust.plot_markers(model, adata).get_xticklabels()}
    assert genes == {f"gene{gene}" for gene in range(15)}
    ax = specclust.plot_cross_table(model, adata.obs.cell_type.astype(str) + r" $\oops$")
    assert sum(int(text.get_text()) for text in ax.texts) == adata.n_obs
    ax.figure.canvas.draw()  # a name read as a formula would fail here
    with pytest.raises(InputError, match="fitted on 300 rows"):
        specclust.plot_cross_table(model, ["a", "b"])


def test_plot_of_a_dask_fit_shows_two_columns_as_they_are():
    import dask.array as da

    points = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([[0], [9]], 100, axis=0)
    X = da.from_array(points, chunks=(70, 2))
    ax = specclust.plot_clusters(specclust.SpectralClustering(n_clusters=2).fit(X), X)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), points, rtol=1e-6)


def test_a_square_x_may_be_a_precomputed_matrix():
    groups = np.arange(60) % 3
    obs = pd.DataFrame({"kept": np.where(groups < 2, "Y", "N")}, index=list(map(str, range(60))))
    adata = anndata.AnnData((groups[:, None] == groups) + 0.01, obs=obs)
    specclust.cluster_anndata(
        adata, 2, affinity="precomputed", subset="kept", assign_labels="kmeans"
    )
    assert adjusted_rand_score(groups, adata.obs["specclust"].cat.codes) == 1
    with pytest.raises(InputError, match=r"square matrix, not \(40, 50\)"):
        specclust.cluster_anndata(adata[:, :50].copy(), 2, affinity="precomputed", subset="kept")
