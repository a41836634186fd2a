"""What sets each cluster apart: the columns whose mean in it is furthest from that of the rest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from specclust_dask.inputs.dataset import Dataset
from specclust_dask.outputs.report_sample import Sample, cheap_to_read, read_rows, thinned
from specclust_dask.runtime.executor import Executor

_PER_CLUSTER = 5
_MOST_CATEGORIES = 30
_SMALLEST_EFFECT = 0.2


@dataclass
class Markers:
    """`effects[cluster, column]` is in standard deviations. `best` lists columns per cluster."""

    names: list[str]
    effects: np.ndarray
    best: list[list[int]]
    n_sampled: int


def find_markers(dataset: Dataset, sample: Sample, executor: Executor) -> Markers | None:
    """None if the input has no columns to describe clusters with."""
    dataset = dataset.genes or dataset
    views: list[Any] = dataset.values if dataset.kind == "views" else [dataset]
    views = [view for view in views if view.kind not in ("graph", "distances")]
    if not views or len(sample.sizes) < 2:
        return None
    if dataset.kind in ("table", "views"):
        chosen = thinned(sample, np.arange(len(sample.rows)))
    else:
        chosen = cheap_to_read(sample, dataset.values)
    names, effects, scores = [], [], []
    for view in views:
        rows, labels, prefix = sample.rows[chosen], sample.labels[chosen], ""
        if view is not dataset:  # it has its own order, and may lack some of the rows
            own = np.flatnonzero(np.isin(view.rows, rows))
            rows, labels = own, labels[np.searchsorted(rows, view.rows[own])]
            prefix = f"{view.name}: "
        if len(rows):
            columns, values = _columns(view, rows, executor)
            names += [f"{prefix}{column}" for column in columns]
            effects.append(effect_sizes(values, labels, sample.sizes))
            # A gene marks a cluster by being on, not by being off.
            scores.append(effects[-1] if view.kind == "expression" else np.abs(effects[-1]))
    best = [_highest(row) for row in np.hstack(scores)]
    return Markers(names, np.hstack(effects), best, len(chosen))


def _highest(scores: np.ndarray) -> list[int]:
    notable = np.flatnonzero(scores >= _SMALLEST_EFFECT)
    return notable[np.argsort(-scores[notable], kind="stable")[:_PER_CLUSTER]].tolist()


def effect_sizes(values: Any, labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Cohen's d of each cluster against the rest, in which clusters weigh their true `sizes`."""
    shape = len(sizes), len(labels)
    members = sp.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))), shape)
    values = values.astype(np.float64)
    if sp.issparse(values):
        counts = members.sum(axis=1)[:, None]
        sums, squares = (members @ values).toarray(), (members @ values.power(2)).toarray()
    else:
        known = np.isfinite(values)
        origin = values[known.argmax(axis=0), np.arange(values.shape[1])]  # against cancellation
        values = np.where(known, values - origin, 0)
        counts, sums, squares = members @ known, members @ values, members @ values**2
    mean, square = sums / np.maximum(counts, 1), squares / np.maximum(counts, 1)
    weights = sizes[:, None] * (counts > 0)
    others = weights.sum(axis=0) - weights
    rest_mean, rest_square = (
        ((weights * moment).sum(axis=0) - weights * moment) / np.maximum(others, 1)
        for moment in (mean, square)
    )
    difference = (mean - rest_mean) * (counts > 0) * (others > 0)
    variance = np.maximum(square - mean**2 + rest_square - rest_mean**2, 0) / 2
    # The second term caps d at 20 for a column that is constant on both sides.
    return difference / np.sqrt(variance + (difference / 20) ** 2 + 1e-300)


def _columns(dataset: Dataset, rows: np.ndarray, executor: Executor) -> tuple[list[str], Any]:
    if dataset.kind == "table":
        return _table_columns(dataset.values.iloc[rows])
    values = read_rows(dataset.values, rows, executor)
    if dataset.kind == "expression":
        from specclust_dask.preprocess import counts_kernels as kernels

        if kernels.scale_of(values) == kernels.Scale.COUNTS:
            target = max(float(np.median(values.sum(axis=1))), 1)
            values = kernels.normalize(values, np.arange(values.shape[1]), target)
    return dataset.column_names or [f"column {c}" for c in range(values.shape[1])], values


def _table_columns(frame: Any) -> tuple[list[str], np.ndarray]:
    """Numbers as they are, and a column of ones and zeros per category. Gaps are NaN."""
    numbers = frame.select_dtypes(["number", "bool"], exclude="timedelta")
    names = list(map(str, numbers.columns))
    columns = [numbers.to_numpy(np.float64, na_value=np.nan)]
    for name, column in frame.drop(columns=numbers.columns).items():
        codes, categories = column.factorize()
        if len(categories) <= _MOST_CATEGORIES:
            ones = np.where(codes[:, None] < 0, np.nan, codes[:, None] == range(len(categories)))
            if len(categories) == 2:  # the second says nothing more
                ones, categories = ones[:, :1], categories[:1]
            names += [f"{name} = {category}" for category in categories]
            columns.append(ones)
    return names, np.hstack(columns)
