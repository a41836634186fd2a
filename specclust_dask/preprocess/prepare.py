"""Gives each kind of dataset its preprocessing."""

from typing import Any

from specclust_dask.inputs.dataset import Dataset
from specclust_dask.inputs.source import Source
from specclust_dask.runtime.run import Run
from specclust_dask.settings import Settings


def needs_preparing(dataset: Dataset, settings: Settings) -> bool:
    if dataset.kind == "expression":
        return settings.preprocess == "auto"
    return dataset.kind in ("table", "views")


def prepare(dataset: Dataset, settings: Settings, run: Run) -> tuple[Source, Any]:
    """Dense features, and the transform that makes them from new rows (None if there is none)."""
    if not needs_preparing(dataset, settings):
        return dataset.values, None
    if dataset.kind == "table":
        from specclust_dask.preprocess.tables import fit_table

        return fit_table(dataset, settings, run)
    if dataset.kind == "expression":
        from specclust_dask.preprocess.counts import fit_expression

        return fit_expression(dataset, settings, run)
    from specclust_dask.preprocess.views import fit_views

    return fit_views(dataset, settings, run, lambda view: prepare(view, settings, run))
