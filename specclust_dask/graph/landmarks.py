"""A graph through landmarks: W = Z·S·Zᵀ, with a row of Z per node and S a diagonal of signs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from specclust_dask.blocks.collect import dense
from specclust_dask.blocks.order import Order
from specclust_dask.blocks.random import generator
from specclust_dask.blocks.reduce import total
from specclust_dask.errors import InputError
from specclust_dask.graph.base import Components, Graph, Sketch
from specclust_dask.graph.block import Rows
from specclust_dask.graph.components import LISTED
from specclust_dask.inputs.source import BlockSource, Source
from specclust_dask.neighbors import brute
from specclust_dask.neighbors.features import Features
from specclust_dask.runtime.tasks import Blocks, Ref
from specclust_dask.settings import Settings

_TRAINING_ROWS = 20  # per landmark
_CHUNK_VALUES = 2**18
_STEEPNESS = 6.0  # the farthest linked landmark weighs exp(-_STEEPNESS) of the nearest


@dataclass
class LandmarkGraph(Graph):
    factors: Blocks  # Z: CSR for nearest landmarks, dense for a kernel
    signs: np.ndarray
    links: Ref  # similarities among the landmarks, which are the centres of every sketch

    def multiply(self, values: Blocks) -> Blocks:
        return self.factors.map(spread, total(self.factors.map(gather, values)), self.signs)

    def contract(self, groups: Blocks, n_groups: int) -> np.ndarray:
        shares = total(self.factors.map(_by_group, groups, n_groups)).get()
        return ((shares.T * self.signs) @ shares).clip(0)

    def tally(self, groups: Blocks, n_groups: int) -> Blocks:
        shares = total(self.factors.map(_by_group, groups, n_groups))
        return self.factors.map(_tally, groups, shares, self.signs)

    def components(self, faint: float = 0.0) -> Components:
        assert self.sketches is not None
        rows = total(self.sketches.map(_count_places))
        names, sizes, found = self.links.then(_landmark_components, rows, faint).unzip(3)
        labels, sizes_of_nodes = self.sketches.map(_of_landmark, names, sizes).unzip(2)
        every = found.get()
        return Components(len(every), every[:LISTED], labels, sizes_of_nodes)

    def export(self) -> Source:
        """Z, since W is never formed."""
        return BlockSource(self.factors, self.bounds, (self.n_nodes, len(self.signs)))


def choose_landmarks(features: Features, settings: Settings) -> Ref:
    wanted = settings.max_clusters if settings.n_clusters == "auto" else int(settings.n_clusters)
    if settings.n_landmarks <= max(wanted, settings.n_components or 0):
        raise InputError(
            f"n_landmarks={settings.n_landmarks} must be more than the number of clusters"
        )
    seed = settings.random_state
    sample = features.sample(_TRAINING_ROWS * settings.n_landmarks, seed, "landmarks")
    return sample.then(_train, settings.n_landmarks, seed)


def landmark_graph(features: Features, settings: Settings) -> LandmarkGraph:
    """Rows are similar when a walk through their nearest landmarks joins them."""
    landmarks = choose_landmarks(features, settings)
    # A landmark stands for many rows, so a third as many of them as of neighbours serve.
    count = max(-(-settings.n_neighbors // 3), 2)
    weights, sketches, loads = features.points.map(_link, landmarks, count).unzip(3)
    del features.points
    factors = weights.map(_balance, total(loads))
    del weights
    degrees = factors.map(_ones)
    links = total(factors.map(gram, degrees))
    signs = np.ones(landmarks.then(len).get())
    order = Order(None, features.bounds)
    return LandmarkGraph(features.bounds, degrees, order, sketches, factors, signs, links)


def gather(factor: Any, values: np.ndarray) -> np.ndarray:
    return np.asarray(factor.T @ values, np.float64)


def spread(factor: Any, gathered: np.ndarray, signs: np.ndarray) -> np.ndarray:
    return factor @ brute.as_points((gathered.T * signs).T)


def _train(sample: np.ndarray, count: int, seed: int) -> np.ndarray:
    if copies := brute.distinct_rows(sample):
        sample = sample[copies[0]]
    return brute.quantize(sample, count, generator(seed, "landmarks"), rounds=3)


def _link(points: np.ndarray, landmarks: np.ndarray, count: int) -> tuple[Any, Sketch, np.ndarray]:
    count = min(count, len(landmarks))
    squared, nearest = brute.search(points, landmarks, count)
    # In many dimensions all landmarks are about equally far, so only the excess tells.
    excess = squared - squared[:, :1]
    widths = np.maximum(np.minimum(excess[:, -1:], 4 * squared[:, 1:2] if count > 1 else 1), 1e-30)
    weights = np.exp(-np.minimum(_STEEPNESS * excess / widths, 25))
    weights /= (weights @ np.ones(count, np.float32))[:, None]
    indptr = np.arange(0, weights.size + 1, count, dtype=np.int32)
    matrix = sp.csr_array((weights.ravel(), nearest.ravel(), indptr), (len(points), len(landmarks)))
    loads = np.bincount(matrix.indices, matrix.data, len(landmarks))
    return matrix, Sketch(landmarks, nearest[:, 0].copy()), loads


def _balance(weights: Any, loads: np.ndarray) -> Any:
    scales = brute.as_points(np.maximum(loads, 1e-30) ** -0.5)
    return sp.csr_array(
        (weights.data * scales[weights.indices], weights.indices, weights.indptr), weights.shape
    )


def gram(factor: Any, scales: np.ndarray) -> np.ndarray:
    """Zᵀ·diag(scales)·Z."""
    from specclust_dask.graph import kernels

    if isinstance(factor, np.ndarray):
        scaled = factor * np.sqrt(scales)[:, None]
        return (scaled.T @ scaled).astype(np.float64)
    sums, shape = np.zeros((factor.shape[1],) * 2), (factor.shape[0], -1)
    entries = (
        brute.as_indices(factor.indices).reshape(shape),
        brute.as_points(factor.data).reshape(shape),
    )
    kernels.add_outer_products(*entries, brute.as_points(scales), sums)
    return sums


def _ones(factor: Any) -> np.ndarray:
    return np.ones(factor.shape[0], np.float32)


def _by_group(factor: Any, groups: np.ndarray, n_groups: int) -> np.ndarray:
    width = factor.shape[1]
    if isinstance(factor, np.ndarray):
        return brute.sum_by_group(factor, groups + 1, n_groups + 1)[1:].T
    places = (
        np.repeat((groups.astype(np.intp) + 1) * width, np.diff(factor.indptr)) + factor.indices
    )
    return np.bincount(places, factor.data, (n_groups + 1) * width).reshape(-1, width)[1:].T


def _tally(
    factor: Any, groups: np.ndarray, shares: np.ndarray, signs: np.ndarray
) -> tuple[np.ndarray, ...]:
    shares = brute.as_points(np.pad(shares * signs[:, None], ((0, 0), (0, 1))))  # for group -1
    step, parts = max(_CHUNK_VALUES // shares.shape[1], 1024), []
    for first in range(0, len(groups), step):
        votes, own = dense(factor[first : first + step] @ shares), groups[first : first + step]
        rows = np.arange(len(own))
        inner = votes[rows, own].clip(0)
        votes[rows, own] = 0
        rivals = votes.argmax(axis=1).astype(np.int32)
        outer = votes[rows, rivals]
        parts.append((inner, np.where(outer > 0, rivals, -1), outer))
    return tuple(np.concatenate(column) for column in zip(*parts, strict=True))


def _count_places(sketch: Sketch) -> np.ndarray:
    return np.bincount(sketch.places, minlength=len(sketch.centres))


def _landmark_components(
    links: np.ndarray, rows: np.ndarray, faint: float
) -> tuple[np.ndarray, ...]:
    matrix = sp.csr_array(links)
    edges = Rows(matrix.indptr, matrix.indices, matrix.data, len(links))
    names = edges.roots(faint * links.sum(axis=1))
    sizes = np.bincount(names, rows, len(links)).astype(np.int32)
    return names, sizes[names], np.sort(sizes[sizes > 0])[::-1]


def _of_landmark(sketch: Sketch, *values: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(column[sketch.places] for column in values)
