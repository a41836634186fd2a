"""Saves a graph with its rows' names, as an .npz that SciPy's `load_npz` reads too."""

import os

import numpy as np
import scipy.sparse as sp

from specclust_dask.inputs.dataset import Dataset
from specclust_dask.inputs.source import Source
from specclust_dask.runtime.executor import Executor


def write_network(
    source: Source, dataset: Dataset, executor: Executor, path: str | os.PathLike[str]
) -> None:
    """`source` holds the similarities among the dataset's rows, or their landmark factor."""
    matrix = sp.csr_array(source.read(executor))
    arrays = {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}
    if dataset.row_names is not None:
        arrays["row_names"] = dataset.row_names.read(executor).astype(str)
    with open(path, "wb") as file:
        np.savez(file, format=b"csr", _is_array=True, specclust_version=1, **arrays)
