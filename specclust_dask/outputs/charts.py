"""What each plot shows. The report draws it as SVG, and the plot functions with Matplotlib."""

import colorsys
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from specclust_dask.inputs.dataset import Dataset
from specclust_dask.outputs.markers import Markers
from specclust_dask.outputs.report_layout import lay_out
from specclust_dask.outputs.report_sample import Sample, read_rows
from specclust_dask.runtime.executor import Executor

INK, ACCENT = "#2b5c8a", "#c8452d"
_FIRST_COLORS = (
    "#1f77b4 #ff7f0e #2ca02c #d62728 #9467bd #8c564b #e377c2 #7f7f7f #bcbd22 #17becf "
    "#393b79 #f2b705 #7bc96f #ff9896 #7b2d8e #c49c94 #006d5b #85b6e8 #a50f4f #5f6b12"
)
_MOST_ROWS, _MOST_COLUMNS = 50, 40
_RANKS_IN_THE_PLANE = 4


@dataclass
class Scatter:
    title: str
    x_label: str  # empty if the axes mean nothing
    y_label: str
    points: np.ndarray
    labels: np.ndarray

    @property
    def equal_axes(self) -> bool:
        extent = np.ptp(self.points, axis=0)
        return bool(extent.max() <= 4 * extent.min())

    @property
    def dot(self) -> float:
        """Diameter in pixels."""
        return float(np.clip(200 / np.sqrt(len(self.points)), 2.5, 8))

    def anchors(self) -> dict[int, tuple[float, float]]:
        """Where to write the clusters' numbers: on one of their points, or above a small one."""
        anchors, extent = {}, np.ptp(self.points, axis=0)
        for cluster in np.flatnonzero(np.bincount(self.labels))[:_MOST_ROWS]:
            points = self.points[self.labels == cluster]
            offsets = np.abs(points - np.median(points, axis=0)).sum(axis=1)
            x, y = points[offsets.argmin()]
            if (np.ptp(points, axis=0) < 0.08 * extent).all():
                y = points[:, 1].max() + 0.022 * extent[1]
            anchors[int(cluster)] = x, y
        return anchors


@dataclass
class Series:
    """Values over whole numbers, as dots or as a bar per cluster."""

    title: str
    x_label: str
    y_label: str
    x: np.ndarray
    y: np.ndarray
    bars: bool = False
    log: bool = False
    mark: float | None = None  # a vertical line


@dataclass
class Heatmap:
    """A row per cluster. `shades` run from -1 to 1; `texts` are the values behind them."""

    title: str
    columns: list[str]
    shades: np.ndarray
    texts: list[list[str]]


Chart = Scatter | Series | Heatmap


def color(cluster: int) -> str:
    first = _FIRST_COLORS.split()
    if cluster < len(first):
        return first[cluster]
    return _hex(colorsys.hls_to_rgb(cluster * 0.618 % 1, 0.35 + cluster % 3 * 0.12, 0.65))


def shade(value: float) -> str:
    """White at 0, red at 1 and blue at -1."""
    end = (0.78, 0.27, 0.18) if value > 0 else (0.17, 0.42, 0.69)
    return _hex(tuple(1 + (part - 1) * abs(value) for part in end))


def _hex(rgb: tuple[float, ...]) -> str:
    return "#" + "".join(f"{round(255 * part):02x}" for part in rgb)


def shorten(name: str, most: int = 26) -> str:
    name = " ".join(name.split())
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def picture(sample: Sample, dataset: Dataset | None, executor: Executor) -> Scatter:
    """An input of two numeric columns as it is; any other through its spectral embedding."""
    if dataset is not None and _is_plane(dataset):
        shown = sample.rank < _RANKS_IN_THE_PLANE
        rows = sample.rows[shown]
        if dataset.kind == "table":
            points = dataset.values.iloc[rows].to_numpy(np.float64, na_value=np.nan)
        else:
            points = read_rows(dataset.values, rows, executor)
            points = np.asarray(points.toarray() if hasattr(points, "toarray") else points, float)
        known = np.isfinite(points).all(axis=1)
        x_label, y_label = dataset.column_names or ("column 0", "column 1")
        if known.any():
            return Scatter("Clusters", x_label, y_label, points[known], sample.labels[shown][known])
    labels = sample.labels[sample.rank < 1]
    return Scatter("Clusters", "", "", lay_out(sample.embedding, labels), labels)


