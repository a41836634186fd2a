"""Similarity Network Fusion on neighbour graphs: every product keeps only its largest entries.

A task computes one block of rows. It reads whole networks, which hold a few dozen entries a row.
"""

import numpy as np
import scipy.sparse as sp

from specclust_dask.blocks.layout import spans
from specclust_dask.blocks.reduce import stacked
from specclust_dask.graph.fusion_dense import from_lists
from specclust_dask.runtime.tasks import Blocks, Ref

ROUNDS = 2  # further rounds only blur what the truncated rows still hold


def fuse(graphs: list[Ref], bounds: np.ndarray, n_neighbors: int) -> Blocks:
    """Row blocks of one network. A patient who lacks a view has an empty row in its graph."""
    executor = graphs[0].executor
    places = [(view + 0.5) / len(graphs) for view in range(len(graphs))]
    networks = [graph.then(normalize) for graph in graphs]
    steps = [network.then(_step, n_neighbors + 1) for network in networks]
    for _ in range(ROUNDS if len(graphs) > 1 else 0):
        diffused = []
        for view, (step, place) in enumerate(zip(steps, places, strict=True)):
            rest = Blocks(networks[:view] + networks[view + 1 :])
            others = executor.task(_mean, rest, place=place)
            rows = executor.map(_diffuse, spans(bounds), step, others, 2 * n_neighbors)
            diffused.append(stacked(rows).then(normalize))
        networks = diffused
        executor.wait(networks)
    fused = executor.task(_mean, Blocks(networks)).then(normalize)
    return executor.map(_rows, fused, spans(bounds))


def normalize(matrix: sp.csr_array) -> sp.csr_array:
    """Half of each row on the diagonal and half off it, then averaged with the transpose."""
    matrix = sp.csr_array(matrix - sp.diags_array(matrix.diagonal(), dtype=matrix.dtype))
    quarter = _scale_rows(matrix, 0.25)
    return sp.csr_array(quarter + quarter.T + 0.5 * sp.eye_array(matrix.shape[0], dtype=np.float32))


def strongest_products(left: sp.csr_array, right: sp.csr_array, keep: int) -> sp.csr_array:
    from specclust_dask.graph import fusion_kernels

    def arrays(matrix: sp.csr_array) -> list[np.ndarray]:
        parts = (matrix.indptr, np.int64), (matrix.indices, np.int32), (matrix.data, np.float32)
        return [np.require(part, dtype, ["C", "W"]) for part, dtype in parts]

    n_columns, shape = right.shape[1], (left.shape[0], keep)
    scratch = np.zeros(n_columns + 1, np.float32), np.zeros(n_columns + 1, np.int32)
    best = np.zeros(shape, np.float32), np.zeros(shape, np.int32)
    fusion_kernels.strongest_products(*arrays(left), *arrays(right), *scratch, *best)
    return from_lists(*best, n_columns)


def _scale_rows(matrix: sp.csr_array, total: float) -> sp.csr_array:
    sums = matrix.sum(axis=1).astype(np.float64)
    scaled = np.repeat(total / np.where(sums > 0, sums, 1), np.diff(matrix.indptr))
    scaled *= matrix.data
    return sp.csr_array((scaled.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)


def _step(network: sp.csr_array, keep: int) -> tuple[sp.csr_array, sp.csr_array]:
    """Each row's largest entries, summing to 1; and the transpose."""
    identity = sp.eye_array(network.shape[0], format="csr")
    step = _scale_rows(strongest_products(identity, network, keep), 1)
    return step, sp.csr_array(step.T)


def _mean(networks: list[sp.csr_array]) -> sp.csr_array:
    return sum(networks[1:], networks[0]) * np.float32(1 / len(networks))


def _diffuse(
    span: slice, step: tuple[sp.csr_array, sp.csr_array], others: sp.csr_array, keep: int
) -> sp.csr_array:
    halfway = strongest_products(step[0][span], others, 2 * keep)
    return strongest_products(halfway, step[1], keep + 1)


def _rows(network: sp.csr_array, span: slice) -> sp.csr_array:
    return network[span]
