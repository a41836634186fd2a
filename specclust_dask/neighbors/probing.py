"""Which cells a row visits, tuned on a sample whose true neighbours are known.

A row visits a cell whose centroid is not much farther than its own: the excess in squared distance
must be below `reach` times a yardstick. With r the radius of the neighbours found in the own cell,
that is 2·r·(distance between the centroids), which at reach 1 is the exact test against their
bisector; or r², which needs a fifth fewer visits in many dimensions. The sample decides.
"""

from dataclasses import dataclass

import numpy as np

from specclust_dask.blocks.layout import block_of, bounds_of
from specclust_dask.neighbors import brute
from specclust_dask.neighbors.cells import Cells

_REACHES = np.geomspace(0.01, 100, 400)
_AMPLE_REACH = 1.25  # 1 would be exact if cells did not stop at the borders of blocks
_CHEAP_PER_ROW = 5e4  # multiply-adds
_CHEAP_IN_ALL = 2e10
_MARGIN = 2.75  # standard errors


@dataclass
class Probing:
    reach: float
    n_candidates: int  # cells considered, the nearest to a row's own
    by_bisector: bool


def nearby_cells(cells: Cells, own: np.ndarray, count: int) -> brute.Lists:
    """For each own cell, itself and the `count` nearest: squared distances and cell numbers."""
    count = min(count + 1, len(cells.centroids))
    return brute.search_many(cells.centroids[own], cells.centroids, count)


def tune_probing(
    sample: tuple[np.ndarray, np.ndarray, np.ndarray],
    truth: brute.Lists,
    cells: Cells,
    recall: float,
    self_included: bool,
) -> Probing:
    """The least probing that gives the recall, or more where more is cheap."""
    queries, own, radii = sample
    wanted = block_of(truth[1][:, int(self_included) :], cells.starts)
    wanted = np.where(wanted < 0, own[:, None], wanted)  # ties with what the own cell holds
    n_cells, n_columns = cells.centroids.shape
    cheap = max(_CHEAP_PER_ROW, _CHEAP_IN_ALL / cells.starts[-1]) / (n_columns + 10)
    n_candidates = 64
    while True:
        gaps, candidates = nearby_cells(cells, own, n_candidates)
        places = (candidates[:, :, None] == wanted[:, None, :]).argmax(axis=1)
        listed = np.take_along_axis(candidates, places, 1) == wanted
        if listed.mean() >= 1 - (1 - recall) / 8 or n_candidates >= n_cells:
            break
        n_candidates *= 2
    excess = _excess(queries, own, cells.centroids, candidates)
    sizes, options = np.diff(cells.starts)[candidates].ravel(), []
    for by_bisector in (True, False):
        of_row, of_cell = _yardsticks(radii, gaps, by_bisector)
        with np.errstate(all="ignore"):
            needed = np.nan_to_num(excess / (of_row[:, None] * of_cell))
        ratios = np.log(needed.clip(_REACHES[0], _REACHES[-1]) / _REACHES[0])
        steps = np.ceil(ratios / np.log(_REACHES[1] / _REACHES[0]) - 1e-6).astype(np.intp)
        scanned = np.cumsum(np.bincount(steps.ravel(), sizes, len(_REACHES))) / len(queries)
        found_at = np.where(listed, np.take_along_axis(steps, places, 1), len(_REACHES))
        found = np.zeros((len(_REACHES) + 1, len(queries)), np.float32)
        np.add.at(found, (found_at, np.arange(len(queries))[:, None]), np.float32(1))
        recalls = found[:-1].cumsum(axis=0) / wanted.shape[1]
        # The margin lets the rows outside the sample reach the recall too.
        assured = recalls.mean(axis=1) - _MARGIN * recalls.std(axis=1) / np.sqrt(len(queries))
        step = min(int((assured < recall).sum()), len(_REACHES) - 1)
        is_cheap = (scanned <= cheap) & (_REACHES <= _AMPLE_REACH)
        step = max(step, int(is_cheap.sum()) - 1) if by_bisector else step
        probing = Probing(float(_REACHES[step]), n_candidates, by_bisector)
        options.append((max(scanned[step], cheap), probing))
    return min(options, key=lambda option: option[0])[1]


def _yardsticks(
    radii: np.ndarray, gaps: np.ndarray, by_bisector: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The factors per row and per cell, from squared radii and squared gaps between centroids."""
    if by_bisector:
        return np.sqrt(radii), 2 * np.sqrt(gaps) + np.float32(1e-30)
    return radii, np.ones_like(gaps)


def _excess(
    queries: np.ndarray, own: np.ndarray, centroids: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    excess = np.empty(candidates.shape)
    for row, query in enumerate(queries):
        offsets = centroids[candidates[row]] - query
        excess[row] = np.einsum("ij,ij->i", offsets, offsets)
    excess -= ((queries - centroids[own]) ** 2).sum(axis=1)[:, None]
    return np.where(candidates == own[:, None], 0, excess)


def plan_visits(
    queries: np.ndarray,
    starts: np.ndarray,
    first_cell: int,
    radii: np.ndarray,
    cells: Cells,
    probing: Probing,
) -> tuple[np.ndarray, np.ndarray]:
    """The visitors of every cell, and where each cell's begin, for queries sorted by own cell."""
    from specclust_dask.neighbors import kernels

    filled = np.flatnonzero(np.diff(starts))
    own = first_cell + filled
    squared_gaps, found = nearby_cells(cells, own, probing.n_candidates)
    others = np.argsort(found == own[:, None], axis=1, kind="stable")[:, :-1]
    candidates = brute.as_indices(np.column_stack([own, np.take_along_axis(found, others, 1)]))
    squared_gaps = np.pad(np.take_along_axis(squared_gaps, others, 1), ((0, 0), (1, 0)))
    of_row, gaps = _yardsticks(radii, squared_gaps, probing.by_bisector)
    with np.errstate(invalid="ignore"):
        reaches = np.where(radii > 0, np.float32(probing.reach) * of_row, -np.inf)
    reaches = brute.as_points(np.pad(reaches, (0, kernels.WIDE)))

    tiling = _tiles(starts[filled], starts[filled + 1], kernels.WIDE)
    chosen = np.empty((len(tiling), candidates.shape[1]), np.int64)
    counts, centroids = np.zeros(len(cells.centroids), np.int64), brute.as_points(cells.centroids)
    kernels.route(
        queries, reaches, tiling, candidates, brute.as_points(gaps), centroids, chosen, counts
    )
    visitor_starts = bounds_of(counts)
    visitors = np.empty(visitor_starts[-1], np.int32)
    kernels.list_visitors(tiling, candidates, chosen, visitor_starts.copy(), visitors)
    return visitors, visitor_starts


def _tiles(starts: np.ndarray, stops: np.ndarray, most: int) -> np.ndarray:
    """Cuts ranges into tiles: the first item of each, its size, and the number of its range."""
    counts = -((starts - stops) // most)
    ranges = np.repeat(np.arange(len(starts)), counts)
    firsts = starts[ranges] + most * (np.arange(len(ranges)) - bounds_of(counts)[ranges])
    return np.column_stack([firsts, np.minimum(stops[ranges] - firsts, most), ranges])
