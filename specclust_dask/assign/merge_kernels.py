"""Numba kernels that merge the pieces of a contracted graph and move them between groups.

A group is described by a row of sums over its pieces, in the columns named below.
"""

import numpy as np

from specclust_dask.blocks.jit import kernel, part

CUT, VOLUME, SHARE, ROWS = range(4)
_SMALL_SIZE = 0.05  # of an even share of the rows: here a group pays half the price of smallness
_MOST_SWEEPS = 10


@part
def _cost(
    sums: np.ndarray,
    group: int,
    other: np.ndarray,
    row: int,
    sign: float,
    link: float,
    price: tuple,
) -> float:
    """The cost of a group once `other[row]`, linked to it by `link`, is added or taken away."""
    n_groups, n_rows, small, tiny, uneven, size_weight = price
    cut = max(sums[group, CUT] + sign * (other[row, CUT] - 2 * link), 0.0)
    volume = max(sums[group, VOLUME] + sign * other[row, VOLUME], cut, 1e-100)
    size = n_groups * (sums[group, SHARE] + sign * other[row, SHARE])
    rows = sums[group, ROWS] + sign * other[row, ROWS]
    cost = cut / volume * (1 + size_weight * size) + tiny / rows
    cost += small * _SMALL_SIZE / (_SMALL_SIZE + max(size, n_groups * rows / n_rows))
    return cost + uneven * size * np.log(size) if uneven else cost


@part
def _move(
    links: np.ndarray, pieces: np.ndarray, groups: np.ndarray, state: tuple, piece: int, to: int
) -> None:
    sums, pull, members = state
    origin = groups[piece]
    for column in range(pieces.shape[1]):
        sums[origin, column] -= pieces[piece, column]
        sums[to, column] += pieces[piece, column]
    sums[origin, CUT] += 2 * pull[piece, origin]
    sums[to, CUT] -= 2 * pull[piece, to]
    for other in range(len(groups)):
        pull[other, origin] -= links[piece, other]
        pull[other, to] += links[piece, other]
    members[origin] -= 1
    members[to] += 1
    groups[piece] = to


@kernel
def merge_once(
    links: np.ndarray, pieces: np.ndarray, groups: np.ndarray, n_groups: int, price: tuple
) -> tuple[np.ndarray, float]:
    """Merges the two linked groups that gain most, then moves single pieces while that gains.

    `groups`, numbered below `n_groups`, is changed in place and ends with one number fewer.
    Returns the groups' rows of sums, an empty one among them, and their total cost.
    """
    n_pieces = len(groups)
    sums = np.zeros((n_groups, pieces.shape[1]))
    pull = np.zeros((n_pieces, n_groups))
    between = np.zeros((n_groups, n_groups))
    members = np.zeros(n_groups)
    for piece in range(n_pieces):
        group = groups[piece]
        members[group] += 1
        for column in range(pieces.shape[1]):
            sums[group, column] += pieces[piece, column]
        for other in range(n_pieces):
            if links[piece, other]:
                pull[piece, groups[other]] += links[piece, other]
        for other in range(n_groups):
            between[group, other] += pull[piece, other]
        sums[group, CUT] -= pull[piece, group]
    costs = np.zeros(n_groups)
    for group in range(n_groups):
        costs[group] = _cost(sums, group, sums, group, 0.0, 0.0, price)

    best, kept, dropped = 1e300, 0, 1
    for first in range(n_groups):
        for second in range(first + 1, n_groups):
            if between[first, second] > 0:
                joined = _cost(sums, first, sums, second, 1.0, between[first, second], price)
                change = joined - costs[first] - costs[second]
                if change < best:
                    best, kept, dropped = change, first, second
    state = (sums, pull, members)
    for piece in range(n_pieces):
        if groups[piece] == dropped:
            _move(links, pieces, groups, state, piece, kept)
    costs[kept] = _cost(sums, kept, sums, kept, 0.0, 0.0, price)

    for _ in range(_MOST_SWEEPS):
        moved = False
        for piece in range(n_pieces):
            origin = groups[piece]
            if members[origin] == 1:
                continue
            left = _cost(sums, origin, pieces, piece, -1.0, pull[piece, origin], price)
            best, to, grown = costs[origin] - left - 1e-9 * price[2], origin, 0.0
            least_pull = 1e-12 * pieces[piece, CUT]  # rounding is left where links were removed
            for group in range(n_groups):
                if pull[piece, group] > least_pull and group != origin and members[group]:
                    joined = _cost(sums, group, pieces, piece, 1.0, pull[piece, group], price)
                    if joined - costs[group] < best:
                        best, to, grown = joined - costs[group], group, joined
            if to != origin:
                _move(links, pieces, groups, state, piece, to)
                costs[origin], costs[to], moved = left, grown, True
        if not moved:
            break

    for piece in range(n_pieces):
        if groups[piece] > dropped:
            groups[piece] -= 1
    total = 0.0
    for group in range(n_groups):
        total += costs[group] if group != dropped else 0.0
    for column in range(pieces.shape[1]):
        sums[dropped, column] = 0.0
    return sums, total
