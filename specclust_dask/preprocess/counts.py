"""From cells by genes to principal components, in two passes over the input."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from specclust_dask.blocks.reduce import combine
from specclust_dask.errors import InputError
from specclust_dask.inputs.dataset import Dataset
from specclust_dask.inputs.source import BlockSource, Source
from specclust_dask.preprocess import counts_kernels as kernels
from specclust_dask.preprocess.counts_kernels import Scale
from specclust_dask.preprocess.pca import Projection, fit_projection, project
from specclust_dask.runtime.run import Run
from specclust_dask.runtime.tasks import Blocks
from specclust_dask.settings import Settings

N_GENES = 2000
N_COMPONENTS = 50
_MEAN_BINS = 20
_MOST_KEPT_VALUES = 2**26  # a larger input is read twice instead
_FEWEST_SHARED = 0.5
_NOT_FINITE = "the expression matrix holds NaN or infinite values"


@dataclass
class ExpressionTransform:
    """What was done to the fitted cells, to be done to new ones."""

    gene_names: list[str]  # every column of the fitted input
    genes: np.ndarray  # the columns used
    scale: int  # a `Scale`
    target: float | None  # the total that counts are scaled to
    projection: Projection | None  # None if the columns are used as they are

    def apply(self, dataset: Dataset, run: Run) -> Source:
        if dataset.kind != "expression":
            raise InputError("the model was fitted on genes: give it cells by genes, such as key X")
        position = {name: column for column, name in enumerate(_numbered(_gene_names(dataset)))}
        columns = np.array([position.get(name, -1) for name in _numbered(self.gene_names)])
        found = np.flatnonzero(columns[self.genes] >= 0)
        self._check_shared(columns, len(found), run)
        counted = np.zeros(dataset.values.shape[1], np.float32)
        counted[columns[columns >= 0]] = 1
        bounds = dataset.values.bounds()
        scales, features = (
            dataset.values.blocks(run.executor, bounds)
            .map(
                _transform,
                columns[self.genes[found]],
                self.target,
                counted,
                self.projection and self.projection.of_columns(found),
            )
            .unzip(2)
        )
        self._check_scale(max(scales.get()))
        return BlockSource(features, bounds, (dataset.n_rows, self.n_features))

    @property
    def n_features(self) -> int:
        return self.projection.weights.shape[1] if self.projection else len(self.genes)

    def _check_shared(self, columns: np.ndarray, n_found: int, run: Run) -> None:
        if n_found == len(self.genes):
            return
        example = self.gene_names[self.genes[columns[self.genes] < 0][0]]
        lacking = (
            f"{len(self.genes) - n_found:,} of the model's {len(self.genes):,} genes are not in "
            f"the input, such as {example!r}"
        )
        if self.projection is None or n_found < _FEWEST_SHARED * len(self.genes):
            raise InputError(lacking)
        run.warn(f"{lacking}. They were taken as average, which blurs the clusters.")

    def _check_scale(self, scale: Scale) -> None:
        if scale == Scale.NOT_FINITE:
            raise InputError(_NOT_FINITE)
        if self.projection and (scale == Scale.COUNTS) != (self.scale == Scale.COUNTS):
            fitted, given = ("raw counts", "normalized values")[:: 1 if self.target else -1]
            raise InputError(f"the model was fitted on {fitted}, but the input holds {given}")


def fit_expression(
    dataset: Dataset, settings: Settings, run: Run
) -> tuple[Source, ExpressionTransform]:
    source, n_rows = dataset.values, dataset.n_rows
    bounds = source.bounds(settings.block_rows)
    read = _reader(source, bounds, run)
    scale, moments, totals = _survey(read)
    target = _target(totals, run) if scale == Scale.COUNTS else None
    transform = ExpressionTransform(
        _gene_names(dataset), np.arange(source.shape[1]), int(scale), target, None
    )
    if target is None and source.shape[1] <= N_COMPONENTS:
        run.note(f"The {source.shape[1]} columns are not counts, and are used as they are.")
        return transform.apply(dataset, run), transform

    mean, variance = kernels.mean_and_variance(moments, n_rows)
    transform.genes = variable_genes(mean, variance, scale, target or 1)
    if not len(transform.genes):
        raise InputError("no gene differs between the cells")
    normalized = read().map(kernels.normalize, transform.genes, target)
    del read
    n_components = max(1, min(N_COMPONENTS, len(transform.genes), n_rows - 1))
    transform.projection = fit_projection(normalized, bounds, n_components, settings.random_state)
    start = (
        f"Raw counts: scaled each cell to the median total of {target:,.0f}, took log1p,"
        if target
        else "Not raw counts, so taken as already normalized:"
    )
    run.note(
        f"{start} kept the {len(transform.genes):,} most variable of {source.shape[1]:,} genes, "
        f"scaled them and took {n_components} principal components."
    )
    features = normalized.map(project, transform.projection)
    return BlockSource(features, bounds, (n_rows, n_components)), transform


def variable_genes(mean: np.ndarray, variance: np.ndarray, scale: Scale, unit: float) -> np.ndarray:
    """The genes most dispersed among those of like mean, as in Seurat (Satija et al. 2015)."""
    varying = np.flatnonzero(variance > 0)
    if len(varying) <= N_GENES:
        return varying
    scores = variance[varying]
    if scale != Scale.SIGNED:
        level, dispersion = np.log1p(mean * unit), np.log(scores / mean[varying])
        edges = np.linspace(level.min(), level.max(), _MEAN_BINS + 1)[1:-1]
        bins = np.searchsorted(edges, level[varying])
        for members in (bins == number for number in np.unique(bins)):
            peers = dispersion[members]
            spread = peers.std(ddof=1) if len(peers) > 1 else 0
            scores[members] = (peers - peers.mean()) / spread if spread else 1
    return np.sort(varying[np.argsort(-scores, kind="stable")[:N_GENES]])


def _reader(source: Source, bounds: np.ndarray, run: Run) -> Callable[[], Blocks]:
    if source.in_memory or source.shape[0] * source.values_per_row <= _MOST_KEPT_VALUES:
        kept = source.blocks(run.executor, bounds)
        return lambda: kept
    return lambda: source.blocks(run.executor, bounds)


def _survey(read: Callable[[], Blocks]) -> tuple[Scale, np.ndarray, np.ndarray]:
    """Each block guesses the scale from its own values. If they differ, the pass is repeated."""
    scale = None
    while True:
        surveys = read().map(_survey_block, scale)
        scales, moments, totals = combine(surveys, _join_surveys).get()
        scale = max(scales)
        if scale == Scale.NOT_FINITE:
            raise InputError(_NOT_FINITE)
        if len(scales) == 1:
            return scale, moments, totals


def _survey_block(block: Any, scale: Scale | None) -> tuple[set[Scale], np.ndarray, np.ndarray]:
    scale, moments, totals = kernels.survey(block, scale)
    return {scale}, moments, totals


def _join_surveys(surveys: list[Any]) -> tuple[set[Scale], np.ndarray, np.ndarray]:
    scales, moments, totals = zip(*surveys, strict=True)
    return set().union(*scales), np.sum(moments, axis=0), np.concatenate(totals)


def _target(totals: np.ndarray, run: Run) -> float:
    n_empty = int(np.sum(totals == 0))
    if n_empty == len(totals):
        raise InputError("every count is zero")
    if n_empty:
        run.warn(f"{n_empty:,} cells have no counts. Their labels mean nothing: filter them out.")
    return float(np.median(totals[totals > 0]))


def _transform(
    block: Any,
    genes: np.ndarray,
    target: float | None,
    counted: np.ndarray,
    projection: Projection | None,
) -> tuple[Scale, np.ndarray | None]:
    scale = kernels.scale_of(block)
    if scale == Scale.NOT_FINITE or (target and scale != Scale.COUNTS):
        return scale, None
    values = kernels.normalize(block, genes, target, counted)
    if projection:
        return scale, project(values, projection)
    return scale, values if isinstance(values, np.ndarray) else values.toarray()


def _gene_names(dataset: Dataset) -> list[str]:
    return dataset.column_names or [str(column) for column in range(dataset.values.shape[1])]


def _numbered(names: list[str]) -> list[tuple[str, int]]:
    """Tells repeats of a name apart by their order."""
    seen: Counter[str] = Counter()
    numbered = []
    for name in names:
        numbered.append((name, seen[name]))
        seen[name] += 1
    return numbered
