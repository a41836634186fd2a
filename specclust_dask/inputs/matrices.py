"""Opens a matrix that a user has computed: .npz, .mtx, a square table or a list of edges."""

from typing import IO, Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from specclust_dask.errors import InputError
from specclust_dask.inputs.dataset import Dataset, InputOptions
from specclust_dask.inputs.matrices_edges import EdgeList, is_edge_header
from specclust_dask.inputs.names import listed
from specclust_dask.inputs.source import MemorySource
from specclust_dask.inputs.tables import find_columns, label_column
from specclust_dask.inputs.tables_cells import locate, text_array, with_numbers
from specclust_dask.inputs.tables_files import (
    RawTable,
    from_frame,
    open_bytes,
    read_table,
    suffix_of,
)
from specclust_dask.inputs.tables_layout import Rows, is_number, names_columns
from specclust_dask.inputs.tables_numbers import read_numbers
from specclust_dask.settings import PRECOMPUTED_AFFINITIES

MAX_NODES = 200_000_000


def open_matrix(data: Any, options: InputOptions, affinity: Any) -> Dataset:
    """The matrix as it is stored. Unless `affinity` is precomputed, it may hold features too."""
    for option in ("subset", "id_column", "categorical", "compare_with"):
        if getattr(options, option):
            raise InputError(f"{option} applies to a table of features, not to a matrix")
    is_precomputed = affinity in PRECOMPUTED_AFFINITIES
    notes: list[str] = []
    suffix = "" if isinstance(data, pd.DataFrame) else suffix_of(data)
    if suffix in ("npz", "mtx"):
        if options.drop:
            raise InputError(f"drop applies to a table, not to a .{suffix} file")
        if options.key and suffix == "mtx":
            raise InputError("a .mtx file holds one matrix, so key has nothing to choose from")
        with open_bytes(data) as file:
            values, names = _read_npz(file, options.key) if suffix == "npz" else _read_mtx(file)
    else:
        values, names = _read_tabular(data, options, affinity, notes)
    if options.transpose:
        values = sp.csr_array(values.T) if sp.issparse(values) else values.T
    n_rows, n_columns = values.shape
    if is_precomputed and n_rows != n_columns:
        raise InputError(f"a precomputed matrix must be square, not {n_rows:,} by {n_columns:,}")
    is_graph = not is_precomputed and n_rows == n_columns and sp.issparse(values)
    if is_graph:
        notes.append("The sparse matrix is square, so it is taken for a graph of similarities.")
    row_names = None if names is None else MemorySource(names)
    kind: Any = "graph" if is_graph else "features"
    return Dataset(MemorySource(values), kind, n_rows, True, row_names, notes=notes)


def _read_npz(file: IO[bytes], key: str | None) -> tuple[Any, np.ndarray | None]:
    if file.read(2) != b"PK":
        raise InputError("this is not an .npz archive")
    file.seek(0)
    with np.load(file, allow_pickle=False) as archive:
        if archive.get("specclust_version", 1) != 1:
            raise InputError("this network was saved in a newer format; upgrade specclust-dask")
        names = archive["row_names"].astype(str).astype(object) if "row_names" in archive else None
        if key is None and {"format", "shape", "data"} <= set(archive):
            file.seek(0)
            values = _checked(sp.load_npz(file))
        else:
            keys = [key] if key else [name for name in archive if archive[name].ndim == 2]
            if len(keys) != 1 or keys[0] not in archive:
                raise InputError(f"choose a matrix with key, among {listed(archive)}")
            values = _checked(archive[keys[0]])
    if names is not None and names.shape != values.shape[:1]:
        raise InputError(f"there are {names.size:,} row_names for {values.shape[0]:,} rows")
    return values, names


def _read_mtx(file: IO[bytes]) -> tuple[Any, None]:
    from scipy.io import mmread

    return _checked(mmread(file, spmatrix=False)), None


def _checked(matrix: Any) -> Any:
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiub" or 0 in matrix.shape:
        raise InputError(f"expected a matrix of real numbers, not {matrix.dtype} {matrix.shape}")
    if max(matrix.shape) > MAX_NODES:
        raise InputError(f"a matrix in one file may have at most {MAX_NODES:,} rows and columns")
    if not sp.issparse(matrix):
        return matrix
    if hasattr(matrix, "check_format"):
        matrix.check_format()  # compiled code trusts the indices
    return sp.csr_array(matrix if matrix.dtype.kind == "f" else matrix.astype(np.float64))


def _read_tabular(
    data: Any, options: InputOptions, affinity: str, notes: list[str]
) -> tuple[Any, np.ndarray | None]:
    if isinstance(data, pd.DataFrame):
        table = from_frame(data)
    else:
        table = read_table(data, options.key, _is_header, lambda name: False)
    notes += table.notes
    table.frame = table.frame.drop(columns=find_columns(table.frame, options.drop, "drop"))
    edges = EdgeList(table)
    square = None if edges.is_named else _square(table)
    return square or edges.matrix(affinity, notes)


def _is_header(first: list[str], body: Rows) -> bool:
    names_repeat = [row[0] for row in body] == first[1 : len(body) + 1]
    if not first[0] or (len(body) > 1 and names_repeat and not is_number(first[0])):
        return True
    if len(first) <= 3 and len(body) > len(first):
        return is_edge_header(first, body)
    if all(map(is_number, first)):
        return first == [str(place) for place in range(len(first))] and len(body) != len(first) - 1
    return names_columns(first, body)


def _square(table: RawTable) -> tuple[np.ndarray, np.ndarray | None] | None:
    """The matrix with its columns in the order of its rows; None if the table is not one."""
    frame = table.frame
    n_rows, names = len(frame), None
    if frame.shape[1] == n_rows + 1:
        labels = label_column(frame)
        names, frame = text_array(frame[labels]), frame.drop(columns=labels)
        columns = list(frame.columns)
        if sorted(names) == sorted(columns):
            frame = frame[list(names)]
        elif table.has_header and set(names) & set(columns) and not _are_places(columns):
            odd = sorted(set(names) ^ set(columns)) or names[pd.Index(names).duplicated()]
            raise InputError(f"the matrix's rows and columns differ in their names: {listed(odd)}")
    elif frame.shape[1] != n_rows:
        return None
    elif table.has_header and not _are_places(list(frame.columns)):
        names = np.array(frame.columns, object)
    frame = with_numbers(frame, table.decimal)
    values = read_numbers(frame, list(frame.columns))
    gaps = np.isnan(values)
    if gaps.any():  # one triangle is enough
        values = np.where(gaps, values.T, values)
        np.fill_diagonal(values, np.nan_to_num(values.diagonal()))
    if np.isnan(values).any():
        row, column = np.argwhere(np.isnan(values))[0]
        raise InputError(f"{locate(frame.iloc[:, column], row)}: a matrix cannot have gaps")
    return np.ascontiguousarray(values), names


def _are_places(columns: list[str]) -> bool:
    return columns == [str(place) for place in range(len(columns))]
