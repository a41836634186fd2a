"""Changes an AnnData Zarr store in steps, each of which leaves it readable.

Object stores cannot rename a folder, but they replace one file at once. Readers see an element
only through its metadata file, and a column only through obs's `column-order`. So those are
written last and removed first.
"""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import zarr
from anndata.io import write_elem
from fsspec.core import url_to_fs

from specclust_dask.inputs.anndata_elements import Store
from specclust_dask.outputs.write_back import check_key, entries

_METADATA = ("zarr.json", ".zarray", ".zgroup")


class ZarrEditor:
    def __init__(self, store: Store) -> None:
        self.files, self.folder = url_to_fs(store.path, use_listings_cache=False)
        self.root = store.zarr_group("r+")
        self.consolidated = zarr.open_group(store.path, mode="r").metadata.consolidated_metadata

    def replace(self, key: str, write: Callable[[Any], None]) -> None:
        """Adds what `write` puts in a group. An earlier result is KEY_previous meanwhile."""
        previous = f"{key}_previous"
        check_key(previous, self.root)
        with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
            # Zarr warns of consolidation as such, and of folders that are not yet elements.
            warnings.simplefilter("ignore", zarr.errors.ZarrUserWarning)
            warnings.filterwarnings("ignore", "zarr v3 autosharding")  # anndata, of its plans
            new, old = Path(scratch, "new"), Path(scratch, "old")
            staged = zarr.open_group(new, mode="w", zarr_format=self.root.metadata.zarr_format)
            for group in ("obs", "obsm", "uns"):
                write_elem(staged, group, {})
                if group not in self.root:
                    self._add(new / group, group)
            write(staged)
            if key in self._columns():
                self._withdraw(previous)
                self._fetch(key, old)
                self._publish(old, key, previous)
            self._withdraw(key)
            self._publish(new, key, key)
            self._withdraw(previous)

    def _columns(self) -> list[str]:
        return list(self.root["obs"].attrs["column-order"])

    def _list_columns(self, columns: list[str]) -> None:
        self.root["obs"].attrs["column-order"] = columns
        self._consolidate()

    def _own_columns(self, key: str) -> list[str]:
        paths = reversed(entries(key))
        return [path[4:] for path in paths if path.startswith("obs/") and path in self.root]

    def _consolidate(self) -> None:
        if self.consolidated is not None:
            zarr.consolidate_metadata(self.root.store_path)

    def _fetch(self, key: str, folder: Path) -> None:
        for entry in entries(key):
            for name in self.files.find(f"{self.folder}/{entry}"):
                file = folder / name[len(self.folder) + 1 :]
                file.parent.mkdir(parents=True, exist_ok=True)
                self.files.get_file(name, str(file))

    def _publish(self, folder: Path, staged_key: str, key: str) -> None:
        for staged, entry in zip(entries(staged_key), entries(key), strict=True):
            self._add(folder / staged, entry)
        self._list_columns(self._columns() + self._own_columns(key))

    def _add(self, element: Path, entry: str) -> None:
        files = sorted(file for file in element.rglob("*") if file.is_file())
        for file in sorted(files, key=lambda f: f.parent == element and f.name in _METADATA):
            target = f"{self.folder}/{entry}/{file.relative_to(element).as_posix()}"
            if "file" in self.files.protocol:  # a local file can be left half written
                self.files.makedirs(target.rpartition("/")[0], exist_ok=True)
                self.files.put_file(str(file), f"{target}.partial")
                Path(f"{target}.partial").replace(target)
            else:
                self.files.put_file(str(file), target)

    def _withdraw(self, key: str) -> None:
        folders = [f"{self.folder}/{entry}" for entry in reversed(entries(key))]
        folders = list(filter(self.files.exists, folders))
        if not folders:
            return
        own = self._own_columns(key)
        self._list_columns([column for column in self._columns() if column not in own])
        for folder in folders:
            for name in _METADATA:
                if self.files.exists(f"{folder}/{name}"):
                    self.files.rm_file(f"{folder}/{name}")
        self._consolidate()
        for folder in filter(self.files.exists, folders):
            self.files.rm(folder, recursive=True)
