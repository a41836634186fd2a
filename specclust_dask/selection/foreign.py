"""Assessing labels from a user's clusterer, which may be any integers and may mark noise."""

import numpy as np

from specclust_dask.blocks.reduce import stacked
from specclust_dask.errors import InputError
from specclust_dask.graph.base import Graph
from specclust_dask.graph.islands import Islands
from specclust_dask.runtime.run import Run
from specclust_dask.runtime.tasks import Blocks
from specclust_dask.selection.confidence import assess

MAX_FOUND_CLUSTERS = 10_000


def assess_foreign(
    graph: Graph, labels: Blocks, islands: Islands, run: Run
) -> tuple[Blocks, Blocks, int]:
    """Labels by falling size, confidence and the number of clusters. Noise keeps the label -1."""
    used = np.unique(stacked(labels.map(np.unique)).get())
    if len(used) > MAX_FOUND_CLUSTERS:
        raise InputError(
            f"the clusterer made {len(used):,} clusters; the limit is {MAX_FOUND_CLUSTERS:,}"
        )
    numbered, confidence = assess(graph, labels.map(_places, used), len(used), islands, run)
    if used[0] != -1:
        return numbered, confidence, len(used)
    noise = int(stacked(numbered.map(_of_noise, labels)).get()[0])
    for name in ("cluster_sizes", "conductance"):
        run.record(
            **{name: [v for cluster, v in enumerate(run.diagnostics[name]) if cluster != noise]}
        )
    numbered, confidence = numbered.map(_mark_noise, confidence, noise).unzip(2)
    return numbered, confidence, len(used) - 1


def _places(labels: np.ndarray, used: np.ndarray) -> np.ndarray:
    return np.searchsorted(used, labels).astype(np.int32)


def _of_noise(numbered: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return numbered[labels == -1][:1]


def _mark_noise(
    labels: np.ndarray, confidence: np.ndarray, noise: int
) -> tuple[np.ndarray, np.ndarray]:
    is_noise = labels == noise
    return np.where(is_noise, -1, labels - (labels > noise)), np.where(is_noise, 0, confidence)
