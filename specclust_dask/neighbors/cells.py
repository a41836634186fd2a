"""The locality order: rows go to regions, regions to blocks, and each region splits into cells."""

from dataclasses import dataclass

import numpy as np

from specclust_dask.blocks.exchange import Mailbox, address, exchange
from specclust_dask.blocks.layout import bounds_of, spans
from specclust_dask.blocks.order import Members, Order
from specclust_dask.blocks.random import generator
from specclust_dask.blocks.reduce import stack, stacked, total
from specclust_dask.blocks.sized import Sized
from specclust_dask.neighbors import brute
from specclust_dask.neighbors.features import Features
from specclust_dask.runtime.tasks import Blocks, Each, Ref

_AMPLE_REGIONS = 8192
_TRAINING_ROWS = 64  # per centre


@dataclass
class CellBlock(Sized):
    points: np.ndarray  # sorted by cell
    starts: np.ndarray  # of the cells, then the end


@dataclass
class Cells:
    """Every cell's centroid and first node, and the first cell of each block."""

    centroids: np.ndarray
    starts: np.ndarray
    bounds: np.ndarray


@dataclass
class Index:
    """Points arranged for searching."""

    blocks: Blocks  # of CellBlock
    bounds: np.ndarray
    cells: Ref
    order: Order


def build_index(features: Features, seed: int, merge_copies: bool) -> Index:
    """Consumes the features, so that the rows are never held three times."""
    n_blocks = len(features.points)
    # A search costs about the centroids tried plus the cells scanned; this balances the two.
    cell_rows = int(max(128, 0.6 * features.n_rows**0.45))
    if n_blocks == 1:
        inboxes = features.points.map(_one_region)
        split = inboxes.map(_split_regions, cell_rows, seed, merge_copies, inboxes.numbers)
    else:
        # Training is one task and quadratic in the regions, so very many blocks get fewer each.
        count = int(np.clip(_AMPLE_REGIONS, 4 * n_blocks, 16 * n_blocks))
        sample = features.sample(count * _TRAINING_ROWS, seed, "regions")
        centres = sample.then(_train_regions, count, seed)
        regions, sizes = features.points.map(_assign_regions, centres).unzip(2)
        owners = pack_into_blocks(total(sizes).get(), n_blocks)
        outboxes = features.points.map(_send, regions, owners, spans(features.bounds))
        del features.points, regions
        numbers = Each(range(owners.max() + 1))
        split = exchange(
            outboxes, _split_regions, cell_rows, seed, merge_copies, numbers, count=len(numbers)
        )
        del outboxes
    blocks, members, summaries = split.unzip(3)
    del split
    cells, bounds = stacked(summaries).then(_list_cells).unzip(2)
    return Index(blocks, bounds.get(), cells, Order(members, features.bounds))


def pack_into_blocks(sizes: np.ndarray, n_blocks: int) -> np.ndarray:
    """A block for each of a run of groups, so that blocks are about equal and none is empty."""
    middles = np.cumsum(sizes) - sizes / 2
    owners = np.minimum(middles * n_blocks // sizes.sum(), n_blocks - 1)
    used = np.unique(owners[sizes > 0])
    return np.minimum(np.searchsorted(used, owners), len(used) - 1)


def tour(centres: np.ndarray) -> np.ndarray:
    """An order that keeps near centres together: the leaves of a tree of 2-means splits."""
    done: list[np.ndarray] = []
    waiting = [np.arange(len(centres))]
    while waiting:
        group = waiting.pop()
        points = centres[group]
        if len(group) > 3:
            last = centres[done[-1][-1]] if done else points[0]
            far = points[np.argmax(((points - last) ** 2).sum(axis=1))]
            near = points[np.argmax(((points - far) ** 2).sum(axis=1))]
            is_far = brute.nearest_centre(points, brute.lloyd(points, np.stack([near, far]), 2))[0]
            if is_far.any() and not is_far.all():
                waiting += [group[is_far == 1], group[is_far == 0]]
                continue
        done.append(group)
    return np.concatenate(done)


def _train_regions(sample: np.ndarray, count: int, seed: int) -> np.ndarray:
    centres = brute.quantize(sample, count, generator(seed, "regions"), rounds=8)
    return centres[tour(centres)]


def _assign_regions(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    regions, _ = brute.nearest_centre(points, centres)
    return regions, np.bincount(regions, minlength=len(centres))


def _send(points: np.ndarray, regions: np.ndarray, owners: np.ndarray, span: slice) -> Mailbox:
    rows = np.arange(span.start, span.stop, dtype=np.int32)
    return address(owners[regions], points, regions, rows)


def _one_region(points: np.ndarray) -> Mailbox:
    return {0: (points, np.zeros(len(points), np.int32), np.arange(len(points), dtype=np.int32))}


def _split_regions(
    inbox: Mailbox, cell_rows: int, seed: int, merge_copies: bool, block: int
) -> tuple[CellBlock, Members, tuple[np.ndarray, ...]]:
    points, regions, rows = stack(list(inbox.values()))
    # Equal rows share a region, and so a block.
    copies = brute.distinct_rows(points) if merge_copies else None
    kept = copies[0] if copies else np.arange(len(points))
    kept, region_starts = brute.sort_by_group(kept, regions[kept], regions.max() + 1)
    rng = generator(seed, "cells", block)
    centres = []
    for span in spans(np.unique(region_starts)):
        training = points.take(kept[span][:: max(1, cell_rows // _TRAINING_ROWS)], axis=0)
        centres.append(brute.quantize(training, max(1, round(len(kept[span]) / cell_rows)), rng))
    centroids = np.vstack(centres)
    # Cells ignore the borders of their regions, so that inside a block they are Voronoi cells.
    cells, _ = brute.nearest_centre(points, centroids)
    kept, starts = brute.sort_by_group(kept, cells[kept], len(centroids))
    arranged = points.take(kept, axis=0)
    if copies:
        nodes = np.empty(len(points), np.int32)
        nodes[kept] = np.arange(len(kept))
        origin = Members(rows, nodes[copies[0][copies[1]]])
    else:
        origin = Members(rows[kept])
    cell_sizes = np.diff(np.unique(starts))
    summary = centroids[np.diff(starts) > 0], cell_sizes, np.array([len(cell_sizes)])
    return CellBlock(arranged, bounds_of(cell_sizes)), origin, summary


def _list_cells(summary: tuple[np.ndarray, ...]) -> tuple[Cells, np.ndarray]:
    centroids, sizes, counts = summary
    cells = Cells(centroids, bounds_of(sizes), bounds_of(counts))
    return cells, cells.starts[cells.bounds]
