"""Reads a sheet of an Excel workbook."""

import csv
import io
import itertools
import re
from typing import IO, Any

from specclust_dask.errors import InputError
from specclust_dask.inputs.names import listed, name_key

MAX_SHEET_CELLS = 20_000_000


def sheet_as_text(file: IO[bytes], wanted: str | None) -> tuple[bytes, list[str]]:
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
