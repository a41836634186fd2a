"""Finds the columns of a table that name its rows, and so must never be features."""

import re

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from specclust_dask.inputs.names import name_key
from specclust_dask.inputs.tables_cells import DATE, as_text, matches, parse_numbers

_WHO = (
    "patient|pat|pt|subject|subj|sample|participant|person|case|record|cell|donor|individual|"
    "specimen|study|row|encounter|visit|hospital|node|gene|probe|feature"
)
_SURE = re.compile(
    rf"(.*[\W_]|{_WHO}|usubj)?(id|identifier)|id[\W_].*|mrn|eid|seqn|uuid|ssn|unnamed: 0|"
)
_LIKELY = re.compile(
    rf"({_WHO})[\W_]*(no\.?|nr|nbr|num|number|code|name|key|#)?|"
    r"(.*[\W_])?(barcode|accession|name|mrn)s?|index|idx|rownames|no\.?|nr|#|[a-z]id|guid"
)
_LEAST_ROWS = 10  # with fewer, any column may happen to have no repeats
_MOST_COLUMNS = 200  # in a wider table, only the first column is judged by its numbers


def has_id_name(name: str) -> bool:
    return bool(_SURE.fullmatch(name_key(name)) or _LIKELY.fullmatch(name_key(name)))


def find_id_columns(frame: pd.DataFrame, decimal: str | None) -> list[str]:
    """Every identifying column, the best name for the rows first."""
    found = []
    for place, (name, dtype) in enumerate(frame.dtypes.items()):
        is_narrow = frame.shape[1] <= _MOST_COLUMNS
        if place == 0 or is_narrow or dtype.kind not in "fiub" or has_id_name(name):
            rank = _rank(frame[name], place == 0, is_narrow, decimal)
            if rank is not None:
                found.append((rank, place, name))
    return [name for _, _, name in sorted(found)]


def _rank(column: pd.Series, is_first: bool, is_narrow: bool, decimal: str | None) -> int | None:
    """How good a name for the rows a column is, from 0; None if it is a measurement."""
    key, n_rows = name_key(column.name), len(column)
    if column.dtype.kind in "bcmM":
        return None
    numbers, words = parse_numbers(column.iloc[:1000], decimal)
    is_text = words.mean() > 0.5
    if not is_text and (numbers > np.floor(numbers)).any() and key != "id":
        return None
    is_sure = bool(_SURE.fullmatch(key))
    if not is_sure and len(as_text(column.iloc[:1000]).unique()) <= len(numbers) / 2:
        return None
    text = as_text(column)
    unique = pc.count_distinct(text).as_py() == n_rows
    if is_sure:
        is_row_number = key in ("", "unnamed: 0") and not is_text
        return (2 if is_row_number else 0) if unique else 5
    # Numbers under a name such as "cell_number" may well be measurements.
    leads_table = is_first and is_narrow
    if _LIKELY.fullmatch(key) and (is_text or leads_table or (unique and n_rows >= _LEAST_ROWS)):
        return 1 if unique else 4
    if not unique or matches(text[:100], DATE).any():
        return None
    if is_text:
        is_amount = matches(text[:100], r"^[<>$€£]?[-+]?\d+([.,]\d+\D*| \D+)$").mean() > 0.5
        return 3 if not is_amount and (is_first or n_rows >= _LEAST_ROWS) else None
    if matches(text[:1000], r"^0\d+$").any():
        return 3
    numbers = parse_numbers(column, decimal)[0]
    return 3 if _are_serial_numbers(numbers, leads_table) else None


def _are_serial_numbers(numbers: np.ndarray, leads_table: bool) -> bool:
    """Whether whole numbers without a repeat were handed out, not measured."""
    if len(numbers) < _LEAST_ROWS or not np.isfinite(numbers).all() or numbers.min() < 0:
        return False
    low, high = np.percentile(numbers, [25, 75])
    repeats_if_measured = len(numbers) ** 2 / (4 * max(high - low, 1))
    if repeats_if_measured > 8 or np.ptp(numbers) == len(numbers) - 1:
        return True
    same_length = len(f"{numbers.min():.0f}") == len(f"{numbers.max():.0f}") >= 6
    return leads_table and bool(same_length or (np.diff(numbers) > 0).all())
