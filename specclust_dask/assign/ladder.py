"""Clusters from a graph contracted onto small pieces, for any number of clusters.

Merging the pieces one step at a time gives a ladder of partitions, and with it the cost of each
further split. Splits through the body of a group cost about the same; well-separated groups are
much cheaper to part. Every penalty here is a multiple of a split cost, so none has a scale of its
own. docs/quality.md gives the reasons and the gains.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from specclust_dask.assign.nearness import join_by_nearness

# Prices, as multiples of the cost of a split that is not well separated.
_SMALL_PRICE = 0.5  # of a group far below an even share of the rows
_TINY_PRICE = 1.0  # divided by the rows of a group
_UNEVEN_PRICE = 0.55  # of uneven sizes, when there are more groups than clusters
_LADDER_SMALL_PRICE = 0.12  # of the pieces' conductance, as no split cost is known yet

_SIZE_WEIGHT = 0.3  # the conductance of a group of average size counts this much more
_POCKET_SIZE = 0.005  # of an even share of the rows
_POCKET_DOUBT = 2.0
_FEWEST_POCKET_ROWS = 10
_KNEE_SLOPE = 1.4
_KNEE_SLOPE_PER_NULL = 0.8
_STEEPEST_NULL = 2.2
_JUMP_WEIGHT = 0.27
_JUMP_GROWTH = 0.15  # among many splits, a jump is ever less likely by chance
_WIDEST_JUMP = 25.0
_FEWEST_GROUP_ROWS = 30  # below two neighbourhoods, chance gaps pass for separation
_TRUSTED_STEPS = 0.8  # the last steps cut along the pieces' own rough borders
_LEAST_STEP = 0.5  # of the groups' mean conductance
_LEAST_COST = 1e-12
_BRIDGE = 1e-200  # allows a merge without counting as a cut
_MOST_CLUSTERS_TO_RETRY = 100


@dataclass(frozen=True)
class PieceGraph:
    """`weights` is the contracted graph. `rows` counts copies of a row, and `nodes` does not."""

    weights: np.ndarray
    nodes: np.ndarray
    rows: np.ndarray
    centroids: np.ndarray | None = None


class Ladder:
    """`split_costs[k - 1]` is what going from k groups to k + 1 adds to the normalized cut."""

    def __init__(self, graph: PieceGraph) -> None:
        self.graph = graph
        self.n_pieces, self.n_nodes = len(graph.nodes), int(graph.nodes.sum())
        self._links = (graph.weights + graph.weights.T) / 2
        volumes = self._links.sum(axis=1)
        np.fill_diagonal(self._links, 0)
        cuts, shares = self._links.sum(axis=1), graph.nodes / self.n_nodes
        self._pieces = np.column_stack([cuts, volumes, shares, graph.rows])
        self._n_rows = float(graph.rows.sum())
        self.n_components, self._components = connected_components(sp.csr_array(self._links > 0))
        self._climb(cuts / np.maximum(volumes, 1e-100), shares)

    def _climb(self, conductances: np.ndarray, shares: np.ndarray) -> None:
        from specclust_dask.assign.merge_kernels import merge_once

        groups = np.arange(self.n_pieces)
        self._levels = {self.n_pieces: groups.copy()}
        sums = [self._pieces]
        usual = float(conductances @ shares)
        for count in range(self.n_pieces - 1, self.n_components - 1, -1):
            small = _LADDER_SMALL_PRICE * usual * ((count + 1) / self.n_pieces) ** 0.5
            prices = (float(count), self._n_rows, small, 0.0, 0.0, _SIZE_WEIGHT)
            sums.append(merge_once(self._links, self._pieces, groups, count + 1, prices)[0])
            self._levels[count] = groups.copy()

        counts = np.repeat(list(self._levels), [len(level) for level in sums])
        cuts, volumes, shares, rows = np.concatenate(sums).T
        sizes = counts * np.maximum(shares, rows / self._n_rows)
        # Among many rows, chance alone leaves some small pockets loosely attached.
        doubts = 1 + _POCKET_DOUBT * _POCKET_SIZE / (_POCKET_SIZE + sizes)
        specks = (rows > 0) & (rows < _FEWEST_POCKET_ROWS) & (sizes < _POCKET_SIZE)
        costs = doubts * cuts.clip(0) / np.maximum(volumes, 1e-100) + usual * specks
        totals = np.bincount(counts, costs)
        self._sizeable = np.bincount(counts, sizes >= _POCKET_SIZE)
        # A greedy search finds the splits in only roughly their order, and a lucky step must not
        # pass for a free split.
        means = totals[1:-1] / np.arange(1, self.n_pieces)
        steps = np.maximum(np.diff(totals[1:]), _LEAST_STEP * means)
        self.split_costs = np.sort(np.maximum(steps, _LEAST_COST))

    def count_trusted(self, fewest_rows: int) -> int:
        """How many split costs to believe, if groups need `fewest_rows` nodes on average."""
        count = min(int(_TRUSTED_STEPS * self.n_pieces), self.n_nodes // fewest_rows)
        return max(count, self.n_components)

    @cached_property
    def null_slopes(self) -> np.ndarray:
        """How steeply each split cost would grow with k in a featureless cloud, on log axes.

        There, costs follow a power of k that falls with the dimension, and reach about 1.5 when
        groups are down to five nodes.
        """
        shares = np.minimum(5 * np.arange(1, self.n_pieces) / self.n_nodes, 0.8)
        return np.clip(np.log(self.split_costs / 1.5) / np.log(shares), 0, _STEEPEST_NULL)

    @cached_property
    def knee_scores(self) -> np.ndarray:
        """Item k - 1 is high if the next split is dear for its k, and far dearer than the last."""
        typical = np.median(self.null_slopes[: np.clip(self.n_nodes // 10, 2, 50)])
        slope = _KNEE_SLOPE + _KNEE_SLOPE_PER_NULL * typical
        logs = np.log(self.split_costs)
        jumps = np.minimum(np.diff(logs, prepend=logs[:1]), np.log(_WIDEST_JUMP))
        counts = np.arange(1, self.n_pieces)
        return logs - slope * np.log(counts + 1) + _JUMP_WEIGHT * counts**_JUMP_GROWTH * jumps

    def groups(self, n_clusters: int) -> np.ndarray:
        """The cluster of each piece."""
        if n_clusters >= self.n_pieces or n_clusters == 1:
            return np.arange(self.n_pieces) % n_clusters
        links = self._links.copy()
        shares = np.maximum(self.graph.nodes / self.n_nodes, self.graph.rows / self._n_rows)
        bridges = join_by_nearness(self._components, shares, self.graph.centroids, n_clusters)
        for one, other in bridges:
            links[one, other] = links[other, one] = _BRIDGE
        prices = self._prices(n_clusters)
        best, least = self._merge(links, self._level(2 * n_clusters + 10), n_clusters, prices)
        if n_clusters > _MOST_CLUSTERS_TO_RETRY:
            return best
        # Single pieces cannot leave a poor optimum, but whole groups of the ladder can.
        for times, more in ((1, 1), (1.5, 2), (2, 2), (3, 5), (4, 10)):
            start = best * self.n_pieces + self._level(int(times * n_clusters) + more)
            groups, cost = self._merge(links, start, n_clusters, prices)
            if cost < least:
                best, least = groups, cost
        return best

    def _level(self, count: int) -> np.ndarray:
        return self._levels[min(max(count, self.n_components), self.n_pieces)]

    def _prices(self, n_clusters: int) -> tuple[float, ...]:
        """Set by the knee: the first split from here on that is not well separated."""
        last = max(n_clusters, self.count_trusted(_FEWEST_GROUP_ROWS))
        knee = n_clusters + int(self.knee_scores[n_clusters - 1 : last].argmax())
        cost = float(self.split_costs[knee - 1])
        prices = float(n_clusters), self._n_rows, _SMALL_PRICE * cost, _TINY_PRICE * cost
        if self._sizeable[knee] > n_clusters:  # many cuts are cheap, so sizes choose among them
            return *prices, _UNEVEN_PRICE * cost * n_clusters / knee, 0.0
        return *prices, 0.0, _SIZE_WEIGHT

    def _merge(
        self, links: np.ndarray, start: np.ndarray, n_clusters: int, prices: tuple[float, ...]
    ) -> tuple[np.ndarray, float]:
        from specclust_dask.assign.merge_kernels import merge_once

        names, groups = np.unique(start, return_inverse=True)
        cost = np.inf
        for count in range(len(names), n_clusters, -1):
            _, cost = merge_once(links, self._pieces, groups, count, prices)
        return groups, cost
