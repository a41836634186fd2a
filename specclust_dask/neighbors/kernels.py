"""Distance kernels.

They sum squared differences, not -2xy + x² + y²: nothing cancels however far the data lies from
the origin, copies are at distance zero, and d(i, j) equals d(j, i) to the bit.
"""

from typing import Any

import numpy as np
from numba import njit

from specclust_dask.blocks.jit import kernel, part
from specclust_dask.blocks.simd import (
    NARROW,
    WIDE,
    count_bits,
    insert_sorted,
    lanes_less,
    load,
    lowest_bit,
    multiply_add,
    prefetch,
    splat,
    store,
    subtract,
    where_less,
)

Array = np.ndarray
_PANEL_VALUES = 2**16  # the packed points that queries stream past stay in the L2 cache


@njit(nogil=True, no_cpython_wrapper=True)
def aligned(size: int, dtype: Any) -> Array:
    """For items of four bytes."""
    spare = np.empty(size + 16, dtype)
    start = (-np.int64(spare.ctypes.data) & 63) // 4
    return spare[start : start + size]


@part
def _pack(points: Array, row: int, slot: int, tiles: Array) -> None:
    """Tiles hold WIDE points, column by column. Row -1 pads with a point at infinity."""
    width = points.shape[1]
    base = slot // WIDE * WIDE * width + slot % WIDE
    for column in range(width):
        tiles[np.uint64(base + column * WIDE)] = (
            points[row, np.uint64(column)] if row >= 0 else np.inf
        )


@part
def _distances(rows: Array, a: int, b: int, c: int, d: int, tiles: Array, slot: int) -> Any:
    """Squared distances from four rows to the tile that starts at `slot`."""
    width = rows.shape[1]
    sum_a = sum_b = sum_c = sum_d = splat(0, WIDE)
    for column in range(width):
        tile = load(tiles, slot * width + column * WIDE, WIDE)
        gap = subtract(tile, splat(rows[np.uint64(a), np.uint64(column)], WIDE))
        sum_a = multiply_add(gap, gap, sum_a)
        gap = subtract(tile, splat(rows[np.uint64(b), np.uint64(column)], WIDE))
        sum_b = multiply_add(gap, gap, sum_b)
        gap = subtract(tile, splat(rows[np.uint64(c), np.uint64(column)], WIDE))
        sum_c = multiply_add(gap, gap, sum_c)
        gap = subtract(tile, splat(rows[np.uint64(d), np.uint64(column)], WIDE))
        sum_d = multiply_add(gap, gap, sum_d)
    return sum_a, sum_b, sum_c, sum_d


@part
def insert(distances: Array, indices: Array, row: int, distance: Any, index: Any) -> None:
    width = distances.shape[1]
    for offset in range(row * width, (row + 1) * width, NARROW):
        distance, index = insert_sorted(distances, indices, offset, distance, index)


@part
def fetch_visitors(
    queries: Array, visitors: Array, first: int, last: int, distances: Array, indices: Array
) -> None:
    """Starts to load the rows and lists of the next four."""
    for visit in range(first, min(first + 4, last + 1)):
        query = visitors[np.uint64(visit)]
        for column in range(0, min(queries.shape[1], 64) + 15, 16):
            prefetch(queries, query * queries.shape[1] + column)
        prefetch(distances, query * distances.shape[1])
        prefetch(indices, query * distances.shape[1])


@kernel
def nearest(points: Array, centres: Array, labels: Array, distances: Array) -> None:
    """Each point's nearest centre, the first of equals, and its squared distance."""
    tile, found = aligned(WIDE * points.shape[1], np.float32), aligned(2 * WIDE, np.float32)
    last = len(centres) - 1
    for first in range(0, len(points), WIDE):
        count = min(WIDE, len(points) - first)
        for slot in range(WIDE):
            _pack(points, first + slot if slot < count else -1, slot, tile)
        best, label = splat(np.inf, WIDE), splat(0, WIDE)
        for centre in range(0, last + 1, 4):
            b, c, d = min(centre + 1, last), min(centre + 2, last), min(centre + 3, last)
            sums = _distances(centres, centre, b, c, d, tile, 0)
            for which in range(4):
                label = where_less(sums[which], best, splat(centre + which, WIDE), label)
                best = where_less(sums[which], best, sums[which], best)
        store(found, 0, best)
        store(found, WIDE, label)
        for slot in range(count):
            distances[first + slot], labels[first + slot] = found[slot], found[WIDE + slot]


