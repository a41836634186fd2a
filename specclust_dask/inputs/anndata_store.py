"""An .h5ad file, an AnnData Zarr store or an AnnData object, opened as a dataset."""

import os
from typing import Any, Literal

import numpy as np

from specclust_dask.blocks.layout import MAX_BLOCK_VALUES
from specclust_dask.errors import InputError
from specclust_dask.inputs import anndata_elements as elements
from specclust_dask.inputs.anndata_elements import ColumnsSource, Store
from specclust_dask.inputs.dataset import Dataset, InputOptions
from specclust_dask.inputs.names import listed
from specclust_dask.inputs.source import MemorySource, Source
from specclust_dask.inputs.subset import NO, YES, Subset
from specclust_dask.settings import PRECOMPUTED_AFFINITIES, suggest

_GROUPS = ("obsm", "layers", "obsp")
_PREFERRED = ("obsm/X_pca", "X", "layers/counts", "raw/X")


class _Stored:
    """The parts of a file that is open."""

    in_memory = False

    def __init__(self, store: Store, root: Any) -> None:
        self.store, self.root, obs = store, root, root["obs"]
        self.n_rows = elements.length_of(elements.index_of(obs))
        self.columns = [str(name) for name in obs.attrs["column-order"]]
        whole = [key for key in ("X", "raw/X") if key in root]
        self.keys = [key for key in whole if elements.encoding(root[key]) != "null"]
        self.keys += [f"{g}/{name}" for g in _GROUPS if g in root for name in sorted(root[g])]

    def matrix(self, key: str) -> Source:
        return elements.matrix_source(self.store, key, self.root[key])

    def genes(self, key: str) -> list[str]:
        var = self.root["raw/var" if key == "raw/X" else "var"]
        return elements.read_text(elements.index_of(var)).tolist()

    def text(self, column: str | None) -> Source:
        name = column or self.root["obs"].attrs["_index"]
        return elements.text_source(self.store, f"obs/{name}", self.n_rows)

    def values(self, column: str) -> np.ndarray:
        return elements.read_text(self.root["obs"][column])


class _Loaded:
    """The same parts of an AnnData object."""

    in_memory = True

    def __init__(self, adata: Any) -> None:
        self.adata, self.n_rows, self.columns = adata, adata.n_obs, list(adata.obs.columns)
        self.keys = ["X"] * (adata.isbacked or adata.X is not None)
        self.keys += ["raw/X"] * (adata.raw is not None)
        self.keys += [f"{g}/{name}" for g in _GROUPS for name in getattr(adata, g) if name]

    def matrix(self, key: str) -> Source:
        from specclust_dask.inputs.arrays import as_source

        adata = self.adata
        group, _, name = key.partition("/")
        if group in _GROUPS:
            values = getattr(adata, group)[name]
        elif adata.isbacked and not adata.is_view:
            store = Store.at(adata.filename)
            with store.open() as root:
                return elements.matrix_source(store, key, root[key])
        else:
            values = adata.X if key == "X" else adata.raw.X
        return as_source(values.to_numpy() if hasattr(values, "to_numpy") else values)

    def genes(self, key: str) -> list[str]:
        return list(map(str, (self.adata.raw if key == "raw/X" else self.adata).var_names))

    def text(self, column: str | None) -> Source:
        return MemorySource(self.values(column) if column else self.adata.obs_names.to_numpy())

    def values(self, column: str) -> np.ndarray:
        return self.adata.obs[column].astype("string").fillna("").to_numpy(object)


def open_anndata(data: Any, options: InputOptions, affinity: Any = "self_tuning") -> Dataset:
    if options.drop or options.transpose or options.categorical:
        raise InputError("drop, categorical and transpose are for tables; use key or subset")
    if not isinstance(data, str | os.PathLike):
        return _dataset(_Loaded(data), options, affinity)
    store = Store.at(data)
    with store.open() as root:
        if "obs" not in root:
            raise InputError(f"{data} is not AnnData: it has no obs")
        if is_current(root):
            return _dataset(_Stored(store, root), options, affinity)
    import anndata

    read = anndata.read_h5ad if store.is_hdf5 else anndata.read_zarr
    dataset = _dataset(_Loaded(read(store.path)), options, affinity)
    dataset.notes.append("The file predates anndata 0.8, so all of it was read into memory.")
    return dataset


def is_current(root: Any) -> bool:
    """Whether a file has the layout that anndata has written since 0.8."""
    return root["obs"].attrs.get("encoding-version", "") >= "0.2.0"


def chosen_rows(dataset: Dataset) -> tuple[np.ndarray, int]:
    """The rows of the AnnData that a dataset holds, and how many there are in all."""
    if isinstance(dataset.values, Subset):
        return dataset.values.rows, dataset.values.whole.shape[0]
    return np.arange(dataset.n_rows), dataset.n_rows


