"""A user's scikit-learn or dask-ml clusterer, run on the embedding."""

from typing import Any

import numpy as np

from specclust_dask.blocks.collect import collect
from specclust_dask.blocks.layout import spans
from specclust_dask.blocks.reduce import stacked
from specclust_dask.errors import InputError
from specclust_dask.inputs.arrays import as_source
from specclust_dask.runtime.tasks import Blocks

MAX_GATHERED_ROWS = 2_000_000
MAX_PAIRWISE_ROWS = 30_000
_PAIRWISE = ("AffinityPropagation", "AgglomerativeClustering", "KMedoids")  # n² in memory


def check_row_limit(clusterer: Any, n_rows: int) -> None:
    name = type(clusterer).__name__
    limit = MAX_PAIRWISE_ROWS if name in _PAIRWISE else MAX_GATHERED_ROWS
    if n_rows > limit and not _takes_dask(clusterer):
        raise InputError(
            f"{name} needs the whole embedding in one process, which is limited to {limit:,} "
            f"rows, not {n_rows:,}; use assign_labels='auto' or a dask-ml clusterer"
        )


def run_clusterer(clusterer: Any, points: Blocks, bounds: np.ndarray, seed: int) -> Blocks:
    """The labels of a copy of the clusterer, which keeps its own parameters."""
    from sklearn.base import clone

    clusterer, executor = clone(clusterer), points.executor
    if clusterer.get_params().get("random_state", 0) is None:
        clusterer.set_params(random_state=seed)
    if _takes_dask(clusterer):
        labels = clusterer.fit(collect(points, bounds, lazy=True)).labels_
        return as_source(labels).blocks(executor, bounds).map(np.asarray, np.int32)
    return executor.map(_rows, stacked(points).then(_fit, clusterer), spans(bounds))


def _takes_dask(clusterer: Any) -> bool:
    return any(kind.__module__.startswith("dask_ml.") for kind in type(clusterer).__mro__)


def _fit(points: np.ndarray, clusterer: Any) -> np.ndarray:
    points = points.astype(np.float64)
    if hasattr(clusterer, "fit_predict"):
        return clusterer.fit_predict(points)
    return clusterer.fit(points).labels_


def _rows(labels: np.ndarray, span: slice) -> np.ndarray:
    return np.asarray(labels[span], np.int32)
