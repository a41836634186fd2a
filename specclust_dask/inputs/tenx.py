"""Cell Ranger's count matrices: a folder of three files, or one .h5 file."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from specclust_dask.errors import InputError
from specclust_dask.inputs.anndata_elements import Store, read_text
from specclust_dask.inputs.dataset import Dataset, InputOptions
from specclust_dask.inputs.source import MemorySource

_Parts = tuple[Any, np.ndarray, np.ndarray, np.ndarray]  # counts, barcodes, names, feature types
_GENES = "Gene Expression"


def open_tenx(folder: Any, options: InputOptions) -> Dataset:
    for name, value in vars(options).items():
        if value and (name, value) != ("key", "X"):
            raise InputError(f"{name} does not apply to 10x files, which hold only counts")
    path = Path(folder)
    counts, barcodes, names, types = _read_folder(path) if path.is_dir() else _read_hdf5(path)
    if counts.shape != (len(barcodes), len(names)):
        raise InputError(
            f"{path} lists {len(names):,} features and {len(barcodes):,} barcodes, but its matrix "
            f"is {counts.shape[1]:,} by {counts.shape[0]:,}"
        )
    notes = [f"Using 10x counts: {len(barcodes):,} cells by {len(names):,} features."]
    is_gene = types == _GENES
    if is_gene.any() and not is_gene.all():
        counts, names = counts[:, is_gene], names[is_gene]
        notes.append(f"Left out {np.sum(~is_gene):,} features that are not {_GENES}.")
    return Dataset(
        MemorySource(counts),
        "expression",
        len(barcodes),
        in_memory=True,
        row_names=MemorySource(barcodes),
        column_names=names.tolist(),
        notes=notes,
    )


def _read_folder(folder: Path) -> _Parts:
    import pandas as pd
    from scipy.io import mmread

    matrix = _find(folder, "matrix.mtx")
    lists = _find(folder, "barcodes.tsv"), _find(folder, "features.tsv", "genes.tsv")
    try:
        counts = sp.csr_array(mmread(matrix, spmatrix=False).T, dtype=np.float32)
        barcodes, features = (
            pd.read_csv(file, sep="\t", header=None, dtype=str, na_filter=False).to_numpy(object)
            for file in lists
        )
    except (ValueError, OSError, EOFError) as error:
        raise InputError(f"cannot read the 10x files in {folder}: {error}") from None
    types = features[:, 2] if features.shape[1] > 2 else np.full(len(features), _GENES)
    return counts, barcodes[:, 0], features[:, min(1, features.shape[1] - 1)], types


def _find(folder: Path, *names: str) -> Path:
    """The one file with such a name, after any prefix (as GEO adds), gzipped or not."""
    found = {
        file.name.removesuffix(".gz"): file
        for file in sorted(folder.iterdir())
        if file.name.lower().removesuffix(".gz").endswith(names) and not file.name.startswith(".")
    }
    if len(found) != 1:
        raise InputError(f"a 10x folder has one {' or '.join(names)}; {folder} has {len(found)}")
    return next(iter(found.values()))


def _read_hdf5(path: Path) -> _Parts:
    with Store.at(path).open() as file:
        if "matrix/features" not in file:
            raise InputError(f"{path} is not a count matrix from Cell Ranger 3 or later")
        matrix = file["matrix"]
        parts = tuple(matrix[name][:] for name in ("data", "indices", "indptr"))
        counts = sp.csr_array(parts, shape=tuple(matrix["shape"][:][::-1]), dtype=np.float32)
        barcodes, names, types = (
            read_text(matrix[key]) for key in ("barcodes", "features/name", "features/feature_type")
        )
    return counts, barcodes, names, types
