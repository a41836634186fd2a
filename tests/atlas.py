"""Small AnnData objects and files for tests."""

import anndata
import numpy as np
import pandas as pd
import scipy.sparse as sp
import zarr


def make_atlas(n_cells=300, n_genes=200, seed=0):
    """Counts of three cell types. Type t has more of the genes 5t to 5t + 4."""
    rng = np.random.default_rng(seed)
    types = rng.integers(0, 3, n_cells)
    rates = np.tile(np.random.default_rng(0).gamma(1, 0.6, n_genes), (3, 1))
    rates[:, :15] = 0.2 + 12 * np.repeat(np.eye(3), 5, axis=1)
    counts = rng.poisson(rates[types] * rng.uniform(0.5, 2, (n_cells, 1)))
    obs = pd.DataFrame(
        {"cell_type": pd.Categorical.from_codes(types, ["B", "NK", "T"])},
        index=[f"{cell:04}" for cell in range(n_cells)],
    )
    obs["passed"] = rng.random(n_cells) < 0.8
    var = pd.DataFrame(index=[f"gene{gene}" for gene in range(n_genes)])
    return anndata.AnnData(sp.csr_matrix(counts, dtype=np.float32), obs=obs, var=var)


def save(adata, folder, form):
    """Writes "h5ad", "zarr2" or "zarr3", and returns the path."""
    if form == "h5ad":
        adata.write_h5ad(folder / "atlas.h5ad")
        return folder / "atlas.h5ad"
    path = folder / f"{form}.zarr"
    anndata.io.write_elem(zarr.open_group(path, mode="w", zarr_format=int(form[-1])), "/", adata)
    zarr.consolidate_metadata(path)
    return path
