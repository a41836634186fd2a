"""Edge weights from neighbour lists."""

import numpy as np

from specclust_dask.blocks.reduce import total
from specclust_dask.graph.block import Rows
from specclust_dask.graph.edges import Edges
from specclust_dask.graph.halo import with_halo
from specclust_dask.neighbors.brute import as_indices
from specclust_dask.runtime.tasks import Blocks, Each

_MOST_EXPONENT = 25.0  # keeps every edge, and float32 clear of its slow subnormal numbers
_ONE_WAY = 0.2  # the weight of an edge that only one of its ends lists
_WIDEST_RADIUS = 300.0  # times the usual one, and its inverse the narrowest


def local_scales(squared: np.ndarray, scale_neighbor: int) -> np.ndarray:
    """The distance to a chosen neighbour, or to the last of a shorter list."""
    nearest = squared[:, :scale_neighbor]
    return np.sqrt(np.where(np.isfinite(nearest), nearest, 0).max(axis=1, initial=1e-30))


def local_scaling(edges: Edges, squared: Blocks, scale_neighbor: int) -> Blocks:
    """exp(-d²/σᵢσⱼ), from edges that hold squared distances."""
    scales = squared.map(local_scales, scale_neighbor)
    return with_halo(edges.borders, scales, _scaled, edges.rows, edges.mutual)


def self_tuning(
    edges: Edges, squared: Blocks, nodes: Blocks, bounds: np.ndarray, scale_neighbor: int
) -> Blocks:
    """Local scaling, weakened across borders and in sparse places.

    The factors are the Jaccard overlap of the two ends' lists, whether each end lists the other,
    and the inverse square of the wider end's radius. Local scaling alone evens out density, and
    with it the valleys between overlapping groups.
    """
    lists = nodes.map(_with_self, Each(bounds[:-1].tolist()))
    rows = local_scaling(edges, squared, scale_neighbor)
    rows = with_halo(edges.borders, lists, _times_overlap, rows, int(bounds[-1]))
    radii, sums = squared.map(_log_radii).unzip(2)
    densities = radii.map(_densities, total(sums), int(bounds[-1]))
    return with_halo(edges.borders, densities, _times_density, rows, edges.mutual)


def _scaled(scales: np.ndarray, rows: Rows, mutual: np.ndarray) -> Rows:
    widths = rows.per_entry(scales)
    widths *= scales.take(rows.indices)
    widths *= mutual.view(np.uint8) + np.uint8(1)  # a mutual edge holds its distance twice
    with np.errstate(over="ignore"):
        exponents = np.minimum(
            np.divide(rows.weights, widths, out=widths), _MOST_EXPONENT, out=widths
        )
    return rows.reweighted(np.exp(np.negative(exponents, out=exponents), out=exponents))


def _with_self(nodes: np.ndarray, first: int) -> np.ndarray:
    own = np.arange(first, first + len(nodes), dtype=np.int32)[:, None]
    return np.hstack([own, np.where(nodes < 0, own, nodes)])


def _times_overlap(lists: np.ndarray, rows: Rows, n_nodes: int) -> Rows:
    from specclust_dask.graph import kernels

    shared = np.empty(len(rows.indices), np.float32)
    marks = np.zeros(n_nodes, np.uint8)  # untouched pages cost nothing
    kernels.count_shared(*rows.arrays[:2], as_indices(lists), marks, shared)
    shared /= 2 * lists.shape[1] - shared
    return rows.reweighted(np.multiply(shared, rows.weights, out=shared))


def _log_radii(squared: np.ndarray) -> tuple[np.ndarray, float]:
    """The logarithm of each node's mean distance to its neighbours, and the block's sum."""
    listed = np.isfinite(squared)
    sums = np.einsum("ij->i", np.sqrt(squared, out=np.zeros_like(squared), where=listed))
    logs = np.log(np.maximum(sums / np.maximum(np.count_nonzero(listed, axis=1), 1), 1e-30))
    return logs, float(logs.sum(dtype=np.float64))


def _densities(log_radii: np.ndarray, log_sum: float, n_nodes: int) -> np.ndarray:
    limit = np.log(_WIDEST_RADIUS)
    return np.exp(-2 * np.clip(log_radii - log_sum / n_nodes, -limit, limit), dtype=np.float32)


def _times_density(densities: np.ndarray, rows: Rows, mutual: np.ndarray) -> Rows:
    factors = rows.per_entry(densities)
    np.minimum(factors, densities.take(rows.indices), out=factors)
    factors *= np.array([_ONE_WAY, 1], np.float32).take(mutual.view(np.uint8))
    return rows.reweighted(np.multiply(factors, rows.weights, out=factors))
