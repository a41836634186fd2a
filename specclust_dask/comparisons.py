"""Several values of one parameter side by side, sharing the stages that do not depend on it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from specclust_dask.assign.methods import assign_labels
from specclust_dask.errors import InputError
from specclust_dask.inputs.dataset import Dataset
from specclust_dask.pipeline import Pipeline
from specclust_dask.runtime.run import Run
from specclust_dask.runtime.tasks import Blocks
from specclust_dask.selection.agreement import adjusted_rand
from specclust_dask.selection.compare import compare_counts
from specclust_dask.settings import Settings

Table = list[dict[str, Any]]


def compare_k(
    dataset: Dataset, settings: Settings, run: Run, counts: Sequence[int]
) -> tuple[Table, dict[int, Blocks], np.ndarray]:
    """Evidence and labels, in input order, for each number of clusters, from one solve."""
    variants = _variants(settings, "n_clusters", counts)
    counts = sorted(variants)
    widest = Pipeline(dataset, variants[counts[-1]], run)
    labeller, order = widest.labeller, widest.graph.order
    other = None if settings.assign_labels == "auto" else partial(assign_labels, labeller)
    compare = partial(compare_counts, labeller, counts, other)
    table, labels = run.stage("labels", {}, compare, save=False)
    restored = order.restore(*labels.values())
    return table, dict(zip(labels, restored, strict=True)), order.input_bounds


def compare_neighbors(
    dataset: Dataset, settings: Settings, run: Run, values: Sequence[int]
) -> Table:
    """Components, and agreement with the setting before, for each `n_neighbors`."""
    variants = _variants(settings, "n_neighbors", values)
    widest = Pipeline(dataset, variants[max(variants)], run)
    if not widest.searches:
        raise InputError("a sweep over n_neighbors needs features and a neighbour graph")
    lists, table, last = widest.neighbors(), [], None
    for count in sorted(variants):
        result = Pipeline(dataset, variants[count], run, lists=lists).cluster()
        table.append({
            "n_neighbors": count,
            "components": result.diagnostics["n_connected_components"],
            "n_clusters": result.n_clusters,
            "agreement": last and adjusted_rand(last, result.labels),
        })  # fmt: skip
        last = result.labels
    return table


def _variants(settings: Settings, name: str, values: Sequence[Any]) -> dict[int, Settings]:
    if not len(values):
        raise InputError(f"there are no values of {name} to compare")
    if any(isinstance(value, str) for value in values):
        raise InputError(f"the values of {name} to compare must be whole numbers")
    variants = (replace(settings, **{name: value}) for value in values)
    return {getattr(variant, name): variant for variant in variants}
