"""The parameters of a clustering: one definition for estimators, flags and job files."""

import difflib
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from specclust_dask.errors import InputError

NEIGHBOR_AFFINITIES = ("self_tuning", "nearest_neighbors", "local_scaling")
KERNEL_AFFINITIES = (
    "rbf",
    "exponential",
    "laplacian",
    "polynomial",
    "poly",
    "sigmoid",
    "linear",
    "cosine",
    "chi2",
)
PRECOMPUTED_AFFINITIES = (
    "precomputed",
    "precomputed_distances",
    "precomputed_nearest_neighbors",
)
MAX_CLUSTERS = 1000
MAX_NEIGHBORS = 1000


@dataclass(frozen=True)
class Rule:
    """The values a parameter takes: some words, a range of numbers, None or an object."""

    help: str
    words: tuple[str, ...] = ()
    number: type[int] | type[float] | None = None
    low: float = -math.inf
    high: float = math.inf
    optional: bool = False
    objects: Callable[[Any], bool] | None = None

    def allows(self, value: Any) -> bool:
        if value is None:
            return self.optional
        if isinstance(value, str):
            return value in self.words
        if isinstance(value, Real):
            kind = Integral if self.number is int else Real
            right_kind = self.number and isinstance(value, kind) and not isinstance(value, bool)
            return bool(
                right_kind and math.isfinite(value) and self.low <= float(value) <= self.high
            )
        return self.objects is not None and self.objects(value)

    def describe(self) -> str:
        options = [repr(word) for word in self.words]
        if self.number:
            noun = "a whole number" if self.number is int else "a number"
            if self.high < math.inf:
                noun += f" from {self.low:.10g} to {self.high:.10g}"
            elif self.low > -math.inf:
                noun += f" of at least {self.low:.10g}"
            options.insert(0, noun)
        return " or ".join(options)


def suggest(word: str, options: Iterable[str]) -> str:
    """The end of an error message that names the option nearest to a misspelt word."""
    close = difflib.get_close_matches(word, list(options), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def _parameter(default: Any, help: str, *words: str, **rule: Any) -> Any:
    return field(
        default=default, metadata={"rule": Rule(help, words, optional=default is None, **rule)}
    )


def _is_clusterer(value: Any) -> bool:
    return hasattr(value, "fit") and hasattr(value, "get_params")


@dataclass(frozen=True)
class Settings:
    """Checked parameters. docs/parameters.md describes each."""

    n_clusters: int | str = _parameter(
        8, "Number of clusters.", "auto", number=int, low=1, high=MAX_CLUSTERS
    )
    max_clusters: int = _parameter(
        50, "Most clusters that 'auto' considers.", number=int, low=2, high=MAX_CLUSTERS
    )
    n_components: int | None = _parameter(
        None,
        "Eigenvectors in the embedding; by default one per cluster.",
        number=int,
        low=1,
        high=MAX_CLUSTERS,
    )
    affinity: Any = _parameter(
        "self_tuning",
        "How similarities are found, or what kind of matrix the input is.",
        *NEIGHBOR_AFFINITIES,
        *KERNEL_AFFINITIES,
        *PRECOMPUTED_AFFINITIES,
        objects=callable,
    )
    n_neighbors: int = _parameter(
        15, "Neighbours of each row.", number=int, low=1, high=MAX_NEIGHBORS
    )
    metric: str = _parameter("euclidean", "Distance between rows.", "euclidean", "cosine")
    recall: float = _parameter(
        0.9, "Least share of the true neighbours to find.", number=float, low=0.1, high=1
    )
    scale_neighbor: int = _parameter(
        7, "The neighbour whose distance is a row's scale.", number=int, low=1, high=MAX_NEIGHBORS
    )
    gamma: float | None = _parameter(
        None, "Kernel coefficient; searched for 'rbf' if not given.", number=float, low=1e-300
    )
    beta: float = _parameter(1.0, "Steepness of 'exponential'.", number=float, low=1e-300)
    degree: float = _parameter(3, "Degree of 'polynomial'.", number=float, low=0)
    coef0: float = _parameter(1.0, "Constant of 'polynomial' and 'sigmoid'.", number=float)
    laplacian: str = _parameter(
        "symmetric", "Kind of Laplacian.", "symmetric", "random_walk", "unnormalized"
    )
    regularization: float | str = _parameter(
        "auto", "Multiple of the mean degree added to each degree.", "auto", number=float, low=0
    )
    eigen_solver: str = _parameter(
        "auto", "'nystrom' uses landmarks only.", "auto", "randomized", "nystrom"
    )
    eigen_tol: float = _parameter(
        0.005, "Relative error allowed in an eigenvalue.", number=float, low=1e-6, high=1
    )
    max_iter: int = _parameter(200, "Most rounds of the eigensolver.", number=int, low=1)
    n_landmarks: int = _parameter(
        1000, "Landmarks of a Nyström approximation.", number=int, low=2, high=10_000
    )
    assign_labels: Any = _parameter(
        "auto",
        "How the embedding becomes labels.",
        "auto",
        "kmeans",
        "discretize",
        "cluster_qr",
        objects=_is_clusterer,
    )
    n_init: int = _parameter(10, "Starts of k-means.", number=int, low=1, high=1000)
    preprocess: str = _parameter(
        "auto", "'auto' prepares counts and tables; 'none' takes values as given.", "auto", "none"
    )
    fusion: str = _parameter(
        "auto", "How several views of the same rows are fused.", "auto", "snf", "sparse_snf"
    )
    block_rows: int | None = _parameter(
        None, "Rows in a block; by default from the shape of the data.", number=int, low=16
    )
    random_state: int = _parameter(0, "Seed.", number=int, low=0, high=2**32 - 1)

    def __post_init__(self) -> None:
        for name, rule in RULES.items():
            value = getattr(self, name)
            if not rule.allows(value):
                hint = suggest(value, rule.words) if isinstance(value, str) else ""
                raise InputError(f"{name} must be {rule.describe()}, not {value!r}{hint}")
            if rule.number and isinstance(value, Real):
                object.__setattr__(self, name, rule.number(value))  # type: ignore[call-overload]


RULES: dict[str, Rule] = {item.name: item.metadata["rule"] for item in fields(Settings)}


def needs_raw_values(settings: Settings) -> bool:
    """Whether the affinity depends on more than Euclidean or cosine distances."""
    return settings.affinity not in (*NEIGHBOR_AFFINITIES, "rbf", "exponential")
