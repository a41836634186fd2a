"""Opens a table of patients or samples: its rows' names, its subset and its feature columns."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from specclust_dask.errors import InputError
from specclust_dask.inputs.dataset import Dataset, InputOptions
from specclust_dask.inputs.names import distinct_names, listed, name_key
from specclust_dask.inputs.source import MemorySource
from specclust_dask.inputs.subset import NO, YES
from specclust_dask.inputs.tables_cells import (
    as_text,
    is_among,
    parse_numbers,
    text_array,
    with_numbers,
)
from specclust_dask.inputs.tables_files import RawTable, from_frame, read_table
from specclust_dask.inputs.tables_ids import find_id_columns, has_id_name
from specclust_dask.inputs.tables_layout import Rows, is_number, names_columns
from specclust_dask.inputs.views import ViewOptions
from specclust_dask.settings import suggest

LEAST_GENES = 500
_TOTALS = ("total", "totals", "total:", "grand total", "sum", "mean", "average")


def open_table(data: Any, options: InputOptions) -> Dataset:
    """A "table", or an "expression" dataset if it is a wide table of counts."""
    table = load_table(data, options)
    if isinstance(options, ViewOptions):
        options = options.among([*table.frame.columns, *table.annotations])
    return table_dataset(table, options)


def load_table(data: Any, options: InputOptions) -> RawTable:
    """The cells of a file or a frame, with a row per sample."""
    named = {name_key(name) for name in (options.id_column, *options.categorical)}

    def is_header(first: list[str], body: Rows) -> bool:
        names_rows = options.transpose and not is_number(first[0])
        return names_rows or has_id_name(first[0] or "?") or names_columns(first, body)

    def is_text(name: str) -> bool:
        return name_key(name) in named or has_id_name(name)

    if isinstance(data, pd.DataFrame):
        table = from_frame(data)
        if any(dtype.kind == "c" for dtype in data.dtypes):
            raise InputError("Complex data not supported")
    else:
        table = read_table(data, options.key, is_header, is_text)
        if not table.has_header:
            table.notes.append("The first row holds data, so the columns are numbered.")
        _drop_totals(table)
    if 0 in table.frame.shape:
        raise InputError(f"the table has no {'columns' if len(table.frame) else 'rows'}")
    return _transposed(table, options) if options.transpose else table


def table_dataset(table: RawTable, options: InputOptions) -> Dataset:
    frame, notes = table.frame, list(table.notes)
    unused = find_columns(frame, options.drop, "drop", table.annotations)
    codes = find_columns(frame, options.categorical, "categorical")
    comparison = None
    if options.compare_with is not None:
        unused += find_columns(frame, [options.compare_with], "compare_with")
        comparison = text_array(frame[unused[-1]])
    rows: Any = slice(None)
    if options.subset is not None:
        column, rows = _subset(frame, options.subset)
        unused.append(column)
        notes.append(f"Subset {options.subset!r}: {rows.sum():,} of {len(frame):,} rows.")
    if unused:
        notes.append(f"Not used, as asked: {listed(dict.fromkeys(unused), 30)}.")

    ids = _id_columns(table, options, unused, codes)
    # An identifier with few values, such as a site's, is no feature but names no row either.
    is_named = bool(ids and (options.id_column or _is_varied(frame[ids[0]].iloc[:1000])))
    names = text_array(frame[ids[0]])[rows] if is_named else None
    if names is not None:
        notes.append(
            f"Row names: {f'column {ids[0]!r}' if ids[0] else 'the unnamed first column'}."
        )
    elif options.subset is not None:  # row numbers, to find the rows in the whole table again
        names = (np.flatnonzero(rows) + 1).astype(str).astype(object)
    if others := [name for name in ids[is_named:] if name not in unused]:
        notes.append(f"Not used, being identifiers: {listed(others, 30)}.")
    left_out = {*unused, *ids}
    features = frame.drop(columns=list(left_out)) if left_out else frame
    # Among several views, one may only serve to compare with, or to choose the subset.
    if features.shape[1] == 0 and not (unused and isinstance(options, ViewOptions)):
        raise InputError(f"no column is left to cluster by, besides {listed(frame.columns)}")
    features = with_numbers(features.iloc[rows], table.decimal)
    for name in set(codes) - left_out:
        features[name] = features[name].astype("category")
    # A small new cohort can make a feature look like an identifier; a saved model gets it back.
    features.attrs = {"decimal": table.decimal}
    if len(features) <= 100:
        features.attrs["set_aside"] = {n: text_array(frame[n])[rows].tolist() for n in ids}

    counts = _counts(features)
    return Dataset(
        features if counts is None else MemorySource(counts),
        "table" if counts is None else "expression",
        len(features),
        in_memory=True,
        row_names=None if names is None else MemorySource(names),
        column_names=list(features.columns),
        comparison=None if comparison is None else MemorySource(comparison[rows]),
        notes=notes,
    )


def find_column(frame: pd.DataFrame, name: Any) -> str | None:
    """The column of that name, in any letter case."""
    if name in frame.columns:
        return name
    return next((column for column in frame.columns if name_key(column) == name_key(name)), None)


def find_columns(
    frame: pd.DataFrame, names: Iterable[str], option: str, gone: Iterable[str] = ()
) -> list[str]:
    """The columns that an option names, but for those already `gone`."""
    found = []
    for name in names:
        column = find_column(frame, name)
        if column is not None:
            found.append(column)
        elif name_key(name) not in map(name_key, gone):
            hint = suggest(str(name), frame.columns) or f"; there are {listed(frame.columns)}"
            raise InputError(f"{option}: the table has no column {name!r}{hint}")
    return found


def label_column(frame: pd.DataFrame) -> str:
    """The first column, unless it holds numbers and only the last holds words."""
    first, last = (parse_numbers(frame.iloc[:, place])[1].mean() > 0.5 for place in (0, -1))
    return frame.columns[-1 if last and not first and not has_id_name(frame.columns[0]) else 0]


def _id_columns(
    table: RawTable, options: InputOptions, unused: list[str], codes: list[str]
) -> list[str]:
    frame = table.frame
    if options.transpose:
        return [""]
    found = [name for name in find_id_columns(frame, table.decimal) if name not in codes]
    if frame.shape[1] == 1 and not has_id_name(frame.columns[0]):
        found = []
    # A dropped identifier may be one that must not leave the file, such as a name.
    found = [name for name in found if name not in unused]
    labels = frame.attrs.get("row_labels")
    if labels is not None and labels not in found:
        found.insert(0, labels)
    if options.id_column is not None:
        found[:0] = find_columns(frame, [options.id_column], "id_column")
    return list(dict.fromkeys(found))


def _is_varied(column: pd.Series) -> bool:
    return column.nunique() >= max(min(len(column) / 2, 10), len(column) / 50)


def _drop_totals(table: RawTable) -> None:
    """Leaves out a last row that sums up the others."""
    frame = table.frame
    for name, dtype in frame.dtypes.items():
        if dtype.kind == "O" and len(frame) > 2 and name_key(frame[name].iloc[-1]) in _TOTALS:
            if is_among(as_text(frame[name]), _TOTALS).sum() == 1:
                table.notes.append(f"Skipped row {frame.index[-1]}, which sums up the others.")
                table.frame = frame.iloc[:-1]
            return


def _subset(frame: pd.DataFrame, subset: str) -> tuple[str, np.ndarray]:
    name, equals, value = subset.partition("=")
    (column,) = find_columns(frame, [name], "subset")
    text = as_text(frame[column])
    if equals:
        rows = is_among(text, (value.strip().lower(),))
        number = parse_numbers(pd.Series([value]))[0][0]
        rows = rows if rows.any() else parse_numbers(frame[column])[0] == number
    else:
        rows = is_among(text, YES)
        if not (rows | is_among(text, NO)).all():
            raise InputError(f"subset: {column!r} is not true or false; write {column}=VALUE")
    if not rows.any():
        raise InputError(f"subset {subset!r} leaves no rows; it holds {listed(text.unique())}")
    return column, rows


def _transposed(table: RawTable, options: InputOptions) -> RawTable:
    """Samples as rows. The ID column, or else the first, holds the names of the features."""
    frame = table.frame
    first: str | None = label_column(frame)
    if options.id_column is not None:
        (first,) = find_columns(frame, [options.id_column], "id_column")
    elif frame[first].dtype.kind in "fiu" and first not in find_id_columns(frame.iloc[:, :1], None):
        first = None
    names = range(1, len(frame) + 1) if first is None else text_array(frame[first])
    annotations = [name for name in (find_column(frame, name) for name in options.drop) if name]
    frame = frame.drop(columns=[*annotations, *([] if first is None else [first])])
    frame = with_numbers(frame, table.decimal)
    words = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "fiub"]
    wordy = [name for name in words if np.isnan(parse_numbers(frame[name])[0]).mean() > 0.99]
    notes = list(table.notes)
    if wordy and len(wordy) < frame.shape[1] / 2:
        notes.append(f"Not samples, since they hold no numbers: {listed(wordy)}.")
        frame, words = frame.drop(columns=wordy), list(set(words) - set(wordy))
    columns = [name or "unnamed" for name in distinct_names(names)]
    if words:  # only the features that hold a word go through text
        parsed = [parse_numbers(frame[name], table.decimal) for name in frame.columns]
        turned = pd.DataFrame(np.array([numbers for numbers, _ in parsed]), columns=columns)
        for row in np.flatnonzero(np.any([stray for _, stray in parsed], axis=0)):
            turned[columns[row]] = frame.iloc[row].to_numpy(object)
    else:
        turned = pd.DataFrame(frame.to_numpy(np.float64, na_value=np.nan).T, columns=columns)
    turned = pd.concat([pd.DataFrame({"": frame.columns}), turned], axis=1)
    turned.index = frame.columns
    return RawTable(turned, table.decimal, table.has_header, notes, annotations)


def _counts(frame: pd.DataFrame) -> Any:
    """The table as a sparse matrix, if it holds counts of many genes."""
    if frame.shape[1] < LEAST_GENES or any(dtype.kind not in "fiu" for dtype in frame.dtypes):
        return None
    values = frame.to_numpy(np.float32, na_value=np.nan)
    if not (values.min() >= 0 and np.isfinite(values.max()) and (values == values.round()).all()):
        return None
    # Pixels, genotypes and ratings often reach the top of their scale; counts have none.
    if (values == values.max()).mean() > 1e-3:
        return None
    import scipy.sparse as sp

    return sp.csr_array(values)
