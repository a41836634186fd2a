"""Where the table is in a text file: its separator, its header and its first row of data."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from specclust_dask.errors import InputError
from specclust_dask.inputs.names import distinct_names
from specclust_dask.inputs.tables_cells import NUMERIC_GAPS, decimal_mark

Rows = list[list[str]]
HeaderTest = Callable[[list[str], Rows], bool]

_SEPARATORS = "\t;,|"
_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,\s]*([eE][+-]?\d+)?")
_REMARK = re.compile(r"#(?![A-Z/0]+[!?]|N/A)|%|```|sep=.$")


@dataclass
class Layout:
    separator: str
    names: list[str]  # "" for an unnamed first column
    has_header: bool
    skipped_lines: int  # all that precedes the data, the header included
    title_lines: int
    decimal: str | None
    sample: Rows


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_remark(line: str) -> bool:
    return _REMARK.match(line) is not None


def numeric_columns(rows: Rows) -> list[bool]:
    """Which columns hold more numbers than words."""
    return [
        sum(1 if is_number(c) else -(c.lower() not in NUMERIC_GAPS) for c in column) > 0
        for column in zip(*rows, strict=True)
    ]


def names_columns(first: list[str], body: Rows) -> bool:
    """Whether a row is a header. One of numbers is, if they count up or the corner is empty."""
    numeric = numeric_columns(body[:20]) if body else []
    above = [cell for cell, is_numeric in zip(first, numeric, strict=False) if is_numeric]
    if not above or any(not is_number(c) and c.lower() not in NUMERIC_GAPS for c in above):
        return True
    if len(set(first)) < len(first) or not all(re.fullmatch(r"\d+(\.\d+)?", c) for c in above if c):
        return False
    numbers = [float(cell) for cell in above if cell]
    counts_up = len(first) > 1 and above in (
        [str(number) for number in range(start, start + len(above))] for start in (0, 1)
    )
    are_years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in above)
    whole_above_fractions = not any("." in cell for cell in first) and all(
        "." in cell for row in body[:20] for cell in row[1:] if cell
    )
    return (
        (not first[0] and all(row[0] for row in body))
        or counts_up
        or (len(numbers) >= (2 if are_years else 8) and numbers == sorted(numbers))
        or (len(numbers) >= 3 and whole_above_fractions)
    )


def find_layout(lines: list[str], is_header: HeaderTest) -> Layout:
    """The layout that the first lines of a file show."""
    separator = _find_separator(lines)
    records = [record for record in _records(lines, separator) if any(record[2])]
    rows = list(itertools.dropwhile(lambda record: is_remark(lines[record[0]]), records))
    if not rows:
        raise InputError("the file is empty")
    width = _usual_width([cells for _, _, cells in rows])
    filled = max(sum(map(bool, cells)) for _, _, cells in rows)
    top = _find_top([cells for _, _, cells in rows], width, filled)
    start, end, first = rows[top]
    body = [cells for _, _, cells in rows[top + 1 :] if len(cells) == width]
    if len(first) == width - 1:  # R writes no name above its row names
        first = ["", *first] if not body or any(row[-1] for row in body) else [*first, ""]
    first = (first + [""] * width)[:width]
    has_header = is_header(first, body)
    if not has_header:
        body, end = [first, *body], start
        remark = next(iter(_records([lines[start - 1].lstrip("# ")], separator)), (0, 0, []))[2]
        has_header = start > 0 and lines[start - 1][0] in "#%" and len(remark) == width
        first = remark if has_header else [""] * width
    names = [
        name or ("" if has_header and place == 0 else f"column {place + 1}")
        for place, name in enumerate(first)
    ]
    decimal = decimal_mark(itertools.islice(itertools.chain.from_iterable(body), 20_000))
    decimal = decimal or ("." if separator == "," else None)
    return Layout(separator, distinct_names(names), has_header, end, top, decimal, body)


def _records(lines: list[str], separator: str) -> list[tuple[int, int, list[str]]]:
    """The first line, the line after, and the cells of each record."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    records, start = [], 0
    try:
        for cells in reader:
            records.append((start, reader.line_num, [cell.strip() for cell in cells]))
            start = reader.line_num
    except csv.Error:  # one endless cell: the wrong separator, or a quote that never closes
        pass
    return records


def _usual_width(rows: Rows) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width] * min(width, 4), width))


def _find_separator(lines: list[str]) -> str:
    """The one that cuts most lines into the same number of cells."""
    lines = list(itertools.dropwhile(is_remark, filter(str.strip, lines)))[:40]

    def regularity(separator: str) -> float:
        rows = [cells for _, _, cells in _records(lines, separator)]
        width = _usual_width(rows) if rows else 1
        fitting = sum(len(row) == width or (len(row) == width - 1 > 1) for row in rows)
        return fitting / len(rows) if width > 1 else 0

    scores = {separator: regularity(separator) for separator in _SEPARATORS}
    best = max(scores.values())
    if best < 0.5 and regularity(" ") > 0.8:
        return " "
    # Commas inside cells can be regular by chance; tabs and semicolons hardly are.
    return next((s for s in _SEPARATORS if best > 0 and scores[s] >= 0.8 * best), ",")


def _find_top(rows: Rows, width: int, filled: int) -> int:
    """The first row that is part of the table, below titles and names of column groups."""
    for top, (cells, below) in enumerate(itertools.pairwise(rows)):
        if len(cells) < width - 1 or len(cells) > width + 1:
            continue
        count = sum(map(bool, cells))
        wordy_below = len(below) < width or not any(map(is_number, below))
        has_numbers = any(is_number(cell) for row in rows[top + 2 : top + 12] for cell in row)
        is_title = count < filled and count < sum(map(bool, below)) + (len(below) < width)
        if not (is_title and wordy_below and (has_numbers or count == 1 < filled - 1)):
            return top
    return len(rows) - 1 if len(rows) <= 2 or len(rows[-1]) == width else 0
