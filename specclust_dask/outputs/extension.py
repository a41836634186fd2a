"""New rows, by Nyström extension: an average over the kept rows that they are similar to."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from specclust_dask.blocks.collect import dense
from specclust_dask.blocks.layout import bounds_of, spans
from specclust_dask.blocks.reduce import total
from specclust_dask.errors import InputError
from specclust_dask.graph.given import nearest_entries, read_matrix
from specclust_dask.graph.kernel_graph import EXACT_KERNEL_ROWS
from specclust_dask.graph.similarity import Kernel
from specclust_dask.graph.weights import local_scales
from specclust_dask.inputs.source import Source
from specclust_dask.neighbors.brute import Lists, as_points
from specclust_dask.neighbors.features import read_features
from specclust_dask.neighbors.search import search_among
from specclust_dask.outputs.model import Model
from specclust_dask.outputs.result import Result
from specclust_dask.runtime.run import Run
from specclust_dask.settings import NEIGHBOR_AFFINITIES

_CHUNK_ROWS = 2048


def extend(model: Model, source: Source, run: Run) -> Result:
    model, settings = model.in_memory(), model.settings
    expected = len(model.embedding) if model.points is None else model.points.shape[1]
    if source.shape[1] != expected:
        each = ", one per row that it was fitted on" if model.points is None else ""
        raise InputError(f"the model takes {expected:,} columns{each}, not {source.shape[1]:,}")
    kept = run.executor.put(model)
    if model.points is None:
        bounds = source.bounds(settings.block_rows)
        found = read_matrix(source, bounds, model.kind, run).map(_from_matrix, kept)
    else:
        features = read_features(
            source, run.executor, settings.metric, settings.block_rows, model.frame
        )
        bounds, found = features.bounds, features.points.map(_from_points, kept, kept.then(_scales))
    embedding, labels, confidence = found.unzip(3)
    n_clusters = 0 if model.labels is None else model.n_clusters
    sizes = total(labels.map(_count, n_clusters)).get()
    run.record(n_rows=int(bounds[-1]), cluster_sizes=sizes.tolist())
    return Result(bounds, labels, confidence, embedding, model.eigenvalues, n_clusters, {})


def _count(labels: np.ndarray, n_clusters: int) -> np.ndarray:
    return np.bincount(labels + 1, minlength=n_clusters + 1)[1 : n_clusters + 1]


def _search(points: np.ndarray, model: Model, count: int) -> Lists:
    assert model.points is not None
    settings = model.settings
    return search_among(points, model.points, count, settings.recall, settings.random_state)


def _scales(model: Model) -> np.ndarray:
    assert model.points is not None
    squared, _ = _search(model.points, model, model.settings.scale_neighbor + 1)
    return local_scales(squared, squared.shape[1])


def _from_points(points: np.ndarray, model: Model, scales: np.ndarray) -> tuple[np.ndarray, ...]:
    assert model.points is not None and model.frame is not None
    squared, nodes = _search(points, model, model.settings.n_neighbors)
    # A row much farther from its neighbours than they are from theirs is a stranger.
    usual = np.maximum(np.median(scales[nodes], axis=1), np.median(scales))
    familiar = np.minimum(2 * usual / np.sqrt(np.maximum(squared[:, 0], 1e-30)), 1) ** 2
    weights = _weigh_lists(squared, nodes, model)
    if model.settings.affinity in NEIGHBOR_AFFINITIES or len(model.points) > EXACT_KERNEL_ROWS:
        found = _average(weights, model)
    else:
        kernel, kept = (
            Kernel(model.settings, model.gamma, model.frame.scale),
            model.points.astype(float),
        )
        chunks = spans(np.append(np.arange(0, len(points), _CHUNK_ROWS), len(points)))
        # The faint lists place rows that the kernel does not reach.
        parts = (
            _average(kernel(points[c].astype(float), kept).clip(0) + 1e-25 * weights[c], model)
            for c in chunks
        )
        found = tuple(np.concatenate(column) for column in zip(*parts, strict=True))
    embedding, labels, confidence = found
    confidence *= familiar
    known = np.flatnonzero(squared[:, 0] == 0)  # a kept row gets its own result back
    for new, old in zip(found, (model.embedding, model.labels, model.confidence), strict=True):
        if old is not None:
            new[known] = old[nodes[known, 0]]
    return embedding, labels, confidence


def _from_matrix(block: Any, model: Model) -> tuple[np.ndarray, ...]:
    if model.kind == "similarities":
        return _average(sp.csr_array(block) if sp.issparse(block) else as_points(block), model)
    unit = float(block.max()) or 1.0
    squared, nodes = nearest_entries(block, None, model.settings.n_neighbors, unit)
    return _average(_weigh_lists(squared, nodes, model), model)


def _weigh_lists(squared: np.ndarray, nodes: np.ndarray, model: Model) -> Any:
    listed = nodes >= 0
    weights = listed.astype(np.float32)
    if "nearest_neighbors" not in str(model.settings.affinity):
        finite = np.where(listed, squared, 0)
        widths = local_scales(squared, model.settings.scale_neighbor)[:, None] ** 2
        weights = np.exp(-np.minimum((finite - finite[:, :1]) / widths, 25).clip(0))
    entries = weights[listed], nodes[listed], bounds_of(listed.sum(axis=1))
    return sp.csr_array(entries, (len(nodes), len(model.embedding)))


def _average(weights: Any, model: Model) -> tuple[np.ndarray, ...]:
    """Rows that nothing is similar to get the largest cluster, with no confidence."""
    sums = np.maximum(np.asarray(weights.sum(axis=1), np.float64), 1e-37)
    embedding = as_points(weights @ model.embedding / sums[:, None] / model.shrinkage)
    if model.labels is None:
        return embedding, np.zeros(len(sums), np.int32), np.zeros(len(sums), np.float32)
    columns = model.labels % (model.n_clusters + 1)  # noise, -1, votes last
    members = sp.csr_array((np.ones(len(columns), np.float32), (np.arange(len(columns)), columns)))
    labels, shares = np.empty(len(sums), np.int32), np.empty(len(sums))
    for first in range(0, len(sums), 8 * _CHUNK_ROWS):
        rows = slice(first, first + 8 * _CHUNK_ROWS)
        votes = dense(weights[rows] @ members)
        labels[rows], shares[rows] = votes.argmax(axis=1), votes.max(axis=1)
    confidence = (shares / sums * (weights @ model.confidence) / sums).clip(0, 1)
    return embedding, np.where(labels == model.n_clusters, -1, labels), as_points(confidence)
