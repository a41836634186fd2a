"""The public functions. Each takes the inputs and parameters that the estimators do."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from specclust_dask.blocks.collect import collect
from specclust_dask.calls import make_settings, perform
from specclust_dask.errors import InputError
from specclust_dask.inputs.open import open_input
from specclust_dask.neighbors.search import neighbor_lists
from specclust_dask.preprocess.prepare import prepare
from specclust_dask.runtime.run import Run


def kneighbors(
    X: Any,
    n_neighbors: int = 15,
    *,
    metric: str = "euclidean",
    recall: float = 0.9,
    preprocess: str = "none",
    block_rows: int | None = None,
    random_state: Any = 0,
) -> tuple[Any, Any]:
    """Distances, ascending, and row numbers of each row's nearest other rows, in input order.

    The search is exact up to 20,000 rows, or with `recall=1`.

    >>> kneighbors([[0.0], [1.0], [3.0]], 1)[1].ravel().tolist()
    [1, 0, 1]
    """
    settings = make_settings(**{name: value for name, value in locals().items() if name != "X"})
    dataset = open_input(X)
    if n_neighbors >= dataset.n_rows:
        raise InputError(f"n_neighbors={n_neighbors} needs more than {dataset.n_rows} rows")

    def work(run: Run) -> tuple[Any, Any]:
        def search() -> Any:
            return neighbor_lists(prepare(dataset, settings, run)[0], settings, run)

        lists, bounds = run.stage("neighbors", {}, search, save=False)
        distances, rows = (collect(side, bounds, not dataset.in_memory) for side in lists.unzip(2))
        return distances, rows

    return perform(dataset, work)


@dataclass
class Comparison:
    table: Any  # a DataFrame of evidence, indexed by k
    labels: dict[int, Any]


def choose_k(X: Any, counts: Iterable[int] = range(2, 21), **parameters: Any) -> Comparison:
    """Evidence and labels for each number of clusters, from one graph and one eigensolve."""
    import pandas as pd

    from specclust_dask.comparisons import compare_k

    scratch = parameters.pop("scratch", None)
    settings, counts = make_settings(n_clusters="auto", **parameters), list(counts)
    dataset = open_input(X, affinity=settings.affinity)

    def work(run: Run) -> Comparison:
        table, labels, bounds = compare_k(dataset, settings, run, counts)
        arrays = {k: collect(blocks, bounds, not dataset.in_memory) for k, blocks in labels.items()}
        return Comparison(pd.DataFrame(table).set_index("k"), arrays)

    return perform(dataset, work, scratch)


def sweep_neighbors(
    X: Any,
    n_neighbors: Iterable[int] = (5, 10, 15, 30, 50),
    *,
    n_clusters: int | str,
    **parameters: Any,
) -> Any:
    """A DataFrame of components, and of agreement (ARI) with the row above, from one search."""
    import pandas as pd

    from specclust_dask.comparisons import compare_neighbors

    scratch = parameters.pop("scratch", None)
    settings, values = make_settings(n_clusters=n_clusters, **parameters), list(n_neighbors)
    dataset = open_input(X, affinity=settings.affinity)
    table = perform(dataset, lambda run: compare_neighbors(dataset, settings, run, values), scratch)
    return pd.DataFrame(table).set_index("n_neighbors")
