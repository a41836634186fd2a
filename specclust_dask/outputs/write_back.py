"""Adds a result to the AnnData that it came from."""

import os
import re
import shutil
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any

import numpy as np

from specclust_dask.blocks.layout import spans
from specclust_dask.errors import InputError
from specclust_dask.inputs.anndata_elements import Store, index_of, length_of
from specclust_dask.inputs.anndata_store import chosen_rows, is_current
from specclust_dask.inputs.dataset import Dataset, InputOptions
from specclust_dask.outputs.result import Result

FORMAT_VERSION = 1
MARK = "specclust_format"  # in uns[KEY]: these entries are ours, and may be replaced
_CHUNK_ROWS = 65_536


def entries(key: str) -> list[str]:
    """Paths in the order they are added. The first marks the rest; the last completes them."""
    return [f"uns/{key}", f"obsm/X_{key}", f"obs/{key}_confidence", f"obs/{key}"]


def check_key(key: str, present: Container[str], subset: str | None = None) -> None:
    """Refuses a key whose entries would replace anything but an earlier result."""
    if not re.fullmatch(r"[^\W_][\w.\-]*", key):
        raise InputError(f"key_added takes letters, digits, '_', '.' and '-', not {key!r}")
    if subset and subset.partition("=")[0].strip() == key:
        raise InputError(f"the result would replace {key!r}, which chose the subset: set key_added")
    taken = [path for path in entries(key) if path in present]
    if taken and f"uns/{key}/{MARK}" not in present:
        raise InputError(f"{taken[-1]} exists and is not a specclust result: change key_added")


def check_write_back(path: Any, key_added: str, subset: str | None = None) -> None:
    """Raises now what `write_back` would refuse after the run."""
    store = Store.at(path)
    refusal = InputError(f"write-back needs an .h5ad file or an AnnData Zarr store, not {path}")
    try:
        with store.open() as root:
            if "obs" not in root:
                raise refusal
            if not is_current(root):
                raise InputError(f"{path} predates anndata 0.8: save it again before write-back")
            check_key(key_added, root, subset)
    except FileNotFoundError:
        raise refusal from None
    changed = [store.path, os.path.dirname(store.path)] if store.is_hdf5 else [store.path]
    if "://" not in store.path and not all(os.access(place, os.W_OK) for place in changed):
        raise InputError(f"cannot write back: {path} or its folder is read-only")


def obs_columns(result: Result, dataset: Dataset, key: str) -> dict[str, Any]:
    """Cells outside a subset get missing values."""
    import pandas as pd

    rows, n_all = chosen_rows(dataset)
    codes, confidence = np.full(n_all, -1, np.int32), np.full(n_all, np.nan, np.float32)
    codes[rows] = np.concatenate(result.labels.get())
    confidence[rows] = np.concatenate(result.confidence.get())
    names = pd.Index(map(str, range(result.n_clusters)), dtype=object)
    return {key: pd.Categorical.from_codes(codes, names), f"{key}_confidence": confidence}


def fill_embedding(target: Any, result: Result, dataset: Dataset) -> None:
    """Copies the embedding, a block at a time, into an array that starts as NaN."""
    rows, _ = chosen_rows(dataset)
    for block, span in zip(result.embedding, spans(result.bounds), strict=True):
        first, stop = int(rows[span][0]), int(rows[span][-1]) + 1
        stretch = np.full((stop - first, target.shape[1]), np.nan, np.float32)
        stretch[rows[span] - first] = block.get()
        target[first:stop] = stretch


def uns_entry(result: Result, options: InputOptions, parameters: dict[str, Any]) -> dict[str, Any]:
    given = {**parameters, "key": options.key, "subset": options.subset}
    return {
        MARK: FORMAT_VERSION,
        "params": {
            name: value if isinstance(value, int | float | str) else repr(value)
            for name, value in given.items()
            if value is not None
        },
        "n_clusters": result.n_clusters,
        "eigenvalues": np.asarray(result.eigenvalues),
        "notes": "\n".join(result.diagnostics["notes"]),
        "warnings": "\n".join(result.diagnostics["warnings"]),
    }


def write_back(
    path: Any,
    result: Result,
    dataset: Dataset,
    options: InputOptions,
    key_added: str,
    parameters: dict[str, Any],
) -> None:
    """Killed at any moment, this leaves the store readable with all that it had."""
    from anndata.io import write_elem

    check_write_back(path, key_added, options.subset)
    store, (_, n_all) = Store.at(path), chosen_rows(dataset)
    with store.open() as root:
        if length_of(index_of(root["obs"])) != n_all:
            raise InputError(f"{path} no longer has the {n_all:,} cells that were read from it")

    def write(root: Any) -> None:
        """Writes the entries to an HDF5 or Zarr group that has obs, obsm and uns."""
        write_elem(root["uns"], key_added, uns_entry(result, options, parameters))
        for name, column in obs_columns(result, dataset, key_added).items():
            write_elem(root["obs"], name, column)
        shape = n_all, len(result.eigenvalues)
        layout = {"shape": shape, "dtype": "f4", "chunks": (min(n_all, _CHUNK_ROWS), shape[1])}
        if store.is_hdf5:
            array = root["obsm"].create_dataset(f"X_{key_added}", fillvalue=np.nan, **layout)
        else:
            array = root["obsm"].create_array(f"X_{key_added}", fill_value=np.nan, **layout)
        array.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        fill_embedding(array, result, dataset)

    if store.is_hdf5:
        _replace_hdf5(Path(store.path), key_added, write)
    else:
        from specclust_dask.outputs.write_back_zarr import ZarrEditor

        ZarrEditor(store).replace(key_added, write)


def _replace_hdf5(path: Path, key: str, write: Callable[[Any], None]) -> None:
    """HDF5 does not survive a crash while it is being changed, so a copy takes the change."""
    import h5py
    from anndata.io import write_elem
    from filelock import FileLock

    copy = path.with_name(f".{path.name}.specclust-copy")
    with FileLock(path.with_name(f".{path.name}.specclust-lock")):  # or one of two runs is lost
        try:
            shutil.copy(path, copy)
            with h5py.File(copy, "r+") as root:
                for group in {"obsm", "uns"} - set(root):
                    write_elem(root, group, {})
                for entry in entries(key):
                    root.pop(entry, None)
                write(root)
                order = [*root["obs"].attrs["column-order"], key, f"{key}_confidence"]
                root["obs"].attrs["column-order"] = list(dict.fromkeys(map(str, order)))
            with open(copy, "r+b") as file:
                os.fsync(file.fileno())
            os.replace(copy, path)
        finally:
            copy.unlink(missing_ok=True)
