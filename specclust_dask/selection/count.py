"""n_clusters="auto"."""

from typing import Any

import numpy as np

from specclust_dask.assign.merging import Labeller
from specclust_dask.runtime.run import Run
from specclust_dask.selection.knee import Choice, choose_by_eigengap, choose_by_split_costs
from specclust_dask.selection.spectrum import eigengaps

_RUNNERS_UP = 3


def weigh_counts(labeller: Labeller, max_clusters: int) -> Choice:
    if labeller.is_network:
        return choose_by_eigengap(labeller.pairs.values, labeller.pairs.residuals, max_clusters)
    return choose_by_split_costs(labeller.ladder, max_clusters)


def evidence_for(n_clusters: int, choice: Choice, eigenvalues: np.ndarray) -> dict[str, Any]:
    """One row of the table of evidence. A figure that cannot be had is None."""
    figures = {"score": choice.scores, "eigengap": eigengaps(eigenvalues)}
    return {"k": n_clusters} | {
        name: float(values[n_clusters - 1]) if n_clusters <= len(values) else None
        for name, values in figures.items()
    }


def choose_n_clusters(labeller: Labeller, run: Run) -> int:
    most = labeller.settings.max_clusters
    choice = weigh_counts(labeller, most)
    best, *others = choice.ranking
    counts = range(2, len(choice.scores) + 1)
    run.record(
        k_evidence=[evidence_for(count, choice, labeller.pairs.values) for count in counts],
        clear_structure=choice.clear,
        structure_evidence=choice.evidence,
        runners_up=others[:_RUNNERS_UP],
    )
    if not choice.clear:
        hint = f" To divide it anyway, set n_clusters; {others[0]} scores best." if others else ""
        run.warn(f"The data shows no clear structure, so all rows form one cluster.{hint}")
    else:
        listed = ", ".join(map(str, others[:_RUNNERS_UP]))
        run.note(f"Chose {best} clusters" + (f"; the runners-up are {listed}." if others else "."))
    if best >= 0.9 * most and most > 10:
        run.warn(f"There may be more than {best} clusters; raise max_clusters to find out.")
    return best
