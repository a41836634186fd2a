"""What solvers, labelling and diagnostics may ask of a graph, block-sparse or on landmarks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from specclust_dask.blocks.order import Members, Order
from specclust_dask.blocks.reduce import total
from specclust_dask.blocks.sized import Sized
from specclust_dask.inputs.source import Source
from specclust_dask.runtime.tasks import Blocks


@dataclass
class Sketch(Sized):
    """What remains of one block's features: node i lies near `centres[places[i]]`."""

    centres: np.ndarray
    places: np.ndarray


@dataclass
class Components:
    count: int
    largest: np.ndarray  # the sizes of the largest hundred, in rows, falling
    labels: Blocks  # per node, a number that names its component
    sizes: Blocks  # per node, the rows in its component


@dataclass
class Graph(ABC):
    """A symmetric matrix W of similarities between nodes, in row blocks."""

    bounds: np.ndarray
    degrees: Blocks  # float32 row sums of W, the diagonal included
    order: Order
    sketches: Blocks | None  # None for a graph without features

    @property
    def n_nodes(self) -> int:
        return int(self.bounds[-1])

    @cached_property
    def mean_degree(self) -> float:
        return float(total(self.degrees.map(np.sum, None, np.float64)).get()) / self.n_nodes

    def copies(self) -> Blocks:
        """The number of input rows that each node stands for."""
        if self.order.members is None:
            return self.degrees.map(np.ones_like, np.int32)
        return self.order.members.map(Members.copies)

    @abstractmethod
    def multiply(self, values: Blocks) -> Blocks:
        """W times a float32 matrix with a row per node."""

    @abstractmethod
    def contract(self, groups: Blocks, n_groups: int) -> np.ndarray:
        """The dense matrix of total weights between groups. Nodes of group -1 are left out."""

    @abstractmethod
    def tally(self, groups: Blocks, n_groups: int) -> Blocks:
        """Per node: its weight to its own group, its strongest other group, its weight to that.

        Group -1 gets no votes, and stands for "no other group".
        """

    @abstractmethod
    def components(self, faint: float = 0.0) -> Components:
        """Connected components, ignoring edges below `faint` times the larger degree."""

    @abstractmethod
    def export(self) -> Source:
        """The matrix that users see, in input order."""