@kernel
def scan(
    queries: Array,
    visitors: Array,
    visitor_starts: Array,
    points: Array,
    cell_starts: Array,
    first_index: int,
    count: int,
    distances: Array,
    indices: Array,
) -> None:
    """Offers the points of each cell to the sorted lists of the queries that visit it."""
    panel = max(_PANEL_VALUES // (points.shape[1] + 32) // WIDE, 1) * WIDE
    tiles, found = aligned(panel * points.shape[1], np.float32), aligned(4 * WIDE, np.float32)
    for cell in range(len(cell_starts) - 1):
        last = visitor_starts[cell + 1] - 1
        if last < visitor_starts[cell]:
            continue
        for first in range(cell_starts[cell], cell_starts[cell + 1], panel):
            size = min(panel, cell_starts[cell + 1] - first)
            for slot in range((size + WIDE - 1) // WIDE * WIDE):
                _pack(points, first + slot if slot < size else -1, slot, tiles)
            for visit in range(visitor_starts[cell], last + 1, 4):
                a, b = visitors[visit], visitors[min(visit + 1, last)]
                c, d = visitors[min(visit + 2, last)], visitors[min(visit + 3, last)]
                fetch_visitors(queries, visitors, visit + 4, last, distances, indices)
                reach = distances[a, count - 1] + distances[b, count - 1]
                if reach + distances[c, count - 1] + distances[d, count - 1] == 0:
                    continue  # lists full of copies: a heap of equal rows is not quadratic
                for slot in range(0, size, WIDE):
                    sums = _distances(queries, a, b, c, d, tiles, slot)
                    store(found, 0, sums[0])
                    store(found, WIDE, sums[1])
                    store(found, 2 * WIDE, sums[2])
                    store(found, 3 * WIDE, sums[3])
                    for which in range(min(4, last + 1 - visit)):
                        query = np.uint64(visitors[np.uint64(visit + which)])
                        limit = splat(distances[query, np.uint64(count - 1)], WIDE)
                        tile = load(found, which * WIDE, WIDE)
                        closer, offered = lanes_less(tile, limit), 0
                        while closer:
                            lane = lowest_bit(closer)
                            closer &= closer - 1
                            distance = found[np.uint64(which * WIDE + lane)]
                            index = first_index + first + slot + lane
                            insert(distances, indices, np.int64(query), distance, index)
                            offered += 1
                            if offered % 8 == 0:  # a young list tightens fast
                                limit = splat(distances[query, np.uint64(count - 1)], WIDE)
                                closer &= lanes_less(tile, limit)


@kernel
def measure(rows: Array, points: Array, distances: Array) -> None:
    """Every squared distance. A row of `distances` is padded to whole tiles."""
    tile, last = aligned(WIDE * points.shape[1], np.float32), len(rows) - 1
    for first in range(0, len(points), WIDE):
        for slot in range(WIDE):
            _pack(points, first + slot if first + slot < len(points) else -1, slot, tile)
        for a in range(0, last + 1, 4):
            sums = _distances(
                rows, a, min(a + 1, last), min(a + 2, last), min(a + 3, last), tile, 0
            )
            for which in range(min(4, last + 1 - a)):
                store(distances, (a + which) * distances.shape[1] + first, sums[which])


@kernel
def merge(
    rows: Array, offered: Array, offered_indices: Array, distances: Array, indices: Array
) -> None:
    for entry in range(len(rows)):
        insert(distances, indices, rows[entry], offered[entry], offered_indices[entry])


@kernel
def route(
    queries: Array,
    reaches: Array,
    tiling: Array,
    candidates: Array,
    gaps: Array,
    centroids: Array,
    chosen: Array,
    counts: Array,
) -> None:
    """Marks who visits the cells that are farther than their own by less than reach times gap.

    A row of `tiling` is the first query of a tile, its size, and its row of `candidates`, which
    starts with the own cell. `chosen` gets a bit for each query, and `counts` each cell's visitors.
    """
    tile, last = aligned(WIDE * queries.shape[1], np.float32), candidates.shape[1] - 1
    for number in range(len(tiling)):
        first, size, cells = tiling[number, 0], tiling[number, 1], candidates[tiling[number, 2]]
        for slot in range(WIDE):
            _pack(queries, first + slot if slot < size else -1, slot, tile)
        home, reach = splat(0, WIDE), load(reaches, first, WIDE)
        for a in range(0, last + 1, 4):
            b, c, d = cells[min(a + 1, last)], cells[min(a + 2, last)], cells[min(a + 3, last)]
            sums = _distances(centroids, cells[a], b, c, d, tile, 0)
            if a == 0:  # rounding must not lose an exact neighbour
                home = multiply_add(sums[0], splat(1.00001, WIDE), home)
            for which in range(a == 0, min(4, last + 1 - a)):
                limit = multiply_add(reach, splat(gaps[tiling[number, 2], a + which], WIDE), home)
                chosen[number, a + which] = lanes_less(sums[which], limit)
                counts[cells[a + which]] += count_bits(chosen[number, a + which])


@kernel
def list_visitors(
    tiling: Array, candidates: Array, chosen: Array, cursors: Array, visitors: Array
) -> None:
    for number in range(len(tiling)):
        for position in range(1, candidates.shape[1]):
            cell, lanes = candidates[tiling[number, 2], position], chosen[number, position]
            place = cursors[cell]
            while lanes:
                visitors[np.uint64(place)] = tiling[number, 0] + lowest_bit(lanes)
                lanes &= lanes - 1
                place += 1
            cursors[cell] = place


@kernel
def add_by_group(values: Array, groups: Array, sums: Array) -> None:
    for row in range(len(values)):
        group = np.uint64(groups[row])
        for column in range(values.shape[1]):
            sums[group, np.uint64(column)] += values[row, np.uint64(column)]


@kernel
def place_by_group(items: Array, groups: Array, cursors: Array, placed: Array) -> None:
    for entry in range(len(items)):
        placed[cursors[groups[entry]]] = items[entry]
        cursors[groups[entry]] += 1


@kernel
def hash_rows(bits: Array, hashes: Array) -> None:
    for row in range(len(bits)):
        state = np.uint64(0)
        for column in range(bits.shape[1]):
            word = bits[row, column]
            word = word if word != 0x80000000 else np.uint32(0)  # -0.0 equals 0.0
            state = (state ^ np.uint64(word)) * np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(29)
        hashes[row] = state
