"""Several numbers of clusters side by side, from one graph and one eigensolve."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from specclust_dask.assign.kmeans import seed_centres
from specclust_dask.assign.merging import Labeller
from specclust_dask.assign.pieces import directions, draw_kept
from specclust_dask.blocks.random import generator
from specclust_dask.blocks.reduce import sample_rows, take, total
from specclust_dask.neighbors.brute import lloyd, nearest_centre
from specclust_dask.runtime.tasks import Blocks
from specclust_dask.selection.agreement import cross_table, rand_of_table
from specclust_dask.selection.count import evidence_for, weigh_counts
from specclust_dask.selection.spectrum import rotation_cost

_RESAMPLES = 5
_KEPT_SHARE = 0.7
_FEWEST_RESAMPLED = 20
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
    stabilities: Sequence[float | None]
    if graph.n_nodes < _FEWEST_RESAMPLED:
        stabilities = [None] * len(counts)
    elif label_with or labeller.is_network:
        embeddings = [sample @ _resampled_rotation(labeller, draw) for draw in _draws(seed)]
        stabilities = [_kmeans_stability(embeddings, count, seed) for count in counts]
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


def _draws(seed: int) -> list[int]:
    return generator(seed, "resamples").integers(2**32, size=_RESAMPLES).tolist()


def _merging_stability(labeller: Labeller, counts: Sequence[int]) -> list[float]:
    """Agreement with the labels that random parts of the graph give to every node."""
    groups = [labeller.ladder.groups(count) for count in counts]
    agreements = np.empty((_RESAMPLES, len(counts)))
    for draw, seed in enumerate(_draws(labeller.settings.random_state)):
        settings = replace(labeller.settings, random_state=seed)
        other = replace(labeller, settings=settings, kept_share=_KEPT_SHARE)
        ours, theirs, nodes = cross_table(labeller.pieces.of_nodes, other.pieces.of_nodes)
        agreements[draw] = [
            rand_of_table(own[ours], other.ladder.groups(count)[theirs], nodes)
            for count, own in zip(counts, groups, strict=True)
        ]
    return agreements.mean(axis=0).tolist()


def _resampled_rotation(labeller: Labeller, seed: int) -> np.ndarray:
    """The mixtures of the eigenvectors that best solve a random part of the graph."""
    laplacian, vectors = labeller.laplacian, labeller.pairs.vectors
    masked = vectors.map(_mask, vectors.map(draw_kept, _KEPT_SHARE, seed, vectors.numbers))
    products = laplacian.graph.multiply(masked)
    forms = masked.map(_project, products, laplacian.extras, laplacian.normalized)
    stiffness, mass = total(forms).get()
    sizes, axes = np.linalg.eigh(mass)
    axes = axes / np.sqrt(np.maximum(sizes, 1e-6 * sizes[-1] + 1e-30))
    return axes @ np.linalg.eigh(axes.T @ stiffness @ axes)[1]


def _mask(vectors: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The last column is the mask itself, whose product with the graph is the new degrees."""
    return np.column_stack([vectors * kept[:, None], kept])


def _project(
    masked: np.ndarray, products: np.ndarray, extras: np.ndarray, normalized: bool
) -> tuple[np.ndarray, np.ndarray]:
    vectors = masked[:, :-1].astype(np.float64)
    loaded = vectors * (products[:, -1] + _KEPT_SHARE * extras)[:, None]
    return vectors.T @ (loaded - products[:, :-1]), vectors.T @ (loaded if normalized else vectors)


def _kmeans_stability(embeddings: list[np.ndarray], count: int, seed: int) -> float:
    """Agreement between the k-means labels of the same nodes in each embedding."""
    rng = generator(seed, "resamples", count)
    labellings = []
    for embedding in embeddings:
        points = directions(embedding[:, :count])
        fits = (lloyd(points, seed_centres(points, count, rng), _ROUNDS) for _ in range(_STARTS))
        found = (nearest_centre(points, centres) for centres in fits)
        labellings.append(min(found, key=lambda nearest: nearest[1].sum())[0])
    ones = np.ones(len(points))
    return float(np.mean([rand_of_table(*pair, ones) for pair in combinations(labellings, 2)]))
