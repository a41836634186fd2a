"""A graph from neighbour lists."""

from dataclasses import dataclass

import numpy as np

from specclust_dask.blocks.layout import spans
from specclust_dask.blocks.order import Order
from specclust_dask.graph import weights
from specclust_dask.graph.base import Sketch
from specclust_dask.graph.block import Rows
from specclust_dask.graph.edges import lists_as_rows, symmetrize
from specclust_dask.graph.sparse import SparseGraph, assemble
from specclust_dask.neighbors.brute import as_points, renumber, sum_by_group
from specclust_dask.neighbors.cells import CellBlock, build_index
from specclust_dask.neighbors.features import Features
from specclust_dask.neighbors.search import search_index
from specclust_dask.runtime.run import Run
from specclust_dask.runtime.tasks import Blocks
from specclust_dask.settings import Settings


@dataclass
class Neighbors:
    """Each node's nearest other nodes."""

    squared: Blocks
    nodes: Blocks
    bounds: np.ndarray
    order: Order
    sketches: Blocks


def count_others(settings: Settings, n_nodes: int) -> int:
    """The length of a list. scikit-learn's graph counts a row among its own neighbours."""
    wanted = settings.n_neighbors - (settings.affinity == "nearest_neighbors")
    return min(wanted, n_nodes - 1)


def find_neighbors(features: Features, settings: Settings, run: Run) -> Neighbors:
    merge_copies = settings.affinity != "nearest_neighbors"
    index = build_index(features, settings.random_state, merge_copies)
    count = max(count_others(settings, int(index.bounds[-1])), 1)
    found = search_index(index, count, settings.recall, settings.random_state)
    run.record(recall=found.recall)
    if found.recall < settings.recall:
        run.warn(f"The search found only {found.recall:.0%} of the true neighbours of a sample.")
    sketches = index.blocks.map(_sketch, found.nodes, spans(index.bounds))
    return Neighbors(found.distances, found.nodes, index.bounds, index.order, sketches)


def _sketch(block: CellBlock, nodes: np.ndarray, own: slice) -> Sketch:
    """Each node shares a place with its nearest neighbour in the block."""
    nearest = nodes[:, 0] - own.start
    outside = np.flatnonzero((nearest < 0) | (nearest >= len(nodes)))
    others = np.column_stack([nodes[outside] - own.start, outside])
    first_inside = ((others >= 0) & (others < len(nodes))).argmax(axis=1)
    nearest[outside] = others[np.arange(len(outside)), first_inside]
    links = Rows(np.arange(len(nodes) + 1), nearest, np.ones(len(nodes), np.float32), len(nodes))
    places = renumber(links.roots(np.zeros(len(nodes), np.float32)), len(nodes))[1]
    sizes = np.bincount(places)
    return Sketch(
        as_points(sum_by_group(block.points, places, len(sizes)) / sizes[:, None]), places
    )


def neighbor_graph(lists: Neighbors, settings: Settings, consume: bool = False) -> SparseGraph:
    """The graph of the first `n_neighbors`. With `consume`, the lists are freed as it grows."""
    count = count_others(settings, int(lists.bounds[-1]))
    squared, nodes = lists.squared.map(_first, count), lists.nodes.map(_first, count)
    rows, borders = weigh_lists(
        squared, nodes, lists.bounds, settings.affinity, settings.scale_neighbor
    )
    del squared, nodes
    if consume:
        del lists.squared, lists.nodes
    return assemble(rows, borders, lists.bounds, lists.order, lists.sketches)


def weigh_lists(
    squared: Blocks, nodes: Blocks, bounds: np.ndarray, affinity: str, scale_neighbor: int
) -> tuple[Blocks, Blocks]:
    """The weighted rows of the symmetric graph, and their borders."""
    if affinity == "nearest_neighbors":
        edges = symmetrize(nodes.map(_halves, spans(bounds), int(bounds[-1])), bounds)
        return edges.rows, edges.borders
    edges = symmetrize(squared.map(lists_as_rows, nodes, int(bounds[-1])), bounds)
    if affinity == "local_scaling":
        return weights.local_scaling(edges, squared, scale_neighbor), edges.borders
    return weights.self_tuning(edges, squared, nodes, bounds, scale_neighbor), edges.borders


def _first(lists: np.ndarray, count: int) -> np.ndarray:
    return lists[:, :count]


def _halves(nodes: np.ndarray, own: slice, n_nodes: int) -> Rows:
    nodes = np.column_stack([np.arange(own.start, own.stop, dtype=np.int32), nodes])
    return lists_as_rows(np.full(nodes.shape, 0.5, np.float32), nodes, n_nodes)
