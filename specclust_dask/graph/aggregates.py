"""Ever coarser versions of a block, made by merging nodes along strong edges."""

import math
from dataclasses import dataclass

import numpy as np

from specclust_dask.graph.block import Rows
from specclust_dask.neighbors.brute import as_points, renumber

_STRONG = 0.25  # of a node's heaviest edge
_LOOSE = 0.1  # of the usual share of a node's volume on its heaviest edge


@dataclass
class Hierarchy:
    """`parents[0]` groups the nodes into the rows of `levels[0]`, and so on up.

    Every level keeps the block's halo as it is. The rows of the last are the block's aggregates.
    """

    parents: list[np.ndarray]
    levels: list[Rows]

    def aggregates(self) -> np.ndarray:
        """Each node's row in the last level."""
        groups = self.parents[-1]
        for parents in self.parents[-2::-1]:
            groups = groups[parents]
        return groups


def coarsen(rows: Rows, degrees: np.ndarray, target: int) -> Hierarchy:
    """Levels down to at most `target` aggregates. Islands stay apart while there is room."""
    hierarchy, volumes = Hierarchy([], []), degrees.astype(np.float64)
    while rows.n_rows > target or not hierarchy.levels:
        parents = _merge(rows, volumes, target)
        surplus = rows.n_rows - target
        if hierarchy.levels and rows.n_rows - parents.max() - 1 < 0.05 * surplus:
            parents = _lump(volumes, target)
        count = int(parents.max()) + 1
        halo = np.arange(count, count + rows.n_columns - rows.n_rows, dtype=np.int32)
        rows = rows.contract(parents, count, np.concatenate([parents, halo]), count + len(halo))
        volumes = np.bincount(parents, volumes).astype(np.float64)
        hierarchy.parents.append(parents)
        hierarchy.levels.append(rows)
    return hierarchy


def _merge(rows: Rows, volumes: np.ndarray, target: int) -> np.ndarray:
    from specclust_dask.graph import kernels

    _, _, heaviest = rows.strongest(np.arange(rows.n_rows))
    linked = heaviest > 0
    usual = np.median(heaviest[linked] / volumes[linked]) if linked.any() else 0.0
    floors = as_points(np.maximum(_STRONG * heaviest, _LOOSE * usual * volumes))
    groups = np.full(rows.n_rows, -1, np.int32)
    most_members = min(math.ceil(rows.n_rows / target), 16)
    kernels.aggregate(*rows.arrays, floors, most_members, max(rows.n_rows - target, 0), groups)
    return renumber(groups, rows.n_rows)[1]


def _lump(volumes: np.ndarray, target: int) -> np.ndarray:
    """When islands alone outnumber the target, the lightest share one aggregate."""
    ranks = np.argsort(np.argsort(-volumes, kind="stable"))
    return np.minimum(ranks, target - 1).astype(np.int32)
