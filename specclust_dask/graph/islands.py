"""The parts of a graph that at most faint edges join, sorted into large, small and stray."""

from dataclasses import dataclass

import numpy as np

from specclust_dask.blocks.reduce import combine, stack, total
from specclust_dask.graph.base import Components, Graph
from specclust_dask.runtime.tasks import Blocks

STRAY = -1  # in one of a crowd of small islands
LOOSE = -2  # a single node that hangs on the rest by faint edges

_FAINT = 1e-5  # of the larger degree
_LARGE_SIZE = 0.1  # of an even share of the nodes
_MOST_RANKED = 256
_FEWEST_ROWS = 3
_FEWEST_ROWS_UNASKED = 10  # for an island to add to a number of clusters that was not given


@dataclass
class Islands:
    """Large islands rank first. They may be split, while the other ranked ones stay whole."""

    components: Components
    ranks: Blocks  # per node, its island's rank, or STRAY or LOOSE
    n_large: int
    n_ranked: int
    n_small: int  # ranked or stray
    small_rows: int
    stray_rows: int


def find_islands(graph: Graph, n_clusters: int, count_is_given: bool) -> Islands:
    components = graph.components(_FAINT)
    if components.count == 1:
        return Islands(components, components.labels.map(np.zeros_like), 1, 1, 0, 0, 0)
    limit = max(_MOST_RANKED, 2 * n_clusters)
    listed = components.labels.map(_list_islands, components.sizes, limit)
    names, rows, nodes = combine(listed, _Largest(limit)).get()

    is_large = nodes >= _LARGE_SIZE * min(graph.n_nodes / n_clusters, nodes.max())
    may_win = ~is_large & (rows >= (_FEWEST_ROWS if count_is_given else _FEWEST_ROWS_UNASKED))
    if may_win.sum() > n_clusters:  # in a crowd, only those that stand out may take a cluster
        may_win &= rows > 2 * rows[may_win][n_clusters]
    if count_is_given and nodes[is_large].sum() < n_clusters:
        may_win[:n_clusters] = ~is_large[:n_clusters]
    ranked = np.concatenate([names[is_large], names[may_win]])
    n_large = int(is_large.sum())
    ranks, tallies = components.labels.map(
        _rank, components.sizes, graph.copies(), graph.degrees, ranked, n_large
    ).unzip(2)
    n_loose, small_rows, stray_rows = total(tallies).get().tolist()
    n_small = components.count - n_large - n_loose
    return Islands(components, ranks, n_large, len(ranked), n_small, small_rows, stray_rows)


def _list_islands(names: np.ndarray, sizes: np.ndarray, limit: int) -> tuple[np.ndarray, ...]:
    starts = np.flatnonzero(np.diff(names, prepend=-1))  # runs are long, so few are sorted
    return _Largest(limit)([(names[starts], sizes[starts], np.diff(starts, append=len(names)))])


@dataclass
class _Largest:
    """Joins lists of names, rows and nodes, and keeps the islands with the most rows."""

    limit: int

    def __call__(self, parts: list[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
        names, rows, nodes = stack(parts)
        names, firsts, places = np.unique(names, return_index=True, return_inverse=True)
        kept = np.argsort(-rows[firsts], kind="stable")[: self.limit]
        return names[kept], rows[firsts][kept], np.bincount(places, nodes)[kept]


def _rank(
    names: np.ndarray,
    sizes: np.ndarray,
    copies: np.ndarray,
    degrees: np.ndarray,
    ranked: np.ndarray,
    n_large: int,
) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(ranked)
    ranks = order[np.minimum(np.searchsorted(ranked[order], names), len(order) - 1)]
    unranked = np.where((sizes == copies) & (degrees > 0), LOOSE, STRAY)
    ranks = np.where(ranked[ranks] == names, ranks, unranked).astype(np.int32)
    counts = [np.count_nonzero(ranks == LOOSE), copies[is_small(ranks, n_large)].sum()]
    return ranks, np.array([*counts, copies[ranks == STRAY].sum()])


def is_small(ranks: np.ndarray, n_large: int) -> np.ndarray:
    return (ranks >= n_large) | (ranks == STRAY)
