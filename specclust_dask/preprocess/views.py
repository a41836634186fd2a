"""Fuses views by one distance: the sum of their squared distances, each over its view's variance.

Noise in many columns adds nearly the same to every distance, so it leaves the neighbours alone.
docs/fusion.md compares this with Similarity Network Fusion.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from specclust_dask.blocks.collect import dense
from specclust_dask.blocks.exchange import Mailbox, address, exchange
from specclust_dask.blocks.layout import block_bounds, block_of, spans
from specclust_dask.blocks.reduce import sample_rows, take
from specclust_dask.errors import InputError
from specclust_dask.inputs.dataset import Dataset
from specclust_dask.inputs.names import listed
from specclust_dask.inputs.source import BlockSource, Source
from specclust_dask.inputs.views import View
from specclust_dask.preprocess.table_gaps import MAX_DONORS, Donors, make_donors
from specclust_dask.runtime.run import Run
from specclust_dask.runtime.tasks import Blocks, Each
from specclust_dask.settings import Settings

Prepare = Callable[[Dataset], tuple[Source, Any]]
_LEAST_DONORS = 100  # of each view, however few patients have it


@dataclass
class ViewsTransform:
    names: list[str]
    transforms: list[Any]  # each view's own, or None
    centres: list[np.ndarray]
    scales: list[float]
    donors: Donors | None

    def apply(self, dataset: Dataset, run: Run) -> Source:
        """The features of a new cohort. Views are matched by name, or else by position."""
        views = dataset.values if dataset.kind == "views" else []
        if views and {view.name for view in views} <= set(self.names):
            places = [self.names.index(view.name) for view in views]
        elif len(views) == len(self.names):
            places = list(range(len(views)))
        else:
            raise InputError(f"the model was fitted to the views {listed(self.names)}; give those")
        parts = {}
        for place, view in zip(places, views, strict=True):
            transform, width = self.transforms[place], len(self.centres[place])
            with about_view(view, run):
                source = view.values if transform is None else transform.apply(view, run)
                if source.shape[1] != width:
                    raise InputError(f"it has {source.shape[1]} columns, not {width}")
            parts[place] = view.rows, source.blocks(run.executor, source.bounds()), source.bounds()
        return self.filled(*self.joined(parts, dataset.n_rows))

    def joined(self, parts: dict[int, Any], n_rows: int) -> tuple[Blocks, np.ndarray]:
        """The scaled views side by side in cohort order, NaN where a patient lacks one."""
        widths = [len(centre) for centre in self.centres]
        bounds = block_bounds(n_rows, sum(widths))
        placed: list[Any] = [None] * len(widths)
        for place, (rows, blocks, cuts) in parts.items():
            own_rows = Each(rows[span] for span in spans(cuts))
            outboxes = blocks.map(_send, own_rows, self.centres[place], self.scales[place], bounds)
            placed[place] = exchange(outboxes, _collect, count=len(bounds) - 1)
        return blocks.executor.map(_side_by_side, spans(bounds), widths, *placed), bounds

    def filled(self, blocks: Blocks, bounds: np.ndarray) -> Source:
        shape = int(bounds[-1]), sum(map(len, self.centres))
        return BlockSource(blocks.map(_fill, blocks.executor.put(self.donors)), bounds, shape)


@contextmanager
def about_view(view: View, run: Run) -> Iterator[None]:
    """Says which view the notes, and any error, are about."""
    run.note(f"View {view.name!r}:")
    try:
        yield
    except InputError as error:
        raise InputError(f"view {view.name!r}: {error}") from None


def fit_views(
    dataset: Dataset, settings: Settings, run: Run, prepare: Prepare
) -> tuple[Source, ViewsTransform]:
    fitted, parts, seed = ViewsTransform([], [], [], [], None), {}, settings.random_state
    chosen = [sample_rows(dataset.n_rows, MAX_DONORS, seed, "donors")]
    for place, view in enumerate(dataset.values):
        with about_view(view, run):
            source, transform = prepare(view)
        cuts = source.bounds()
        blocks = source.blocks(run.executor, cuts)
        # Sampled in cohort order, so that the order of a view's own rows makes no difference.
        sample = np.argsort(view.rows)[sample_rows(view.n_rows, 2000, seed, "view")]
        centre, scale = take(blocks, cuts, np.sort(sample)).then(_measure).get()
        fitted.names.append(view.name)
        fitted.transforms.append(transform)
        fitted.centres.append(centre * (settings.metric != "cosine"))
        fitted.scales.append(scale)
        parts[place] = view.rows, blocks, cuts
        if np.isin(chosen[0], view.rows).sum() < min(_LEAST_DONORS, view.n_rows):
            chosen.append(view.rows[sample[:: max(len(sample) // _LEAST_DONORS, 1)]])
    blocks, bounds = fitted.joined(parts, dataset.n_rows)
    donors = take(blocks, bounds, np.unique(np.concatenate(chosen))).get()
    fitted.donors = make_donors(donors, dataset.n_rows, seed)
    run.note("The views are fused by one distance, in which each has the same total variance.")
    if any(view.n_rows < dataset.n_rows for view in dataset.values):
        run.note("A view that a patient lacks is filled from the most similar patient who has it.")
    return fitted.filled(blocks, bounds), fitted


def _measure(sample: Any) -> tuple[np.ndarray, float]:
    """The centre, and the root of the total variance."""
    values = np.ma.masked_invalid(dense(sample).astype(np.float64))
    return values.mean(axis=0).filled(0), float(np.sqrt(values.var(axis=0).filled(0).sum())) or 1.0


def _send(
    block: Any, rows: np.ndarray, centre: np.ndarray, scale: float, bounds: np.ndarray
) -> Mailbox:
    scaled = ((dense(block) - centre) / scale).astype(np.float32)
    return address(block_of(rows, bounds), rows, scaled)


def _collect(inbox: Mailbox) -> list[Any]:
    return list(inbox.values())


def _side_by_side(span: slice, widths: list[int], *views: Any) -> np.ndarray:
    joined = np.full((span.stop - span.start, sum(widths)), np.nan, np.float32)
    for parts, stop, width in zip(views, np.cumsum(widths), widths, strict=True):
        for rows, values in parts or ():
            joined[rows - span.start, stop - width : stop] = values
    return joined


def _fill(block: np.ndarray, donors: Donors) -> np.ndarray:
    if np.isnan(block).any():
        block = block.copy()
        donors.fill(block)
    return block
