"""The map between input rows and the nodes that stand for them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from specclust_dask.blocks.exchange import scatter_rows
from specclust_dask.blocks.sized import Sized
from specclust_dask.runtime.tasks import Blocks


@dataclass
class Members(Sized):
    """The input rows of one block of nodes. Copies of a row share a node."""

    rows: np.ndarray  # input row numbers
    nodes: np.ndarray | None = None  # each row's node in the block; None if there are no copies

    def copies(self) -> np.ndarray:
        """The number of rows that each node stands for."""
        if self.nodes is None:
            return np.ones(len(self.rows), np.int32)
        return np.bincount(self.nodes).astype(np.int32)

    def first_rows(self) -> np.ndarray:
        if self.nodes is None:
            return self.rows
        return self.rows[np.unique(self.nodes, return_index=True)[1]]


@dataclass
class Order:
    """Nodes are numbered so that neighbours tend to share a block."""

    members: Blocks | None  # None if the nodes are the input rows, in input order
    input_bounds: np.ndarray

    def restore(self, *columns: Blocks) -> tuple[Blocks, ...]:
        """Values per node as values per input row."""
        if self.members is None:
            return columns
        parts = self.members.map(_per_row, *columns)
        return scatter_rows(parts, self.input_bounds).unzip(len(columns))


def _per_row(members: Members, *columns: Any) -> tuple[Any, ...]:
    if members.nodes is not None:
        columns = tuple(column[members.nodes] for column in columns)
    return members.rows, *columns
