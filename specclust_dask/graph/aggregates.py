"""Ever coarser versions of a block, made by merging nodes along strong edges."""

import math
from dataclasses import dataclass

import numpy as np

from specclust_dask.blocks.sized import Sized
from specclust_dask.graph.block import Rows
from specclust_dask.neighbors.brute import as_points, renumber

_STRONG = 0.25  # of a node's heaviest edge
_WORTH_KEEPING = 0.4  # the most entries of a level, as a share of those of the level below
_LOOSE = 0.1  # of the usual share of a node's volume on its heaviest edge


@dataclass
class Hierarchy(Sized):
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


def coarsen(rows: Rows, degrees: np.ndarray, target: int) -> tuple[Hierarchy, np.ndarray]:
    """Levels down to at most `target` aggregates, and the finest grouping of the nodes.

    Islands stay apart while there is room.
    """
    steps: list[np.ndarray] = []
    hierarchy, volumes, entries = Hierarchy([], []), degrees.astype(np.float64), len(rows.indices)
    while rows.n_rows > target or not steps:
        parents = _merge(rows, volumes, target)
        if steps and rows.n_rows - parents.max() - 1 < 0.05 * (rows.n_rows - target):
            parents = _lump(volumes, target)
        steps.append(parents)
        if hierarchy.levels and len(rows.indices) > _WORTH_KEEPING * entries:
            hierarchy.levels.pop()
            parents = parents[hierarchy.parents.pop()]
        else:
            entries = len(rows.indices)
        count = int(parents.max()) + 1
        halo = np.arange(count, count + rows.n_columns - rows.n_rows, dtype=np.int32)
        rows = rows.contract(steps[-1], count, np.concatenate([steps[-1], halo]), count + len(halo))
        volumes = np.bincount(steps[-1], volumes).astype(np.float64)
        hierarchy.parents.append(parents)
        hierarchy.levels.append(rows)
    return hierarchy, steps[0]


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
