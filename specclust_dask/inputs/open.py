"""Sends each kind of input to its reader."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from specclust_dask.errors import InputError
from specclust_dask.inputs.arrays import comes_from, is_sparse, open_array
from specclust_dask.inputs.dataset import Dataset, InputOptions
from specclust_dask.inputs.names import listed
from specclust_dask.runtime import storage
from specclust_dask.settings import NEIGHBOR_AFFINITIES, PRECOMPUTED_AFFINITIES, suggest

_ZARR_MARKS = {"zarr.json", ".zarray", ".zgroup"}
_WIDE_SPARSE = 1000  # columns


def open_input(
    data: Any, options: InputOptions | None = None, affinity: Any = "self_tuning"
) -> Dataset:
    """A path, a URL or an object; or a list or dict of them, as views of the same rows."""
    options = options or InputOptions()
    if isinstance(data, tuple) and len(data) == 2 and affinity in PRECOMPUTED_AFFINITIES[1:]:
        return _open_lists(*data)
    if isinstance(data, list | tuple) and data and all(map(_is_whole_input, data)):
        if len(data) == 1:
            return open_input(data[0], options, affinity)
        data = dict(zip(_view_names(data), data, strict=True))
    if isinstance(data, dict) and not hasattr(data, "tocsr"):  # a DOK matrix is a dict too
        from specclust_dask.inputs.views import open_views

        return open_views(data, options, lambda view, own: open_input(view, own, affinity))
    if isinstance(data, str | os.PathLike):
        return _open_path(os.fspath(data), options, affinity)
    if comes_from(data, "anndata"):
        return _open_anndata(data, options, affinity)
    if comes_from(data, "pandas") and hasattr(data, "columns"):
        return _open_table(data, options, affinity)
    if comes_from(data, "zarr"):
        return _open_zarr(data, "the Zarr store", options)
    dataset = _open_matrix(data, options)
    if is_sparse(data) and affinity in NEIGHBOR_AFFINITIES and data.shape[1] > _WIDE_SPARSE:
        dataset.kind = "expression"  # reduced block by block, where a dense copy would not fit
    return dataset


def _is_whole_input(item: Any) -> bool:
    return isinstance(item, str | os.PathLike) or len(getattr(item, "shape", ())) == 2


def _view_names(inputs: Any) -> list[str]:
    names = [
        os.path.basename(str(i).rstrip("/")) if isinstance(i, str | os.PathLike) else ""
        for i in inputs
    ]
    if all(names) and len(set(names)) == len(names):
        return names
    return [f"view {number}" for number in range(1, len(inputs) + 1)]


def is_folder(path: str) -> bool:
    return storage.filesystem(path).isdir(path) if storage.is_url(path) else os.path.isdir(path)


def _open_path(path: str, options: InputOptions, affinity: Any) -> Dataset:
    shown, suffix = storage.redact(path), os.path.splitext(path.rstrip("/"))[1].lower()
    if not storage.exists(path):
        raise InputError(f"{shown} does not exist")
    folder = is_folder(path)
    if folder and any(storage.exists(f"{path.rstrip('/')}/{mark}") for mark in _ZARR_MARKS):
        import zarr

        root = zarr.open(storage.absolute(path), mode="r")
        if isinstance(root, zarr.Group) and "obs" in root and "var" in root:
            return _open_anndata(path, options, affinity)
        dataset = _open_zarr(root, shown, options)
        dataset.values.path = storage.absolute(path)  # a remote store does not tell its URL
        return dataset
    if folder and suffix == ".zarr":
        raise InputError(f"{shown} is not a Zarr store: it has no zarr.json, .zarray or .zgroup")
    if folder or suffix == ".h5":
        from specclust_dask.inputs.tenx import open_tenx

        return open_tenx(path, options)
    if suffix == ".h5ad":
        return _open_anndata(path, options, affinity)
    if suffix == ".npy":
        return _open_matrix(_read_npy(path), options)
    is_matrix = suffix == ".npz" or ".mtx" in os.path.basename(path).lower()
    return _open_table(path, options, affinity, is_matrix)


def _read_npy(path: str) -> np.ndarray:
    try:
        with storage.open_file(path) as file:
            return np.lib.format.read_array(file)
    except ValueError as error:
        raise InputError(f"{storage.redact(path)} cannot be read: {error}") from None


def _open_anndata(data: Any, options: InputOptions, affinity: Any) -> Dataset:
    from specclust_dask.inputs.anndata_store import open_anndata

    return open_anndata(data, options, affinity)


def _open_table(
    data: Any, options: InputOptions, affinity: Any, is_matrix: bool = False
) -> Dataset:
    if is_matrix or affinity in PRECOMPUTED_AFFINITIES:
        from specclust_dask.inputs.matrices import open_matrix

        return open_matrix(data, options, affinity)
    from specclust_dask.inputs.tables import open_table

    return open_table(data, options)


def _open_zarr(root: Any, name: str, options: InputOptions) -> Dataset:
    if hasattr(root, "shape"):
        return _open_matrix(root, options)
    key = options.key or "X"
    notes = []
    if not hasattr(root.get(key), "shape"):
        members = root.members(max_depth=2)
        keys = sorted(path for path, item in members if len(getattr(item, "shape", ())) == 2)
        if options.key or len(keys) != 1:
            hint = f"(its 2-D arrays: {listed(keys, 12)}){suggest(key, keys)}"
            raise InputError(f"{name} has no array {key!r} {hint}")
        key, notes = keys[0], [f"Using {keys[0]}, the only 2-D array."]
    return replace(_open_matrix(root[key], replace(options, key=None)), notes=notes)


def _open_matrix(array: Any, options: InputOptions) -> Dataset:
    for name in vars(InputOptions()):
        if getattr(options, name):
            raise InputError(f"{name} does not apply to a plain array")
    source = open_array(array)
    return Dataset(source, "features", source.shape[0], source.in_memory)


def _open_lists(distances: Any, indices: Any) -> Dataset:
    """The pair that `kneighbors` returns, as a sparse matrix of distances."""
    if len(distances.shape) != 2 or distances.shape != indices.shape:
        raise InputError("neighbour lists must be two 2-D arrays of one shape: distances, indices")
    if indices.dtype.kind not in "iu":
        raise InputError("neighbour lists are (distances, indices), and indices are whole numbers")
    n_rows = indices.shape[0]
    if indices.min() < 0 or indices.max() >= n_rows:
        raise InputError(f"the indices of neighbour lists must be from 0 to {n_rows - 1}")
    if comes_from(indices, "dask"):
        indices = indices.rechunk({1: -1})
        meta = _lists_as_csr(np.zeros((0, 1), int), np.zeros((0, 1)), n_rows)
        shape = {"chunks": (indices.chunks[0], (n_rows,)), "meta": meta}
        matrix = indices.map_blocks(
            _lists_as_csr, distances.rechunk(indices.chunks), n_rows, **shape
        )
    else:
        matrix = _lists_as_csr(np.asarray(indices), np.asarray(distances), n_rows)
    return _open_matrix(matrix, InputOptions())


def _lists_as_csr(indices: np.ndarray, distances: np.ndarray, n_rows: int) -> Any:
    import scipy.sparse as sp

    indptr = np.arange(len(indices) + 1) * indices.shape[1]
    return sp.csr_array((distances.flatten(), indices.flatten(), indptr), (len(indices), n_rows))
