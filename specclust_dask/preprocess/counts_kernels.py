"""What is done to one block of cells by genes, dense or CSR."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any

import numpy as np
import scipy.sparse as sp

_PIECE_VALUES = 2**21  # temporaries stay small beside the block
_LARGEST_LOGARITHM = 30


class Scale(IntEnum):
    """What values look like. A matrix has the highest scale of any of its blocks."""

    COUNTS = 0
    LOGARITHMS = 1
    LINEAR = 2
    SIGNED = 3
    NOT_FINITE = 4


def stored(block: Any) -> np.ndarray:
    return block.data if sp.issparse(block) else block


def pieces(block: Any, values_per_row: float | None = None) -> Iterator[Any]:
    """Runs of rows as float32 copies, which the caller may change."""
    n_rows = block.shape[0]
    step = max(1, int(_PIECE_VALUES / max(values_per_row or block.size / max(n_rows, 1), 1)))
    for start in range(0, n_rows, step):
        piece = block[start : start + step]
        if sp.issparse(piece):
            piece = sp.csr_array(piece, dtype=np.float32, copy=True)
            piece.sum_duplicates()
            yield piece
        else:
            yield np.array(piece, np.float32, order="C")


def scale_of(block: Any) -> Scale:
    values = stored(block)
    low, high = values.min(initial=0), values.max(initial=0)
    if not np.isfinite([low, high]).all():
        return Scale.NOT_FINITE
    if low < 0:
        return Scale.SIGNED
    if values.dtype.kind != "f" or np.array_equal(values, np.rint(values)):
        return Scale.COUNTS
    return Scale.LOGARITHMS if high <= _LARGEST_LOGARITHM else Scale.LINEAR


def row_totals(piece: Any) -> np.ndarray:
    return piece @ np.ones(piece.shape[1], np.float32)


def resize_rows(piece: Any, totals: np.ndarray, target: float) -> None:
    """Scales each row in place from its total to `target`. An empty row stays empty."""
    factors = (target / np.maximum(totals, 1)).astype(np.float32)
    if sp.issparse(piece):
        piece.data *= np.repeat(factors, np.diff(piece.indptr))
    else:
        piece *= factors[:, None]


def column_moments(piece: Any) -> np.ndarray:
    """Each column's sum and sum of squares."""
    values = stored(piece).astype(np.float64)
    if sp.issparse(piece):
        columns = piece.indices.astype(np.intp)
        return np.array([np.bincount(columns, v, piece.shape[1]) for v in (values, values**2)])
    return np.array([values.sum(axis=0), np.einsum("ij,ij->j", values, values)])


def mean_and_variance(moments: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    mean, square = moments / n_rows
    variance = square - mean**2
    variance[variance <= 1e-12 * square] = 0  # constant but for rounding
    return mean, variance * n_rows / max(n_rows - 1, 1)


def survey(block: Any, scale: Scale | None = None) -> tuple[Scale, np.ndarray, np.ndarray]:
    """The scale, the genes' moments before any logarithm, and the cells' totals.

    Counts are taken as shares of their cell, since the size to scale them to is not yet known.
    """
    scale = scale_of(block) if scale is None else scale
    moments, totals = np.zeros((2, block.shape[1])), [np.zeros(0, np.float32)]
    for piece in pieces(block) if scale != Scale.NOT_FINITE else ():
        totals.append(row_totals(piece))
        if scale == Scale.COUNTS:
            resize_rows(piece, totals[-1], 1)
        elif scale == Scale.LOGARITHMS:
            np.expm1(stored(piece), out=stored(piece))
        moments += column_moments(piece)
    return scale, moments, np.concatenate(totals)


def normalize(
    block: Any, genes: np.ndarray, target: float | None, counted: np.ndarray | None = None
) -> Any:
    """The columns `genes`; with a `target`, as log1p of counts scaled to that total.

    `counted` marks with ones the columns that make up a cell's total, if not all do.
    """
    parts = []
    for piece in pieces(block):
        part = piece[:, genes]
        if target is not None:
            resize_rows(part, row_totals(piece) if counted is None else piece @ counted, target)
            np.log1p(stored(part), out=stored(part))
        parts.append(part)
    return sp.vstack(parts, format="csr") if sp.issparse(block) else np.concatenate(parts)
