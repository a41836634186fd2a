"""One offline page about a result. Everything that comes from a user's file is escaped."""

from collections.abc import Iterable
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from specclust_dask.inputs.dataset import Dataset
from specclust_dask.outputs import charts
from specclust_dask.outputs.charts_svg import draw
from specclust_dask.outputs.markers import Markers, find_markers
from specclust_dask.outputs.report_sample import count_pairs, draw_sample
from specclust_dask.outputs.result import Result
from specclust_dask.runtime.run import Run
from specclust_dask.selection.agreement import rand_of_table
from specclust_dask.settings import PRECOMPUTED_AFFINITIES

_LEAKY = 0.3
_MOST_MESSAGES, _LONGEST_MESSAGE = 200, 2000
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_HELP = {
    "Sizes": "",
    "Conductance": "The share of a cluster's links that leave it. Near 0, it stands apart.",
    "Eigenvalues": "A step up at the dashed line speaks for this number of clusters.",
    "Evidence for k": "Higher is better. The dashed line is the number of clusters used.",
    "Convergence": "How far each eigenvector is from exact. Lower is better.",
}


def write_report(
    result: Result, dataset: Dataset, summary: dict[str, Any], run: Run, path: Any
) -> None:
    diagnostics, k = result.diagnostics, result.n_clusters
    sizes = np.array(diagnostics["cluster_sizes"])
    sample = draw_sample(result.labels, result.embedding, result.bounds, sizes)
    parameters = summary.get("parameters", {})
    is_matrix = parameters.get("affinity") in PRECOMPUTED_AFFINITIES
    picture = charts.picture(sample, None if is_matrix else dataset, run.executor)
    has_columns = dataset.genes is not None or not is_matrix
    markers = find_markers(dataset, sample, run.executor) if has_columns else None
    title = f"{k:,} cluster{'s' * (k != 1)} in {dataset.n_rows:,} rows"
    body = [
        f"<h1>{title}</h1>",
        _doubts(diagnostics),
        f'<div class="lead">{_picture(picture, dataset.n_rows)}<div>',
        _plot(charts.sizes(sizes)),
        _plot(charts.conductance(diagnostics)),
        "</div></div>",
        _clusters(sizes, diagnostics, markers),
        _comparison(result, dataset, run),
        '<div class="row">',
        _plot(charts.eigenvalues(diagnostics, result.eigenvalues, k)),
        _plot(charts.k_evidence(diagnostics, k)),
        _plot(charts.convergence(diagnostics)),
        '</div><div class="row">',
        _section("Checks", "", _table(_checks(diagnostics))),
        _times(summary.get("stage_seconds", {})),
        "</div>",
        _section("What was done", "", _list(diagnostics["notes"])) if diagnostics["notes"] else "",
        _folded("Parameters", parameters),
        _folded("Versions", summary.get("versions", {})),
    ]
    style = Path(__file__).with_suffix(".css").read_text()
    Path(path).write_text(
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>specclust: {title}</title><style>{style}</style></head>"
        f"<body><main>{''.join(body)}</main></body></html>\n",
        encoding="utf-8",
        errors="replace",
    )


def _section(title: str, help: str, content: str) -> str:
    explained = f'<p class="help">{escape(help)}</p>' if help else ""
    return f"<section><h2>{escape(title)}</h2>{explained}{content}</section>"


def _plot(chart: charts.Series | None) -> str:
    return _section(chart.title, _HELP[chart.title], draw(chart)) if chart else ""


def _heatmap(chart: charts.Heatmap, n_clusters: int) -> str:
    if not chart.columns:
        return ""
    shown = len(chart.texts)
    rest = f'<p class="help">The {shown} largest clusters.</p>' if shown < n_clusters else ""
    return f'<div class="scroll">{draw(chart)}</div>{rest}'


def _list(messages: list[str]) -> str:
    items = [charts.shorten(message, _LONGEST_MESSAGE) for message in messages[:_MOST_MESSAGES]]
    if len(messages) > _MOST_MESSAGES:
        items.append(f"summary.json has {len(messages) - _MOST_MESSAGES:,} more.")
    return f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>"


def _cells(values: Iterable[Any], tag: str = "td") -> str:
    texts = (escape(charts.shorten(str(value), _LONGEST_MESSAGE)) for value in values)
    return "".join(f"<{tag}>{text}</{tag}>" for text in texts)


def _table(rows: dict[str, Any]) -> str:
    return f"<table>{''.join(f'<tr>{_cells(row)}</tr>' for row in rows.items())}</table>"


def _folded(title: str, rows: dict[str, Any]) -> str:
    return f"<details><summary>{title}</summary>{_table(rows)}</details>" if rows else ""


