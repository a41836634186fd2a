"""A graph from neighbour lists."""

import numpy as np

from specclust_dask.graph import weights
from specclust_dask.graph.block import Rows
from specclust_dask.graph.edges import lists_as_rows, symmetrize
from specclust_dask.runtime.tasks import Blocks


def weigh_lists(
    squared: Blocks, nodes: Blocks, bounds: np.ndarray, affinity: str, scale_neighbor: int
) -> tuple[Blocks, Blocks]:
    """The weighted rows of the symmetric graph, and their borders."""
    if affinity == "nearest_neighbors":
        edges = symmetrize(nodes.map(_halves, int(bounds[-1])), bounds)
        return edges.rows, edges.borders
    edges = symmetrize(squared.map(lists_as_rows, nodes, int(bounds[-1])), bounds)
    if affinity == "local_scaling":
        return weights.local_scaling(edges, squared, scale_neighbor), edges.borders
    return weights.self_tuning(edges, squared, nodes, bounds, scale_neighbor), edges.borders


def _halves(nodes: np.ndarray, n_nodes: int) -> Rows:
    return lists_as_rows(np.full(nodes.shape, 0.5, np.float32), nodes, n_nodes)
