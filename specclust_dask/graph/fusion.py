"""Similarity Network Fusion: a network per view, laid out over the whole cohort, then fused."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from specclust_dask.blocks.collect import dense
from specclust_dask.blocks.layout import block_bounds
from specclust_dask.blocks.reduce import stacked
from specclust_dask.errors import InputError
from specclust_dask.graph import fusion_dense, fusion_sparse
from specclust_dask.inputs.dataset import Dataset
from specclust_dask.inputs.source import BlockSource, Source
from specclust_dask.inputs.views import View
from specclust_dask.neighbors.features import Frame, read_features
from specclust_dask.preprocess.views import Prepare, about_view
from specclust_dask.runtime.run import Run
from specclust_dask.runtime.tasks import Blocks, Ref
from specclust_dask.settings import PRECOMPUTED_AFFINITIES, Settings

MAX_DENSE_ROWS = 4000


def joins_features(dataset: Dataset, settings: Settings) -> bool:
    """Whether the views are fused as features, by `preprocess.views`, and not as networks."""
    kinds = {_kind(view, settings) for view in dataset.values}
    return settings.fusion == "auto" and kinds == {"features"}


def fuse_views(dataset: Dataset, settings: Settings, run: Run, prepare: Prepare) -> Source:
    """The fused similarities, in the order of the cohort."""
    n_rows, is_dense = dataset.n_rows, settings.fusion == "snf"
    if is_dense and n_rows > MAX_DENSE_ROWS:
        raise InputError(
            f"fusion='snf' takes at most {MAX_DENSE_ROWS:,} patients, not {n_rows:,}; "
            "use 'auto' or 'sparse_snf'"
        )
    if settings.affinity not in ("self_tuning", "precomputed", "precomputed_distances"):
        raise InputError(
            "Similarity Network Fusion has its own kernel: leave affinity at its default, or "
            "give 'precomputed' or 'precomputed_distances' matrices"
        )
    graphs = []
    for view in dataset.values:
        with about_view(view, run):
            graph = _view_graph(view, settings, run, prepare)
        graphs.append(graph.then(_over_cohort, view.rows, n_rows))
    run.note(f"The views are fused by {'dense' if is_dense else 'sparse'} SNF.")
    if is_dense:
        fused = run.executor.task(_fuse_densely, Blocks(graphs))
        return BlockSource(Blocks([fused]), np.array([0, n_rows]), (n_rows, n_rows), n_rows)
    per_row = 3 * settings.n_neighbors * len(graphs)
    bounds = block_bounds(n_rows, per_row, settings.block_rows)
    blocks = fusion_sparse.fuse(graphs, bounds, settings.n_neighbors)
    return BlockSource(blocks, bounds, (n_rows, n_rows), per_row)


def _kind(view: Dataset, settings: Settings) -> str:
    if view.kind in ("graph", "distances"):
        return view.kind
    if settings.affinity in PRECOMPUTED_AFFINITIES:
        return "graph" if settings.affinity == "precomputed" else "distances"
    return "features"


def _view_graph(view: View, settings: Settings, run: Run, prepare: Prepare) -> Ref:
    """The similarities among the view's own rows."""
    kind = _kind(view, settings)
    if view.n_rows < 2:
        raise InputError("a network needs at least 2 patients")
    if kind != "features":
        if view.values.shape != (view.n_rows, view.n_rows):
            raise InputError(f"a precomputed matrix must be square, not {view.values.shape}")
        matrix = stacked(view.values.blocks(run.executor, view.values.bounds()))
        if not matrix.then(_is_valid).get():
            raise InputError("a precomputed matrix cannot hold NaN, infinity or a negative value")
        return matrix.then(_from_distances) if kind == "distances" else matrix
    source, _ = prepare(view)
    if settings.fusion == "snf":
        features = read_features(source, run.executor, settings.metric, None)
        return stacked(features.points).then(_from_points, features.frame)
    from specclust_dask.neighbors.search import neighbor_lists

    count = min(settings.n_neighbors, view.n_rows - 1)
    lists, _ = neighbor_lists(source, replace(settings, n_neighbors=count), run)
    return stacked(lists).then(_from_neighbors)


def _is_valid(matrix: Any) -> bool:
    return bool(matrix.min() >= 0 and matrix.max() < np.inf)


def _from_points(points: np.ndarray, frame: Frame) -> np.ndarray:
    points = points - points.mean(axis=0, dtype=np.float64)
    norms = np.einsum("ij,ij->i", points, points)
    squared = np.maximum(norms[:, None] + norms - 2 * points @ points.T, 0)
    np.fill_diagonal(squared, 0)
    return fusion_dense.similarities(frame.distances(squared))


def _from_distances(matrix: Any) -> Any:
    if not sp.issparse(matrix):
        return fusion_dense.similarities((matrix + matrix.T) / 2)
    pairs = sp.coo_array(matrix, dtype=np.float64)
    reach = pairs.sum(axis=1) / np.maximum(np.diff(matrix.indptr), 1)
    pairs.data = fusion_dense.kernel(pairs.data, reach[pairs.row], reach[pairs.col])
    return pairs.tocsr().maximum(pairs.T)


def _from_neighbors(lists: tuple[np.ndarray, np.ndarray]) -> sp.csr_array:
    distances = np.maximum(lists[0], 1e-30)  # a copy's distance of zero must stay an edge
    return _from_distances(fusion_dense.from_lists(distances, lists[1], len(distances)))


def _over_cohort(graph: Any, rows: np.ndarray, n_rows: int) -> sp.csr_array:
    edges, rows = sp.coo_array(graph, dtype=np.float64), rows.astype(np.int32)
    return sp.csr_array((edges.data, (rows[edges.row], rows[edges.col])), (n_rows, n_rows))


def _fuse_densely(graphs: list[sp.csr_array]) -> sp.csr_array:
    return sp.csr_array(fusion_dense.fuse([dense(graph) for graph in graphs]))