def _doubts(diagnostics: dict[str, Any]) -> str:
    doubts = list(diagnostics["warnings"])
    leaky = np.flatnonzero(np.array(diagnostics.get("conductance") or [], float) > _LEAKY)
    if len(leaky):
        which = ", ".join(map(str, leaky[:20])) + ", …" * (len(leaky) > 20)
        doubts.append(
            f"Over {_LEAKY:.0%} of the links of cluster{'s' * (len(leaky) > 1)} {which} lead to "
            "other clusters, so the borders there are uncertain."
        )
    if not doubts:
        return '<p class="fine">No check raised a doubt.</p>'
    return f'<div class="doubts"><h2>Doubts</h2>{_list(doubts)}</div>'


def _picture(chart: charts.Scatter, n_rows: int) -> str:
    help = (
        "The input's two columns, as they are."
        if chart.x_label
        else "Rows lie near those that are like them in spectral embedding and cluster. "
        "Distances between groups mean little, and gaps are no proof of clusters."
    )
    if len(chart.labels) < n_rows:
        help += f" A sample of {len(chart.labels):,} rows, in which small clusters weigh more."
    return _section(chart.title, help, draw(chart))


def _clusters(sizes: np.ndarray, diagnostics: dict[str, Any], markers: Markers | None) -> str:
    columns: dict[str, list[str]] = {
        "Rows": [f"{size:,}" for size in sizes],
        "Share": [f"{share:.1%}" for share in sizes / sizes.sum()],
    }
    if values := diagnostics.get("conductance"):
        columns["Conductance"] = [f"{value:.2g}" for value in np.array(values, float)]
    if markers:
        columns["Set apart by"] = [
            ", ".join(
                f"{charts.shorten(markers.names[column], 40)} ({effects[column]:+.1f})"
                for column in best
            )
            or "no single column"
            for best, effects in zip(markers.best, markers.effects, strict=True)
        ]
    rows = "".join(
        f'<tr><td><span class="swatch" style="background:{charts.color(cluster)}"></span>'
        f"{cluster}</td>{_cells(cells)}</tr>"
        for cluster, cells in enumerate(zip(*columns.values(), strict=True))
    )
    head = _cells(["Cluster", *columns], "th")
    table = f'<div class="scroll long"><table><tr>{head}</tr>{rows}</table></div>'
    if markers is None:
        return _section("Each cluster", "", table)
    chart = charts.marker_effects(markers)
    help = (
        "A cluster's mean minus that of all other rows, in standard deviations, from "
        f"{markers.n_sampled:,} rows. Red is higher and blue lower. These describe the clusters; "
        "they are not tests, since the same data made the clusters."
    )
    return _section(chart.title, help, table + _heatmap(chart, len(sizes)))


def _comparison(result: Result, dataset: Dataset, run: Run) -> str:
    if dataset.comparison is None:
        return ""
    pairs = count_pairs(result.labels, dataset.comparison.blocks(run.executor, result.bounds))
    values, table = charts.cross_counts(pairs, result.n_clusters)
    help = "Rows of each cluster by the chosen column, shaded by their share of the cluster."
    if None not in values:
        known = table[:, [bool(value) for value in values]]
        help += (
            f" The adjusted Rand index is {adjusted_rand_index(known):.2f}: 1 is full agreement "
            "and 0 is chance. High agreement with a batch means that the clusters follow the batch."
        )
    chart = charts.cross_table(values, table)
    return _section(chart.title, help, _heatmap(chart, result.n_clusters))


def adjusted_rand_index(table: np.ndarray) -> float:
    rows, columns = np.nonzero(table)
    return rand_of_table(rows, columns, table[rows, columns]) if table.sum() > 1 else 0.0


def _checks(diagnostics: dict[str, Any]) -> dict[str, str]:
    found = {name: value for name, value in diagnostics.items() if value is not None}
    checks = {}
    if "recall" in found:
        checks["Neighbour recall"] = f"{found['recall']:.1%} of the true neighbours were found"
    if "n_connected_components" in found:
        count, sizes = found["n_connected_components"], found.get("component_sizes", [])[:8]
        largest = f"; the largest have {', '.join(f'{size:,}' for size in sizes)} rows"
        checks["Connected components"] = f"{count:,}" + largest * (count > 1 and bool(sizes))
    if "converged" in found:
        rounds = f" (rounds: {found['iterations']})" if "iterations" in found else ""
        checks["Eigenvectors"] = ("converged" if found["converged"] else "not converged") + rounds
    if "eigen_solver" in found:
        checks["Solver"] = found["eigen_solver"]
    if "regularization" in found:
        checks["Regularization"] = f"{found['regularization']:.3g}"
    if "clear_structure" in found:
        checks["Clear structure"] = "yes" if found["clear_structure"] else "no"
    if "n_distinct_rows" in found:
        checks["Distinct rows"] = f"{found['n_distinct_rows']:,}"
    return checks


def _times(seconds: dict[str, float]) -> str:
    rows = {stage: f"{time:,.2f} s" for stage, time in seconds.items()}
    return _section("Stage times", "", _table(rows)) if rows else ""
