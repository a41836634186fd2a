"""Joins several views of the same patients by ID."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from specclust_dask.errors import InputError
from specclust_dask.inputs.dataset import Dataset, InputOptions
from specclust_dask.inputs.names import listed, name_key
from specclust_dask.inputs.source import MemorySource
from specclust_dask.inputs.subset import Subset
from specclust_dask.runtime.executor import Executor


@dataclass
class View(Dataset):
    name: str = ""
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # places in the cohort


@dataclass(frozen=True)
class ViewOptions(InputOptions):
    """Options for one view of several: a column that they name may be in another view."""

    found: dict[str, bool] = field(default_factory=dict, compare=False)

    def among(self, columns: Iterable[str]) -> InputOptions:
        """The options that concern these columns. `found` remembers which names were there."""
        keys = set(map(name_key, columns))

        def present(name: str | None) -> str | None:
            if name is None:
                return None
            self.found[name] = name_key(name.partition("=")[0]) in keys or name_key(name) in keys
            return name if self.found[name] else None

        return replace(
            self,
            drop=tuple(filter(present, self.drop)),
            categorical=tuple(filter(present, self.categorical)),
            subset=present(self.subset),
            compare_with=present(self.compare_with),
            id_column=None if self.transpose else present(self.id_column),
        )


def open_views(
    inputs: dict[str, Any], options: InputOptions, open_one: Callable[[Any, InputOptions], Dataset]
) -> Dataset:
    """The cohort: every patient of any view, in the order of first appearance."""
    if not inputs:
        raise InputError("there are no views to cluster")
    given = {item.name: getattr(options, item.name) for item in fields(InputOptions)}
    datasets, subsetted = {}, []
    found: dict[str, bool] = {}
    for name, data in inputs.items():
        own = ViewOptions(**given)
        try:
            datasets[str(name)] = open_one(data, own)
        except InputError as error:
            raise InputError(f"view {name!r}: {error}") from None
        found |= {column: there or found.get(column, False) for column, there in own.found.items()}
        if options.subset is not None and own.found.get(options.subset, True):
            subsetted.append(str(name))
    if absent := [column for column, there in found.items() if not there]:
        raise InputError(f"no view has a column {listed(absent)}")
    return _join(datasets, subsetted)


def _join(datasets: dict[str, Dataset], subsetted: list[str]) -> Dataset:
    ids = {name: _ids(name, dataset) for name, dataset in datasets.items()}
    notes = [f"{name}: {note}" for name, dataset in datasets.items() for note in dataset.notes]
    unnamed = [name for name, dataset in datasets.items() if dataset.row_names is None]
    if unnamed:
        _check_positions(datasets, unnamed, ids, subsetted)
        notes.append("The views have no IDs, so their rows are matched by position.")
    # A view without columns only served to compare with, or to choose the subset.
    measured = [ids[name] for name, dataset in datasets.items() if dataset.values.shape[1]]
    if not measured:
        raise InputError("no view has a column left to cluster by")
    cohort = measured[0].append(measured[1:]).unique()
    for name in subsetted:
        cohort = cohort[cohort.isin(ids[name])]
    views = []
    comparison: Any = None
    for name, dataset in datasets.items():
        rows = cohort.get_indexer(ids[name])
        if dataset.comparison is not None:
            comparison = np.full(len(cohort), "", object) if comparison is None else comparison
            comparison[rows[rows >= 0]] = dataset.comparison.read(Executor())[rows >= 0]
        views.append(_view(name, dataset, rows))
    _check_overlap(views, cohort)
    views = [view for view in views if view.values.shape[1]]
    notes.append(f"Joined {len(views)} views: {len(cohort):,} patients.")
    for view in views:
        if lacking := len(cohort) - view.n_rows:
            absent = listed(cohort.delete(view.rows), 20)
            notes.append(
                f"{lacking:,} patient(s) are not in {view.name!r}, and are kept: {absent}."
            )
    return Dataset(
        views,
        "views",
        len(cohort),
        in_memory=all(view.in_memory for view in views),
        row_names=None if unnamed and not subsetted else MemorySource(cohort.to_numpy(object)),
        comparison=None if comparison is None else MemorySource(comparison),
        notes=notes,
    )


def _ids(name: str, dataset: Dataset) -> pd.Index:
    if dataset.row_names is None:
        return pd.RangeIndex(1, dataset.n_rows + 1)
    ids = pd.Index(dataset.row_names.read(Executor()), dtype=object)
    if (ids == "").any():
        raise InputError(f"view {name!r}: data row {(ids == '').argmax() + 1} has no ID to join by")
    if ids.has_duplicates:
        repeated = listed(ids[ids.duplicated()].unique())
        raise InputError(f"view {name!r} has more than one row for the IDs {repeated}")
    return ids


def _check_positions(
    datasets: dict[str, Dataset], unnamed: list[str], ids: dict[str, pd.Index], subsetted: list[str]
) -> None:
    """Rows without IDs can be matched only if no view has any, and all are equally long."""
    for name in datasets:
        if name in unnamed:
            continue
        numbers = pd.to_numeric(ids[name], errors="coerce")
        if name not in subsetted or not numbers.is_monotonic_increasing:
            raise InputError(
                f"view {unnamed[0]!r} has no IDs to join with those of {name!r}; "
                "give it an ID column, or name it with id_column"
            )
    lengths = {name: datasets[name].n_rows for name in unnamed}
    if len(set(lengths.values())) > 1:
        raise InputError(f"views without IDs must have the same number of rows, not {lengths}")
    if subsetted:
        ids.update({name: ids[name].astype(str) for name in unnamed})


def _view(name: str, dataset: Dataset, rows: np.ndarray) -> View:
    """The dataset's rows that are in the cohort."""
    kept, values = np.flatnonzero(rows >= 0), dataset.values
    if dataset.kind == "table" and values.shape[1]:  # a row of gaps is an assay not done
        kept = kept[values.notna().any(axis=1).to_numpy()[kept]]
    if not len(kept):
        raise InputError(f"view {name!r} has no values for any patient of the cohort")
    if len(kept) < len(rows):
        is_square = dataset.kind in ("graph", "distances")
        values = values.iloc[kept] if dataset.kind == "table" else Subset(values, kept, is_square)
    names = dataset.column_names
    return View(
        values, dataset.kind, len(kept), dataset.in_memory, None, names, name=name, rows=rows[kept]
    )


def _check_overlap(views: list[View], cohort: pd.Index) -> None:
    counts = np.bincount(np.concatenate([view.rows for view in views]), minlength=len(cohort))
    for view, other in zip(views, views[1:] + views[:1], strict=True):
        shared = int((counts[view.rows] > 1).sum())
        if other is not view and shared < 0.05 * min(view.n_rows, other.n_rows):
            raise InputError(
                f"view {view.name!r} shares {shared} of its {view.n_rows:,} IDs with the others: "
                f"it has {listed(cohort[view.rows[:3]])} where {other.name!r} has "
                f"{listed(cohort[other.rows[:3]])}"
            )
