"""The order of the stages. Each pulls its input, so a checkpoint spares all that precede it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from specclust_dask.assign.merging import Labeller, count_vectors
from specclust_dask.assign.methods import assign_labels
from specclust_dask.blocks.reduce import sample_rows, take
from specclust_dask.checks import check_distinct, check_job, idle_parameters, input_kind
from specclust_dask.eigen.embedding import clustering_embedding, diffusion_embedding
from specclust_dask.eigen.pairs import Eigenpairs
from specclust_dask.eigen.solve import solve
from specclust_dask.graph.base import Graph
from specclust_dask.graph.laplacian import Laplacian, make_laplacian
from specclust_dask.graph.neighbor_graph import Neighbors, find_neighbors, neighbor_graph
from specclust_dask.graph.regularization import Regularization, regularize
from specclust_dask.inputs.dataset import Dataset
from specclust_dask.inputs.source import Source
from specclust_dask.neighbors.features import Features, Frame, read_features
from specclust_dask.outputs.model import count_kept_rows
from specclust_dask.outputs.result import Result, diagnostics_of
from specclust_dask.preprocess.prepare import needs_preparing, prepare
from specclust_dask.runtime.run import Run
from specclust_dask.runtime.tasks import Blocks, Ref
from specclust_dask.selection.confidence import assess
from specclust_dask.settings import NEIGHBOR_AFFINITIES, Settings, needs_raw_values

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


@dataclass
class Sample:
    """The rows that a model keeps, taken before the features are released."""

    rows: np.ndarray
    points: Ref
    frame: Frame
    transform: Any  # the preprocessing, if there was any


class Pipeline:
    """With `embedding_only`, the solve serves `embedding` and not `cluster`.

    `lists` replace the search. They have at least `n_neighbors` columns, and are left whole.
    """

    def __init__(
        self,
        dataset: Dataset,
        settings: Settings,
        run: Run,
        embedding_only: bool = False,
        lists: Neighbors | None = None,
    ) -> None:
        self.dataset, self.settings, self.run = dataset, settings, run
        self.embedding_only, self._lists = embedding_only, lists
        self.kind = input_kind(dataset, settings)
        check_job(dataset, settings, self.kind)
        for note in dataset.notes:
            run.note(note)
        for message in idle_parameters(dataset, settings):
            run.warn(message)
        run.record(n_rows=dataset.n_rows)
        self._sample: Sample | None = None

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

    def sample(self) -> Sample:
        """Of an input of features. A run that began at a later checkpoint reads them now."""
        if self._sample is None:
            self._features()
        assert self._sample is not None
        return self._sample

    def _key(self, names: Sequence[str]) -> dict[str, Any]:
        key = {name: repr(getattr(self.settings, name)) for name in names}
        if self._lists is not None:  # a wider search finds other neighbours than a run's own
            key["lists"] = "given"
        return key | {"landmarks": self.settings.eigen_solver == "nystrom"}

    @property
    def searches(self) -> bool:
        """Whether the graph comes from a neighbour search."""
        few = self.dataset.n_rows <= self.settings.n_landmarks  # each row is a landmark
        exact = self.settings.eigen_solver != "nystrom" or few
        return self.kind == "features" and self.settings.affinity in NEIGHBOR_AFFINITIES and exact

    def _prepared(self) -> tuple[Source, Any]:
        """What the graph is built from, and the transform that makes it from new rows."""
        dataset, settings, run = self.dataset, self.settings, self.run
        if not needs_preparing(dataset, settings):
            return dataset.values, None
        if self.kind != "features":
            from specclust_dask.graph.fusion import fuse_views

            fuse = partial(fuse_views, dataset, settings, run, lambda v: prepare(v, settings, run))
            return run.stage("preprocess", self._key(_GRAPH), fuse), None
        compute = partial(prepare, dataset, settings, run)
        return run.stage("preprocess", self._key(_PREPROCESS), compute)

    def _features(self) -> Features:
        def read() -> Features:
            settings, (source, transform) = self.settings, self._prepared()
            is_kernel = settings.affinity not in NEIGHBOR_AFFINITIES
            features = read_features(
                source,
                self.run.executor,
                settings.metric,
                settings.block_rows,
                Frame.identity(source.shape[1]) if needs_raw_values(settings) else None,
                settings.n_landmarks if is_kernel else 0,
            )
            n_kept = count_kept_rows(features.n_columns)
            rows = sample_rows(self.dataset.n_rows, n_kept, settings.random_state, "model")
            points = take(features.points, features.bounds, rows)
            self._sample = Sample(rows, points, features.frame, transform)
            check_distinct(features.count_distinct(), settings)
            return features

        return self.run.stage("read", {}, read, save=False)

    def neighbors(self) -> Neighbors:
        def search() -> Neighbors:
            return find_neighbors(self._features(), self.settings, self.run)

        return self.run.stage("neighbors", self._key(_NEIGHBORS), search)

    def _build_graph(self) -> Graph:
        if self.kind != "features":
            from specclust_dask.graph.given import given_graph

            return given_graph(self._prepared()[0], self.kind, self.settings, self.run)
        if self._lists is not None:
            return neighbor_graph(self._lists, self.settings)
        if self.searches:
            return neighbor_graph(self.neighbors(), self.settings, consume=True)
        if self.settings.affinity in NEIGHBOR_AFFINITIES:
            from specclust_dask.graph.landmarks import landmark_graph

            return landmark_graph(self._features(), self.settings)
        from specclust_dask.graph.kernel_graph import kernel_graph

        return kernel_graph(self._features(), self.settings, self.run)

    @cached_property
    def graph(self) -> Graph:
        def compute() -> Graph:
            graph = self._build_graph()
            components = graph.components()
            self.run.record(
                n_distinct_rows=graph.n_nodes,
                mean_degree=graph.mean_degree,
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

        # Eigenvectors of landmarks take longer to write than to compute again.
        is_dear = self.settings.eigen_solver != "nystrom" or self.kind != "features"
        return self.run.stage("eigen", self._key(_EIGEN), compute, save=is_dear)

    @cached_property
    def _laplacian(self) -> Laplacian:
        extras = self._solution.regularization.extras
        return make_laplacian(self.graph, extras, self.settings.laplacian)

    @property
    def labeller(self) -> Labeller:
        solution = self._solution
        return Labeller(self._laplacian, solution.pairs, solution.regularization, self.settings)

    @cached_property
    def _result(self) -> Result:
        result = self.run.stage("labels", self._key(_LABELS), self._label)
        return replace(result, diagnostics=diagnostics_of(self.run))

    def _label(self) -> Result:
        labeller, settings, graph = self.labeller, self.settings, self.graph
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
