"""Several numbers of clusters side by side, from one graph and one eigensolve."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from specclust_dask.assign.kmeans import seed_centres
from specclust_dask.assign.merging import Labeller
from specclust_dask.assign.pieces import directions
from specclust_dask.blocks.random import generator
from specclust_dask.blocks.reduce import sample_rows, take
from specclust_dask.neighbors.brute import lloyd, nearest_centre
from specclust_dask.runtime.tasks import Blocks
from specclust_dask.selection.agreement import cross_table, rand_of_table
from specclust_dask.selection.count import evidence_for, weigh_counts
from specclust_dask.selection.spectrum import rotation_cost

_RESAMPLES = 5
_KEPT_SHARE = 0.7
_SAMPLE_ROWS = 4000
_STARTS, _ROUNDS = 3, 10

LabelWith = Callable[[int, int], Blocks]


def compare_counts(
    labeller: Labeller, counts: Sequence[int], label_with: LabelWith | None = None
) -> tuple[list[dict[str, Any]], dict[int, Blocks]]:
    """A row of evidence for each count, and its labels per node.

    `label_with(count, seed)` replaces the default labelling.
    """
    graph, pairs, seed = labeller.laplacian.graph, labeller.pairs, labeller.settings.random_state
    choice = weigh_counts(labeller, max(counts))
    ranking = [count for count in choice.ranking if count in counts]
    rows = sample_rows(graph.n_nodes, _SAMPLE_ROWS, seed, "compare")
    sample = take(pairs.vectors, graph.bounds, rows).get()
    labels = {k: label_with(k, seed) if label_with else labeller.labels(k) for k in counts}
    if label_with or labeller.is_network:
        stabilities = [_kmeans_stability(directions(sample[:, :k]), k, seed) for k in counts]
    else:
        stabilities = _merging_stability(labeller, counts)
    table = [
        evidence_for(count, choice, pairs.values)
        | {
            "rotation_cost": rotation_cost(sample[:, :count]),
            "stability": stability,
            "rank": ranking.index(count) + 1 if count in ranking else None,
            "clear_structure": choice.clear,
        }
        for count, stability in zip(counts, stabilities, strict=True)
    ]
    return table, labels


def _merging_stability(labeller: Labeller, counts: Sequence[int]) -> list[float]:
    """Agreement with the labels that random parts of the graph give to every node."""
    groups = [labeller.ladder.groups(count) for count in counts]
    agreements = np.empty((_RESAMPLES, len(counts)))
    seeds = generator(labeller.settings.random_state, "resamples").integers(2**32, size=_RESAMPLES)
    for draw, seed in enumerate(seeds):
        settings = replace(labeller.settings, random_state=seed)
        other = replace(labeller, settings=settings, kept_share=_KEPT_SHARE)
        ours, theirs, nodes = cross_table(labeller.pieces.of_nodes, other.pieces.of_nodes)
        agreements[draw] = [
            rand_of_table(own[ours], other.ladder.groups(count)[theirs], nodes)
            for count, own in zip(counts, groups, strict=True)
        ]
    return agreements.mean(axis=0).tolist()


def _kmeans_stability(points: np.ndarray, count: int, seed: int) -> float:
    """Agreement between the k-means labels that random parts of the points give to all."""
    rng = generator(seed, "resamples", count)
    labellings = []
    for _ in range(_RESAMPLES):
        part = points[rng.permutation(len(points))[: max(count, int(_KEPT_SHARE * len(points)))]]
        fits = (lloyd(part, seed_centres(part, count, rng), _ROUNDS) for _ in range(_STARTS))
        centres = min(fits, key=lambda centres: nearest_centre(part, centres)[1].sum())
        labellings.append(nearest_centre(points, centres)[0])
    ones = np.ones(len(points))
    return float(np.mean([rand_of_table(*pair, ones) for pair in combinations(labellings, 2)]))
