"""The default labelling: pieces of the embedding, merged by their cuts in the graph."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from specclust_dask.assign.kmeans import kmeans
from specclust_dask.assign.ladder import Ladder
from specclust_dask.assign.pieces import Pieces, cut_into_pieces, directions, renumber_pieces
from specclust_dask.eigen.pairs import Eigenpairs
from specclust_dask.graph.islands import is_small
from specclust_dask.graph.laplacian import Laplacian
from specclust_dask.graph.regularization import Regularization, planned_clusters
from specclust_dask.runtime.tasks import Blocks
from specclust_dask.settings import NEIGHBOR_AFFINITIES, Settings

_SPARE_VECTORS = 12
_FEWEST_VECTORS = 24
_CLOSE_KNIT = 0.1  # the second eigenvalue, above which no part is loosely attached


def count_vectors(settings: Settings) -> tuple[int, int]:
    """How many eigenpairs must converge, and how many the labelling wants."""
    planned = planned_clusters(settings)
    if settings.assign_labels == "auto":
        return planned, max(planned + _SPARE_VECTORS, _FEWEST_VECTORS)
    # The other methods need an eigenvector for each cluster that may be chosen.
    needed = settings.max_clusters if settings.n_clusters == "auto" else planned
    return needed, needed + 1


@dataclass
class Labeller:
    """Gives labels for any number of clusters from one contraction of the graph."""

    laplacian: Laplacian
    pairs: Eigenpairs
    regularization: Regularization
    settings: Settings
    kept_share: float = 1.0

    @property
    def is_network(self) -> bool:
        """Whether cuts are no guide in a user's graph or a dense kernel's.

        In a regularized network the cheapest cuts snip off trees, and in a close-knit one the
        spare eigenvectors are noise.
        """
        close_knit = self.laplacian.normalized and (self.pairs.values[1:2] > _CLOSE_KNIT).any()
        given = self.laplacian.graph.sketches is None
        if close_knit and (given or self.settings.affinity not in NEIGHBOR_AFFINITIES):
            return True
        return given and self.regularization.amount > 0

    @cached_property
    def pieces(self) -> Pieces:
        return cut_into_pieces(
            self.laplacian,
            self.pairs,
            self.regularization.islands,
            planned_clusters(self.settings),
            self.settings.random_state,
            self.kept_share,
        )

    @cached_property
    def ladder(self) -> Ladder:
        return Ladder(self.pieces.graph)

    def labels(self, n_clusters: int) -> Blocks:
        """A label per node, with exactly `n_clusters` values."""
        graph = self.laplacian.graph
        if n_clusters == 1:
            return graph.degrees.map(np.zeros_like, np.int32)
        if self.is_network or self.ladder.n_pieces < n_clusters:
            islands, values = self.regularization.islands, self.pairs.values[:n_clusters]
            scales = (
                np.maximum(1 - values, 0.05) if self.laplacian.normalized else np.ones_like(values)
            )
            points = self.pairs.vectors.map(_leading, scales, islands.ranks, islands.n_large)
            return kmeans(
                points, graph.bounds, n_clusters, self.settings.n_init, self.settings.random_state
            )
        groups = self.ladder.groups(n_clusters).astype(np.int32)
        return self.pieces.of_nodes.map(renumber_pieces, groups)


def _leading(
    vectors: np.ndarray, scales: np.ndarray, ranks: np.ndarray, n_large: int
) -> np.ndarray:
    points = directions(vectors[:, : len(scales)], scales.astype(np.float32))
    points[is_small(ranks, n_large)] = 0  # their directions are rounding error
    return points
