"""The preconditioner: an exact solve on the aggregates, refined level by level inside blocks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from specclust_dask.blocks.aligned import aligned_take
from specclust_dask.blocks.sized import Sized
from specclust_dask.eigen.dense import scaled_laplacian, smallest_pairs
from specclust_dask.graph.aggregates import Hierarchy
from specclust_dask.graph.block import Rows
from specclust_dask.neighbors.brute import as_points, sum_by_group

_SWEEPS = 2


@dataclass
class Coarse:
    """The problem on the aggregates."""

    values: np.ndarray
    vectors: np.ndarray
    scales: np.ndarray
    factor: np.ndarray  # Cholesky, of the scaled Laplacian plus `shift`
    shift: float

    def solve(self, owners: np.ndarray, parts: np.ndarray) -> np.ndarray:
        """From the blocks' aggregates, and their residuals there."""
        from scipy.linalg import cho_solve

        residuals = sum_by_group(parts, owners, len(self.scales))
        scaled = cho_solve((self.factor, True), residuals * self.scales, check_finite=False)
        return as_points(scaled * self.scales)


@dataclass
class Smoother(Sized):
    """Per level of one block, from the nodes up: the diagonal terms of a sweep."""

    extras: list[np.ndarray]
    steps: list[np.ndarray]


def describe_aggregates(
    hierarchy: Hierarchy, extras: np.ndarray, masses: np.ndarray, n_aggregates: int
) -> tuple[Any, ...]:
    """The block's aggregates, and its share of their weights, extras and masses."""
    top = hierarchy.levels[-1]
    for parents in hierarchy.parents:
        extras, masses = np.bincount(parents, extras), np.bincount(parents, masses)
    weights = top.to_scipy(hierarchy.aggregates, n_aggregates)
    return hierarchy.aggregates[: top.n_rows], weights, extras, masses


def solve_coarse(problem: tuple[Any, ...], count: int) -> Coarse:
    from scipy.linalg import cholesky
    from scipy.sparse import coo_array

    owners, shares = problem[0], problem[1].tocoo()
    extras, masses = (np.bincount(owners, values) for values in problem[2:])
    entries = shares.data.astype(np.float64), (owners[shares.row], shares.col)
    dense = coo_array(entries, (len(masses), len(masses))).toarray()
    matrix = scaled_laplacian((dense + dense.T) / 2, extras, masses)
    values, vectors = smallest_pairs(matrix, count)
    # Just enough to make it definite: the modes below the shift are in the subspace already.
    shift = max(0.02 * values[-1], 1e-9 * matrix.diagonal().max(), 1e-30)
    factor = cholesky(matrix + shift * np.eye(len(matrix)), lower=True, check_finite=False)
    scales = masses[:, None] ** -0.5
    return Coarse(values, as_points(vectors * scales), scales, factor, shift)


def make_smoother(
    rows: Rows,
    hierarchy: Hierarchy,
    extras: np.ndarray,
    masses: np.ndarray,
    shift: float,
) -> Smoother:
    smoother, extras = Smoother([], []), extras + shift * masses
    for level, parents in zip([rows, *hierarchy.levels], hierarchy.parents, strict=False):
        sums = level.sums()
        loops = level.strongest(np.arange(level.n_rows))[0]
        smoother.extras.append(as_points(extras))
        diagonal = np.maximum(sums - loops, 1e-5 * sums) + extras
        smoother.steps.append(as_points(1 / np.maximum(diagonal, 1e-30)))
        extras = np.bincount(parents, extras)
    return smoother


def restrict(residuals: np.ndarray, hierarchy: Hierarchy) -> list[np.ndarray]:
    """The residuals summed on each level above the nodes."""
    sums = []
    for parents, level in zip(hierarchy.parents, hierarchy.levels, strict=True):
        residuals = as_points(sum_by_group(residuals, parents, level.n_rows))
        sums.append(residuals)
    return sums


def refine(
    coarse: np.ndarray,
    targets: list[np.ndarray] | None,
    rows: Rows,
    hierarchy: Hierarchy,
    smoother: Smoother,
) -> np.ndarray:
    """Carries values on the aggregates down to the nodes, with sweeps toward L·u = target.

    Without targets it only smooths, gently enough to keep the columns independent.
    """
    levels = [rows, *hierarchy.levels]
    values = coarse.take(hierarchy.aggregates, axis=0)
    for depth in reversed(range(len(hierarchy.parents))):
        level, above = levels[depth], levels[depth + 1]
        halo = hierarchy.halo_parents
        if depth:
            halo = np.arange(above.n_rows, above.n_columns, dtype=np.int32)
        values = aligned_take(values, np.concatenate([hierarchy.parents[depth], halo]))
        extras, steps = smoother.extras[depth], smoother.steps[depth]
        if targets is None:  # without the shift, so that null vectors stay exact
            terms = np.zeros_like(extras), np.zeros(values.shape, np.float32), 0.8 * steps
        else:
            terms = extras, targets[depth], steps
        for _ in range(_SWEEPS):
            level.relax(values, *terms)
    return values[: rows.n_rows]
