"""The scikit-learn estimators. docs/parameters.md describes their parameters."""

import os
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from specclust_dask.blocks.collect import collect, fetch
from specclust_dask.calls import make_settings, perform
from specclust_dask.checks import NO_MODEL, has_model
from specclust_dask.errors import InputError
from specclust_dask.graph.base import Graph
from specclust_dask.inputs.dataset import Dataset
from specclust_dask.inputs.open import open_input
from specclust_dask.outputs.model import load_model, save_model
from specclust_dask.outputs.result import diagnostics_of
from specclust_dask.pipeline import Pipeline
from specclust_dask.prediction import make_model, predict
from specclust_dask.runtime.run import Run
from specclust_dask.settings import PRECOMPUTED_AFFINITIES, Settings


# Without the opt-out, scikit-learn would wrap `transform` and could collect Dask arrays.
class _Spectral(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    affinity: Any
    scratch: str | None
    embedding_: Any

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fits to NumPy, pandas, SciPy sparse, Dask, Zarr or AnnData input, a path, or views."""
        parameters = self.get_params(deep=False)
        del parameters["scratch"]
        settings = self._settings(parameters)
        dataset = open_input(X, affinity=settings.affinity)
        fitted = perform(dataset, lambda run: self._fit(dataset, settings, run), self.scratch)
        for name in ("_graph", "_affinity", "_model", "n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        self.__dict__.update(fitted)
        if dataset.kind == "table" and hasattr(X, "columns"):
            validate_data(self, X, skip_check_array=True)
        elif dataset.kind != "views":
            self.n_features_in_ = dataset.values.shape[1]
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return self.fit(X).embedding_

    def transform(self, X: Any) -> Any:
        """The embedding of new rows, by Nyström extension."""
        return self._extend(X, "embedding")

    @property
    def affinity_matrix_(self) -> Any:
        """The graph in input order: CSR, or a Dask array of CSR blocks. Built on first use."""
        if "_graph" in self.__dict__:
            self._affinity = _export(*self.__dict__.pop("_graph"))
        if "_affinity" not in self.__dict__:
            raise AttributeError("affinity_matrix_ exists only after fit")
        return self._affinity

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes what new rows need to a file that only its owner can read."""
        save_model(self._fitted_model(), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """An estimator that takes new rows, from `save` or `specclust run --save-model`."""
        model = load_model(path)
        if (model.labels is None) == issubclass(cls, ClusterMixin):
            raise InputError(f"{path} was not saved by {cls.__name__}")
        names = set(cls._get_param_names())
        estimator = cls(**{k: v for k, v in vars(model.settings).items() if k in names})
        estimator.__dict__.update(_model=model, eigenvalues_=model.eigenvalues)
        return estimator

    def __getstate__(self) -> dict[str, Any]:
        hasattr(self, "affinity_matrix_")  # builds it, for handles on tasks cannot be pickled
        return super().__getstate__()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.affinity in PRECOMPUTED_AFFINITIES
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _settings(self, parameters: dict[str, Any]) -> Settings:
        return make_settings(**parameters)

    def _fit(self, dataset: Dataset, settings: Settings, run: Run) -> dict[str, Any]:
        raise NotImplementedError

    def _fitted_model(self) -> Any:
        check_is_fitted(self)
        if "_model" not in self.__dict__:
            raise InputError(NO_MODEL)
        return self.__dict__["_model"]

    def _extend(self, X: Any, part: str) -> Any:
        model = self._fitted_model()
        dataset = open_input(X, affinity=model.settings.affinity)
        if dataset.kind == "features":
            found = dataset.values.shape[1]
            if found != getattr(self, "n_features_in_", found):
                raise InputError(
                    f"X has {found} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input"
                )

        def work(run: Run) -> Any:
            result = predict(model, dataset, run)
            return collect(getattr(result, part), result.bounds, not dataset.in_memory)

        return perform(dataset, work, self.scratch)


def _export(graph: Graph, lazy: bool) -> Any:
    bounds = graph.order.input_bounds
    return collect(graph.export().blocks(graph.degrees.executor, bounds), bounds, lazy)


def _shared_attributes(job: Pipeline) -> dict[str, Any]:
    lazy, graph = not job.dataset.in_memory, job.graph
    fitted: dict[str, Any] = {"_model": make_model(job)} if has_model(job.dataset, job.kind) else {}
    if not lazy and job.run.executor.client is not None:
        graph = fetch(graph)  # results in memory must outlive the cluster
    fitted["_graph"] = graph, lazy
    diagnostics = diagnostics_of(job.run)
    return fitted | {
        "diagnostics_": diagnostics,
        "n_connected_components_": diagnostics["n_connected_components"],
        "component_sizes_": np.array(diagnostics["component_sizes"]),
        "n_iter_": max(diagnostics["iterations"], 1),
    }


class SpectralClustering(ClusterMixin, _Spectral, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Spectral clustering on the active Dask client, or else on Dask's threads.

    Input in memory gives NumPy results; Dask or Zarr input gives Dask arrays.

    Attributes
    ----------
    labels_, confidence_
        Per row: its cluster, numbered by falling size, and how surely it belongs, from 0 to 1.
    embedding_, eigenvalues_
        The first eigenpairs of the Laplacian, ascending, the zero included.
    n_clusters_, conductance_
        The number of clusters, and for each the weight leaving it over the sum of its degrees.
    affinity_matrix_, n_connected_components_, component_sizes_
        The graph before any regularization, and the rows in its largest hundred components.
    diagnostics_
        Recall, convergence, the evidence for k, notes, warnings and stage times.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, _ = make_moons(300, noise=0.05, random_state=0)
    >>> SpectralClustering(n_clusters=2).fit(X).diagnostics_["cluster_sizes"]
    [150, 150]
    """

    def __init__(
        self,
        n_clusters: int | str = 8,
        *,
        max_clusters: int = 50,
        n_components: int | None = None,
        affinity: Any = "self_tuning",
        n_neighbors: int = 15,
        metric: str = "euclidean",
        recall: float = 0.9,
        scale_neighbor: int = 7,
        gamma: float | None = None,
        beta: float = 1.0,
        degree: float = 3,
        coef0: float = 1.0,
        laplacian: str = "symmetric",
        regularization: float | str = "auto",
        eigen_solver: str = "auto",
        eigen_tol: float = 0.005,
        max_iter: int = 200,
        n_landmarks: int = 1000,
        assign_labels: Any = "auto",
        n_init: int = 10,
        preprocess: str = "auto",
        fusion: str = "auto",
        block_rows: int | None = None,
        random_state: Any = 0,
        scratch: str | None = None,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def predict(self, X: Any) -> Any:
        """The cluster of each new row."""
        return self._extend(X, "labels")

    def _fit(self, dataset: Dataset, settings: Settings, run: Run) -> dict[str, Any]:
        job, lazy = Pipeline(dataset, settings, run), not dataset.in_memory
        result = job.cluster()
        return _shared_attributes(job) | {
            "labels_": collect(result.labels, result.bounds, lazy),
            "confidence_": collect(result.confidence, result.bounds, lazy),
            "embedding_": collect(result.embedding, result.bounds, lazy),
            "eigenvalues_": result.eigenvalues,
            "n_clusters_": result.n_clusters,
            "conductance_": np.array(result.diagnostics["conductance"]),
        }


class SpectralEmbedding(_Spectral, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Laplacian eigenmaps: the first eigenvectors, scaled by D^-1/2, without the constant one.

    Attributes
    ----------
    embedding_
        `n_components` columns.
    eigenvalues_
        `n_components + 1` values, ascending, the zero included.
    affinity_matrix_, n_connected_components_, component_sizes_, diagnostics_
        As for `SpectralClustering`.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        affinity: Any = "self_tuning",
        n_neighbors: int = 15,
        metric: str = "euclidean",
        recall: float = 0.9,
        scale_neighbor: int = 7,
        gamma: float | None = None,
        beta: float = 1.0,
        degree: float = 3,
        coef0: float = 1.0,
        laplacian: str = "symmetric",
        regularization: float | str = "auto",
        eigen_solver: str = "auto",
        eigen_tol: float = 0.005,
        max_iter: int = 200,
        n_landmarks: int = 1000,
        preprocess: str = "auto",
        fusion: str = "auto",
        block_rows: int | None = None,
        random_state: Any = 0,
        scratch: str | None = None,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def _settings(self, parameters: dict[str, Any]) -> Settings:
        # Islands and bandwidths are judged as for as many clusters as there are eigenvectors.
        count = make_settings(n_components=parameters["n_components"]).n_components
        if count is None:
            raise InputError("n_components must be a whole number, not None")
        return make_settings(**parameters, n_clusters=count + 1)

    def _fit(self, dataset: Dataset, settings: Settings, run: Run) -> dict[str, Any]:
        job = Pipeline(dataset, settings, run, embedding_only=True)
        embedding = collect(*job.embedding, lazy=not dataset.in_memory)
        values = job.eigenvalues[: embedding.shape[1] + 1]
        return _shared_attributes(job) | {"embedding_": embedding, "eigenvalues_": values}
