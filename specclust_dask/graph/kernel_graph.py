"""The graph of a dense kernel: exact when small, and Nyström's approximation when large."""

import numpy as np

from specclust_dask.blocks.layout import spans
from specclust_dask.blocks.order import Order
from specclust_dask.blocks.reduce import raise_first, stacked, total
from specclust_dask.graph.bandwidth import search_gamma
from specclust_dask.graph.base import Graph, Sketch
from specclust_dask.graph.edges import symmetrize
from specclust_dask.graph.given import find_problem, halved_rows
from specclust_dask.graph.landmarks import LandmarkGraph, choose_landmarks, gather, spread
from specclust_dask.graph.similarity import Kernel, squared_distances
from specclust_dask.graph.sparse import assemble
from specclust_dask.neighbors.brute import as_points, nearest_centre
from specclust_dask.neighbors.features import Features
from specclust_dask.runtime.run import Run
from specclust_dask.settings import Settings

EXACT_KERNEL_ROWS = 4000
_NULL = 1e-5  # of the largest eigenvalue of the landmarks' kernel
_CHUNK_ROWS = 1024
_NO_AFFINITY = "the kernel cannot serve as an affinity. "


def kernel_graph(features: Features, settings: Settings, run: Run) -> Graph:
    kernel = Kernel(settings, _choose_gamma(features, settings), features.frame.scale)
    run.record(gamma=kernel.gamma)
    bounds, order = features.bounds, Order(None, features.bounds)
    most = settings.n_landmarks if settings.eigen_solver == "nystrom" else EXACT_KERNEL_ROWS
    is_exact = features.n_rows <= most
    n_pairs = features.n_rows * (features.n_rows if is_exact else settings.n_landmarks)
    kernel.check_cost(features.sample(1, 0, "call").get(), n_pairs)
    if is_exact:
        rows, problems = features.points.map(
            _exact, stacked(features.points), kernel, spans(bounds)
        ).unzip(2)
        raise_first(problems, _NO_AFFINITY)
        edges = symmetrize(rows, bounds)
        return assemble(edges.rows, edges.borders, bounds, order, features.points.map(_in_full))

    run.note(f"The kernel is approximated through {settings.n_landmarks:,} landmarks.")
    landmarks = choose_landmarks(features, settings)
    links, whitening, signs = landmarks.then(_whiten, kernel).unzip(3)
    factors, sketches, sums, problems = features.points.map(
        _factor, landmarks, whitening, kernel, spans(bounds)
    ).unzip(4)
    del features.points
    raise_first(problems, _NO_AFFINITY)
    degrees = factors.map(_degrees, total(sums), signs, links.then(np.diagonal).then(np.min))
    return LandmarkGraph(bounds, degrees, order, sketches, factors, signs.get(), links)


def _choose_gamma(features: Features, settings: Settings) -> float | None:
    scale, seed = features.frame.scale, settings.random_state
    if settings.affinity == "exponential":
        sample = features.sample(EXACT_KERNEL_ROWS, seed, "bandwidth")
        return settings.beta * scale / sample.then(_deviation_of_distances).get()
    if settings.affinity != "rbf" or settings.gamma is not None:
        return settings.gamma
    count = None if settings.n_clusters == "auto" else int(settings.n_clusters)
    sample = features.sample(int(np.clip(20 * (count or 0), 600, 2000)), seed, "bandwidth")
    return sample.then(search_gamma, count, seed).get() * scale**2


def _deviation_of_distances(sample: np.ndarray) -> float:
    return (
        float(np.sqrt(squared_distances(sample.astype(float), sample.astype(float))).std()) or 1.0
    )


def _exact(points: np.ndarray, everyone: np.ndarray, kernel: Kernel, own: slice) -> tuple:
    try:
        values = kernel(points.astype(float), everyone.astype(float)).astype(float)
    except ValueError as error:  # such as chi2 on negative values
        return None, str(error)
    # An outlier that is similar to itself alone would be a component, and take a cluster.
    values[np.arange(len(points)), np.arange(own.start, own.stop)] = 0
    return halved_rows(values), find_problem(values, own, "similarities")


def _in_full(points: np.ndarray) -> Sketch:
    return Sketch(points, np.arange(len(points), dtype=np.int32))


def _whiten(landmarks: np.ndarray, kernel: Kernel) -> tuple[np.ndarray, ...]:
    links = kernel(landmarks.astype(float), landmarks.astype(float))
    values, axes = np.linalg.eigh(links)
    kept = np.abs(values) > _NULL * np.abs(values).max()
    return links, as_points(axes[:, kept] / np.sqrt(np.abs(values[kept]))), np.sign(values[kept])


def _factor(
    points: np.ndarray, landmarks: np.ndarray, whitening: np.ndarray, kernel: Kernel, own: slice
) -> tuple:
    factor, problem = np.empty((len(points), whitening.shape[1]), np.float32), None
    for first in range(0, len(points), _CHUNK_ROWS):
        values = kernel(points[first : first + _CHUNK_ROWS], landmarks)
        problem = problem or find_problem(values, slice(own.start + first, None), "similarities")
        factor[first : first + _CHUNK_ROWS] = values @ whitening
    sums = gather(factor, np.ones(len(points), np.float32))
    return factor, Sketch(landmarks, nearest_centre(points, landmarks)[0]), sums, problem


def _degrees(factor: np.ndarray, sums: np.ndarray, signs: np.ndarray, least: float) -> np.ndarray:
    """Far from all landmarks the approximation fails, but a row is still similar to itself."""
    return np.maximum(spread(factor, sums, signs), np.float32(max(least, 1e-20)))
