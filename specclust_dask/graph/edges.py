"""Directed entries, joined with their transposes into the rows of a symmetric graph."""

from dataclasses import dataclass

import numpy as np

from specclust_dask.blocks.exchange import Mailbox, address, exchange
from specclust_dask.blocks.layout import block_of, bounds_of, spans
from specclust_dask.blocks.reduce import total
from specclust_dask.graph.block import Rows
from specclust_dask.graph.halo import Border
from specclust_dask.neighbors.brute import as_indices, as_points
from specclust_dask.runtime.tasks import Blocks, Ref


@dataclass
class Edges:
    rows: Blocks  # of Rows, holding A + Aᵀ
    mutual: Blocks  # per entry, whether both A and Aᵀ have it
    borders: Blocks
    asymmetry: Ref  # the sums of |A - Aᵀ| and of A + Aᵀ


def lists_as_rows(values: np.ndarray, nodes: np.ndarray, n_nodes: int) -> Rows:
    """Neighbour lists as directed rows. Node -1 pads a short list."""
    if nodes.min(initial=0) >= 0:
        indptr = np.arange(len(nodes) + 1) * nodes.shape[1]
        return Rows(indptr, nodes.ravel(), values.ravel(), n_nodes)
    filled = nodes >= 0
    return Rows(bounds_of(filled.sum(axis=1)), nodes[filled], values[filled], n_nodes)


def symmetrize(directed: Blocks, bounds: np.ndarray) -> Edges:
    """From blocks of `Rows` whose columns are node numbers in the whole graph."""
    own = spans(bounds)
    united = exchange(directed.map(_send_reversed, own, bounds), _unite, directed, own, bounds)
    rows, mutual, borders, mismatch = united.unzip(4)
    return Edges(rows, mutual, borders, total(mismatch))


def _leaving(rows: Rows, own: slice) -> tuple[np.ndarray, np.ndarray]:
    """The entries that point outside the block, and their rows."""
    entries = np.flatnonzero((rows.indices < own.start) | (rows.indices >= own.stop))
    return entries, rows.per_entry(np.arange(rows.n_rows, dtype=np.int32))[entries]


def _send_reversed(rows: Rows, own: slice, bounds: np.ndarray) -> Mailbox:
    entries, sources = _leaving(rows, own)
    targets = rows.indices[entries]
    return address(block_of(targets, bounds), own.start + sources, targets, rows.weights[entries])


def _unite(
    inbox: Mailbox, rows: Rows, own: slice, bounds: np.ndarray
) -> tuple[Rows, np.ndarray, Border, np.ndarray]:
    from specclust_dask.graph import kernels

    n_rows, nothing = rows.n_rows, np.empty(0, np.int32)
    arrived = zip((nothing, nothing, nothing), *inbox.values(), strict=True)
    senders, receivers, received = (np.concatenate(column) for column in arrived)
    receivers = receivers - own.start
    entries, sources = _leaving(rows, own)
    outside = np.concatenate([rows.indices[entries], senders])
    halo, places = np.unique(outside, return_inverse=True)
    n_columns = n_rows + len(halo)
    columns = as_indices(rows.indices - own.start)
    columns[entries] = n_rows + places[: len(entries)]

    # Arrivals are sorted by sender, so they continue the block's rows as those of its halo.
    forward = Rows(rows.indptr, columns, rows.weights, n_columns).arrays
    halo_ends = np.cumsum(np.bincount(places[len(entries) :], minlength=len(halo)))
    every = (
        np.concatenate([forward[0], len(columns) + halo_ends]),
        as_indices(np.concatenate([columns, receivers])),
        np.concatenate([forward[2], as_points(received)]),
    )
    starts = bounds_of(np.bincount(every[1], minlength=n_rows)[:n_rows])
    backward = starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    kernels.transpose(*every, starts[:-1].copy(), *backward[1:])
    del every

    room = len(columns) + starts[-1]
    indptr, mutual = np.zeros(n_rows + 1, np.int64), np.zeros(room, bool)
    indices, sums = np.empty(room, np.int32), np.empty(room, np.float32)
    seen = np.full(n_columns, -1, np.int64)
    mismatch = kernels.unite((forward, backward), seen, indptr, indices, sums, mutual)
    for array in (indices, sums, mutual):
        array.resize(indptr[-1], refcheck=False)
    border = _border(np.concatenate([sources, receivers]), block_of(halo, bounds)[places], n_rows)
    asymmetry = np.array([mismatch, sums.sum(dtype=np.float64)])
    return Rows(indptr, indices, sums, n_columns), mutual, border, asymmetry


def _border(nodes: np.ndarray, blocks: np.ndarray, n_rows: int) -> Border:
    wanted = address(blocks, nodes)
    marked = (np.bincount(part, minlength=n_rows) for (part,) in wanted.values())
    return Border(list(wanted), [np.flatnonzero(marks).astype(np.int32) for marks in marked])
