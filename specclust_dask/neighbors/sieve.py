"""`kernels.scan` for lists that are already good, so that most points can be ruled out.

A panel of points and each query are rounded to a grid of bytes around the panel. The distance on
the grid, less both rounding errors, is a lower bound of the true one, and only pairs that it cannot
rule out are measured. So the lists come out as if every pair had been.
"""

from typing import Any

import numpy as np

from specclust_dask.blocks.jit import kernel, part
from specclust_dask.blocks.simd import (
    NARROW,
    WIDE,
    load,
    load_first,
    lowest_bit,
    multiply_add,
    splat,
    store,
    subtract,
    sum_lanes,
    where_less,
)
from specclust_dask.blocks.simd_bytes import (
    AVAILABLE,
    LEVELS,
    dot_add,
    load_words,
    store_bytes,
    words_above,
)
from specclust_dask.neighbors.kernels import aligned, fetch_visitors, insert

Array = np.ndarray
# Fewer columns are measured as fast as they are rounded, and more could overflow a sum.
COLUMNS = range(12, 8193) if AVAILABLE else range(0)
_PANEL_BYTES = 2**17
_MOST_POINTS = 1024
_ROUNDER = 1.5 * 2**23  # adding it rounds to a whole number, and leaves that in the lowest bits
_ALL, _NONE = -(2**29), 2**30  # bounds that let every point through, and none
_SAFE = 1.0001  # covers the rounding of float32 sums


@part
def _chunk(rows: Array, row: int, column: int) -> Any:
    return load_first(rows, row * rows.shape[1] + column, rows.shape[1] - column)


@part
def _place_grid(points: Array, first: int, size: int, centre: Array) -> Any:
    """Sets the centre of the points' box, and returns the grid's steps per unit."""
    widest = np.float32(1e-18)
    for column in range(0, points.shape[1], NARROW):
        low = high = _chunk(points, first, column)
        for row in range(first + 1, first + size):
            values = _chunk(points, row, column)
            low, high = where_less(values, low, values, low), where_less(high, values, values, high)
        middle = multiply_add(subtract(high, low), splat(0.5, NARROW), low)
        below, above = subtract(middle, low), subtract(high, middle)
        store(centre, column, where_less(below, above, above, below))
        for lane in range(NARROW):
            widest = max(widest, centre[column + lane])
        store(centre, column, middle)
    return np.float32(LEVELS) / widest


