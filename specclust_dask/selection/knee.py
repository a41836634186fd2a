"""The number of clusters, from the cost of each further split."""

from dataclasses import dataclass

import numpy as np

from specclust_dask.assign.ladder import Ladder
from specclust_dask.selection.spectrum import eigengaps

_FEWEST_CLUSTER_ROWS = 10
_PLAIN_EXCESS = 2.3
_MOST_PENALTY = 5.0
_PEAK_HEIGHT = 0.3
_CLEAR_GAP = 0.04


@dataclass(frozen=True)
class Choice:
    """`scores[k - 1]` rates k clusters. An `evidence` of 1 or more is clear structure."""

    scores: np.ndarray
    evidence: float

    @property
    def clear(self) -> bool:
        return self.evidence >= 1

    @property
    def ranking(self) -> list[int]:
        """Numbers of clusters, the best first. One cluster leads if no structure is clear."""
        scores = self.scores[1:]
        padded = np.r_[-np.inf, scores, np.inf]
        # A peak is another level of structure; its neighbours only add or drop one split.
        peaks = scores >= np.maximum(padded[:-2], padded[2:]) + _PEAK_HEIGHT
        peaks |= scores == scores.max(initial=-np.inf)
        several = (np.lexsort((-scores, ~peaks)) + 2).tolist()
        return several if self.clear else [1, *several]


def choose_by_split_costs(ladder: Ladder, max_clusters: int) -> Choice:
    """Finds the knee, where split costs stop rising faster than they do in a featureless cloud."""
    reach = min(len(ladder.split_costs), max_clusters)
    if ladder.n_components > reach:  # no split within an island is in reach
        count = min(ladder.n_components, max_clusters)
        return Choice(np.arange(float(count)), float(count > 1))
    seen = slice(min(reach, max(2, ladder.count_trusted(_FEWEST_CLUSTER_ROWS))))
    excess = _excess(ladder.split_costs[seen], ladder.null_slopes[seen], ladder.n_nodes)
    # A wide gap between lineages must not hide plain structure within them.
    scores = ladder.knee_scores[seen] - np.clip(excess - _PLAIN_EXCESS, 0, _MOST_PENALTY)
    return Choice(scores, float(excess.max()))


def choose_by_eigengap(eigenvalues: np.ndarray, residuals: np.ndarray, max_clusters: int) -> Choice:
    """For networks. A random one has a single leading eigenvalue, then a crowd of noise."""
    values = eigenvalues[: max_clusters + 1]
    gaps = eigengaps(values)
    # Spare eigenvalues need not have converged, and may be too high by their residuals.
    if len(residuals):  # landmarks have none
        gaps[1:] = np.maximum(gaps[1:] - residuals[2 : len(values)], 0)
    relative = gaps / np.maximum(np.abs(1 - values[1:]), 1e-3)
    later_gap = float(relative[1:].max(initial=0)) / _CLEAR_GAP
    close_second = _CLEAR_GAP / max(float(relative[0]), 1e-3)
    return Choice(gaps, max(later_gap, close_second))


def _excess(costs: np.ndarray, null_slopes: np.ndarray, n_nodes: int) -> np.ndarray:
    """How far each split undercuts the power law through a later one.

    The unit is the most that chance gives in featureless clouds, which is more for cuts of few
    edges.
    """
    counts = np.arange(1.0, len(costs) + 1)
    expected = np.minimum(null_slopes, 1.1)[:, None] * np.log(counts[:, None] / counts)
    chance = np.sqrt(0.15 + 4 * counts / (costs * n_nodes))
    return np.tril((np.log(costs[:, None] / costs) - expected) / chance[:, None]).max(axis=0)
