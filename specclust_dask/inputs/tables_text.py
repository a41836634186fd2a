"""Parses delimited text into a frame whose index holds the rows as a spreadsheet numbers them."""

import io
import re
from collections.abc import Callable
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from specclust_dask.errors import InputError
from specclust_dask.inputs.tables_cells import NUMERIC_GAPS, TEXT, matches
from specclust_dask.inputs.tables_layout import (
    HeaderTest,
    Layout,
    find_layout,
    is_remark,
    numeric_columns,
)

MAX_LINE_BYTES = 2**24
_SAMPLE_LINES, _SAMPLE_CHARACTERS, _LEAST_LINES = 200, 2**19, 12
_CODE = re.compile(r"0\d+|\d{16,}")  # digits that a float would not give back

TextTest = Callable[[str], bool]


def read_delimited(
    file: IO[bytes], is_header: HeaderTest, is_text: TextTest
) -> tuple[pd.DataFrame, Layout]:
    """`is_text(name)` picks the columns that must stay as they are typed."""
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
        if numeric[place] and not is_text(name) and not any(map(_CODE.fullmatch, cells))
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
    return frame, layout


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
