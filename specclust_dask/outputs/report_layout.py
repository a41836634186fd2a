"""Lays a few thousand rows out in the plane, neighbours together, in some tens of milliseconds.

The forces are those of LargeVis and UMAP: a pull along edges of the neighbour graph and a push
from random rows. Points are complex numbers, which halves the NumPy calls.
"""

import numpy as np

from specclust_dask.blocks.random import generator
from specclust_dask.runtime.blas import one_blas_thread

_NEIGHBORS = 15
_ROUNDS = 180
_PULLS, _PUSHES = 3, 4
_JITTER = 0.25  # rows of a well-separated cluster coincide, and would all pick the same neighbours
_LOYALTY = np.float32(0.02)  # labels use more eigenvectors than the embedding keeps
_BATCH = 256


def lay_out(embedding: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Two columns. The labels give the starting places, and settle near ties of neighbours."""
    rng, n_rows = generator(0, "layout"), len(labels)
    rows = _unit(_unit(embedding) + _noise(rng, embedding.shape))
    with one_blas_thread():
        points = _start(rows, labels, rng)
        neighbors = _neighbors(rows, labels, min(_NEIGHBORS, n_rows - 1)).T
    for step in np.linspace(1, 0, _ROUNDS, endpoint=False, dtype=np.float32):
        near = points[neighbors[rng.integers(len(neighbors), size=_PULLS)]] - points
        far = points - points[rng.integers(n_rows, size=(_PUSHES, n_rows))]
        pull = near * (0.3 / (1 + 0.1 * _square(near)))
        gap = _square(far)
        push = far * (3 / ((0.3 + gap) * (1 + 0.2 * gap)))
        points += step * (pull.sum(axis=0) + push.sum(axis=0))
    return np.column_stack([points.real, points.imag])


def _square(points: np.ndarray) -> np.ndarray:
    return points.real**2 + points.imag**2


def _noise(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return rng.standard_normal(shape, np.float32) * (_JITTER / shape[1] ** 0.5)


def _unit(rows: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return (rows / np.where(norms > 0, norms, 1)).astype(np.float32)


def _neighbors(rows: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """The nearest rows, a row itself among them."""
    found = []
    for first in range(0, len(rows), _BATCH):
        batch = slice(first, first + _BATCH)
        unlikeness = (labels[batch, None] != labels) * _LOYALTY - rows[batch] @ rows.T
        found.append(np.argpartition(unlikeness, count)[:, : count + 1])
    return np.vstack(found)


def _start(rows: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A disc per cluster on a spiral, each at the free place nearest to the clusters like it."""
    _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    centres = np.zeros((len(counts), rows.shape[1]))
    np.add.at(centres, labels, rows)
    likeness = np.maximum(_unit(centres) @ _unit(centres).T, 0) + 1e-4
    turns = np.arange(len(counts)) + 0.5
    free = list(14 * np.sqrt(turns / len(counts)) * np.exp(2.39996j * turns))  # the golden angle
    places, pull = np.zeros(len(counts), complex), np.zeros(len(counts))
    placed: list[int] = []
    for _ in counts:
        cluster = int(pull.argmax())
        weights = likeness[cluster, placed]
        wanted = weights @ places[placed] / max(weights.sum(), 1e-9)
        places[cluster] = free.pop(int(np.abs(np.array(free) - wanted).argmin()))
        placed.append(cluster)
        pull = np.maximum(pull, likeness[cluster])
        pull[placed] = -1
    spread = rng.standard_normal(2 * len(rows)).view(complex) * 2 / len(counts) ** 0.5
    return (places[labels] + spread).astype(np.complex64)