def _dataset(parts: _Stored | _Loaded, options: InputOptions, affinity: Any) -> Dataset:
    key = _find_key(parts.keys, options.key or _default_key(parts.keys, affinity))
    values, kind = parts.matrix(key), _kind(key)
    if kind == "expression" and affinity in PRECOMPUTED_AFFINITIES:
        kind = "features"  # the matrix that the affinity says it is
    if not all(values.shape):
        raise InputError(f"{key} is empty: its shape is {values.shape}")
    note = f"Using {key}: {values.shape[0]:,} cells by {values.shape[1]:,} columns."
    others = [other for other in parts.keys if other != key]
    if options.key is None and others:
        note += f" The key option can choose {listed(others, 12)} instead."
    dataset = Dataset(values, kind, parts.n_rows, parts.in_memory and values.in_memory)
    dataset.notes.append(note)
    dataset.row_names = parts.text(options.id_column and _column(parts, options.id_column))
    if options.compare_with:
        dataset.comparison = parts.text(_column(parts, options.compare_with))
    if kind == "expression":
        dataset.column_names = parts.genes(key)
    elif isinstance(parts, _Stored):
        dataset.genes = _genes(parts, key)
    if options.subset:
        rows = _select(parts, options.subset)
        dataset.n_rows = len(rows)
        is_matrix = key.startswith("obsp/") or affinity in PRECOMPUTED_AFFINITIES
        dataset.values = Subset(values, rows, is_matrix and values.shape[1] == parts.n_rows)
        dataset.row_names = Subset(dataset.row_names, rows)
        dataset.comparison = dataset.comparison and Subset(dataset.comparison, rows)
        if genes := dataset.genes:
            genes.values, genes.n_rows = Subset(genes.values, rows), len(rows)
        dataset.notes.append(f"{options.subset} keeps {len(rows):,} of {parts.n_rows:,} cells.")
    return dataset


def _genes(parts: _Stored, clustered: str) -> Dataset | None:
    """Expression of which a few cells are cheap to read: not so in a large CSC matrix."""
    for key in ("X", "raw/X", "layers/counts"):
        if key in parts.keys and key != clustered:
            values = parts.matrix(key)
            is_large = parts.n_rows * values.values_per_row > MAX_BLOCK_VALUES
            if values.values_per_row and not (is_large and isinstance(values, ColumnsSource)):
                return Dataset(values, "expression", parts.n_rows, False, None, parts.genes(key))
    return None


def _default_key(keys: list[str], affinity: Any) -> str:
    if affinity in PRECOMPUTED_AFFINITIES:
        wanted = ["obsp/connectivities" if affinity == "precomputed" else "obsp/distances", "X"]
    else:
        wanted = [*_PREFERRED, *(keys if len(keys) == 1 else [])]
    for key in wanted:
        if key in keys:
            return key
    raise InputError(f"name the matrix to cluster with the key option; there is {listed(keys, 12)}")


def _find_key(keys: list[str], key: str) -> str:
    """A full key, or a name that only one of obsm, layers and obsp has."""
    key = "raw/X" if key == "raw" else key.strip("/")
    matches = [key] if key in keys else [full for full in keys if full.partition("/")[2] == key]
    if len(matches) > 1:
        raise InputError(f"key {key!r} could be {listed(matches, 12)}: give it in full")
    if not matches:
        raise InputError(f"no matrix {key!r}; there is {listed(keys, 12)}{suggest(key, keys)}")
    return matches[0]


def _kind(key: str) -> Literal["features", "expression", "graph", "distances"]:
    if key.startswith("obsp/"):
        return "distances" if "distance" in key.lower() else "graph"
    return "features" if key.startswith("obsm/") else "expression"


def _column(parts: _Stored | _Loaded, name: str) -> str:
    if name not in parts.columns:
        hint = suggest(name, parts.columns)
        raise InputError(f"obs has no column {name!r}; it has {listed(parts.columns, 12)}{hint}")
    return name


def _select(parts: _Stored | _Loaded, subset: str) -> np.ndarray:
    """The rows that "COLUMN", "COLUMN=VALUE" or "COLUMN=VALUE,VALUE" names."""
    name, equals, value = (subset, "", "") if subset in parts.columns else subset.partition("=")
    values = parts.values(_column(parts, name.strip()))
    present = sorted(set(values))
    if not equals:
        if not {text.lower() for text in present} <= {*YES, *NO}:
            raise InputError(
                f"obs column {name!r} is not true or false: write {name}=VALUE, "
                f"with one of {listed(present, 12)}"
            )
        wanted = {text for text in present if text.lower() in YES}
    else:
        words = [value] if value in present else value.split(",")
        wanted = {_find_value(word.strip(), present, name) for word in words}
    rows = np.flatnonzero(np.fromiter(map(wanted.__contains__, values), bool, len(values)))
    if not len(rows):
        raise InputError(f"obs column {name!r} is true for no cell")
    return rows


def _find_value(word: str, present: list[str], name: str) -> str:
    for spelling in (word, word.capitalize(), f"{word}.0"):  # true is stored as True, 3 as 3.0
        if spelling in present:
            return spelling
    raise InputError(f"no cell has {name}={word}; the values are {listed(present, 12)}")