def _is_plane(dataset: Dataset) -> bool:
    if dataset.kind == "table":
        return [dtype.kind in "fiu" for dtype in dataset.values.dtypes] == [True, True]
    return dataset.kind in ("features", "expression") and dataset.values.shape[1] == 2


def sizes(counts: Any) -> Series:
    return Series("Sizes", "cluster", "rows", np.arange(len(counts)), np.array(counts), bars=True)


def conductance(diagnostics: dict[str, Any]) -> Series | None:
    if not (values := diagnostics.get("conductance")):
        return None
    x, y = np.arange(len(values)), np.array(values, float)
    return Series("Conductance", "cluster", "conductance", x, y, bars=True)


def eigenvalues(diagnostics: dict[str, Any], kept: np.ndarray, n_clusters: int) -> Series:
    values = np.array(diagnostics.get("spectrum") or kept, float)
    x = np.arange(1, len(values) + 1)
    return Series("Eigenvalues", "rank", "eigenvalue", x, values, mark=n_clusters + 0.5)


def k_evidence(diagnostics: dict[str, Any], n_clusters: int) -> Series | None:
    """The scores that chose the number of clusters or, if it was given, the eigengaps."""
    rows = diagnostics.get("k_evidence") or ()
    name, values = "score", {r["k"]: r["score"] for r in rows if r.get("score") is not None}
    if not values:
        # Plain gaps grow with the eigenvalues, so they would favour large numbers.
        spectrum = np.array(diagnostics.get("spectrum", [])[1:])
        floor = 1e-4 * spectrum.max(initial=0) + 1e-8  # below it, eigenvalues are rounding
        gaps = np.diff(spectrum) / np.maximum(spectrum[1:], floor)
        name, values = "relative eigengap", dict(enumerate(gaps, 2))
    if not values:
        return None
    x, y = np.array(list(values.items()), float).T
    return Series("Evidence for k", "number of clusters", name, x, y, mark=n_clusters)


def convergence(diagnostics: dict[str, Any]) -> Series | None:
    values = np.array(diagnostics.get("residuals") or [], float)
    x, shown = np.arange(1, len(values) + 1), values > 0
    if not shown.any():
        return None
    return Series("Convergence", "eigenvector", "residual", x[shown], values[shown], log=True)


def marker_effects(markers: Markers) -> Heatmap:
    best = markers.best[:_MOST_ROWS]
    each = max(1, _MOST_COLUMNS // len(best))
    columns = list(dict.fromkeys(column for row in best for column in row[:each]))
    effects = markers.effects[:_MOST_ROWS, columns]
    return Heatmap(
        "What sets each cluster apart",
        [markers.names[column] for column in columns],
        np.clip(effects / 3, -1, 1),
        [[f"{effect:.1f}" if abs(effect) >= 1 else "" for effect in row] for row in effects],
    )


def cross_counts(pairs: Counter[Any], n_clusters: int) -> tuple[list[Any], np.ndarray]:
    """The values, commonest first, and the counts of clusters by values."""
    place: dict[Any, int] = {}
    for _, value in pairs:
        place.setdefault(value, len(place))
    table = np.zeros((n_clusters, len(place)), np.int64)
    for (cluster, value), count in pairs.items():
        if cluster >= 0:
            table[cluster, place[value]] = count
    values, totals = list(place), table.sum(axis=0)
    order = sorted(place.values(), key=lambda c: (values[c] is None, -totals[c], values[c]))
    return [values[column] for column in order], table[:, order]


def cross_table(values: list[Any], table: np.ndarray) -> Heatmap:
    names, shown = [value or "(missing)" for value in values[:_MOST_COLUMNS]], table[:_MOST_ROWS]
    order = np.argsort(shown[:, :_MOST_COLUMNS].argmax(axis=0), kind="stable")  # a diagonal
    names, counts = [names[column] for column in order], shown[:, order]
    if len(values) > _MOST_COLUMNS:
        names, counts = [*names, "(others)"], np.c_[counts, shown[:, _MOST_COLUMNS:].sum(axis=1)]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    texts = [[f"{count:,}" if count else "" for count in row] for row in counts]
    return Heatmap("Cross-table", names, shares, texts)
