"""Ever coarser versions of a block, made by merging nodes along strong edges."""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np

from specclust_dask.blocks.sized import Sized
from specclust_dask.graph.block import Rows
from specclust_dask.neighbors.brute import as_indices, as_points, renumber

_STRONG = 0.25  # of a node's heaviest edge
_WORTH_KEEPING = 0.25  # the most entries of a level, as a share of those of the level below
_LOOSE = 0.1  # of the usual share of a node's volume on its heaviest edge
_LIGHT = 0.1  # of an aggregate's even share of the nodes
_FAINT = 1e-3  # of a group's volume: a weaker link does not get it adopted


@dataclass
class Merges(Sized):
    """What a block can merge by itself. `parents[0]` groups the nodes, and so on up."""

    parents: list[np.ndarray]
    groups: np.ndarray  # per node, its group in the last grouping
    homes: np.ndarray  # per such group, its aggregate in the block, or -1 if it is left over
    volumes: np.ndarray


@dataclass
class Hierarchy(Sized):
    """`parents[0]` groups the nodes into the rows of `levels[0]`, and so on up.

    The rows of the last level are the aggregates that the block's nodes belong to. On every level,
    the halo is the aggregates that the nodes' halo belongs to.
    """

    parents: list[np.ndarray]
    levels: list[Rows]
    aggregates: np.ndarray  # the number in the whole graph of each column of the last level
    halo_parents: np.ndarray  # per node of the halo, its column in the first level


def merge_locally(rows: Rows, degrees: np.ndarray, target: int) -> Merges:
    """Down to about `target` aggregates.

    Small islands stay apart, in at most half of them. Scraps of other blocks' clusters take none.
    """
    kept: list[np.ndarray] = []
    volumes, sizes, entries = degrees.astype(np.float64), np.ones(rows.n_rows), len(rows.indices)
    while True:
        floors, is_scrap, is_island = _survey(rows, volumes, sizes / sizes.sum() * target)
        spare = is_scrap.sum() + max(is_island.sum() - target // 2, 0)
        surplus = max(rows.n_rows - target - int(spare), 0)
        parents = _merge(rows, floors, surplus, target)
        count = int(parents.max()) + 1
        if kept and rows.n_rows - count <= 0.05 * surplus:
            break
        if kept and len(rows.indices) > _WORTH_KEEPING * entries:
            kept[-1] = parents[kept[-1]]
        else:
            kept.append(parents)
            entries = len(rows.indices)
        halo = np.full(rows.n_columns - rows.n_rows, -1, np.int32)
        rows = rows.contract(parents, count, np.concatenate([parents, halo]), count)
        volumes, sizes = (np.bincount(parents, v).astype(np.float64) for v in (volumes, sizes))
    # Of a crowd of islands, regularization removes the loosest from the spectrum, so the others
    # need the room. One more aggregate, the last, is there for whatever finds no other.
    ties = 1 - rows.strongest(np.arange(rows.n_rows))[0] / np.maximum(volumes, 1e-100)
    chosen = np.lexsort((-sizes, -ties * is_island, is_island, is_scrap))[: target + 1]
    homes = np.full(len(volumes), -1, np.int32)
    homes[np.append(np.sort(chosen[:target]), chosen[target:])] = np.arange(len(chosen))
    return Merges(kept, reduce(lambda below, above: above[below], kept), homes, volumes)


def _survey(rows: Rows, volumes: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each row's least strong weight, and which rows are scraps and small islands."""
    _, _, heaviest = rows.strongest(np.arange(rows.n_rows), rows.n_rows)
    linked, floors = np.flatnonzero(heaviest), _STRONG * heaviest
    if len(linked):
        linked = linked[:: len(linked) // 4096 + 1]
        shares = heaviest[linked] / volumes[linked]
        usual = np.quantile(shares, 0.5, weights=volumes[linked], method="inverted_cdf")
        floors = as_points(np.maximum(floors, _LOOSE * usual * volumes))
    is_stuck = (heaviest <= floors) & (sizes < _LIGHT)
    is_scrap = is_stuck & (rows.sums() < 0.99 * volumes)  # the rest of its volume leaves the block
    return floors, is_scrap, is_stuck & ~is_scrap


def _merge(rows: Rows, floors: np.ndarray, most_merges: int, target: int) -> np.ndarray:
    from specclust_dask.graph import kernels

    groups = np.full(rows.n_rows, -1, np.int32)
    most_members = min(math.ceil(most_merges / target) + 1, 16)
    kernels.aggregate(*rows.arrays, floors, most_members, most_merges, groups)
    return renumber(groups, rows.n_rows)[1]


def name_aggregates(merges: Merges, own: slice) -> np.ndarray:
    """Each node's aggregate in the whole graph, or -1."""
    return as_indices(np.where(merges.homes < 0, -1, own.start + merges.homes))[merges.groups]


def adopt(aggregates: np.ndarray, rows: Rows, merges: Merges, n_aggregates: int) -> np.ndarray:
    """Each group that is left over joins the aggregate that it has most weight to, in any block."""
    own, count = aggregates[: rows.n_rows], len(merges.homes)
    links = rows.contract(np.where(own < 0, merges.groups, -1), count, aggregates, n_aggregates)
    _, best, weights = links.strongest(np.full(count, -1))
    best[weights < _FAINT * merges.volumes] = -1
    return np.where(own < 0, best[merges.groups], own)


def lump(aggregates: np.ndarray, own: slice) -> np.ndarray:
    return np.where(aggregates < 0, np.int32(own.stop - 1), aggregates)


def build_hierarchy(
    aggregates: np.ndarray, rows: Rows, merges: Merges, n_aggregates: int
) -> Hierarchy:
    """From the aggregate of each column."""
    own, tops = renumber(aggregates[: rows.n_rows], n_aggregates)
    outer, halo = renumber(aggregates[rows.n_rows :], n_aggregates)
    of_groups = np.empty(len(merges.homes), np.int32)
    of_groups[merges.groups] = tops
    *lower, last = merges.parents
    parents = [*lower, of_groups[last]]
    levels: list[Rows] = []
    counts = [len(above) for above in parents[1:]] + [len(own)]
    halo_parents = columns = halo + np.int32(counts[0])
    for groups, count in zip(parents, counts, strict=True):
        if levels:
            columns = np.arange(count, count + len(outer), dtype=np.int32)
        rows = rows.contract(groups, count, np.concatenate([groups, columns]), count + len(outer))
        levels.append(rows)
    return Hierarchy(parents, levels, np.concatenate([own, outer]), halo_parents)
