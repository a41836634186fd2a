"""What can be known to be wrong with a job before any work is done."""

from typing import Literal

from specclust_dask.errors import InputError
from specclust_dask.inputs.dataset import Dataset
from specclust_dask.settings import Settings, needs_raw_values

Kind = Literal["features", "similarities", "distances", "connectivity"]
_KINDS: dict[str, Kind] = {
    "precomputed": "similarities",
    "precomputed_distances": "distances",
    "precomputed_nearest_neighbors": "connectivity",
}
# Parameters that only some affinities have.
_USERS = {
    "gamma": ("rbf", "laplacian", "polynomial", "poly", "sigmoid", "chi2"),
    "beta": ("exponential",),
    "degree": ("polynomial", "poly"),
    "coef0": ("polynomial", "poly", "sigmoid"),
}
NO_MODEL = "a fused network has no model for new patients; use fusion='auto'"


def input_kind(dataset: Dataset, settings: Settings) -> Kind:
    """What the values are to the graph stage: as `affinity` says, else as the file does."""
    if dataset.kind == "views":
        from specclust_dask.graph.fusion import joins_features

        return "features" if joins_features(dataset, settings) else "similarities"
    named = _KINDS.get(settings.affinity) if isinstance(settings.affinity, str) else None
    if dataset.kind not in ("graph", "distances"):
        return named or "features"
    marked: Kind = "similarities" if dataset.kind == "graph" else "distances"
    if settings.affinity == "self_tuning" or named == marked:
        return marked
    if (marked, named) == ("distances", "connectivity"):
        return "connectivity"
    raise InputError(
        f"the input holds {marked}, to which affinity={settings.affinity!r} does not apply"
    )


def has_model(dataset: Dataset, kind: Kind) -> bool:
    return dataset.kind != "views" or kind == "features"


def check_job(dataset: Dataset, settings: Settings, kind: Kind) -> None:
    n_rows = dataset.n_rows
    if n_rows < 2:
        raise InputError(f"clustering needs at least 2 rows, but the input has {n_rows} sample(s)")
    if kind != "features" and dataset.kind != "views":
        shape = getattr(dataset.values, "shape", ())
        if shape != (n_rows, n_rows):
            raise InputError(f"affinity={settings.affinity!r} needs a square matrix, not {shape}")
    for name in ("n_clusters", "n_components"):
        count = getattr(settings, name)
        if isinstance(count, int) and count > n_rows:
            raise InputError(f"{name}={count} is more than the {n_rows} rows of the input")
    measures = dataset.kind == "views" or (kind == "features" and not needs_raw_values(settings))
    if settings.metric != "euclidean" and not measures:
        raise InputError(f"metric does not apply to affinity={settings.affinity!r}")
    if not isinstance(settings.assign_labels, str):
        from specclust_dask.assign.external import check_row_limit

        check_row_limit(settings.assign_labels, n_rows)


def idle_parameters(dataset: Dataset, settings: Settings) -> list[str]:
    """A warning for each parameter that was set, although this job has no use for it."""
    affinity = f"with affinity={settings.affinity!r}"
    idle = {name: affinity for name, users in _USERS.items() if settings.affinity not in users}
    if settings.n_clusters != "auto":
        idle["max_clusters"] = "unless n_clusters='auto'"
    if settings.assign_labels not in ("auto", "kmeans"):
        idle["n_init"] = f"with assign_labels={settings.assign_labels!r}"
    if dataset.kind != "views":
        idle["fusion"] = "on a single input"
    defaults = Settings()
    changed = (name for name in idle if getattr(settings, name) != getattr(defaults, name))
    return [f"{name} has no effect {idle[name]}." for name in changed]


def check_distinct(n_distinct: int, settings: Settings) -> None:
    count = settings.n_clusters
    if n_distinct == 1:
        raise InputError("the input has only 1 distinct row, so there is nothing to cluster")
    if isinstance(count, int) and n_distinct < count:
        raise InputError(
            f"the input has only {n_distinct} distinct rows, fewer than n_clusters={count}"
        )
