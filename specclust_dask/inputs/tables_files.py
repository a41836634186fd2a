"""Reads a delimited, Parquet or Excel file into a frame whose index holds the file's rows."""

import contextlib
import csv
import io
import itertools
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from fsspec.compression import compr
from fsspec.utils import infer_compression
from pyarrow import csv as arrow_csv

from specclust_dask.errors import InputError
from specclust_dask.inputs.tables_cells import (
    NUMERIC_GAPS,
    TEXT,
    distinct_names,
    listed,
    matches,
    name_key,
)
from specclust_dask.inputs.tables_layout import (
    HeaderTest,
    Layout,
    find_layout,
    is_remark,
    numeric_columns,
)
from specclust_dask.runtime import storage

MAX_FILE_BYTES = 8 * 2**30
MAX_SHEET_CELLS = 20_000_000
MAX_LINE_BYTES = 2**24
_SAMPLE_LINES, _SAMPLE_CHARACTERS, _LEAST_LINES = 200, 2**19, 12
_CODE = re.compile(r"0\d+|\d{16,}")  # digits that a float would not give back

TextTest = Callable[[int, str], bool]


@dataclass
class RawTable:
    frame: pd.DataFrame
    decimal: str | None = None  # the mark in numbers that are still text
    has_header: bool = True
    notes: list[str] = field(default_factory=list)
    annotations: list[str] = field(default_factory=list)  # columns dropped before transposing


def suffix_of(path: Any) -> str:
    """The kind of a file, in lower case and without its compression."""
    name = re.sub(r"\.(gz|bz2|xz|zip)$", "", _bare_name(path))
    return name.rpartition(".")[2]


def _bare_name(path: Any) -> str:
    return re.sub(r"^(https?:[^?]*)\?.*", r"\1", str(path).lower())


@contextlib.contextmanager
def open_bytes(path: Any) -> Iterator[IO[bytes]]:
    """A local or remote file, decompressed. Whatever is wrong inside is reported with its name."""
    place, shown = str(path), storage.redact(str(path))
    try:
        with storage.open_file(place) as stored:
            if stored.seek(0, io.SEEK_END) > MAX_FILE_BYTES:
                raise InputError(f"over {MAX_FILE_BYTES >> 30} GB; store the values in Zarr")
            stored.seek(0)
            with compr[infer_compression(_bare_name(path))](stored, mode="r") as file:
                yield file
    except FileNotFoundError:
        raise InputError(f"{shown}: no such file") from None
    except UnicodeDecodeError:
        raise InputError(f"{shown} is not UTF-8 text; save it as 'CSV UTF-8' or .xlsx") from None
    except InputError as error:
        raise InputError(f"{shown}: {error}") from None
    except (ConnectionError, TimeoutError):
        raise  # worth another try, unlike bad input
    except (
        OSError,
        EOFError,
        ValueError,
        KeyError,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
    ) as error:
        reason = storage.redact(" ".join(str(error).split()))[:200]
        raise InputError(f"{shown} cannot be read: {reason}") from None


def read_table(path: Any, sheet: str | None, is_header: HeaderTest, is_text: TextTest) -> RawTable:
    """`is_text(place, name)` picks the columns of a text file that must stay as they are typed."""
    suffix = suffix_of(path)
    if suffix in ("xls", "ods", "numbers", "sav", "dta", "rds", "sas7bdat"):
        raise InputError(f".{suffix} files are not read; save the table as .xlsx or .csv")
    if sheet is not None and suffix not in ("xlsx", "xlsm"):
        raise InputError(
            f"a .{suffix} file has no sheets or arrays for key {sheet!r} to choose from"
        )
    with open_bytes(path) as file:
        if suffix in ("parquet", "pq"):
            return from_frame(pd.read_parquet(file), first_row=1)
        if suffix not in ("xlsx", "xlsm"):
            return _read_text(file, is_header, is_text)
        text, notes = _sheet_as_text(file, sheet)
        table = _read_text(io.BytesIO(text), is_header, is_text)
        table.notes[:0] = notes
        return table


