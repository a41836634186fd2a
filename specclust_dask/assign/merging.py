"""The default labelling: pieces of the embedding, merged by their cuts in the graph."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from specclust_dask.assign.kmeans import kmeans
from specclust_dask.assign.ladder import Ladder
from specclust_dask.assign.pieces import Pieces, cut_into_pieces, directions, renumber_pieces
from specclust_dask.eigen.pairs import Eigenpairs
from specclust_dask.graph.laplacian import Laplacian
from specclust_dask.graph.regularization import Regularization, planned_clusters
from specclust_dask.runtime.tasks import Blocks
from specclust_dask.settings import Settings

_SPARE_VECTORS = 12
_FEWEST_VECTORS = 24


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
        """Cuts are no guide in a regularized network, whose cheapest ones snip off trees."""
        return self.regularization.amount > 0 and self.laplacian.graph.sketches is None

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
            points = self.pairs.vectors.map(_leading_directions, n_clusters)
            return kmeans(
                points, graph.bounds, n_clusters, self.settings.n_init, self.settings.random_state
            )
        groups = self.ladder.groups(n_clusters).astype(np.int32)
        return self.pieces.of_nodes.map(renumber_pieces, groups)


def _leading_directions(vectors: np.ndarray, count: int) -> np.ndarray:
    return directions(vectors[:, :count])
