"""Draws charts as inline SVG. Importing Matplotlib takes longer than the whole report."""

import math
from collections.abc import Callable
from html import escape
from typing import Any

import numpy as np

from specclust_dask.outputs import charts
from specclust_dask.outputs.charts import Chart, Heatmap, Scatter, Series

_LEFT, _RIGHT, _TOP, _BOTTOM = 72, 14, 10, 42
_LETTER = 7.8  # pixels, for capitals


def draw(chart: Chart) -> str:
    if isinstance(chart, Scatter):
        return _scatter(chart)
    return _series(chart) if isinstance(chart, Series) else _heatmap(chart)


def _svg(title: str, width: float, height: float, parts: list[str], fixed: bool = False) -> str:
    size = f' width="{width:.0f}"' if fixed else ""
    head = f'<svg role="img" aria-label="{escape(title)}" viewBox="0 0 {width:.0f} {height:.0f}"'
    return f"{head}{size}>{''.join(parts)}</svg>"


def _text(x: float, y: float, text: str, kind: str = "middle", turn: int = 0) -> str:
    turned = f' transform="rotate({turn} {x:.1f} {y:.1f})"' if turn else ""
    return f'<text x="{x:.1f}" y="{y:.1f}" class="{kind}"{turned}>{escape(text)}</text>'


def _rect(x: float, y: float, width: float, height: float, fill: str, hint: str) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" width="{width:.2f}" height="{height:.1f}"'
    return f'<rect {place} fill="{fill}"><title>{escape(hint)}</title></rect>'


def _dots(x: np.ndarray, y: np.ndarray, color: str, diameter: float) -> str:
    path = "".join(map("M{:.1f} {:.1f}h0".format, x.tolist(), y.tolist()))
    return f'<path class="dots" stroke="{color}" stroke-width="{diameter:.1f}" d="{path}"/>'


class _Axis:
    """Maps values to pixels, with a margin at both ends."""

    def __init__(self, low: float, high: float, start: float, end: float) -> None:
        margin = 0.04 * (high - low) or 0.5 * abs(high) or 0.5
        self.low, self.high, self.start, self.end = low - margin, high + margin, start, end

    def __call__(self, value: Any) -> Any:
        return self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start)

    def ticks(self, whole: bool, most: int) -> list[float]:
        rough = max((self.high - self.low) / most, whole)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        return [n * step for n in range(math.ceil(self.low / step), int(self.high // step) + 1)]


def _number(value: float) -> str:
    return f"{value:,.8g}" if abs(value) < 1e7 else f"{value:.4g}"


def _frame(
    chart: Scatter | Series, x: _Axis, y: _Axis, y_text: Callable[[float], str] = _number
) -> list[str]:
    is_series = isinstance(chart, Series)
    whole_y = isinstance(chart, Series) and (chart.log or chart.y.dtype.kind == "i")
    parts = []
    for tick in y.ticks(whole_y, 6):
        parts.append(f'<path class="grid" d="M{x.start} {y(tick):.1f}H{x.end}"/>')
        parts.append(_text(x.start - 6, y(tick), y_text(tick), "end"))
    for tick in x.ticks(is_series, 12 if is_series else 8):
        if not isinstance(chart, Series) or chart.x.min() <= tick <= chart.x.max():
            parts.append(_text(x(tick), y.start + 12, _number(tick)))
    parts.append(_text((x.start + x.end) / 2, y.start + 31, charts.shorten(chart.x_label, 50)))
    return [*parts, _text(8, (y.start + y.end) / 2, charts.shorten(chart.y_label, 50), turn=-90)]


def _scatter(chart: Scatter) -> str:
    width, height = 640, 560
    left, bottom = (_LEFT, _BOTTOM) if chart.x_label else (_RIGHT, _TOP)
    low, high = chart.points.min(axis=0), chart.points.max(axis=0)
    if chart.equal_axes:
        room = np.array([width - left - _RIGHT, height - bottom - _TOP])
        slack = (room * np.max((high - low) / room) - (high - low)) / 2
        low, high = low - slack, high + slack
    x, y = (
        _Axis(low[0], high[0], left, width - _RIGHT),
        _Axis(low[1], high[1], height - bottom, _TOP),
    )
    parts = _frame(chart, x, y) if chart.x_label else []
    for cluster in np.flatnonzero(np.bincount(chart.labels)).tolist():
        points = chart.points[chart.labels == cluster]
        dots = _dots(x(points[:, 0]), y(points[:, 1]), charts.color(cluster), chart.dot)
        parts.append(f"<g><title>cluster {cluster}</title>{dots}</g>")
    parts += [_text(x(a[0]), y(a[1]), str(c), "middle tag") for c, a in chart.anchors().items()]
    return _svg(chart.title, width, height, parts)


def _series(chart: Series) -> str:
    width, height = 420, 250
    known = np.isfinite(chart.y)
    xs, ys = chart.x[known], np.log10(chart.y[known]) if chart.log else chart.y[known]
    x = _Axis(chart.x.min() - 0.5, chart.x.max() + 0.5, _LEFT, width - _RIGHT)
    if chart.log:
        y = _Axis(np.floor(ys.min()), np.ceil(ys.max()), height - _BOTTOM, _TOP)
    else:
        low, high = ys.min(initial=0), ys.max(initial=0)
        y = _Axis(low, high if high > low else 1, height - _BOTTOM, _TOP)
    parts = _frame(chart, x, y, "1e{:.0f}".format if chart.log else _number)
    if chart.bars:
        for cluster, value in zip(xs.tolist(), ys.tolist(), strict=True):
            box = x(cluster - 0.4), y(value), x(0.8) - x(0), max(y(0) - y(value), 0.5)
            parts.append(_rect(*box, charts.color(cluster), f"cluster {cluster}: {value:,.7g}"))
    else:
        parts.append(_dots(x(xs), y(ys), charts.INK, 6 if len(xs) < 80 else 3))
    if chart.mark is not None and x.low <= chart.mark <= x.high:
        line = f"M{x(chart.mark):.1f} {y.start}V{y.end}"
        parts.append(f'<path stroke="{charts.ACCENT}" stroke-dasharray="4 3" d="{line}"/>')
    return _svg(chart.title, width, height, parts)


def _heatmap(chart: Heatmap) -> str:
    names = [charts.shorten(name) for name in chart.columns]
    longest = max((len(text) for row in chart.texts for text in row), default=0)
    step, line, left = max(25, 5.6 * longest + 3, min(60, 900 // len(names))), 21, 66
    slant = 0.71 * _LETTER * max(map(len, names)) + 16
    parts = [
        _text(left + (column + 0.5) * step, slant - 8, name, "start", -45)
        for column, name in enumerate(names)
    ]
    for cluster, (shades, texts) in enumerate(zip(chart.shades.tolist(), chart.texts, strict=True)):
        y = slant + cluster * line
        parts.append(_text(left - 6, y + line / 2, f"cluster {cluster}", "end"))
        for column, (shade, text) in enumerate(zip(shades, texts, strict=True)):
            x = left + column * step
            if abs(shade) > 0.01:
                parts.append(_rect(x, y, step - 1, line - 1, charts.shade(shade), names[column]))
            if text:
                kind = "middle cell" + " light" * (abs(shade) > 0.65)
                parts.append(_text(x + step / 2, y + line / 2, text, kind))
    size = left + step * len(names) + slant - 16, slant + line * len(chart.texts)
    return _svg(chart.title, *size, parts, fixed=True)
