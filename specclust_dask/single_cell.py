"""Clustering of an AnnData object, in the manner of scanpy's tools."""

from typing import Any

import numpy as np

from specclust_dask.calls import make_settings, perform
from specclust_dask.inputs.anndata_store import open_anndata
from specclust_dask.inputs.dataset import InputOptions
from specclust_dask.outputs import write_back
from specclust_dask.pipeline import Pipeline
from specclust_dask.runtime.run import Run


def cluster_anndata(
    adata: Any,
    n_clusters: int | str,
    *,
    key: str | None = None,
    subset: str | None = None,
    key_added: str = "specclust",
    copy: bool = False,
    **parameters: Any,
) -> Any:
    """Clusters the cells of `adata` and stores the result in it.

    Parameters
    ----------
    n_clusters
        A number, or "auto".
    key
        The matrix to cluster, such as "obsm/X_pca", "X", "layers/counts" or
        "obsp/connectivities". By default "obsm/X_pca" if there is one, else "X".
    subset
        A true-or-false column of `obs`, or "COLUMN=VALUE". Other cells get missing values.
    key_added
        Names `obs[key_added]`, `obs[key_added + "_confidence"]`, `obsm["X_" + key_added]` and
        `uns[key_added]`. Only an earlier result of this package is ever replaced.
    copy
        Return a changed copy, instead of changing `adata` and returning None.
    **parameters
        Any parameter of `SpectralClustering`.
    """
    scratch = parameters.pop("scratch", None)
    settings = make_settings(n_clusters=n_clusters, **parameters)
    write_back.check_key(key_added, _paths(adata, key_added), subset)
    options = InputOptions(key=key, subset=subset)
    dataset = open_anndata(adata, options, settings.affinity)

    def work(run: Run) -> tuple[dict[str, Any], np.ndarray, dict[str, Any]]:
        result = Pipeline(dataset, settings, run).cluster()
        embedding = np.full((adata.n_obs, len(result.eigenvalues)), np.nan, np.float32)
        write_back.fill_embedding(embedding, result, dataset)
        columns = write_back.obs_columns(result, dataset, key_added)
        return columns, embedding, write_back.uns_entry(result, options, vars(settings))

    columns, embedding, record = perform(dataset, work, scratch)
    adata = adata.copy() if copy else adata
    adata.obsm[f"X_{key_added}"] = embedding
    for name, column in columns.items():
        adata.obs[name] = column
    adata.uns[key_added] = record
    return adata if copy else None


def _paths(adata: Any, key: str) -> set[str]:
    """The entries of an object, named as in a file."""
    paths = {f"{part}/{name}" for part in ("obs", "obsm", "uns") for name in getattr(adata, part)}
    earlier = adata.uns.get(key)
    return paths | {f"uns/{key}/{name}" for name in (earlier if isinstance(earlier, dict) else ())}
