"""Turns a table of mixed columns with gaps into features, and does the same for new cohorts."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from specclust_dask.blocks.reduce import sample_rows
from specclust_dask.errors import InputError
from specclust_dask.inputs.dataset import Dataset
from specclust_dask.inputs.names import listed, name_key
from specclust_dask.inputs.source import BlockSource, MemorySource, Source
from specclust_dask.inputs.tables_cells import locate
from specclust_dask.inputs.tables_numbers import read_numbers
from specclust_dask.preprocess.table_columns import MAX_LEVELS, kind_of, read_levels
from specclust_dask.preprocess.table_gaps import Donors, choose_donors, two_valued
from specclust_dask.preprocess.table_units import shared_unit
from specclust_dask.preprocess.table_weights import SAMPLE_ROWS, column_weights
from specclust_dask.runtime.run import Run
from specclust_dask.settings import Settings

MOST_MISSING = 2 / 3
_NAMES_SHOWN = 60
_UNIT_SAMPLE_VALUES = 5_000_000


@dataclass
class TableTransform:
    numbers: list[str]  # these columns come first, as (value - centre) / scale
    centre: np.ndarray
    scale: np.ndarray
    categories: list[str]  # then these, with one feature per level
    levels: list[list[str]]
    rare_levels: list[list[str]]  # seen, but without a feature
    steps: list[float]  # the distance between two levels
    donors: Donors | None  # None if values are taken as given

    def apply(self, dataset: Dataset, run: Run) -> Source:
        """The features of new rows. Columns are matched by name, and others ignored."""
        frame = self._own_columns(dataset, run)
        values = read_numbers(frame, self.numbers)
        codes = [self._codes(frame[name], place, run) for place, name in enumerate(self.categories)]
        if self.donors is None:
            _refuse_gaps(frame, self.numbers, values)
            return _in_blocks(np.ascontiguousarray(values), run)
        features = self.encode(values, codes)
        _report_gaps(features, frame, run, self)
        self.donors.fill(features)
        return _in_blocks(features, run)

    def encode(self, values: np.ndarray, codes: list[np.ndarray]) -> np.ndarray:
        """Scaled numbers and indicators, with NaN for gaps."""
        unscaled = not codes and not self.centre.any()
        width = len(self.numbers) + sum(map(len, self.levels))
        features = np.empty((len(values), width), np.float64 if unscaled else np.float32)
        first = len(self.numbers)
        step = max(2**18 // width, 1)
        for rows in (slice(start, start + step) for start in range(0, len(values), step)):
            features[rows, :first] = (values[rows] - self.centre) / self.scale
        for levels, apart, code in zip(self.levels, self.steps, codes, strict=True):
            # After the levels come a row for any rare one and, last, a row for a gap.
            indicators = np.eye(len(levels) + 2, len(levels)) * apart / np.sqrt(2)
            indicators[-1] = np.nan
            features[:, first : first + len(levels)] = indicators.astype(np.float32)[code]
            first += len(levels)
        return features

    def _codes(self, column: pd.Series, place: int, run: Run) -> np.ndarray:
        found, codes = read_levels(column)
        known = {*self.levels[place], *self.rare_levels[place]}
        unseen = [level for level in found if level not in known]
        if unseen:
            run.warn(
                f"Column {column.name!r} holds {listed(unseen)}, which the model has not seen "
                f"(it knows {listed(self.levels[place])}); these count as gaps."
            )
        return _recode(found, codes, self.levels[place], unseen)

    def _own_columns(self, dataset: Dataset, run: Run) -> pd.DataFrame:
        wanted = [*self.numbers, *self.categories]
        frame = dataset.values if dataset.kind == "table" else self._as_frame(dataset, run)
        aside = frame.attrs.get("set_aside", {})
        by_key = {name_key(name): name for name in [*aside, *frame.columns]}
        found = [name if name in frame.columns else by_key.get(name_key(name)) for name in wanted]
        if None in found:
            absent = [name for name, match in zip(wanted, found, strict=True) if match is None]
            raise InputError(f"the table lacks columns that the model uses: {listed(absent)}")
        own = frame.assign(**{name: cells for name, cells in aside.items() if name in found})[found]
        own.columns, own.attrs = wanted, {"decimal": frame.attrs.get("decimal")}
        return own

    def _as_frame(self, dataset: Dataset, run: Run) -> pd.DataFrame:
        """Rows that come as an array: named by the file, or else in the order of the table."""
        names, source = dataset.column_names, dataset.values
        if dataset.kind == "views" or (names is None and self.categories):
            raise InputError("the model was fitted to one table, so new rows must be one too")
        if names is None and source.shape[1] != len(self.numbers):
            raise InputError(
                f"X has {source.shape[1]} features, but the model is expecting "
                f"{len(self.numbers)} features as input"
            )
        values = source.read(run.executor)
        dense = values if isinstance(values, np.ndarray) else values.toarray()
        return pd.DataFrame(dense, columns=names or self.numbers)


def fit_table(dataset: Dataset, settings: Settings, run: Run) -> tuple[Source, TableTransform]:
    frame = dataset.values
    if settings.preprocess == "none":
        names = list(frame.columns)
        transform = TableTransform(names, np.zeros(1), np.ones(1), [], [], [], [], None)
        run.note(f"Used as given: {listed(names, _NAMES_SHOWN)}.")
        return transform.apply(dataset, run), transform

    done: dict[str, list[str]] = defaultdict(list)
    kinds: dict[str, list[str]] = defaultdict(list)
    for name, dtype in frame.dtypes.items():
        kind = "number" if dtype.kind == "f" else kind_of(frame[name], frame.attrs.get("decimal"))
        kinds[kind].append(name)
    done["Not used, being dates"] = kinds["date"]
    done["Not used, being free text"] = kinds["text"]
    transform = TableTransform([], np.zeros(1), np.ones(1), [], [], [], [], None)
    fitted = (_fit_category(frame[name], transform, done) for name in kinds["category"])
    codes = [code for code in fitted if code is not None]
    values = _fit_numbers(frame, kinds["number"], transform, done)
    if codes or transform.centre.any():  # columns in a shared unit stay as they are
        _fit_weights(values, codes, transform, done, settings.random_state)
    for what, names in done.items():
        if names:
            run.note(f"{what}: {listed(names, _NAMES_SHOWN)}.")
    if not transform.numbers and not transform.categories:
        raise InputError(
            f"no column can be clustered by: over {len(frame):,} sample(s), each of "
            f"{listed(frame.columns)} is constant, mostly empty, a date or free text"
        )

    features = transform.encode(values, codes)
    transform.donors = choose_donors(features, settings.random_state)
    _report_gaps(features, frame, run, transform)
    transform.donors.fill(features)
    return _in_blocks(features, run), transform


def _in_blocks(features: np.ndarray, run: Run) -> Source:
    """The features as blocks, which a checkpoint can hold."""
    whole = MemorySource(features)
    return BlockSource(whole.blocks(run.executor, whole.bounds()), whole.bounds(), whole.shape)


def _fit_category(
    column: pd.Series, transform: TableTransform, done: dict[str, list[str]]
) -> np.ndarray | None:
    found, codes = read_levels(column)
    if unusable := _unusable((codes < 0).mean(), len(found) < 2):
        done[unusable].append(column.name)
        return None
    by_size = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")
    transform.categories.append(column.name)
    transform.levels.append([found[level] for level in by_size[:MAX_LEVELS]])
    transform.rare_levels.append([found[level] for level in by_size[MAX_LEVELS:]])
    done["Categories, one indicator per level"].append(column.name)
    return _recode(found, codes, transform.levels[-1], [])


def _fit_numbers(
    frame: pd.DataFrame, names: list[str], transform: TableTransform, done: dict[str, list[str]]
) -> np.ndarray:
    values = read_numbers(frame, names)
    missing = np.isnan(values).mean(axis=0)
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    reasons = list(map(_unusable, missing, low == high))
    used = np.array([reason is None for reason in reasons], bool)
    unit = None
    if used.any() and not transform.categories:
        sample = values[:: 1 + values.size // _UNIT_SAMPLE_VALUES, used]
        unit = shared_unit(list(np.array(names, object)[used]), sample)
    if unit:  # constant columns stay, so that new rows may come as an array of the same width
        used = missing <= MOST_MISSING
    for place in np.flatnonzero(~used):
        done[str(reasons[place])].append(names[place])
    transform.numbers = [names[place] for place in np.flatnonzero(used)]
    values = values if used.all() else values[:, used]
    if unit:
        done[f"Not scaled, since {unit}"] = transform.numbers
        return values
    binary = two_valued(values)
    moments = [_moments(column) for column in values.T]
    transform.centre, spread = np.array(moments).reshape(-1, 2).T.copy()
    transform.scale = np.where(binary | (spread == 0), (high - low)[used], spread)
    for name, is_binary in zip(transform.numbers, binary, strict=True):
        done["Two values, set one apart" if is_binary else "Scaled to unit variance"].append(name)
    return values


def _moments(column: np.ndarray) -> tuple[float, float]:
    """The mean and standard deviation, which a few wild values, such as typos, cannot inflate."""
    known = column[~np.isnan(column)]
    sample = np.sort(known[:: 1 + len(known) // 20_000])
    trimmed = max(len(sample) // 100, len(sample) > 20)
    low, high = sample[trimmed], sample[-1 - trimmed]
    if low < high:
        known = known.clip(2 * low - high, 2 * high - low)
    return known.mean(), known.std()


def _fit_weights(
    values: np.ndarray,
    codes: list[np.ndarray],
    transform: TableTransform,
    done: dict[str, list[str]],
    seed: int,
) -> None:
    weights = column_weights(values, codes, sample_rows(len(values), SAMPLE_ROWS, seed, "weights"))
    transform.scale = transform.scale / weights[: values.shape[1]]
    transform.steps = weights[values.shape[1] :].tolist()
    for name, weight in zip([*transform.numbers, *transform.categories], weights, strict=True):
        if weight < 1:
            done[f"Weighted by {weight}, having few values and little to do with the rest"].append(
                name
            )


def _unusable(missing: float, is_constant: bool) -> str | None:
    if missing > MOST_MISSING:
        return f"Not used, being over {MOST_MISSING:.0%} empty"
    return "Not used, being constant" if is_constant else None


def _recode(found: list[str], codes: np.ndarray, levels: list[str], gaps: list[str]) -> np.ndarray:
    """Places in `levels`, one past them for any other level, and -1 for a gap."""
    places = dict.fromkeys(gaps, -1) | {level: place for place, level in enumerate(levels)}
    return np.array([*(places.get(level, len(levels)) for level in found), -1])[codes]


def _refuse_gaps(frame: pd.DataFrame, names: list[str], values: np.ndarray) -> None:
    if np.isnan(values).any():
        row, column = np.argwhere(np.isnan(values))[0]
        cell = locate(frame[names[column]], row)
        raise InputError(f"{cell}: preprocess='none' cannot take a gap (NaN); use 'auto'")


def _report_gaps(
    features: np.ndarray, frame: pd.DataFrame, run: Run, transform: TableTransform
) -> None:
    widths = [1] * len(transform.numbers) + [len(levels) for levels in transform.levels]
    gaps = np.isnan(features)[:, np.cumsum(widths) - 1]
    names = [*transform.numbers, *transform.categories]
    counts = [f"{name!r} ({n:,})" for name, n in zip(names, gaps.sum(axis=0), strict=True) if n]
    if counts:
        more = f" and {len(counts) - _NAMES_SHOWN:,} more" * (len(counts) > _NAMES_SHOWN)
        run.note(
            f"Gaps filled from the most similar row: {', '.join(counts[:_NAMES_SHOWN])}{more}."
        )
    empty = gaps.all(axis=1)
    if empty.any():
        run.warn(
            f"{empty.sum():,} row(s) have no value in any column used, so their labels mean "
            f"nothing: row {listed(frame.index[empty])}."
        )
