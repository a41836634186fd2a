"""An input with known clusters, of several blocks."""

import json

import numpy as np

N_CELLS = 60_000


def write_cells(path, n_clusters, seed=0):
    """Writes an .h5ad file, and returns each cell's true cluster."""
    import anndata
    from sklearn.datasets import make_blobs

    points, truth = make_blobs(N_CELLS, n_features=12, centers=n_clusters, random_state=seed)
    path.parent.mkdir(exist_ok=True)
    anndata.AnnData(obsm={"X_pca": points.astype(np.float32)}).write_h5ad(path)
    return truth


def check_result(folder, truth):
    """Compares the labels with the truth, and returns the summary."""
    import zarr
    from sklearn.metrics import adjusted_rand_score

    labels = zarr.open_array(folder / "result.zarr/labels", mode="r")[:]
    assert adjusted_rand_score(truth, labels) > 0.99
    assert (folder / "report.html").stat().st_size
    return json.loads((folder / "summary.json").read_text())
