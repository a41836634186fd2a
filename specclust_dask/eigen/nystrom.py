"""Eigenpairs of a landmark graph, from a problem the size of its landmarks.

With B = (D + R)⁻¹·Z, the normalized Laplacians have their eigenvectors in the span of B, so
projecting onto it is exact for them. For the unnormalized one it gives upper bounds.
"""

from typing import Any

import numpy as np

from specclust_dask.blocks.reduce import total
from specclust_dask.eigen.dense import smallest_pairs
from specclust_dask.eigen.pairs import Eigenpairs
from specclust_dask.graph.landmarks import LandmarkGraph, gram
from specclust_dask.graph.laplacian import Laplacian
from specclust_dask.neighbors.brute import as_points

_NULL = 1e-6  # the least share of the largest direction that float32 factors resolve


def solve_on_landmarks(laplacian: Laplacian, count: int) -> Eigenpairs:
    graph = laplacian.graph
    assert isinstance(graph, LandmarkGraph)
    totals = graph.degrees.map(np.add, laplacian.extras)
    overlap = total(graph.factors.map(_gram, totals, 1))
    mass = None if laplacian.normalized else total(graph.factors.map(_gram, totals, 2))
    values, mixing = overlap.then(_solve, mass, graph.signs, count).unzip(2)
    vectors = graph.factors.map(_extend, totals, mixing)
    # Residuals are left out: they would be zero, and say nothing of the landmarks' own error.
    return Eigenpairs(values.get(), vectors, np.empty(0), "nystrom")


def _gram(factor: Any, totals: np.ndarray, power: int) -> np.ndarray:
    return gram(factor, totals**-power)


def _solve(
    overlap: np.ndarray, mass: np.ndarray | None, signs: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    if mass is None and signs.min() > 0:  # then the eigenvalues are 1 minus those of the overlap
        values, axes = smallest_pairs(np.eye(len(overlap)) - overlap, count)
        return values, axes / np.sqrt(np.maximum(1 - values, _NULL))
    shares, axes = np.linalg.eigh(overlap if mass is None else mass)
    usable = shares > _NULL * shares[-1]
    frame = axes[:, usable] / np.sqrt(shares[usable])
    values, axes = smallest_pairs(frame.T @ (overlap - overlap * signs @ overlap) @ frame, count)
    return values, frame @ axes


def _extend(factor: Any, totals: np.ndarray, mixing: np.ndarray) -> np.ndarray:
    vectors = factor @ as_points(mixing)
    vectors /= totals[:, None]
    return as_points(vectors)
