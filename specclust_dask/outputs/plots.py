"""The report's plots, for a fitted `SpectralClustering`. Each takes and returns Matplotlib axes."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from specclust_dask.errors import InputError
from specclust_dask.inputs.arrays import as_source
from specclust_dask.inputs.dataset import Dataset, InputOptions
from specclust_dask.inputs.open import open_input
from specclust_dask.inputs.source import MemorySource
from specclust_dask.outputs import charts
from specclust_dask.outputs.markers import find_markers
from specclust_dask.outputs.report_sample import Sample, count_pairs, draw_sample
from specclust_dask.runtime.executor import Executor, choose_executor
from specclust_dask.runtime.tasks import Blocks


def plot_clusters(model: Any, X: Any = None, *, ax: Axes | None = None) -> Axes:
    """A sample of rows in the plane, by cluster.

    If the fitted `X` is given and has two columns, they are the axes. Otherwise the layout comes
    from the spectral embedding.
    """
    sample, executor = _sample(model)
    dataset = None if X is None else _dataset(model, X)
    return _scatter(charts.picture(sample, dataset, executor), ax)


def plot_sizes(model: Any, *, ax: Axes | None = None) -> Axes:
    """The rows in each cluster."""
    return _series(charts.sizes(_diagnostics(model)["cluster_sizes"]), ax)


def plot_conductance(model: Any, *, ax: Axes | None = None) -> Axes:
    """The share of each cluster's links that leave it."""
    return _series(charts.conductance(_diagnostics(model)), ax)


def plot_eigenvalues(model: Any, *, ax: Axes | None = None) -> Axes:
    """Every eigenvalue that was computed, with a line after the first `n_clusters_`."""
    diagnostics = _diagnostics(model)
    return _series(charts.eigenvalues(diagnostics, model.eigenvalues_, model.n_clusters_), ax)


def plot_k_evidence(model: Any, *, ax: Axes | None = None) -> Axes:
    """How well each number of clusters fits."""
    return _series(charts.k_evidence(_diagnostics(model), model.n_clusters_), ax)


def plot_convergence(model: Any, *, ax: Axes | None = None) -> Axes:
    """The eigensolver's residuals."""
    return _series(charts.convergence(_diagnostics(model)), ax)


def plot_markers(model: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """The columns or genes of `X` that set each cluster apart, in standard deviations.

    `X` has the fitted rows, but may have other columns: an AnnData gives its genes.
    """
    sample, executor = _sample(model)
    markers = find_markers(_dataset(model, X), sample, executor)
    if markers is None or not any(markers.best):
        raise InputError("no column of X sets a cluster apart")
    return _heatmap(charts.marker_effects(markers), ax)


def plot_cross_table(model: Any, values: Any, *, ax: Axes | None = None) -> Axes:
    """The clusters against one value per row, such as a batch or a known subtype."""
    import pandas as pd

    labels, bounds, executor = _labels(model)
    text = pd.Series(np.asarray(values, object), dtype="string").fillna("").to_numpy(object)
    _check_rows(model, len(text))
    pairs = count_pairs(labels, MemorySource(text).blocks(executor, bounds))
    return _heatmap(charts.cross_table(*charts.cross_counts(pairs, model.n_clusters_)), ax)


def _diagnostics(model: Any) -> dict[str, Any]:
    check_is_fitted(model, "labels_")
    return model.diagnostics_


def _labels(model: Any) -> tuple[Blocks, np.ndarray, Executor]:
    check_is_fitted(model, "labels_")
    executor = choose_executor()
    bounds = as_source(model.embedding_).bounds()
    return as_source(model.labels_).blocks(executor, bounds), bounds, executor


def _sample(model: Any) -> tuple[Sample, Executor]:
    labels, bounds, executor = _labels(model)
    embedding = as_source(model.embedding_).blocks(executor, bounds)
    sizes = np.array(model.diagnostics_["cluster_sizes"])
    return draw_sample(labels, embedding, bounds, sizes), executor


def _dataset(model: Any, X: Any) -> Dataset:
    has_genes = hasattr(X, "obs_names") and X.X is not None
    dataset = open_input(X, InputOptions(key="X" if has_genes else None))
    _check_rows(model, dataset.n_rows)
    return dataset


def _check_rows(model: Any, n_rows: int) -> None:
    if n_rows != len(model.labels_):
        raise InputError(f"the model was fitted on {len(model.labels_):,} rows, not {n_rows:,}")


def _axes(ax: Axes | None, title: str, x_label: str, y_label: str, **figure: Any) -> Axes:
    ax = ax or plt.subplots(layout="constrained", **figure)[1]
    ax.set_title(title)
    ax.set_xlabel(x_label, parse_math=False)  # a name such as "$ per day ($)" is not a formula
    ax.set_ylabel(y_label, parse_math=False)
    return ax


def _scatter(chart: charts.Scatter, ax: Axes | None) -> Axes:
    ax = _axes(ax, chart.title, chart.x_label, chart.y_label)
    colors = list(map(charts.color, chart.labels))
    x, y = chart.points.T
    ax.scatter(x, y, s=chart.dot**2 / 2, c=colors, alpha=0.8, linewidths=0)
    outline = [withStroke(linewidth=2.5, foreground="white")]
    for cluster, (x, y) in chart.anchors().items():
        ax.text(x, y, str(cluster), ha="center", va="center", weight="bold", path_effects=outline)
    if chart.equal_axes:
        ax.set_aspect("equal", adjustable="datalim")
    if not chart.x_label:
        ax.set(xticks=[], yticks=[])
    return ax


def _series(chart: charts.Series | None, ax: Axes | None) -> Axes:
    if chart is None:
        raise InputError("this fit has no such figures to plot")
    ax = _axes(ax, chart.title, chart.x_label, chart.y_label)
    if chart.bars:
        ax.bar(chart.x, chart.y, color=list(map(charts.color, chart.x)))
    else:
        ax.plot(chart.x, chart.y, "o", color=charts.INK, markersize=4)
    if chart.mark is not None:
        ax.axvline(chart.mark, color=charts.ACCENT, linestyle="--", linewidth=1)
    ax.set_yscale("log" if chart.log else "linear")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def _heatmap(chart: charts.Heatmap, ax: Axes | None) -> Axes:
    n_rows, n_columns = chart.shades.shape
    size = max(5, 1.5 + 0.35 * n_columns), max(3.5, 2 + 0.25 * n_rows)
    ax = _axes(ax, chart.title, "", "cluster", figsize=size)
    ax.imshow([[to_rgb(charts.shade(s)) for s in row] for row in chart.shades], aspect="auto")
    names = list(map(charts.shorten, chart.columns))
    ax.set_xticks(range(n_columns), names, rotation=90, parse_math=False)
    ax.set_yticks(range(n_rows))
    for (row, column), shade in np.ndenumerate(chart.shades):
        if text := chart.texts[row][column]:
            ink = "white" if abs(shade) > 0.65 else "black"
            ax.text(column, row, text, ha="center", va="center", fontsize=7, color=ink)
    return ax
