"""Reads columns that must hold numbers, and names the cell that does not."""

import re

import numpy as np
import pandas as pd

from specclust_dask.errors import InputError
from specclust_dask.inputs.tables_cells import locate, parse_numbers

LARGEST_NUMBER = 1e30


def read_numbers(frame: pd.DataFrame, names: list[str]) -> np.ndarray:
    """Those columns as one array, NaN for gaps."""
    chosen = frame if names == list(frame.columns) else frame[names]
    if all(dtype.kind in "fiub" for dtype in chosen.dtypes):
        values = chosen.to_numpy(np.float64, na_value=np.nan)
    else:
        columns = [_numbers(frame[name], frame.attrs.get("decimal")) for name in names]
        values = np.array(columns).T
    too_large = (values > LARGEST_NUMBER) | (values < -LARGEST_NUMBER)
    if too_large.any():
        row, column = np.argwhere(too_large)[0]
        cell = locate(frame[names[column]], row)
        raise InputError(f"{cell}, which is infinite or too large; correct it or leave it empty")
    return values


def _numbers(column: pd.Series, decimal: str | None) -> np.ndarray:
    numbers, words = parse_numbers(column, decimal)
    if words.any():
        others = f" ({words.sum() - 1:,} more cells hold none)" if words.sum() > 1 else ""
        cell = locate(column, int(words.argmax()))
        if re.fullmatch(r"[-+]?\d+[.,][\d.,]+", str(column.iloc[words.argmax()]).strip()):
            raise InputError(
                f"{cell}, and the file does not show whether that mark is for decimals or "
                "thousands; write numbers in one way, such as 1234.5"
            )
        raise InputError(
            f"{cell}, which is not a number{others}; "
            "correct it, leave it empty, or name the column in 'drop' or 'categorical'"
        )
    return numbers
