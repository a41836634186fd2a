"""Checked float32 features, in which the metric is Euclidean distance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from specclust_dask.blocks.collect import dense
from specclust_dask.blocks.layout import block_bounds, spans
from specclust_dask.blocks.reduce import combine, raise_first, sample_rows, take
from specclust_dask.errors import InputError
from specclust_dask.inputs.source import Source
from specclust_dask.neighbors.brute import as_points, hash_rows
from specclust_dask.runtime.executor import Executor
from specclust_dask.runtime.tasks import Blocks, Ref
from specclust_dask.settings import MAX_CLUSTERS

MAX_COLUMNS = 100_000
_LARGEST = 1e15  # sums of squares must fit float32


@dataclass
class Frame:
    """The map from a user's values to points: it spends float32's digits on the differences."""

    metric: str
    centre: np.ndarray
    scale: float

    @classmethod
    def identity(cls, n_columns: int) -> "Frame":
        return cls("euclidean", np.zeros(n_columns), 1.0)

    def apply(self, block: Any) -> np.ndarray:
        block = dense(block)
        if self.metric == "cosine":
            block = block / np.abs(block.astype(np.float64)).max(axis=1, keepdims=True)
            block /= np.sqrt(np.einsum("ij,ij->i", block, block))[:, None]
        elif self.scale != 1 or self.centre.any():
            block = (block - self.centre) * self.scale
        return as_points(block)

    def distances(self, squared: np.ndarray) -> np.ndarray:
        """The user's metric, from squared distances between points."""
        if self.metric == "cosine":
            return squared / 2
        return np.sqrt(squared) if self.scale == 1 else np.sqrt(squared, dtype=float) / self.scale


@dataclass
class Features:
    points: Blocks
    bounds: np.ndarray
    frame: Frame

    @property
    def n_rows(self) -> int:
        return int(self.bounds[-1])

    @property
    def n_columns(self) -> int:
        return len(self.frame.centre)

    def sample(self, count: int, seed: int, purpose: str) -> Ref:
        return take(self.points, self.bounds, sample_rows(self.n_rows, count, seed, purpose))

    def count_distinct(self) -> int:
        """The number of distinct rows, counted no further than any number of clusters."""
        return len(combine(self.points.map(_some_hashes), _union).get())


def _some_hashes(points: np.ndarray) -> np.ndarray:
    hashes = _union([hash_rows(points[: 4 * MAX_CLUSTERS])])
    return hashes if len(hashes) > MAX_CLUSTERS else _union([hash_rows(points)])


def _union(hashes: list[np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate(hashes))[: MAX_CLUSTERS + 1]


def read_features(
    source: Source,
    executor: Executor,
    metric: str,
    block_rows: int | None,
    frame: Frame | None = None,
    values_per_row: int = 0,
) -> Features:
    """Reads and checks the rows. New rows are given the `frame` of the old."""
    n_rows, n_columns = source.shape
    if n_columns > MAX_COLUMNS:
        raise InputError(f"the input has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}")
    bounds = block_bounds(n_rows, max(n_columns, values_per_row), block_rows)
    raw = source.blocks(executor, bounds)
    if frame is None:
        chosen = take(raw, bounds, sample_rows(n_rows, 255, 0, "frame")).then(_choose_frame, metric)
    else:
        chosen = executor.put(frame)
    points, problems = raw.map(_convert, chosen, spans(bounds)).unzip(2)
    del raw
    raise_first(problems)
    return Features(points, bounds, chosen.get())


def _choose_frame(sample: Any, metric: str) -> Frame:
    """The identity, unless a column lies far from zero or the values are huge or minute."""
    values = np.nan_to_num(dense(sample).astype(np.float64), posinf=0, neginf=0)
    middle = np.sort(values, axis=0)[len(values) // 2]
    deviations = np.abs(values - middle)
    centre = np.where(np.abs(middle) > 100 * deviations.mean(axis=0), middle, 0)
    spreads = deviations.max(axis=1)
    spread = np.median(spreads[spreads > 0]) if spreads.any() else 1.0
    return Frame(metric, centre, 1.0 if 1e-6 < spread < 1e6 else 2.0 ** -round(np.log2(spread)))


def _convert(block: Any, frame: Frame, span: slice) -> tuple[np.ndarray, str | None]:
    with np.errstate(all="ignore"):
        points = frame.apply(block)
        if points.min() > -_LARGEST and points.max() < _LARGEST:
            return points, None
        row = int(np.argmin((np.abs(points) < _LARGEST).all(axis=1)))
    values = dense(block[row : row + 1])[0].astype(np.float64)
    if not values.any() and frame.metric == "cosine":
        return points, f"row {span.start + row} is all zeros, so it has no cosine distance"
    finite = np.isfinite(values)
    column = int(np.argmax(np.abs(points[row])) if finite.all() else np.argmin(finite))
    return points, describe_bad_value(values[column], span.start + row, column)


def describe_bad_value(value: float, row: int, column: int) -> str:
    where = f"row {row}, column {column} (counting from 0)"
    if np.isfinite(value):
        return f"the value {value:g} at {where} is too far from the rest to measure distances"
    return f"the input holds {'NaN' if np.isnan(value) else 'infinity'} at {where}"
