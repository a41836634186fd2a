"""A locality order for a graph without features: regions grown from seeds, near ones together."""

from typing import Any

import numpy as np

from specclust_dask.blocks.exchange import scatter_rows
from specclust_dask.blocks.layout import bounds_of, spans
from specclust_dask.blocks.order import Members, Order
from specclust_dask.blocks.random import generator
from specclust_dask.blocks.reduce import rows_by_block, sample_rows, total
from specclust_dask.graph.block import Rows
from specclust_dask.graph.edges import symmetrize
from specclust_dask.graph.halo import with_halo
from specclust_dask.graph.sparse import SparseGraph, assemble, contract_rows, tally_rows
from specclust_dask.neighbors.brute import as_points, sort_by_group
from specclust_dask.neighbors.cells import tour
from specclust_dask.runtime.tasks import Blocks, Each

_LOCAL_ENOUGH = 0.2  # the share of entries outside the diagonal blocks
_MOST_ROUNDS = 25
_SETTLED = 0.03  # the share of nodes that a round still moves


def localize(rows: Blocks, borders: Blocks, bounds: np.ndarray, seed: int) -> SparseGraph:
    """The graph of rows in input order, renumbered if that makes it more block-sparse."""
    n_nodes, (outside, entries) = int(bounds[-1]), total(rows.map(_count_outside)).get()
    if outside <= _LOCAL_ENOUGH * entries or entries > n_nodes**2 / 10:
        return assemble(rows, borders, bounds, Order(None, bounds))
    count = max(min(n_nodes // 20, 2000), 8 * len(rows))
    seeds = sample_rows(n_nodes, count, seed, "regions")
    firsts = Each(np.searchsorted(seeds, bounds[:-1]).tolist())
    regions = rows.map(_plant, rows_by_block(seeds, bounds), firsts)
    for _ in range(_MOST_ROUNDS):
        regions, moved = with_halo(borders, regions, _grow, rows, count).unzip(2)
        reached, changed = total(moved).get()
        if reached <= _SETTLED / 30 * n_nodes and changed <= 5 * _SETTLED * n_nodes:
            break
    contracted = total(with_halo(borders, regions, contract_rows, rows, count))
    places = regions.map(_places, contracted.then(_rank_regions, seed))
    sizes = places.map(np.bincount, None, count + 1)
    # Handed from block to block: in one table they would be quadratic in the blocks.
    starts = [total(sizes).then(bounds_of)]
    for before in sizes.refs[:-1]:
        starts.append(before.then(_starts_after, starts[-1]))
    numbers = places.map(_new_numbers, Blocks(starts))
    del sizes, starts
    moved = scatter_rows(
        with_halo(borders, numbers, _renamed, rows, spans(bounds), n_nodes), bounds
    )
    directed, members = moved.map(_arrived).unzip(2)
    del rows, moved
    edges = symmetrize(directed, bounds)
    del directed
    return assemble(edges.rows, edges.borders, bounds, Order(members, bounds))


def _count_outside(rows: Rows) -> np.ndarray:
    return np.array([np.count_nonzero(rows.indices >= rows.n_rows), len(rows.indices)])


def _plant(rows: Rows, seeds: np.ndarray, first: int) -> np.ndarray:
    regions = np.full(rows.n_rows, -1, np.int32)
    regions[seeds] = first + np.arange(len(seeds))
    return regions


def _grow(regions: np.ndarray, rows: Rows, count: int) -> tuple[np.ndarray, np.ndarray]:
    own = regions[: rows.n_rows]
    inner, rivals, outer = tally_rows(regions, rows, count)
    moves = outer > inner
    tallies = np.count_nonzero(moves & (own < 0)), np.count_nonzero(moves)
    return np.where(moves, rivals, own), np.array(tallies)


def _rank_regions(weights: Any, seed: int) -> np.ndarray:
    """Random values, diffused over the regions, come to agree where regions are near."""
    values = generator(seed, "diffusion").normal(size=(weights.shape[0], 32))
    weights.setdiag(0)
    degrees = np.maximum(weights.sum(axis=1), 1e-300)[:, None]
    for _ in range(20):
        values = (values + weights @ values / degrees) / 2
    return np.argsort(tour(as_points(values)))


def _places(regions: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Nodes that no region reached come last."""
    return np.append(ranks, len(ranks))[regions]


def _starts_after(sizes: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return starts + np.append(sizes, 0)


def _new_numbers(places: np.ndarray, starts: np.ndarray) -> np.ndarray:
    order, local_starts = sort_by_group(np.arange(len(places)), places, len(starts) - 1)
    numbers = np.empty(len(places), np.int32)
    numbers[order] = np.arange(len(places)) + (starts - local_starts)[places[order]]
    return numbers


def _renamed(numbers: np.ndarray, rows: Rows, own: slice, n_nodes: int) -> tuple[Any, ...]:
    inputs = np.arange(own.start, own.stop, dtype=np.int32)
    return numbers[: rows.n_rows], rows.to_scipy(numbers, n_nodes), inputs


def _arrived(part: tuple[Any, np.ndarray]) -> tuple[Rows, Members]:
    matrix, inputs = part
    return Rows(matrix.indptr, matrix.indices, matrix.data / 2, matrix.shape[1]), Members(inputs)
