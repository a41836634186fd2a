"""What is added to the degrees, so that stray parts of a graph do not fill its spectrum."""

from dataclasses import dataclass

import numpy as np

from specclust_dask.blocks.reduce import total
from specclust_dask.graph.base import Graph
from specclust_dask.graph.block import Rows
from specclust_dask.graph.islands import Islands, find_islands, is_small
from specclust_dask.graph.sparse import SparseGraph
from specclust_dask.runtime.run import Run
from specclust_dask.runtime.tasks import Blocks
from specclust_dask.settings import Settings

_HARMLESS_ISLANDS = 4  # they take only spare eigenvectors
_DANGLING_SHARE = 0.05
_UNEVEN_LINKS = 0.3  # standard deviation over mean; chains and lattices lie below
_HUB_LINKS = 1.0


@dataclass
class Regularization:
    extras: Blocks | None  # the diagonal R
    amount: float  # the multiple of the mean degree that every node gets
    islands: Islands


def planned_clusters(settings: Settings) -> int:
    """The number of clusters to prepare for. Spare eigenvectors reach well beyond it."""
    if settings.n_clusters == "auto":
        return max(min(settings.max_clusters, 20), int(0.4 * settings.max_clusters))
    return int(settings.n_clusters)


def regularize(graph: Graph, settings: Settings, run: Run) -> Regularization:
    n_clusters = planned_clusters(settings)
    islands = find_islands(graph, n_clusters, settings.n_clusters != "auto")
    automatic = settings.regularization == "auto"
    amount = 0.0 if automatic else float(settings.regularization)
    if automatic and _is_ragged_network(graph):
        amount = 1.0
        run.note(
            "The graph has hubs or dangling nodes, so the mean degree was added to each degree."
        )
    crowded = islands.n_small > min(_HARMLESS_ISLANDS, max(n_clusters - islands.n_large, 0))

    extras = None
    if amount:
        extras = graph.degrees.map(np.full_like, amount * (graph.mean_degree or 1))
    elif automatic and crowded:
        extras = graph.degrees.map(_ground, islands.ranks, islands.n_large, graph.mean_degree or 1)
    grounded = islands.small_rows if extras and not amount else 0
    run.record(
        regularization=amount,
        n_small_islands=islands.n_small,
        small_island_rows=islands.small_rows,
        grounded_rows=grounded,
    )
    if grounded:
        run.note("The small islands were regularized out of the embedding.")
    return Regularization(extras, amount, islands)


def _ground(degrees: np.ndarray, ranks: np.ndarray, n_large: int, mean: float) -> np.ndarray:
    return np.where(is_small(ranks, n_large), np.maximum(degrees, mean), 0).astype(np.float32)


def _is_ragged_network(graph: Graph) -> bool:
    """Whether a user's graph has the dangling trees that attract its first eigenvectors.

    Links are counted rather than weighed: uneven weights are normal in a graph of distances.
    """
    if graph.sketches is not None or not isinstance(graph, SparseGraph):
        return False
    linked, dangling, links, squares = total(graph.rows.map(_count_links)).get()
    if not linked:
        return False
    spread = np.sqrt(max(squares * linked / links**2 - 1, 0))
    return spread > (_UNEVEN_LINKS if dangling >= _DANGLING_SHARE * linked else _HUB_LINKS)


def _count_links(rows: Rows) -> np.ndarray:
    links = np.diff(rows.indptr).astype(np.float64)
    links = links[links > 0]
    return np.array([len(links), np.count_nonzero(links <= 2), links.sum(), links @ links])
