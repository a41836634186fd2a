import numpy as np
import pytest
import scipy.sparse as sp
from atlas import make_atlas
from scipy.spatial.distance import pdist

from specclust_dask.errors import InputError
from specclust_dask.inputs.dataset import Dataset
from specclust_dask.inputs.source import MemorySource
from specclust_dask.preprocess import counts, pca
from specclust_dask.runtime.executor import ClusterExecutor, Executor, ThreadExecutor
from specclust_dask.runtime.run import Run
from specclust_dask.settings import Settings


@pytest.fixture(autouse=True)
def few_genes(monkeypatch):
    monkeypatch.setattr(counts, "N_GENES", 120)


@pytest.fixture
def X():
    return sp.csr_array(make_atlas(300, 400).X)


def dataset(values, names=None):
    return Dataset(MemorySource(values), "expression", values.shape[0], True, column_names=names)


def fit(values, run=None, block_rows=None):
    settings = Settings(block_rows=block_rows)
    source, transform = counts.fit_expression(dataset(values), settings, run or Run(Executor()))
    return np.vstack(source.parts.get()), transform


def apply(transform, values, names=None, run=None):
    return np.vstack(transform.apply(dataset(values, names), run or Run(Executor())).parts.get())


def test_matches_scanpy_from_counts_and_from_its_logarithms(X):
    scanpy = pytest.importorskip("scanpy")
    adata = scanpy.AnnData(sp.csr_matrix(X, copy=True))
    scanpy.pp.normalize_total(adata)
    scanpy.pp.log1p(adata)
    logarithms = sp.csr_array(adata.X, copy=True)
    scanpy.pp.highly_variable_genes(adata, n_top_genes=120, subset=True)
    kept = adata.X.toarray()
    variance = kept.var(axis=0, ddof=1)
    adata.X = np.minimum((kept - kept.mean(axis=0)) / np.sqrt(variance + variance.mean()), 10)
    scanpy.pp.pca(adata, 50, svd_solver="full")
    for values in (X, X.toarray().astype(np.uint16), logarithms):
        features, transform = fit(values, block_rows=70)
        assert transform.genes.tolist() == list(map(int, adata.var_names))
        np.testing.assert_allclose(pdist(features), pdist(adata.obsm["X_pca"]), rtol=1e-3)


def test_same_bits_on_any_executor_and_input_untouched(X, client, monkeypatch):
    monkeypatch.setattr(pca, "MOST_FITTED_ROWS", 200)
    before = X.copy()
    executors = Executor(), ThreadExecutor(), ClusterExecutor(client)
    first, *others = (fit(X, Run(executor), block_rows=30)[0] for executor in executors)
    for other in others:
        np.testing.assert_array_equal(other, first)
    assert (before != X).nnz == 0


def test_one_fraction_in_the_last_block_means_normalized(X):
    X.data[-1] = 0.5
    features, transform = fit(X, block_rows=50)
    assert transform.target is None
    np.testing.assert_allclose(pdist(features), pdist(fit(X)[0]), rtol=1e-3)


def test_new_cells_are_matched_by_gene_name(X):
    features, transform = fit(X)
    order = np.random.default_rng(0).permutation(400)
    shuffled = np.c_[X.toarray()[:40, order], np.full(40, 99)]
    names = [*map(str, order), "unknown"]
    np.testing.assert_allclose(apply(transform, shuffled, names), features[:40], atol=1e-4)


def test_missing_genes_warn_then_refuse(X):
    features, transform = fit(X)
    run = Run(Executor())
    found = apply(transform, X[:, :380], run=run)
    assert np.corrcoef(found[:, 0], features[:, 0])[0, 1] > 0.98
    assert "not in the input" in run.diagnostics["warnings"][0]
    with pytest.raises(InputError, match="120 of the model's 120 genes"):
        apply(transform, X, [f"ENSG{gene}" for gene in range(400)])


def test_counts_and_normalized_values_do_not_mix(X):
    with pytest.raises(InputError, match="fitted on raw counts"):
        apply(fit(X)[1], X.log1p())
    with pytest.raises(InputError, match="fitted on normalized values"):
        apply(fit(X.log1p())[1], X)


def test_few_markers_are_used_as_they_are():
    values = np.random.default_rng(0).normal(size=(100, 12)).astype(np.float32)
    np.testing.assert_array_equal(fit(values)[0], values)


def test_scaled_values_keep_the_genes_that_vary_most():
    values = np.random.default_rng(0).normal(size=(100, 200)) * np.repeat([1, 5], [80, 120])
    assert fit(values)[1].genes.tolist() == list(range(80, 200))


def test_empty_cells_warn(X):
    values, run = X.toarray(), Run(Executor())
    values[:60] = 0
    assert np.isfinite(fit(sp.csr_array(values), run, block_rows=30)[0]).all()
    assert run.diagnostics["warnings"][0].startswith("60 cells have no counts")


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN"), (0, "every count is zero"), (3, "no gene differs")]
)
def test_useless_matrices_are_refused(value, message):
    with pytest.raises(InputError, match=message):
        fit(np.full((40, 70), value))
