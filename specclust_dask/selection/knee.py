"""The number of clusters, from the cost of each further split."""

from dataclasses import dataclass

import numpy as np

from specclust_dask.assign.ladder import Ladder
from specclust_dask.selection.spectrum import eigengaps

_FEWEST_CLUSTER_ROWS = 10
_CLEAR_EXCESS = 1.45  # few featureless clouds reach it
_CLEAR_GAP = 0.04


@dataclass(frozen=True)
class Choice:
    """`scores[k - 1]` rates k clusters. `evidence` is for there being any structure at all: 1 is clear."""

    scores: np.ndarray
    evidence: float

    @property
    def clear(self) -> bool:
        return self.evidence >= 1

    @property
    def ranking(self) -> list[int]:
        """Numbers of clusters, the best first. One cluster leads if no structure is clear."""
        several = (np.argsort(-self.scores[1:], kind="stable") + 2).tolist()
        return several if self.clear else [1, *several]


def choose_by_split_costs(ladder: Ladder, max_clusters: int) -> Choice:
    """Finds the knee, where split costs stop rising faster than they do in a featureless cloud."""
    reach = min(len(ladder.split_costs), max_clusters)
    if ladder.n_components > reach:  # no split within an island is in reach
        count = min(ladder.n_components, max_clusters)
        return Choice(np.arange(float(count)), float(count > 1))
    seen = slice(min(reach, max(2, ladder.count_trusted(_FEWEST_CLUSTER_ROWS))))
    excess = _excess(ladder.split_costs[seen], ladder.null_slopes[seen], ladder.n_nodes)
    return Choice(ladder.knee_scores[seen], excess / _CLEAR_EXCESS)


def choose_by_eigengap(eigenvalues: np.ndarray, max_clusters: int) -> Choice:
    """For regularized networks, whose noise eigenvalues lie close together."""
    values = eigenvalues[: max_clusters + 1]
    gaps = eigengaps(values)
    relative = gaps / np.maximum(np.abs(1 - values[1:]), 1e-3)
    return Choice(gaps, float(relative[1:].max(initial=0)) / _CLEAR_GAP)


def _excess(costs: np.ndarray, null_slopes: np.ndarray, n_nodes: int) -> float:
    """The most that a split undercuts the power law through a later one, in units of its noise."""
    counts = np.arange(1.0, len(costs) + 1)
    later, earlier = np.tril_indices(len(costs), -1)
    expected = np.minimum(null_slopes[later], 1) * np.log(counts[later] / counts[earlier])
    noise = np.sqrt(0.1 + counts / (costs * n_nodes))  # cuts of few edges vary most
    excess = (np.log(costs[later] / costs[earlier]) - expected) / noise[later]
    return float(excess.max(initial=0))
