"""Decides what each column of a table is, and reads it as numbers or as categories."""

import unicodedata

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from specclust_dask.inputs.tables_cells import (
    DATE,
    GAPS,
    NUMBER,
    as_text,
    is_among,
    matches,
    parse_numbers,
)

MAX_LEVELS = 50
_AMOUNT = r"^[<>≤≥~$€£]?\s*[-+]?\d[\d.,]*\s*[^\d\s]*$"
_AMBIGUOUS = r"^[-+]?\d+(,\d{3})+$"  # thousands or decimals
_SYNONYMS = {"true": "1", "false": "0"}


def read_levels(column: pd.Series) -> tuple[list[str], np.ndarray]:
    """The sorted categories, whatever their letter case, and each row's; -1 for a gap."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype.kind == "f":
        column = column.astype(float)
    encoded = pc.utf8_lower(as_text(column)).dictionary_encode()
    text = pc.utf8_normalize(encoded.dictionary, "NFKC")
    text = pc.utf8_rtrim(pc.replace_substring_regex(text, r"\s+", " "), ".")
    words = (unicodedata.normalize("NFC", word) for word in text.to_pylist())
    spelt = np.array([_SYNONYMS.get(word, word) for word in words], object)
    is_number = matches(text, NUMBER)
    spelt[is_number] = [f"{float(word):.15g}" for word in spelt[is_number]]
    spelt[is_among(text, GAPS)] = None
    codes, levels = pd.factorize(spelt, sort=True)
    return list(levels), codes[encoded.indices.to_numpy()]


def kind_of(column: pd.Series, decimal: str | None) -> str:
    """ "number", "category", "date" or "text"."""
    if column.dtype.kind in "fiub":
        return "number"
    if column.dtype.kind in "mM":
        return "date"
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category" if column.nunique() <= 4 * MAX_LEVELS else "text"
    sample = column.iloc[:: max(len(column) // 5000, 1)]
    numbers, words = parse_numbers(sample, decimal)
    if (~np.isnan(numbers)).sum() > words.sum():
        return "number"
    levels, codes = read_levels(sample)
    if not levels:
        return "category"
    if matches(levels, DATE).mean() > 0.5 or matches(levels, DATE)[codes[codes >= 0]].mean() > 0.5:
        return "date"
    if matches(levels, _AMBIGUOUS).mean() > 0.5:
        return "number"
    if len(levels) > 15 and matches(levels, _AMOUNT).mean() > 0.8:
        return "number"  # "72 kg": refused with its place, not taken for a category
    common = np.sort(np.bincount(codes[codes >= 0]))[::-1]
    mostly_unrepeated = len(levels) > max(common.sum() / 2, 5)
    return (
        "text" if mostly_unrepeated or common[:MAX_LEVELS].sum() < common.sum() / 2 else "category"
    )
