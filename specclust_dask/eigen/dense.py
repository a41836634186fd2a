"""Small eigenproblems, solved directly in float64."""

import numpy as np

from specclust_dask.blocks.layout import spans
from specclust_dask.blocks.reduce import stacked
from specclust_dask.eigen.pairs import Eigenpairs, fix_signs
from specclust_dask.graph.laplacian import Laplacian
from specclust_dask.neighbors.brute import as_points


def scaled_laplacian(weights: np.ndarray, extras: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """M^-½ (D - W + R) M^-½. The diagonal of W cancels, so it is never added in."""
    matrix = -weights.astype(np.float64)
    np.fill_diagonal(matrix, 0)
    np.fill_diagonal(matrix, extras - matrix.sum(axis=1))
    scales = masses.astype(np.float64) ** -0.5
    return matrix * scales * scales[:, None]


def smallest_pairs(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    from scipy.linalg import eigh

    count = min(count, len(matrix))
    values, vectors = eigh(matrix, subset_by_index=[0, count - 1], check_finite=False)
    if len(values) < count:  # LAPACK's subset drivers can stumble on a heap of equal values
        values, vectors = np.linalg.eigh(matrix)
    return np.maximum(values[:count], 0), fix_signs(vectors[:, :count])


def solve_dense(laplacian: Laplacian, count: int) -> Eigenpairs:
    graph = laplacian.graph
    executor, own = graph.degrees.executor, spans(graph.bounds)
    weights = graph.contract(executor.map(_nodes, own), graph.n_nodes)
    solved = executor.task(
        _solve, weights, stacked(laplacian.extras), stacked(laplacian.masses), count
    )
    values, vectors, residuals = solved.unzip(3)
    return Eigenpairs(values.get(), executor.map(_rows, vectors, own), residuals.get(), "dense")


def _nodes(span: slice) -> np.ndarray:
    return np.arange(span.start, span.stop, dtype=np.int32)


def _solve(
    weights: np.ndarray, extras: np.ndarray, masses: np.ndarray, count: int
) -> tuple[np.ndarray, ...]:
    matrix = scaled_laplacian(weights, extras, masses)
    values, vectors = smallest_pairs(matrix, count)
    residuals = np.linalg.norm(matrix @ vectors - vectors * values, axis=0)
    return values, vectors / np.sqrt(masses)[:, None], residuals


def _rows(vectors: np.ndarray, span: slice) -> np.ndarray:
    return as_points(vectors[span])
