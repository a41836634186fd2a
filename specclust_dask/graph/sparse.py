"""The block-sparse graph."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from specclust_dask.blocks.exchange import scatter_rows
from specclust_dask.blocks.layout import bounds_of, spans
from specclust_dask.blocks.order import Members, Order
from specclust_dask.blocks.reduce import total
from specclust_dask.graph import aggregates
from specclust_dask.graph.aggregates import Merges
from specclust_dask.graph.base import Components, Graph
from specclust_dask.graph.block import Rows, pad_columns
from specclust_dask.graph.components import find_components
from specclust_dask.graph.halo import with_halo
from specclust_dask.inputs.source import BlockSource, Source
from specclust_dask.runtime.tasks import Blocks, Each

_AGGREGATES = 1000  # their dense eigenproblem takes about 0.1 s
_AGGREGATES_PER_BLOCK, _MOST_AGGREGATES = 16, 5000
_ADOPTION_ROUNDS = 2
_TETHER = 1e-9


@dataclass
class SparseGraph(Graph):
    rows: Blocks  # of Rows
    borders: Blocks
    hierarchies: Blocks
    n_aggregates: int

    def with_halo(self, values: Blocks, function: Callable[..., Any], *args: Any) -> Blocks:
        """`function(values per column, rows, *args)` for each block."""
        return with_halo(self.borders, values, function, self.rows, *args)

    def multiply(self, values: Blocks) -> Blocks:
        return self.with_halo(values, _multiply, self.degrees)

    def contract(self, groups: Blocks, n_groups: int) -> np.ndarray:
        return total(self.with_halo(groups, contract_rows, n_groups)).get().toarray()

    def tally(self, groups: Blocks, n_groups: int) -> Blocks:
        return self.with_halo(groups, tally_rows, n_groups)

    def components(self, faint: float = 0.0) -> Components:
        return find_components(
            self.rows, self.borders, self.bounds, self.degrees, self.copies(), faint
        )

    def export(self) -> Source:
        bounds, members = self.order.input_bounds, self.order.members
        if members is None:
            members = self.degrees.map(_own_rows, Each(self.bounds[:-1].tolist()))
        n_rows = int(bounds[-1])
        firsts = members.map(Members.first_rows)
        parts = self.with_halo(firsts, _by_input_row, members, self.degrees, n_rows)
        (blocks,) = scatter_rows(parts, bounds).unzip(1)
        return BlockSource(blocks, bounds, (n_rows, n_rows))


def assemble(
    rows: Blocks, borders: Blocks, bounds: np.ndarray, order: Order, sketches: Blocks | None = None
) -> SparseGraph:
    """The graph of weighted rows, with its hierarchy."""
    n_nodes = int(bounds[-1])
    ample = min(max(_AGGREGATES, _AGGREGATES_PER_BLOCK * len(rows)), _MOST_AGGREGATES)
    wanted = min(ample, max(n_nodes // 40, 128))
    targets = Each(np.maximum(np.diff(bounds) * wanted // n_nodes, 2).tolist())
    degrees, merges, counts = rows.map(_coarsen, targets).unzip(3)
    sizes, left_over = np.transpose(counts.get())
    own, count = spans(bounds_of(sizes)), int(sizes.sum())
    names = merges.map(aggregates.name_aggregates, own)
    if left_over.any():
        for _ in range(_ADOPTION_ROUNDS):
            names = with_halo(borders, names, aggregates.adopt, rows, merges, count)
        names = names.map(aggregates.lump, own)
    hierarchies = with_halo(borders, names, aggregates.build_hierarchy, rows, merges, count)
    return SparseGraph(bounds, degrees, order, sketches, rows, borders, hierarchies, count)


def _coarsen(rows: Rows, target: int) -> tuple[np.ndarray, Merges, tuple[int, int]]:
    degrees = rows.sums()
    merges = aggregates.merge_locally(rows, degrees, target)
    return degrees, merges, (merges.homes.max() + 1, (merges.homes < 0).sum())


def _multiply(values: np.ndarray, rows: Rows, degrees: np.ndarray) -> np.ndarray:
    return -rows.laplace(pad_columns(values), -degrees)[:, : values.shape[1]]


def contract_rows(groups: np.ndarray, rows: Rows, n_groups: int) -> Any:
    return rows.contract(groups[: rows.n_rows], n_groups, groups, n_groups).to_scipy().astype(float)


def tally_rows(groups: np.ndarray, rows: Rows, n_groups: int) -> tuple[np.ndarray, ...]:
    return rows.contract(None, rows.n_rows, groups, n_groups).strongest(groups[: rows.n_rows])


def _own_rows(degrees: np.ndarray, first: int) -> Members:
    return Members(np.arange(first, first + len(degrees), dtype=np.int32))


def _by_input_row(
    firsts: np.ndarray,
    rows: Rows,
    members: Members,
    degrees: np.ndarray,
    n_rows: int,
) -> tuple[np.ndarray, Any]:
    """Further copies of a row hang on the first by a weight too small to move an eigenvalue."""
    import scipy.sparse as sp

    matrix, own = rows.to_scipy(firsts, n_rows), firsts[: rows.n_rows]
    if members.nodes is not None:
        is_later = members.rows != own[members.nodes]
        later, nodes = members.rows[is_later], members.nodes[is_later]
        tethers = np.maximum(_TETHER * degrees[nodes], np.float32(1e-30))
        matrix = matrix + sp.csr_array((tethers, (nodes, later)), matrix.shape)
        hanging = sp.csr_array((tethers, (np.arange(len(later)), own[nodes])), (len(later), n_rows))
        matrix, own = sp.vstack([matrix, hanging], format="csr"), np.concatenate([own, later])
    return own, matrix.sorted_indices()