@part
def _round(rows: Array, row: int, grid: Any, shift: int, codes: Array, start: int) -> Any:
    """Writes the nearest place on the grid, plus `shift`, as bytes.

    Returns the place's sum and sum of squares, and the squared distances from the row to the
    grid's cube (in the row's units) and from there to the place (in steps).
    """
    centre, scale = grid
    zero, one, rounder = splat(0, NARROW), splat(1, NARROW), splat(_ROUNDER + shift, NARROW)
    high, low = splat(LEVELS / scale, NARROW), splat(-LEVELS / scale, NARROW)
    sums = squares = outside = errors = zero
    for column in range(0, rows.shape[1], NARROW):
        offset = subtract(_chunk(rows, row, column), load(centre, column, NARROW))
        inside = where_less(offset, high, offset, high)
        inside = where_less(low, inside, inside, low)
        coded = multiply_add(inside, splat(scale, NARROW), rounder)
        store_bytes(codes, start + column // 4, coded)
        place = subtract(coded, rounder)
        beyond = subtract(offset, inside)
        error = multiply_add(inside, splat(-scale, NARROW), place)
        sums, squares = multiply_add(place, one, sums), multiply_add(place, place, squares)
        outside, errors = multiply_add(beyond, beyond, outside), multiply_add(error, error, errors)
    return sum_lanes(sums), sum_lanes(squares), sum_lanes(outside), sum_lanes(errors)


@part
def _pack(
    points: Array, first: int, size: int, grid: Any, codes: Array, tiles: Array, bases: Array
) -> Any:
    """Tiles hold WIDE points, four columns to a lane. Returns the largest rounding error."""
    n_words, worst = (points.shape[1] + 3) // 4, np.float32(0)
    for slot in range(size):
        total, squares, _, error = _round(points, first + slot, grid, 0, codes, 0)
        worst = max(worst, error)
        # The first term undoes the shift that makes the queries' bytes unsigned.
        bases[slot] = -LEVELS * np.int32(total) - np.int32(squares / (2 * _SAFE))
        start = slot // WIDE * WIDE * n_words + slot % WIDE
        for word in range(n_words):
            tiles[np.uint64(start + word * WIDE)] = codes[np.uint64(word)]
    for slot in range(size, (size + WIDE - 1) // WIDE * WIDE):
        bases[slot] = -(2**30)
    return np.sqrt(worst)


@part
def _bound(
    queries: Array, query: int, limit: Any, grid: Any, worst: Any, codes: Array, start: int
) -> Any:
    """What q·p - p²/2 must exceed on the grid, for a point to be within the squared `limit`."""
    _, squares, outside, error = _round(queries, query, grid, LEVELS, codes, start)
    room = limit * np.float32(_SAFE) - outside
    radius = (np.sqrt(room) * grid[1] + np.sqrt(error) + worst) * np.float32(_SAFE)
    bound = squares * np.float32(0.5 / _SAFE) - radius * radius * np.float32(0.5) - np.float32(2)
    return np.int32(max(bound, np.float32(_ALL))) if room > 0 else np.int32(_NONE)


@part
def _distance(queries: Array, query: int, points: Array, row: int) -> Any:
    sums = splat(0, NARROW)
    for column in range(0, points.shape[1], NARROW):
        gap = subtract(_chunk(queries, query, column), _chunk(points, row, column))
        sums = multiply_add(gap, gap, sums)
    return sum_lanes(sums)


@part
def _sift(
    codes: Array, bounds: Array, tiles: Array, bases: Array, size: int, n_words: int, passed: Array
) -> int:
    """Lists, without a branch, (lanes, 4·slot + which) for each tile and query that has any."""
    stride, count = len(codes) // 4, 0
    for slot in range(0, size, WIDE):
        a = b = c = d = load_words(bases, slot)
        for word in range(n_words):
            tile = load_words(tiles, slot * n_words + word * WIDE)
            a = dot_add(codes[np.uint64(word)], tile, a)
            b = dot_add(codes[np.uint64(word + stride)], tile, b)
            c = dot_add(codes[np.uint64(word + 2 * stride)], tile, c)
            d = dot_add(codes[np.uint64(word + 3 * stride)], tile, d)
        found = (
            words_above(a, bounds[0]),
            words_above(b, bounds[1]),
            words_above(c, bounds[2]),
            words_above(d, bounds[3]),
        )
        for which in range(4):
            passed[np.uint64(count)], passed[np.uint64(count + 1)] = found[which], 4 * slot + which
            count += 2 * (found[which] != 0)
    return count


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
    padded = (points.shape[1] + NARROW - 1) // NARROW * NARROW
    n_words = (points.shape[1] + 3) // 4
    panel = max(min(_PANEL_BYTES // padded, _MOST_POINTS) // WIDE, 1) * WIDE
    tiles, bases = aligned(panel * n_words, np.int32), aligned(panel, np.int32)
    tiles[:] = 0
    centre, codes = aligned(padded, np.float32), aligned(padded, np.int32)
    bounds, passed = np.empty(4, np.int32), np.empty(8 * panel // WIDE + 2, np.int64)
    for cell in range(len(cell_starts) - 1):
        last = visitor_starts[cell + 1] - 1
        if last < visitor_starts[cell]:
            continue
        for first in range(cell_starts[cell], cell_starts[cell + 1], panel):
            size = min(panel, cell_starts[cell + 1] - first)
            grid = centre, _place_grid(points, first, size, centre)
            worst = _pack(points, first, size, grid, codes, tiles, bases)
            for visit in range(visitor_starts[cell], last + 1, 4):
                fetch_visitors(queries, visitors, visit + 4, last, distances, indices)
                for which in range(4):
                    query = visitors[np.uint64(min(visit + which, last))]
                    limit = distances[np.uint64(query), np.uint64(count - 1)]
                    bound = _bound(queries, query, limit, grid, worst, codes, which * padded // 4)
                    bounds[which] = bound if visit + which <= last else _NONE
                if min(min(bounds[0], bounds[1]), min(bounds[2], bounds[3])) == _NONE:
                    continue
                end, entry = _sift(codes, bounds, tiles, bases, size, n_words, passed), 0
                while entry < end:
                    lanes, where = passed[np.uint64(entry)], passed[np.uint64(entry + 1)]
                    row, lanes = first + (where >> 2) + lowest_bit(lanes), lanes & (lanes - 1)
                    passed[np.uint64(entry)] = lanes
                    entry += 2 * (lanes == 0)
                    query = visitors[np.uint64(visit + (where & 3))]
                    distance = _distance(queries, query, points, row)
                    # A short list takes any offer faster than a branch could refuse it.
                    if count <= NARROW or distance < distances[query, count - 1]:
                        insert(distances, indices, np.int64(query), distance, first_index + row)
