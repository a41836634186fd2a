"""AnnData's on-disk elements as sources, read with h5py or Zarr alone.

Importing anndata takes longer than reading most files, and every worker would pay for it.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from specclust_dask.blocks.exchange import Mailbox, exchange
from specclust_dask.blocks.layout import spans
from specclust_dask.errors import InputError
from specclust_dask.inputs.source import SlicedSource, Source
from specclust_dask.runtime.executor import Executor
from specclust_dask.runtime.tasks import Blocks


@dataclass(frozen=True)
class Store:
    """Where a file is. Open handles cannot travel, so each task opens its own."""

    path: str
    is_hdf5: bool

    @classmethod
    def at(cls, path: Any) -> "Store":
        path = os.fspath(path)
        if "://" not in path:
            return cls(os.path.realpath(path), not os.path.isdir(path))
        if path.lower().endswith(".h5ad"):
            raise InputError("an .h5ad file must be on a file system: download it, or use Zarr")
        return cls(path, False)

    @contextmanager
    def open(self) -> Iterator[Any]:
        if self.is_hdf5:
            import h5py

            try:
                file = h5py.File(self.path, "r")
            except OSError as error:
                raise InputError(f"cannot read {self.path} as HDF5: {error}") from None
            with file:
                yield file
        else:
            yield self.zarr_group("r")

    def zarr_group(self, mode: str) -> Any:
        """The store as it is now: cached listings and consolidated metadata can be stale."""
        import zarr

        options = {"use_listings_cache": False} if "://" in self.path else None
        return zarr.open_group(
            self.path, mode=mode, use_consolidated=False, storage_options=options
        )


def encoding(element: Any) -> str:
    return str(element.attrs.get("encoding-type", "array"))


def read_text(element: Any, span: slice = slice(None)) -> np.ndarray:
    """A column of a data frame as an object array of text. A missing value is empty."""
    if encoding(element) == "categorical":
        return np.append(read_text(element["categories"]), "")[element["codes"][span]]
    if encoding(element).startswith("nullable"):
        return np.where(element["mask"][span], "", read_text(element["values"], span))
    if hasattr(element, "asstr") and element.dtype.kind in "OS":
        return element.asstr("utf-8")[span]
    values = element[span]
    text = (values if values.dtype.kind in "OTU" else values.astype(str)).astype(object)
    return np.where(np.isnan(values), "", text) if values.dtype.kind == "f" else text


def index_of(frame: Any) -> Any:
    return frame[frame.attrs["_index"]]


def length_of(column: Any) -> int:
    if encoding(column) == "categorical":
        return column["codes"].shape[0]
    return (column["values"] if encoding(column).startswith("nullable") else column).shape[0]


@dataclass(frozen=True)
class _Element:
    """Slices of rows of one element, in the form that `SlicedSource` asks for."""

    store: Store
    key: str
    shape: tuple[int, ...]

    def __getitem__(self, span: slice) -> Any:
        with self.store.open() as root:
            return self.read(root[self.key], span)

    def read(self, element: Any, span: slice) -> Any:
        return element[span]


class _Text(_Element):
    def read(self, element: Any, span: slice) -> Any:
        return read_text(element, span)


class _Frame(_Element):
    def read(self, element: Any, span: slice) -> Any:
        return np.column_stack([element[name][span] for name in element.attrs["column-order"]])


class _Compressed(_Element):
    """Rows of a CSR matrix, or columns of a CSC matrix as rows."""

    def read(self, element: Any, span: slice) -> Any:
        pointers = element["indptr"][span.start : span.stop + 1]
        stored = slice(int(pointers[0]), int(pointers[-1]))
        small = max(stored.stop - stored.start, self.shape[1]) < 2**31
        index_type = np.int32 if small else np.int64
        indices = element["indices"][stored].astype(index_type, copy=False)
        parts = element["data"][stored], indices, (pointers - pointers[0]).astype(index_type)
        return sp.csr_array(parts, shape=(len(pointers) - 1, self.shape[1]))


class RowsSource(SlicedSource):
    """A CSR matrix."""

    def __init__(self, store: Store, key: str, shape: tuple[int, ...], n_stored: int) -> None:
        super().__init__(_Compressed(store, key, shape), store.path)
        self.n_stored = n_stored

    @property
    def values_per_row(self) -> float:
        return self.n_stored / max(self.shape[0], 1)


class ColumnsSource(Source):
    """A CSC matrix. Tasks read runs of columns once, and exchange them for rows."""

    def __init__(self, transposed: RowsSource) -> None:
        self.transposed, self.shape = transposed, transposed.shape[::-1]

    @property
    def values_per_row(self) -> float:
        return self.transposed.n_stored / max(self.shape[0], 1)

    def blocks(self, executor: Executor, bounds: np.ndarray) -> Blocks:
        columns = self.transposed.blocks(executor, self.transposed.bounds())
        return exchange(columns.map(_cut_rows, bounds), _join_columns, count=len(bounds) - 1)


def _cut_rows(columns: Any, bounds: np.ndarray) -> Mailbox:
    rows = columns.T.tocsr()
    return {block: rows[span] for block, span in enumerate(spans(bounds))}


def _join_columns(inbox: Mailbox) -> Any:
    return sp.hstack(list(inbox.values()), format="csr")


def text_source(store: Store, key: str, n_rows: int) -> Source:
    return SlicedSource(_Text(store, key, (n_rows,)), store.path)


def matrix_source(store: Store, key: str, element: Any) -> Source:
    if encoding(element) in ("csr_matrix", "csc_matrix"):
        shape = tuple(int(size) for size in element.attrs["shape"])
        n_stored = element["data"].shape[0]
        if encoding(element) == "csr_matrix":
            return RowsSource(store, key, shape, n_stored)
        return ColumnsSource(RowsSource(store, key, shape[::-1], n_stored))
    if encoding(element) == "dataframe":
        columns = [element[name] for name in element.attrs["column-order"]]
        if all(map(_holds_numbers, columns)):
            shape = length_of(index_of(element)), len(columns)
            return SlicedSource(_Frame(store, key, shape), store.path)
    elif _holds_numbers(element) and len(element.shape) == 2:
        return SlicedSource(_Element(store, key, tuple(element.shape)), store.path)
    raise InputError(f"{key} is not a matrix of numbers")


def _holds_numbers(element: Any) -> bool:
    return hasattr(element, "dtype") and element.dtype.kind in "biuf"
