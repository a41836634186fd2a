"""The number of clusters, from the cost of each further split."""

from dataclasses import dataclass

import numpy as np

from specclust_dask.assign.ladder import Ladder

_FEWEST_CLUSTER_ROWS = 10
_SLOPE = 1.4
_SLOPE_PER_NULL = 0.5
_JUMP_WEIGHT = 0.3
_WIDEST_JUMP = 33.0
CLEAR_EVIDENCE = 1.45


@dataclass(frozen=True)
class Choice:
    """`scores[k - 1]` rates k clusters. `evidence` is for there being any structure at all."""

    scores: np.ndarray
    evidence: float

    @property
    def clear(self) -> bool:
        return self.evidence >= CLEAR_EVIDENCE

    @property
    def ranking(self) -> list[int]:
        """Numbers of clusters, the best first. One cluster leads if no structure is clear."""
        several = (np.argsort(-self.scores[1:], kind="stable") + 2).tolist()
        return several if self.clear else [1, *several]


def choose_count(ladder: Ladder, max_clusters: int) -> Choice:
    """Finds the knee, where split costs stop rising faster than they do in a featureless cloud."""
    costs = ladder.split_costs[:max_clusters]
    counts = np.arange(1.0, len(costs) + 1)
    if ladder.n_components > 1 and len(costs) < 2:
        return Choice(np.zeros(2), np.inf)
    if not len(costs):
        return Choice(np.zeros(1), 0.0)
    trusted = slice(max(2, len(ladder.trusted_costs(_FEWEST_CLUSTER_ROWS))))
    null_slopes = _null_slopes(costs, counts, ladder.n_nodes)
    slope = _SLOPE + _SLOPE_PER_NULL * np.median(null_slopes[trusted])
    jumps = np.minimum(np.r_[1, costs[1:] / costs[:-1]], _WIDEST_JUMP)
    scores = np.log(costs) - slope * np.log(counts + 1) + _JUMP_WEIGHT * np.log(jumps)
    evidence = _evidence(costs[trusted], null_slopes[trusted], ladder.n_nodes)
    if ladder.n_components > max_clusters:
        scores, evidence = counts, np.inf
    return Choice(scores[trusted], evidence)


def _null_slopes(costs: np.ndarray, counts: np.ndarray, n_nodes: int) -> np.ndarray:
    """How steeply each cost would grow with k in a featureless cloud, on logarithmic axes.

    There, costs follow a power of k that depends on the dimension, and reach about 1.5 when
    groups are down to five rows.
    """
    return np.clip(np.log(costs / 1.5) / np.log(np.minimum(5 * counts / n_nodes, 0.8)), 0, 1.5)


def _evidence(costs: np.ndarray, null_slopes: np.ndarray, n_nodes: int) -> float:
    """The most that a split undercuts the power law through a later one, in units of its noise."""
    counts = np.arange(1.0, len(costs) + 1)
    later, earlier = np.tril_indices(len(costs), -1)
    expected = np.minimum(null_slopes[later], 1) * np.log(counts[later] / counts[earlier])
    noise = np.sqrt(0.1 + counts / (costs * n_nodes))  # cuts of few edges vary most
    excess = (np.log(costs[later] / costs[earlier]) - expected) / noise[later]
    return float(excess.max(initial=0))
