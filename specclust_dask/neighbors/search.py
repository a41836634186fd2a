"""The neighbour search, laid out as tasks. Queries travel to the cells that they visit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from specclust_dask.blocks.exchange import Mailbox, exchange
from specclust_dask.blocks.layout import ONE_BLOCK_ROWS, block_of, bounds_of, spans
from specclust_dask.blocks.lookup import look_up
from specclust_dask.blocks.order import Members
from specclust_dask.blocks.reduce import combine, rows_by_block, sample_rows, stacked, take
from specclust_dask.inputs.source import Source
from specclust_dask.neighbors import brute
from specclust_dask.neighbors.cells import CellBlock, Cells, Index, build_index
from specclust_dask.neighbors.features import Features, Frame, read_features
from specclust_dask.neighbors.probing import Probing, plan_visits, tune_probing
from specclust_dask.runtime.executor import Executor
from specclust_dask.runtime.run import Run
from specclust_dask.runtime.tasks import Blocks, Each
from specclust_dask.settings import Settings

EXACT_ROWS = ONE_BLOCK_ROWS
_SAMPLE_ROWS = 800
_TIE = np.float32(1.00001)  # the kernels add in different orders


@dataclass
class Found:
    """Per query, squared distances (ascending) and nodes; and the recall on a sample."""

    distances: Blocks
    nodes: Blocks
    recall: float


def neighbor_lists(source: Source, settings: Settings, run: Run) -> tuple[Blocks, np.ndarray]:
    """Blocks of (distances, row numbers) in input order, and their bounds."""
    features = read_features(source, run.executor, settings.metric, settings.block_rows)
    index = build_index(features, settings.random_state, merge_copies=False)
    found = search_index(index, settings.n_neighbors, settings.recall, settings.random_state)
    run.record(recall=found.recall)
    assert index.order.members is not None
    rows = look_up(index.order.members.map(Members.first_rows), index.bounds, found.nodes)
    distances, rows = index.order.restore(found.distances, rows)
    return distances.map(_in_users_terms, rows, features.frame), features.bounds


def _in_users_terms(squared: np.ndarray, rows: np.ndarray, frame: Frame) -> brute.Lists:
    return frame.distances(squared), rows.astype(np.int64)


def search_among(
    queries: np.ndarray, points: np.ndarray, count: int, recall: float, seed: int
) -> brute.Lists:
    """The nearest of some points to each query, all in the calling thread."""
    executor, frame = Executor(), Frame.identity(points.shape[1])
    features = Features(Blocks([executor.put(points)]), bounds_of([len(points)]), frame)
    index = build_index(features, seed, merge_copies=False)
    assert index.order.members is not None
    centroids, rows = index.cells.get().centroids, index.order.members[0].get().rows
    cells, _ = brute.nearest_centre(queries, centroids)
    order, starts = brute.sort_by_group(np.arange(len(queries)), cells, len(centroids))
    visitors = Blocks([executor.put(CellBlock(queries[order], starts))])
    found = search_index(index, min(count, len(points)), recall, seed, visitors)
    back = np.argsort(order)
    return found.distances[0].get()[back], rows[found.nodes[0].get()[back]]


def search_index(
    index: Index, count: int, recall: float, seed: int, queries: Blocks | None = None
) -> Found:
    """The `count` nearest nodes of each other node, or of each query.

    `queries` are `CellBlock`s: new points, each in the block and cell that it falls into.
    """
    self_included = queries is None
    queries = index.blocks if queries is None else queries
    width, numbers = count + self_included, index.blocks.numbers
    firsts = Each(index.bounds[:-1].tolist())
    lists = queries.map(_scan_own_cells, index.blocks, firsts, width)
    truth = None
    if index.bounds[-1] <= EXACT_ROWS or recall == 1:
        # The cells of a single block are Voronoi cells, which a reach of 1 searches exactly.
        is_voronoi = len(index.order.input_bounds) == 2
        probing: Any = Probing(1.001 if is_voronoi else np.inf, 2**31, by_bisector=True)
    else:
        bounds = index.bounds if self_included else bounds_of(queries.map(_size).get())
        rows = sample_rows(bounds[-1], _SAMPLE_ROWS, seed, "recall")
        picks = rows_by_block(rows, bounds)
        sample = stacked(queries.map(_pick, lists, picks, index.cells, width, numbers))
        truth = combine(index.blocks.map(_search_all, sample, firsts, width), brute.closest_of)
        probing = sample.then(tune_probing, truth, index.cells, recall, self_included)
    lists, requests = queries.map(
        _visit_cells, index.blocks, lists, index.cells, probing, width, numbers
    ).unzip(2)
    # As blocks of their own, the lists do not keep the requests alive.
    index.blocks.executor.flush()
    replies = exchange(requests, _answer, index.blocks, firsts, width)
    del requests
    distances, nodes = exchange(
        replies, _finish, lists, width, firsts if self_included else None
    ).unzip(2)
    del replies, lists
    if truth is None:
        return Found(distances, nodes, 1.0)
    return Found(distances, nodes, take(distances, bounds, rows).then(_recall, truth).get())


def _size(queries: CellBlock) -> int:
    return len(queries.points)


def _scan(
    queries: np.ndarray,
    visits: tuple[np.ndarray, np.ndarray],
    block: CellBlock,
    first: int,
    width: int,
    lists: brute.Lists,
    are_new: bool = False,
) -> brute.Lists:
    from specclust_dask.neighbors import kernels, sieve

    scan = sieve.scan if not are_new and queries.shape[1] in sieve.COLUMNS else kernels.scan
    visitors = brute.as_indices(visits[0]), visits[1].copy()
    cells = brute.as_points(block.points), block.starts.copy()
    scan(brute.as_points(queries), *visitors, *cells, first, width, *lists)
    return lists


def _scan_own_cells(queries: CellBlock, block: CellBlock, first: int, width: int) -> brute.Lists:
    visits = np.arange(len(queries.points)), queries.starts
    lists = brute.empty_lists(len(queries.points), width)
    return _scan(queries.points, visits, block, first, width, lists, are_new=True)


def _pick(
    queries: CellBlock, lists: brute.Lists, rows: np.ndarray, cells: Cells, width: int, number: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    own = cells.bounds[number] + block_of(rows, queries.starts)
    return queries.points[rows], own, lists[0][rows, width - 1]


def _search_all(block: CellBlock, sample: Any, first: int, width: int) -> brute.Lists:
    queries, _, radii = sample
    n_cells, everyone = len(block.starts) - 1, np.arange(len(queries), dtype=np.int32)
    visits = np.tile(everyone, n_cells), len(queries) * np.arange(n_cells + 1)
    lists = brute.empty_lists(len(queries), width, radii / _TIE)
    distances, nodes = _scan(queries, visits, block, first, width, lists)
    return distances[:, :width], nodes[:, :width]


def _visit_cells(
    queries: CellBlock,
    block: CellBlock,
    lists: brute.Lists,
    cells: Cells,
    probing: Probing,
    width: int,
    number: int,
) -> tuple[brute.Lists, Mailbox]:
    """Scans this block's cells, and asks other blocks for anything nearer."""
    points, first_cell = brute.as_points(queries.points), cells.bounds[number]
    radii = lists[0][:, width - 1]
    visitors, starts = plan_visits(points, queries.starts, first_cell, radii, cells, probing)
    here = visitors, starts[first_cell : cells.bounds[number + 1] + 1]
    first = int(cells.starts[first_cell])
    lists = _scan(points, here, block, first, width, brute.copy_lists(lists))
    requests = {}
    for other, span in enumerate(spans(cells.bounds)):
        there = starts[span.start : span.stop + 1]
        if other != number and there[-1] > there[0]:
            rows, places = brute.renumber(visitors[there[0] : there[-1]], len(points))
            requests[other] = (
                rows,
                points[rows],
                lists[0][rows, width - 1],
                places,
                there - there[0],
            )
    return lists, requests


