"""What the text in a table's cells means: a number, a gap or a word."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

GAPS = ("", "na", "n/a", "nan", "null", "#n/a", "<na>", "?", ".")
NUMERIC_GAPS = (*GAPS, "none", "-", "--", "–", "—")  # among words, these may be answers
NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d\d(\d\d)?)([ T].*)?$"
TEXT = pd.StringDtype("pyarrow")

_GROUPED = {
    ".": r"^[+-]?[1-9]\d{0,2}([, ']\d{3})+(\.\d+)?$",
    ",": r"^[+-]?[1-9]\d{0,2}([. ']\d{3})+(,\d+)?$",
}
_DECIMAL = {
    ".": re.compile(r"[+-]?[\d, ']*\.\d+([eE][+-]?\d+)?%?"),
    ",": re.compile(r"[+-]?[\d. ']*,\d+([eE][+-]?\d+)?%?"),
}


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that these cells use, or None if they could be read either way, like 1,234."""
    votes = Counter(
        mark
        for cell in cells
        for mark, other in (".,", ",.")
        if mark in cell
        and _DECIMAL[mark].fullmatch(plain := " ".join(cell.split()))
        and not re.match(_GROUPED[other], plain)
    )
    return votes.most_common(1)[0][0] if votes else None


def as_text(column: pd.Series | pd.Index) -> pa.Array:
    """Trimmed text, with "" for a missing value and no ".0" after a whole number."""
    if pd.api.types.is_float_dtype(column.dtype):
        numbers = column.to_numpy(np.float64, na_value=np.nan)
        gaps = np.isnan(numbers)
        whole = (gaps | ((numbers == np.round(numbers)) & (np.abs(numbers) < 2**63))).all()
        text = pa.array(numbers, mask=gaps).cast(pa.int64() if whole else pa.float64())
    else:
        text = pa.array(column.astype(TEXT))
    text = pc.utf8_trim_whitespace(text.cast(pa.large_string()).fill_null(""))
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def text_array(column: pd.Series | pd.Index) -> np.ndarray:
    return as_text(column).to_numpy(zero_copy_only=False)


def is_among(text: Any, words: tuple[str, ...]) -> np.ndarray:
    return pc.is_in(pc.utf8_lower(text), pa.array(words)).to_numpy(zero_copy_only=False)


def matches(text: Any, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)


def parse_numbers(column: pd.Series, decimal: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The numbers in a column, NaN elsewhere, and which cells hold words instead."""
    if pd.api.types.is_numeric_dtype(column.dtype):
        return column.to_numpy(np.float64, na_value=np.nan), np.zeros(len(column), bool)
    encoded = as_text(column).dictionary_encode()
    text, cells = encoded.dictionary, encoded.indices.to_numpy()
    gaps = is_among(text, NUMERIC_GAPS)
    text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    if (gaps | matches(text, "%$")).all():
        text = pc.utf8_rtrim(text, "% ")
    if decimal:
        ungrouped = pc.replace_substring_regex(text, rf"[^\d+{decimal}-]", "")
        text = pc.if_else(matches(text, _GROUPED[decimal]), ungrouped, text)
    if decimal == ",":  # a point left over is then no part of a number
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    valid = matches(text, NUMBER)
    numbers = pc.if_else(valid, text, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return numbers[cells], (~valid & ~gaps)[cells]


def with_numbers(frame: pd.DataFrame, decimal: str | None) -> pd.DataFrame:
    """The table with every text column that holds only numbers and gaps as floats."""
    frame = frame.copy(deep=False)
    for name, dtype in frame.dtypes.items():
        if pd.api.types.is_string_dtype(dtype):
            if parse_numbers(frame[name].iloc[:100], decimal)[1].any():
                continue
            numbers, words = parse_numbers(frame[name], decimal)
            if not words.any():
                frame[name] = numbers
    return frame


def locate(column: pd.Series, position: int) -> str:
    """A cell and its content, for a message. The index holds the rows as the user knows them."""
    row, content = column.index[position], str(column.iloc[position])[:40]
    return f"row {row}, column {column.name!r} holds {content!r}"