def from_frame(frame: pd.DataFrame, first_row: int | None = None) -> RawTable:
    """A user's frame as a file would hold it: row labels become an unnamed first column."""
    index, frame = frame.index, frame.copy(deep=False)
    frame.columns = distinct_names(frame.columns)
    if not index.equals(pd.RangeIndex(len(index))) or index.name is not None:
        name = "" if index.name is None or str(index.name) in frame else str(index.name)
        if name not in frame:
            labels = ["/".join(map(str, row)) for row in index] if index.nlevels > 1 else index
            frame = pd.concat([pd.DataFrame({name: labels}), frame.reset_index(drop=True)], axis=1)
            frame.attrs["row_labels"] = name
    frame.index = index if first_row is None else pd.RangeIndex(first_row, first_row + len(index))
    return RawTable(frame)


def _read_text(file: IO[bytes], is_header: HeaderTest, is_text: TextTest) -> RawTable:
    layout = find_layout(_first_lines(file), is_header)
    if not layout.sample:
        raise InputError("there is a header but no row of data")
    if layout.separator == " ":
        file.seek(0)
        file = io.BytesIO(_single_spaced(file.read()))
    numeric = numeric_columns(layout.sample[:20])
    columns = zip(layout.names, zip(*layout.sample, strict=True), strict=True)
    types = {
        name: pa.float64()
        if numeric[place] and not is_text(place, name) and not any(map(_CODE.fullmatch, cells))
        else pa.string()
        for place, (name, cells) in enumerate(columns)
    }
    try:
        table, rows = _parse(file, layout, types, careful=False)
    except pa.ArrowInvalid:  # a word among numbers, or a line of another length: look closely
        table, rows = _parse(file, layout, dict.fromkeys(types, pa.string()), careful=True)
    unnamed = (name for name in layout.names if re.fullmatch(r"column \d+", name))
    table = table.drop_columns([name for name in unnamed if _blank(table[name]).all()])
    _check_quotes(table, rows, layout.separator)
    empty = _empty_rows(table)
    if empty.any():
        table, rows = table.filter(~empty), rows[~empty]
    frame = table.to_pandas(types_mapper={pa.string(): TEXT}.get, self_destruct=True)
    frame.index = rows
    notes = [f"Skipped {layout.title_lines} row(s) above the table."] if layout.title_lines else []
    if layout.decimal == ",":
        notes.append("Numbers are read with a decimal comma.")
    return RawTable(frame, layout.decimal, layout.has_header, notes)


def _first_lines(file: IO[bytes]) -> list[str]:
    text = io.TextIOWrapper(file, encoding="utf-8-sig")
    lines: list[str] = []
    size = 0
    while len(lines) < _LEAST_LINES or (len(lines) < _SAMPLE_LINES and size < _SAMPLE_CHARACTERS):
        line = text.readline(MAX_LINE_BYTES)
        if not line:
            break
        if len(line) == MAX_LINE_BYTES or "\0" in line:
            raise InputError(f"line {len(lines) + 1} is not text, or is over 16 MB long")
        lines.append(line)
        size += len(line)
    text.detach()
    return lines


def _single_spaced(text: bytes) -> bytes:
    text = text.replace(b"\t", b" ")
    while b"  " in text:
        text = text.replace(b"  ", b" ")
    return text.replace(b"\n ", b"\n").replace(b" \n", b"\n").replace(b" \r", b"\r").strip(b" ")


