"""The order of the stages. Each pulls its input, so a checkpoint spares all that precede it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from specclust_dask.assign.merging import Labeller, count_vectors
from specclust_dask.assign.methods import assign_labels
from specclust_dask.blocks.collect import collect
from specclust_dask.blocks.reduce import sample_rows, take, total
from specclust_dask.checks import (
    check_distinct,
    check_job,
    input_kind,
    plain_source,
    unused_parameters,
)
from specclust_dask.eigen.embedding import clustering_embedding, diffusion_embedding
from specclust_dask.eigen.pairs import Eigenpairs
from specclust_dask.eigen.solve import solve
from specclust_dask.errors import InputError
from specclust_dask.graph.base import Graph
from specclust_dask.graph.laplacian import Laplacian, make_laplacian
from specclust_dask.graph.neighbor_graph import Neighbors, find_neighbors, neighbor_graph
from specclust_dask.graph.regularization import Regularization, regularize
from specclust_dask.inputs.dataset import Dataset
from specclust_dask.inputs.source import Source
from specclust_dask.neighbors.features import Features, Frame, read_features
from specclust_dask.outputs.model import Model, count_kept_rows
from specclust_dask.outputs.result import Result
from specclust_dask.preprocess.prepare import needs_preparing, prepare
from specclust_dask.runtime.run import Run
from specclust_dask.runtime.tasks import Blocks, Ref
from specclust_dask.selection.confidence import assess
from specclust_dask.settings import NEIGHBOR_AFFINITIES, Settings, needs_raw_values

NO_MODEL = "a fused network has no model for new patients; use fusion='auto'"

# What each stage depends on, besides what the stage before it does.
_PREPROCESS = ("preprocess", "fusion", "block_rows", "random_state")
_NEIGHBORS = (*_PREPROCESS, "affinity", "n_neighbors", "metric", "recall")
_GRAPH = (*_NEIGHBORS, "scale_neighbor", "gamma", "beta", "degree", "coef0", "n_landmarks")
_EIGEN = tuple(name for name in vars(Settings()) if name != "n_init")
_LABELS = (*_EIGEN, "n_init")


@dataclass
class _Solution:
    regularization: Regularization
    pairs: Eigenpairs


class Pipeline:
    """With `embedding_only`, the solve serves `embedding` and not `cluster`."""

    def __init__(
        self, dataset: Dataset, settings: Settings, run: Run, embedding_only: bool = False
    ) -> None:
        self.dataset, self.settings, self.run = dataset, settings, run
        self.embedding_only = embedding_only
        self.kind = input_kind(dataset, settings)
        check_job(dataset, settings, self.kind)
        for note in dataset.notes:
            run.note(note)
        for name in unused_parameters(settings):
            run.warn(f"{name} has no effect with affinity={settings.affinity!r}.")
        run.record(n_rows=dataset.n_rows)
        self._transform: Any = None
        self._kept: tuple[Frame, Ref] | None = None

    def cluster(self) -> Result:
        return self._result

    @cached_property
    def embedding(self) -> tuple[Blocks, np.ndarray]:
        """The eigenvectors after the constant one, in input order, and their bounds."""
        order, count = self.graph.order, self.settings.n_components or 2
        vectors = diffusion_embedding(self._laplacian, self._solution.pairs, count)
        return order.restore(vectors)[0], order.input_bounds

    @property
    def eigenvalues(self) -> np.ndarray:
        return self._solution.pairs.values

    @property
    def diagnostics(self) -> dict[str, Any]:
        return {**self.run.diagnostics, "stage_seconds": dict(self.run.stage_seconds)}

    def affinity(self) -> Source:
        return self.graph.export()

    def choose_k(self, counts: Sequence[int]) -> list[dict[str, Any]]:
        return self.labels_by_count(counts)[0]

    def labels_by_count(
        self, counts: Sequence[int]
    ) -> tuple[list[dict[str, Any]], dict[int, Blocks], np.ndarray]:
        """Evidence and labels, in input order, for each number of clusters, from one solve."""
        from specclust_dask.selection.compare import compare_counts

        counts = self._checked("n_clusters", counts)
        widest = self._variant(n_clusters=counts[-1])
        labeller = widest._labeller
        other = None if self.settings.assign_labels == "auto" else partial(assign_labels, labeller)
        table, labels = self.run.stage(
            "labels", {}, lambda: compare_counts(labeller, counts, other), save=False
        )
        restored = widest.graph.order.restore(*labels.values())
        return table, dict(zip(labels, restored, strict=True)), widest.graph.order.input_bounds

    def sweep_neighbors(self, values: Sequence[int]) -> list[dict[str, Any]]:
        """Components, and agreement with the setting before, for each `n_neighbors`."""
        from specclust_dask.selection.agreement import adjusted_rand

        if self.kind != "features" or not self._searches:
            raise InputError("a sweep over n_neighbors needs features and a neighbour graph")
        values = self._checked("n_neighbors", values)
        lists, table, last = self._variant(n_neighbors=values[-1])._neighbors(), [], None
        for count in values:
            step = self._variant(n_neighbors=count)
            step.graph = step._graph_stage(partial(neighbor_graph, lists, step.settings))
            result = step.cluster()
            table.append({
                "n_neighbors": count,
                "components": result.diagnostics["n_connected_components"],
                "n_clusters": result.n_clusters,
                "agreement": last and adjusted_rand(last, result.labels),
            })  # fmt: skip
            last = result.labels
        return table

    @property
    def has_model(self) -> bool:
        return self.dataset.kind != "views" or self.kind == "features"

    def model(self) -> Model:
        """What `predict` needs: some rows of the input, with their results."""
        if not self.has_model:
            raise InputError(NO_MODEL)
        if self.embedding_only:
            (embedding, bounds), columns = self.embedding, []
            values = self.eigenvalues[1 : (self.settings.n_components or 2) + 1]
        else:
            result = self.cluster()
            embedding, bounds, values = result.embedding, result.bounds, result.eigenvalues
            columns = [result.labels, result.confidence]
        frame = points = None
        if self.kind == "features":
            if self._kept is None:
                self._features()
            assert self._kept is not None
            frame, points = self._kept[0], self._kept[1].get()
            kept = [take(blocks, bounds, self._kept_rows()) for blocks in [embedding, *columns]]
            arrays = self.run.executor.gather(kept)
        else:
            lazy = not self.dataset.in_memory
            arrays = [collect(blocks, bounds, lazy) for blocks in [embedding, *columns]]
        figures, settings = self.run.diagnostics, replace(self.settings, assign_labels="auto")
        unit = figures["mean_degree"] if settings.laplacian == "unnormalized" else 1
        shrinkage = np.maximum((1 - values / unit) * (1 + figures["regularization"]), 0.1)
        fitted = values, shrinkage, figures.get("gamma"), len(figures.get("cluster_sizes", ()))
        return Model(settings, self.kind, self._transform, frame, points, *fitted, *arrays)

    def _checked(self, name: str, values: Sequence[int]) -> list[int]:
        if not len(values):
            raise InputError(f"there are no values of {name} to compare")
        return sorted({int(getattr(replace(self.settings, **{name: v}), name)) for v in values})  # type: ignore[arg-type]

    def _variant(self, **changes: Any) -> "Pipeline":
        return Pipeline(self.dataset, replace(self.settings, **changes), self.run)

    def _key(self, names: Sequence[str]) -> dict[str, Any]:
        key = {name: repr(getattr(self.settings, name)) for name in names}
        return key | {"landmarks": self.settings.eigen_solver == "nystrom"}

    @property
    def _searches(self) -> bool:
        """Whether the graph comes from a neighbour search."""
        few = self.dataset.n_rows <= self.settings.n_landmarks  # each row is a landmark
        exact = self.settings.eigen_solver != "nystrom" or few
        return self.settings.affinity in NEIGHBOR_AFFINITIES and exact

    def _kept_rows(self) -> np.ndarray:
        return sample_rows(self.dataset.n_rows, self._n_kept, self.settings.random_state, "model")

    def _source(self) -> Source:
        dataset, settings, run = self.dataset, self.settings, self.run
        if not needs_preparing(dataset, settings):
            return dataset.values
        if self.kind != "features":
            from specclust_dask.graph.fusion import fuse_views

            fuse = partial(fuse_views, dataset, settings, run, lambda v: prepare(v, settings, run))
            return run.stage("preprocess", self._key(_GRAPH), fuse)
        compute = partial(prepare, dataset, settings, run)
        source, self._transform = run.stage("preprocess", self._key(_PREPROCESS), compute)
        return source

    def _features(self) -> Features:
        def read() -> Features:
            settings, source = self.settings, self._source()
            is_kernel = settings.affinity not in NEIGHBOR_AFFINITIES
            features = read_features(
                source,
                self.run.executor,
                settings.metric,
                settings.block_rows,
                Frame.identity(source.shape[1]) if needs_raw_values(settings) else None,
                settings.n_landmarks if is_kernel else 0,
            )
            self._n_kept = count_kept_rows(features.n_columns)
            self._kept = features.frame, take(features.points, features.bounds, self._kept_rows())
            check_distinct(features.count_distinct(), settings)
            return features

        return self.run.stage("read", {}, read, save=False)

    def _neighbors(self) -> Neighbors:
        def search() -> Neighbors:
            return find_neighbors(self._features(), self.settings, self.run)

        return self.run.stage("neighbors", self._key(_NEIGHBORS), search)

    @cached_property
    def graph(self) -> Graph:
        return self._graph_stage(self._build_graph)

    def _build_graph(self) -> Graph:
        if self.kind != "features":
            from specclust_dask.graph.given import given_graph

            return given_graph(self._source(), self.kind, self.settings, self.run)
        if self._searches:
            return neighbor_graph(self._neighbors(), self.settings, consume=True)
        if self.settings.affinity in NEIGHBOR_AFFINITIES:
            from specclust_dask.graph.landmarks import landmark_graph

            return landmark_graph(self._features(), self.settings)
        from specclust_dask.graph.kernel_graph import kernel_graph

        return kernel_graph(self._features(), self.settings, self.run)

    def _graph_stage(self, build: Callable[[], Graph]) -> Graph:
        def compute() -> Graph:
            graph = build()
            components = graph.components()
            self.run.record(
                n_distinct_rows=graph.n_nodes,
                mean_degree=float(total(graph.degrees.map(np.sum)).get()) / graph.n_nodes,
                n_blocks=len(graph.degrees),
                n_connected_components=components.count,
                component_sizes=components.largest.tolist(),
            )
            return graph

        searches_gamma = self.settings.affinity == "rbf" and self.settings.gamma is None
        names = (*_GRAPH, "n_clusters") if searches_gamma else _GRAPH
        graph = self.run.stage("graph", self._key(names), compute)
        check_distinct(graph.n_nodes, self.settings)
        return graph

    @cached_property
    def _solution(self) -> _Solution:
        def compute() -> _Solution:
            graph, settings = self.graph, self.settings
            wanted = (settings.n_components or 0) + self.embedding_only
            needed, count = (wanted, wanted + 1) if self.embedding_only else count_vectors(settings)
            needed, count = (min(max(n, wanted), graph.n_nodes) for n in (needed, count))
            regularization = regularize(graph, settings, self.run)
            laplacian = make_laplacian(graph, regularization.extras, settings.laplacian)
            return _Solution(regularization, solve(laplacian, needed, count, settings, self.run))

        return self.run.stage("eigen", self._key(_EIGEN), compute)

    @cached_property
    def _laplacian(self) -> Laplacian:
        extras = self._solution.regularization.extras
        return make_laplacian(self.graph, extras, self.settings.laplacian)

    @property
    def _labeller(self) -> Labeller:
        solution = self._solution
        return Labeller(self._laplacian, solution.pairs, solution.regularization, self.settings)

    @cached_property
    def _result(self) -> Result:
        result = self.run.stage("labels", self._key(_LABELS), self._label)
        return replace(result, diagnostics=self.diagnostics)

    def _label(self) -> Result:
        labeller, settings, graph = self._labeller, self.settings, self.graph
        if settings.n_clusters == "auto":
            from specclust_dask.selection.count import choose_n_clusters

            count = choose_n_clusters(labeller, self.run)
        else:
            count = int(settings.n_clusters)
        width = settings.n_components or count
        labels = assign_labels(labeller, count, settings.random_state)
        islands = labeller.regularization.islands
        if isinstance(settings.assign_labels, str):
            labels, confidence = assess(graph, labels, count, islands, self.run)
        else:
            from specclust_dask.selection.foreign import assess_foreign

            labels, confidence, count = assess_foreign(graph, labels, islands, self.run)
        pairs = labeller.pairs
        del labeller, self._solution
        if width > len(pairs.values):  # "auto" can find more clusters than it had eigenvectors
            solve_wider = partial(solve, self._laplacian, width, width + 1, settings, self.run)
            pairs = self.run.stage("eigen", {}, solve_wider, save=False)
        embedding = clustering_embedding(self._laplacian, pairs, width, settings.laplacian)
        values = pairs.values[:width]
        del pairs
        labels, confidence, embedding = graph.order.restore(labels, confidence, embedding)
        return Result(graph.order.input_bounds, labels, confidence, embedding, values, count, {})


def predict(model: Model, dataset: Dataset, run: Run) -> Result:
    """Results for new rows, by Nyström extension."""
    from specclust_dask.outputs.extension import extend

    def compute() -> Result:
        source = model.transform.apply(dataset, run) if model.transform else plain_source(dataset)
        return extend(model, source, run)

    result = run.stage("labels", {}, compute, save=False)
    return replace(
        result, diagnostics={**run.diagnostics, "stage_seconds": dict(run.stage_seconds)}
    )
