"""Kernels on one block of a graph, in CSR form. Columns past the last row are the halo."""

import numpy as np
from numba import njit, uint64

from specclust_dask.blocks.jit import kernel, part, uncounted_kernel
from specclust_dask.blocks.simd import load, multiply_add, prefetch, splat, store, subtract

Array = np.ndarray
_AHEAD = 40  # entries; rows are too short for the CPU to look ahead by itself


@kernel
def transpose(
    indptr: Array, indices: Array, values: Array, cursors: Array, rows: Array, moved: Array
) -> None:
    """Files each entry whose column is local under that column."""
    n_rows = len(indptr) - 1
    for row in range(n_rows):
        for entry in range(indptr[row], indptr[row + 1]):
            column = uint64(indices[uint64(entry)])
            if column < uint64(len(cursors)):
                place = uint64(cursors[column])
                rows[place], moved[place] = row, values[uint64(entry)]
                cursors[column] += 1


@kernel
def unite(
    sides: tuple[tuple[Array, Array, Array], ...],
    seen: Array,
    indptr: Array,
    indices: Array,
    sums: Array,
    mutual: Array,
) -> float:
    """Adds a matrix to its transpose, and returns how far apart the two are."""
    written, mismatch = 0, 0.0
    for row in range(len(indptr) - 1):
        for side in range(2):
            starts, columns, values = sides[side]
            for entry in range(starts[row], starts[row + 1]):
                column, value = uint64(columns[uint64(entry)]), values[uint64(entry)]
                place = seen[column]
                if place >= indptr[row]:
                    mismatch -= 2 * min(sums[uint64(place)], value)
                    sums[uint64(place)] += value
                    mutual[uint64(place)] = True
                else:
                    seen[column] = written
                    indices[uint64(written)], sums[uint64(written)] = column, value
                    written += 1
                mismatch += value
        indptr[row + 1] = written
    return mismatch


@njit(inline="always")
def _panel(arrays: tuple[Array, ...], row: int, left: int, end: int, lanes: int) -> None:
    """The columns from `left` to `end` in one pass, as two runs of `lanes` that may overlap."""
    indptr, indices, weights, vectors, extra, other, steps = arrays
    width, right = vectors.shape[1], end - lanes
    offset, last = row * width, len(indices) - 1
    own_left, own_right = load(vectors, offset + left, lanes), load(vectors, offset + right, lanes)
    sum_left = multiply_add(splat(extra[row], lanes), own_left, splat(0, lanes))
    sum_right = multiply_add(splat(extra[row], lanes), own_right, splat(0, lanes))
    for entry in range(indptr[row], indptr[row + 1]):
        ahead = indices[uint64(min(entry + _AHEAD, last))] * width
        for line in range(0, lanes, 16):
            prefetch(vectors, ahead + left + line)
            prefetch(vectors, ahead + end - 1 - line)
        # Differences first: smooth vectors keep their digits, so tiny eigenvalues do too.
        weight, far = splat(weights[uint64(entry)], lanes), indices[uint64(entry)] * width
        gap_left = subtract(own_left, load(vectors, far + left, lanes))
        gap_right = subtract(own_right, load(vectors, far + right, lanes))
        sum_left = multiply_add(weight, gap_left, sum_left)
        sum_right = multiply_add(weight, gap_right, sum_right)
    for column, own, product in ((left, own_left, sum_left), (right, own_right, sum_right)):
        if len(steps):
            change = subtract(load(other, offset + column, lanes), product)
            store(vectors, offset + column, multiply_add(splat(steps[row], lanes), change, own))
        else:
            store(other, offset + column, product)


@uncounted_kernel
def laplace(
    indptr: Array,
    indices: Array,
    weights: Array,
    vectors: Array,
    extra: Array,
    other: Array,
    steps: Array,
) -> None:
    """With L = D - W + diag(extra), sets other = L·vectors. Widths are multiples of 8.

    Given `steps`, it instead does a Gauss-Seidel sweep of L·vectors = other, in place.
    """
    arrays, width = (indptr, indices, weights, vectors, extra, other, steps), vectors.shape[1]
    for row in range(len(indptr) - 1):
        for left in range(0, width, 64):
            end = min(left + 64, width)
            if end - left > 32:
                _panel(arrays, row, left, end, 32)
            elif end - left > 16:
                _panel(arrays, row, left, end, 16)
            else:
                _panel(arrays, row, left, end, 8)


@kernel
def contract(
    indptr: Array,
    indices: Array,
    weights: Array,
    members: Array,
    member_starts: Array,
    column_groups: Array,
    seen: Array,
    new_indptr: Array,
    new_indices: Array,
    new_weights: Array,
) -> None:
    """Adds up the rows of each group, and the columns of each; column group -1 is dropped."""
    written = 0
    for group in range(len(member_starts) - 1):
        first = written
        for member in range(member_starts[group], member_starts[group + 1]):
            row, coming = members[member], indptr[members[min(member + 4, len(members) - 1)]]
            for line in range(0, 48, 16):
                prefetch(indices, coming + line)
                prefetch(weights, coming + line)
            for entry in range(indptr[row], indptr[row + 1]):
                column = column_groups[uint64(indices[uint64(entry)])]
                if column >= 0:
                    place = seen[uint64(column)]
                    is_new = place < first
                    place = written if is_new else place
                    written += is_new
                    seen[uint64(column)], new_indices[uint64(place)] = place, column
                    new_weights[uint64(place)] += weights[uint64(entry)]
        new_indptr[group + 1] = written


