"""Exact connected components: found inside each block, then joined across borders."""

import numpy as np

from specclust_dask.blocks.layout import spans
from specclust_dask.blocks.reduce import combine, stacked
from specclust_dask.graph.base import Components
from specclust_dask.graph.block import Rows
from specclust_dask.graph.halo import with_halo
from specclust_dask.runtime.tasks import Blocks

LISTED = 100


def find_components(
    rows: Blocks, borders: Blocks, bounds: np.ndarray, degrees: Blocks, copies: Blocks, faint: float
) -> Components:
    own = spans(bounds)
    found = with_halo(borders, degrees, _local_roots, rows, faint, own)
    local, halo = found.unzip(2)
    links = stacked(with_halo(borders, local, _links, halo, copies, own))
    labels, sizes, tops = local.map(_relabel, links.then(_join), copies, own).unzip(3)
    count, largest = combine(tops, _top_of).get()
    return Components(count, largest, labels, sizes)


def _local_roots(
    degrees: np.ndarray, rows: Rows, faint: float, own: slice
) -> tuple[np.ndarray, np.ndarray]:
    """The root of each node, and of each halo node that an edge joins to the block (else -1)."""
    roots = rows.roots(faint * degrees)
    halo = roots[rows.n_rows :]
    return own.start + roots[: rows.n_rows], np.where(halo < rows.n_rows, own.start + halo, -1)


def _links(
    roots: np.ndarray, halo: np.ndarray, copies: np.ndarray, own: slice
) -> tuple[np.ndarray, ...]:
    """Pairs of roots that are one component, and the rows under each of this block's."""
    joined = halo >= 0
    pairs = np.unique(halo[joined].astype(np.int64) << 32 | roots[len(copies) :][joined])
    mine = np.unique(pairs >> 32)
    return pairs, mine, np.bincount(roots[: len(copies)] - own.start, copies)[mine - own.start]


def _join(links: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    pairs, roots, sizes = links
    pairs = np.sort(pairs)
    indptr = np.append(np.searchsorted(pairs >> 32, roots), len(pairs))
    ends = np.searchsorted(roots, pairs & 0xFFFFFFFF)
    lowest = Rows(indptr, ends, np.ones(len(pairs)), len(roots)).roots(np.zeros(len(roots)))
    return roots, roots[lowest], np.bincount(lowest, sizes)[lowest]


def _relabel(
    roots: np.ndarray, joined: tuple[np.ndarray, ...], copies: np.ndarray, own: slice
) -> tuple[np.ndarray, np.ndarray, tuple[int, np.ndarray]]:
    nodes, local = np.arange(own.start, own.stop, dtype=np.int32), roots - own.start
    labels, sizes = nodes.copy(), np.bincount(local, copies, len(nodes)).astype(np.int32)
    mine = slice(*np.searchsorted(joined[0], [own.start, own.stop]))
    labels[joined[0][mine] - own.start] = joined[1][mine]
    sizes[joined[0][mine] - own.start] = joined[2][mine]
    labels, sizes = labels[local], sizes[local]
    headed = sizes[labels == nodes]
    return labels, sizes, _top_of([(len(headed), headed)])


def _top_of(parts: list[tuple[int, np.ndarray]]) -> tuple[int, np.ndarray]:
    counts, sizes = zip(*parts, strict=True)
    return sum(counts), np.sort(np.concatenate(sizes))[::-1][:LISTED]
