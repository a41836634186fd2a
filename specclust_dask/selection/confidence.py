"""How firmly each row, and each cluster, holds together."""

import numpy as np

from specclust_dask.blocks.reduce import total
from specclust_dask.graph.base import Graph
from specclust_dask.graph.islands import Islands
from specclust_dask.runtime.run import Run
from specclust_dask.runtime.tasks import Blocks

_THIN_DEGREE = 0.02  # of the cluster's usual degree: here confidence is halved


def assess(
    graph: Graph, labels: Blocks, n_clusters: int, islands: Islands, run: Run
) -> tuple[Blocks, Blocks]:
    """The labels renumbered by falling size, and a confidence from 0 to 1 for each node."""
    shares, sums = (
        graph.tally(labels, n_clusters)
        .map(_measure, labels, graph.degrees, graph.copies(), n_clusters)
        .unzip(2)
    )
    rows, cuts, volumes, log_degrees, linked = total(sums).get()
    order = np.argsort(-rows, kind="stable")
    usual_degrees = np.exp(log_degrees / np.maximum(linked, 1))
    confidence = shares.map(
        _confidence,
        labels,
        graph.degrees,
        usual_degrees,
        islands.ranks,
        islands.n_large,
        islands.components.sizes,
        rows,
    )
    conductance = np.divide(cuts, volumes, out=np.zeros(n_clusters), where=volumes > 0)
    run.record(
        cluster_sizes=rows[order].astype(int).tolist(), conductance=conductance[order].tolist()
    )
    if islands.n_small:
        run.note(
            f"Small islands apart from the rest: {islands.n_small:,}, holding "
            f"{islands.small_rows:,} of the rows. Those that share a cluster have low confidence."
        )
    return labels.map(_look_up, np.argsort(order).astype(np.int32)), confidence


def _measure(
    tally: tuple[np.ndarray, ...],
    labels: np.ndarray,
    degrees: np.ndarray,
    copies: np.ndarray,
    n_clusters: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each node's share of weight inside its cluster, and the sums for each cluster."""
    inner, rivals, outer = tally
    # Taking one from the other leaves rounding, which would swamp a very small cut.
    cuts = np.where(rivals >= 0, np.maximum(degrees - inner, outer), 0)
    linked = degrees > 0
    safe = np.where(linked, degrees, 1)
    columns = copies, cuts, degrees, np.log(safe), linked
    return 1 - cuts / safe, np.array([np.bincount(labels, c, n_clusters) for c in columns])


def _confidence(
    shares: np.ndarray,
    labels: np.ndarray,
    degrees: np.ndarray,
    usual_degrees: np.ndarray,
    ranks: np.ndarray,
    n_large: int,
    island_rows: np.ndarray,
    cluster_rows: np.ndarray,
) -> np.ndarray:
    confidence = shares * degrees / (degrees + _THIN_DEGREE * usual_degrees[labels])
    # Only nearness ties a small island to the other rows of its cluster.
    apart = np.flatnonzero((ranks < 0) | (ranks >= n_large) | (degrees == 0))
    confidence[apart] = island_rows[apart] / cluster_rows[labels[apart]]
    return confidence.clip(0, 1).astype(np.float32)


def _look_up(labels: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    return numbers[labels]