def _parse(
    file: IO[bytes], layout: Layout, types: dict[str, Any], careful: bool
) -> tuple[pa.Table, np.ndarray]:
    """The cells, and the number of each row as a spreadsheet shows it."""
    skipped: list[int] = []
    ragged: list[Any] = []

    def judge(row: Any) -> str:
        if not row.text.strip(f' \t"{layout.separator}') or is_remark(row.text):
            skipped.append(row.number)
            return "skip"
        ragged.append(row)
        return "error"

    file.seek(0)
    gaps = {spelling for gap in NUMERIC_GAPS for spelling in (gap, gap.upper(), gap.title())}
    try:
        table = arrow_csv.read_csv(
            file,
            arrow_csv.ReadOptions(
                column_names=layout.names,
                skip_rows=layout.skipped_lines,
                block_size=MAX_LINE_BYTES,
                use_threads=not careful,
            ),
            arrow_csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=judge if careful else None,
            ),
            arrow_csv.ConvertOptions(
                column_types=types, null_values=[*gaps, "NaN"], decimal_point=layout.decimal or "."
            ),
        )
    except pa.ArrowInvalid as error:
        if "invalid UTF8" in str(error):
            raise InputError("this is not UTF-8 text; save it as 'CSV UTF-8' or .xlsx") from None
        if not ragged:
            raise
        row = ragged[0]
        raise InputError(
            f"row {row.number} has {row.actual_columns} cell(s) where the table has "
            f"{row.expected_columns}: {row.text[:50]!r}"
        ) from None
    rows = layout.skipped_lines + 1 + np.arange(len(table) + len(skipped))
    return table, rows[~np.isin(rows, skipped)]


def _check_quotes(table: pa.Table, rows: np.ndarray, separator: str) -> None:
    """A quote that opens in the last column and never closes would swallow the rows below."""
    if table.num_columns < 2 or table.columns[-1].type != pa.string():
        return
    last = table.columns[-1]
    for place in np.flatnonzero(matches(last, r"[\r\n]")):
        below = last[int(place)].as_py().strip().splitlines()[1:]
        if {line.count(separator) for line in below} == {table.num_columns - 1}:
            raise InputError(f"row {rows[place]} opens a quote that takes in the rows below it")


def _blank(column: pa.ChunkedArray) -> np.ndarray:
    is_text = column.type == pa.string()
    blank = pc.equal(pc.utf8_trim_whitespace(column), "") if is_text else column.is_null()
    return blank.to_numpy(zero_copy_only=False)


def _empty_rows(table: pa.Table) -> np.ndarray:
    empty = np.ones(len(table), bool)
    for column in table.itercolumns():
        empty &= _blank(column)
        if not empty.any():
            break
    return empty


def _sheet_as_text(file: IO[bytes], wanted: str | None) -> tuple[bytes, list[str]]:
    """One sheet as tab-separated text, so that it is understood just as a text file is."""
    import openpyxl

    book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    if wanted is not None:
        sheets = [sheet for sheet in book.worksheets if name_key(sheet.title) == name_key(wanted)]
    if not sheets:
        raise InputError(f"no sheet is named {wanted!r}; there are {listed(book.sheetnames)}")
    contents = ((sheet.title, _filled_columns(sheet)) for sheet in sheets)
    title, columns = max(contents, key=lambda sheet: sum(map(len, sheet[1])))
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(zip(*columns, strict=True))
    note = f"Read the largest sheet, {title!r}; key chooses among {listed(book.sheetnames)}."
    return text.getvalue().encode(), [note] if len(sheets) > 1 else []


def _filled_columns(sheet: Any) -> list[tuple[str, ...]]:
    sheet.reset_dimensions()  # some programs write wrong ones
    rows: list[list[str]] = []
    width = n_filled = 0
    for row in sheet.iter_rows():
        rows.append([_shown(cell) for cell in row])
        while rows[-1] and not rows[-1][-1]:
            rows[-1].pop()
        if rows[-1]:
            width, n_filled = max(width, len(rows[-1])), len(rows)
        if width * n_filled > MAX_SHEET_CELLS:
            raise InputError(f"the sheet has over {MAX_SHEET_CELLS:,} cells; save it as .csv")
    columns = itertools.zip_longest(*rows[:n_filled], fillvalue="")
    return [column for column in columns if any(column)]


def _shown(cell: Any) -> str:
    if isinstance(cell.value, int) and re.fullmatch("00+", cell.number_format or ""):
        return str(cell.value).zfill(len(cell.number_format))  # an ID that Excel shows as 007
    return "" if cell.value is None else " ".join(str(cell.value).splitlines())
