"""Weighs the columns that hold few values by how much they have to do with the others.

No neighbour lies across the step from one value to the next, so at full weight any such column,
like a random sex or site, cuts the graph into strata that hide the real groups.
"""

import numpy as np

SAMPLE_ROWS = 4000
_LEAST_WEIGHT = 0.2
_FEW_VALUES = 12
_QUANTILES = (0.2, 0.4, 0.6, 0.8)
_RELATED, _FULLY_RELATED = 0.15, 0.4  # Cramér's V
_TWO_HUMPS = 0.8  # variance that one cut explains: 0.64 if normal, 0.75 if uniform


def column_weights(numbers: np.ndarray, codes: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """A weight for each column of numbers, then of category codes, judged on those `rows`."""
    n_columns = numbers.shape[1] + len(codes)
    # About a third of the distance to a row's neighbours: a shorter step makes no strata.
    harmless = 0.27 * n_columns**0.5 * (15 / len(numbers)) ** (1 / max(n_columns, 1))
    if n_columns < 2 or harmless >= 1:
        return np.ones(n_columns)
    sample = numbers[rows].T
    is_few = [len(np.unique(column[~np.isnan(column)])) <= _FEW_VALUES for column in sample]
    binned = [
        *map(_bins, sample, is_few),
        *(code[rows].clip(max=_FEW_VALUES - 1) for code in codes),
    ]
    association = _cramers_v(np.array(binned).T).max(axis=1)
    has_humps = any(_has_two_humps(c) for c, few in zip(sample, is_few, strict=True) if not few)
    if association.max() < _RELATED and not has_humps:  # strata are all the structure there is
        return np.ones(n_columns)
    weights = np.clip(association / _FULLY_RELATED, max(harmless, _LEAST_WEIGHT), 1).round(1)
    return np.where([*is_few, *[True] * len(codes)], weights, 1)


def _bins(column: np.ndarray, is_few: bool) -> np.ndarray:
    known = column[~np.isnan(column)]
    edges = np.unique(known) if is_few else np.quantile(known, _QUANTILES)
    return np.where(np.isnan(column), -1, np.searchsorted(edges, column))


def _cramers_v(bins: np.ndarray) -> np.ndarray:
    """For each pair of columns, less what chance could give. A bin of -1 is a gap."""
    n_rows, n_columns = bins.shape
    size = max(int(bins.max()) + 1, 1)
    indicators = (bins[:, :, None] == np.arange(size)).reshape(n_rows, -1).astype(np.float32)
    tables = (indicators.T @ indicators).reshape(n_columns, size, n_columns, size).swapaxes(1, 2)
    across, down = tables.sum(axis=3), tables.sum(axis=2)
    counts = np.maximum(across.sum(axis=2), 1)
    expected = across[..., None] * down[..., None, :] / counts[..., None, None]
    # The floor keeps one chance meeting of two rare values from counting as much.
    chi_square = ((tables - expected) ** 2 / np.maximum(expected, 1)).sum(axis=(2, 3))
    sides = np.maximum([(across > 0).sum(axis=2) - 1, (down > 0).sum(axis=2) - 1], 1)
    freedom = sides.prod(axis=0)
    excess = np.maximum(chi_square - freedom - 4 * np.sqrt(2 * freedom) - 4, 0)
    np.fill_diagonal(excess, 0)
    return np.sqrt(excess / counts / sides.min(axis=0))


def _has_two_humps(column: np.ndarray) -> bool:
    values = np.sort(column[~np.isnan(column)])
    values = (values - values.mean()) / (values[-1] - values[0])
    below = np.arange(1, len(values))
    between = np.cumsum(values)[:-1] ** 2 / (below * below[::-1])
    is_balanced = np.minimum(below, below[::-1]) >= len(values) / 10
    return bool(between[is_balanced].max() > _TWO_HUMPS * values.var())