def _answer(inbox: Mailbox, block: CellBlock, first: int, width: int) -> Mailbox:
    replies = {}
    for source, (rows, points, radii, visitors, starts) in inbox.items():
        lists = brute.empty_lists(len(rows), width, radii)
        distances, nodes = _scan(points, (visitors, starts), block, first, width, lists)
        found = np.flatnonzero(nodes >= 0)
        replies[source] = rows[found // nodes.shape[1]], distances.take(found), nodes.take(found)
    return replies


def _finish(inbox: Mailbox, lists: brute.Lists, width: int, first: int | None) -> brute.Lists:
    """Merges the replies and, if the queries are the nodes from `first`, drops each itself."""
    from specclust_dask.neighbors import kernels

    distances, nodes = brute.copy_lists(lists) if inbox else lists
    for rows, offered, offered_nodes in inbox.values():
        offer = brute.as_indices(rows), brute.as_points(offered), brute.as_indices(offered_nodes)
        kernels.merge(*offer, distances, nodes)
    if first is None:
        return distances[:, :width].copy(), nodes[:, :width].copy()
    others = nodes[:, 1:width].copy()
    tied = np.flatnonzero(distances[:, 1] == 0)  # only there can a copy stand before the node
    others[tied] = np.where(others[tied] == first + tied[:, None], nodes[tied, :1], others[tied])
    return distances[:, 1:width].copy(), others


def _recall(found: np.ndarray, truth: brute.Lists) -> float:
    return float((found <= truth[0][:, -1:] * _TIE**2).mean())
