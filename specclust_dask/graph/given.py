"""A graph from a user's square matrix of similarities or distances."""

from typing import Any

import numpy as np

from specclust_dask.blocks.collect import dense
from specclust_dask.blocks.layout import block_bounds, spans
from specclust_dask.blocks.reduce import raise_first, rows_by_block, sample_rows, stacked
from specclust_dask.errors import InputError
from specclust_dask.graph.block import Rows
from specclust_dask.graph.edges import symmetrize
from specclust_dask.graph.locality import localize
from specclust_dask.graph.neighbor_graph import weigh_lists
from specclust_dask.graph.sparse import SparseGraph
from specclust_dask.inputs.source import Source
from specclust_dask.neighbors.brute import Lists, as_indices, as_points
from specclust_dask.neighbors.features import describe_bad_value
from specclust_dask.runtime.run import Run
from specclust_dask.runtime.tasks import Blocks
from specclust_dask.settings import Settings

_LARGEST = 1e30


def given_graph(source: Source, kind: str, settings: Settings, run: Run) -> SparseGraph:
    # An entry is stored with its column, in both directions.
    bounds = block_bounds(source.shape[0], 4 * source.values_per_row, settings.block_rows)
    blocks = read_matrix(source, bounds, kind, run)
    if kind == "similarities":
        rows = sample_rows(source.shape[0], 200, 0, "distances")
        square = stacked(blocks.map(_square, rows_by_block(rows, bounds), rows))
        if square.then(looks_like_distances).get():
            raise InputError(
                "the matrix looks like distances (0 on the diagonal, larger for rows less alike), "
                "not similarities: pass affinity='precomputed_distances'"
            )
        edges = symmetrize(blocks.map(halved_rows), bounds)
        del blocks
        mismatch, weight = edges.asymmetry.get()
        if weight == 0:
            raise InputError("the matrix of similarities is all zeros")
        if mismatch > 1e-6 * weight:
            run.warn("The matrix is not symmetric, so it was averaged with its transpose.")
        weighted, borders = edges.rows, edges.borders
    else:
        affinity = "nearest_neighbors" if kind == "connectivity" else "self_tuning"
        count = min(settings.n_neighbors - (kind == "connectivity"), source.shape[0] - 1)
        unit = max(blocks.map(_largest).get()) or 1.0
        squared, nodes = blocks.map(nearest_entries, spans(bounds), max(count, 1), unit).unzip(2)
        del blocks
        weighted, borders = weigh_lists(squared, nodes, bounds, affinity, settings.scale_neighbor)
    return localize(weighted, borders, bounds, settings.random_state)


def read_matrix(source: Source, bounds: np.ndarray, kind: str, run: Run) -> Blocks:
    blocks = source.blocks(run.executor, bounds)
    raise_first(blocks.map(find_problem, spans(bounds), kind))
    return blocks


def find_problem(block: Any, own: slice, kind: str) -> str | None:
    is_sparse = hasattr(block, "tocsr")
    values = block.data if is_sparse else np.ravel(block)
    if not len(values) or (values.min() >= 0 and float(values.max()) < _LARGEST):
        return None
    entry = int(np.argmin((values >= 0) & (values < np.float64(_LARGEST))))
    if is_sparse:
        row, column = np.searchsorted(block.indptr, entry, "right") - 1, block.indices[entry]
    else:
        row, column = divmod(entry, block.shape[1])
    value, row = float(values[entry]), own.start + int(row)
    if not -np.inf < value < 0:
        return describe_bad_value(value, row, int(column))
    noun = "similarities" if kind == "similarities" else "distances"
    return (
        f"Negative values in data: {noun} must not be negative, but row {row}, column {column} "
        f"holds {value:g}" + ("; clip negative entries to 0, or shift them" * (noun != "distances"))
    )


def halved_rows(block: Any) -> Rows:
    """Half of each entry, which its transpose completes."""
    import scipy.sparse as sp

    matrix = sp.csr_array(block if hasattr(block, "tocsr") else as_points(block), dtype=np.float32)
    matrix = matrix * np.float32(0.5)
    matrix.sum_duplicates()
    matrix.data[matrix.data < 1e-35] = 0  # subnormal numbers are slow, and weigh nothing
    matrix.eliminate_zeros()
    return Rows(matrix.indptr, as_indices(matrix.indices), matrix.data, matrix.shape[1])


def _square(block: Any, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return dense(block[rows][:, columns]).astype(np.float64)


def looks_like_distances(square: np.ndarray) -> bool:
    """A zero diagonal alone does not tell. In distances, rows that are alike have a small entry."""
    others = ~np.eye(len(square), dtype=bool)
    if len(square) < 4 or square.diagonal().max() > 1e-6 * square.max():
        return False
    if (square[others] > 0).mean() < 0.6 or square[others].std() <= 1e-9 * square.max():
        return False
    square = square / square.max()
    roots = np.sqrt(square)  # squared distances obey the triangle inequality only as roots
    detours = np.min([roots[:, [via]] + roots[via] for via in range(len(roots))][:50], axis=0)
    if (roots > 1.001 * detours).mean() > 0.01:
        return False
    norms = (square**2).sum(axis=1)
    unlike = norms + norms[:, None] - 2 * square @ square.T - square**2 - square.T**2
    unlike = np.sqrt(unlike[others].clip(0))
    return bool(unlike.std() > 0 and np.corrcoef(square[others], unlike)[0, 1] > 0.2)


def _largest(block: Any) -> float:
    return float(block.max())


def nearest_entries(block: Any, own: slice | None, count: int, unit: float = 1.0) -> Lists:
    """Each row's smallest stored distances, squared, and their columns; a row is not its own."""
    if hasattr(block, "tocsr"):
        lengths = np.diff(block.indptr)
        rows = np.repeat(np.arange(len(lengths)), lengths)
        values, columns = block.data / unit, block.indices
    else:
        width = min(count + 1, block.shape[1])
        best = np.argpartition(block, width - 1, axis=1)[:, :width]
        rows, columns = np.repeat(np.arange(len(block)), width), np.sort(best, axis=1).ravel()
        values = block[rows, columns] / unit
    kept = np.flatnonzero(columns != own.start + rows) if own else np.arange(len(rows))
    keys = rows[kept] << 32 | values[kept].astype(np.float32).view(np.uint32) & 0x7FFFFFFF
    kept = kept[np.argsort(keys, kind="stable")]
    rows = rows[kept]
    ranks = np.arange(len(rows)) - np.searchsorted(rows, np.arange(block.shape[0]))[rows]
    place, kept = (rows[ranks < count], ranks[ranks < count]), kept[ranks < count]
    squared = np.full((block.shape[0], count), np.inf, np.float32)
    nodes = np.full(squared.shape, -1, np.int32)
    squared[place], nodes[place] = values[kept] ** 2, columns[kept]
    return squared, nodes
