"""All three Laplacians as one problem: (D - W + R)·u = λ·M·u, with R and M diagonal.

R is the regularization. M is D + R for the symmetric and random-walk Laplacians, which share
their eigenvalues, and the identity for the unnormalized one.
"""

from dataclasses import dataclass

import numpy as np

from specclust_dask.graph.base import Graph
from specclust_dask.runtime.tasks import Blocks


@dataclass
class Laplacian:
    graph: Graph
    extras: Blocks  # R
    masses: Blocks  # M
    normalized: bool


def make_laplacian(graph: Graph, extras: Blocks | None, kind: str) -> Laplacian:
    extras = extras or graph.degrees.map(np.zeros_like)
    normalized = kind != "unnormalized"
    return Laplacian(graph, extras, graph.degrees.map(_masses, extras, normalized), normalized)


def _masses(degrees: np.ndarray, extras: np.ndarray, normalized: bool) -> np.ndarray:
    masses = (degrees + extras).astype(np.float32)
    # A node without edges is a component of its own, with eigenvalue 0 whatever its mass.
    return np.where(masses > 0, masses, np.float32(1)) if normalized else np.ones_like(masses)