@kernel
def strongest(
    indptr: Array,
    indices: Array,
    weights: Array,
    own: Array,
    n_rivals: int,
    inner: Array,
    rivals: Array,
    outer: Array,
) -> None:
    """Per row, the weight in column `own[row]`, and the heaviest other column with its weight."""
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            column, weight = indices[uint64(entry)], weights[uint64(entry)]
            if column == own[row]:
                inner[row] = weight
            elif weight > outer[row] and column < n_rivals:
                rivals[row], outer[row] = column, weight


@part
def _root(parents: Array, node: int) -> int:
    while parents[uint64(node)] != node:
        parents[uint64(node)] = parents[uint64(parents[uint64(node)])]
        node = parents[uint64(node)]
    return node


@kernel
def connect(indptr: Array, indices: Array, weights: Array, floors: Array, parents: Array) -> None:
    """Union-find over the edges above the floors of both ends. Roots are lowest members."""
    for row in range(len(indptr) - 1):
        mine = _root(parents, row)
        for entry in range(indptr[row], indptr[row + 1]):
            column = uint64(indices[uint64(entry)])
            if parents[column] != mine and weights[uint64(entry)] > max(
                floors[row], floors[column]
            ):
                theirs = _root(parents, np.int64(column))
                parents[max(mine, theirs)] = min(mine, theirs)
                mine = min(mine, theirs)
    for node in range(len(parents)):
        parents[node] = parents[parents[node]]


@kernel
def aggregate(
    indptr: Array,
    indices: Array,
    weights: Array,
    floors: Array,
    most_members: int,
    most_merges: int,
    groups: Array,
) -> None:
    """Names a group for each node: stars of strong edges, which the remaining nodes then join.

    An edge is strong for a node if it is at least that node's floor.
    """
    n_nodes = len(groups)
    for root in range(n_nodes):
        if groups[root] >= 0:
            continue
        free = taken = np.float32(0)
        for entry in range(indptr[root], indptr[root + 1]):
            node, weight = indices[uint64(entry)], weights[uint64(entry)]
            if node < n_nodes and node != root and weight >= floors[root]:
                is_free = groups[uint64(node)] < 0
                free += weight * is_free
                taken += weight * (not is_free)
        if free == 0 or free < 0.5 * taken:
            continue
        size = 1
        for entry in range(indptr[root], indptr[root + 1]):
            node, weight = indices[uint64(entry)], weights[uint64(entry)]
            if node >= n_nodes or node == root or groups[node] >= 0:
                continue
            if weight >= max(floors[root], floors[node]) and size < most_members and most_merges:
                groups[root] = groups[node] = root
                size += 1
                most_merges -= 1
    for node in range(n_nodes):
        if groups[node] < 0:
            groups[node], best = node, floors[node]
            for entry in range(indptr[node], indptr[node + 1] if most_merges > 0 else 0):
                other, weight = indices[uint64(entry)], weights[uint64(entry)]
                if other < n_nodes and other != node and weight >= best and groups[other] >= 0:
                    groups[node], best = groups[other], weight
            most_merges -= groups[node] != node


@kernel
def add_outer_products(columns: Array, values: Array, scales: Array, sums: Array) -> None:
    """Zᵀ·diag(scales)·Z, for a Z with equally many entries in each row."""
    for row in range(len(columns)):
        for left in range(columns.shape[1]):
            weight, line = np.float64(scales[row]) * values[row, left], uint64(columns[row, left])
            for right in range(columns.shape[1]):
                sums[line, uint64(columns[row, right])] += weight * values[row, right]


@kernel
def count_shared(indptr: Array, indices: Array, lists: Array, marks: Array, shared: Array) -> None:
    """Per edge, how many entries the lists of its two ends have in common."""
    for row in range(len(indptr) - 1):
        for item in range(lists.shape[1]):
            marks[uint64(lists[row, item])] = 1
        for entry in range(indptr[row], indptr[row + 1]):
            ahead = indices[uint64(min(entry + _AHEAD, len(indices) - 1))] * lists.shape[1]
            prefetch(lists, ahead)
            prefetch(lists, ahead + lists.shape[1] - 1)
            other, count = uint64(indices[uint64(entry)]), 0
            for item in range(lists.shape[1]):
                count += marks[uint64(lists[other, uint64(item)])]
            shared[uint64(entry)] = count
        for item in range(lists.shape[1]):
            marks[uint64(lists[row, item])] = 0
