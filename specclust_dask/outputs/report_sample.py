"""The few rows that plots are made from, with every cluster among them."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from specclust_dask.blocks.layout import spans
from specclust_dask.blocks.random import generator
from specclust_dask.blocks.reduce import combine, stacked
from specclust_dask.inputs.source import MemorySource, Source
from specclust_dask.inputs.subset import Subset
from specclust_dask.runtime.executor import Executor
from specclust_dask.runtime.tasks import Blocks

_PICTURE_ROWS = 2400
_POOL_FACTOR = 16
_FEWEST_PER_CLUSTER = 3
_ROWS_TO_DESCRIBE = 100
_STRETCH_VALUES = 2**21
_FEW_STRETCHES = 4
_MOST_VALUES = 1000


@dataclass
class Sample:
    """A pool of rows in input order. The embedding is kept for those of `rank` below 1.

    Taking the ranks below any limit gives a random sample in which small clusters weigh more.
    """

    rows: np.ndarray
    labels: np.ndarray
    rank: np.ndarray
    embedding: np.ndarray
    sizes: np.ndarray


def draw_sample(labels: Blocks, embedding: Blocks, bounds: np.ndarray, sizes: np.ndarray) -> Sample:
    quotas = np.maximum(_PICTURE_ROWS * sizes**0.5 / np.sum(sizes**0.5), _FEWEST_PER_CLUSTER)
    rates = np.ones(len(sizes)) if sizes.sum() <= _PICTURE_ROWS else quotas / np.maximum(sizes, 1)
    parts = labels.map(_draw, embedding, spans(bounds), rates.astype(np.float32))
    rows, drawn, rank, vectors = stacked(parts).get()
    # Every block brings its first-ranked row of each cluster; the best of these is always shown.
    brought = rank < 0
    kept = rank < 1
    rank = np.abs(rank)
    rank[_first_ranked(drawn, np.where(brought, rank, np.inf), len(sizes))] = 0
    return Sample(rows, drawn, rank, vectors[rank[kept] < 1], sizes)


def _draw(
    labels: np.ndarray, embedding: np.ndarray, span: slice, rates: np.ndarray
) -> tuple[np.ndarray, ...]:
    chance = generator(0, "plots", span.start).random(len(labels), np.float32)
    rank = (chance + 1e-9) / rates[labels]
    rows = np.flatnonzero((rank < _POOL_FACTOR) & (labels >= 0))
    labels, rank = labels[rows], rank[rows]
    rank[_first_ranked(labels, rank, len(rates))] *= -1
    return rows + span.start, labels, rank, embedding[rows[rank < 1]]


def _first_ranked(labels: np.ndarray, rank: np.ndarray, n_clusters: int) -> np.ndarray:
    lowest = np.full(n_clusters, np.inf, rank.dtype)
    np.minimum.at(lowest, labels, rank)
    return rank == lowest[labels]


def cheap_to_read(sample: Sample, source: Source) -> np.ndarray:
    """Positions in the pool that cover every cluster from a few stretches of a stored input."""
    stretch_rows = max(int(_STRETCH_VALUES / max(source.values_per_row, 1)), 1)
    chosen = np.arange(len(sample.rows))
    if not source.in_memory and source.shape[0] > _FEW_STRETCHES * stretch_rows:
        _, stretch = np.unique(sample.rows // stretch_rows, return_inverse=True)
        held = np.zeros((stretch[-1] + 1, len(sample.sizes)), np.int32)
        np.add.at(held, (stretch, sample.labels), 1)
        need = np.minimum(held.sum(axis=0) // _FEW_STRETCHES + 1, _ROWS_TO_DESCRIBE)
        taken = []
        while (gains := np.minimum(held, need).sum(axis=1)).any():
            taken.append(gains.argmax())
            need = np.maximum(need - held[taken[-1]], 0)
            held[taken[-1]] = 0
        chosen = np.flatnonzero(np.isin(stretch, taken))
    return thinned(sample, chosen)


def thinned(sample: Sample, chosen: np.ndarray) -> np.ndarray:
    """As many of the `chosen` positions as it takes to describe each cluster."""
    order = chosen[np.lexsort((sample.rank[chosen], sample.labels[chosen]))]
    place = np.arange(len(order)) - np.searchsorted(sample.labels[order], sample.labels[order])
    return np.sort(order[place < max(_ROWS_TO_DESCRIBE, _PICTURE_ROWS // len(sample.sizes))])


def read_rows(source: Source, rows: np.ndarray, executor: Executor) -> Any:
    if isinstance(source, MemorySource):
        return source.values[rows]
    return Subset(source, rows).blocks(executor, np.array([0, len(rows)]))[0].get()


def count_pairs(labels: Blocks, values: Blocks) -> Counter[tuple[int, str | None]]:
    """How many rows have each cluster and value. Past 1,000 values, the rarest become None."""
    return combine(labels.map(_pairs, values), _add_pairs).get()


def _pairs(labels: np.ndarray, values: np.ndarray) -> Counter[tuple[int, str | None]]:
    return _add_pairs([Counter(zip(labels.tolist(), values.tolist(), strict=True))])


def _add_pairs(parts: list[Counter[Any]]) -> Counter[tuple[int, str | None]]:
    totals: Counter[str] = Counter()
    for part in parts:
        for (_, value), count in part.items():
            totals[value] += count
    common = dict(totals.most_common(_MOST_VALUES))
    pairs: Counter[tuple[int, str | None]] = Counter()
    for part in parts:
        for (label, value), count in part.items():
            pairs[label, value if value in common else None] += count
    return pairs
