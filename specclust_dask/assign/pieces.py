"""Cuts the embedding into many more pieces than clusters, and contracts the graph onto them."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from specclust_dask.assign.kmeans import seed_centres
from specclust_dask.assign.ladder import PieceGraph
from specclust_dask.blocks.random import generator
from specclust_dask.blocks.reduce import stacked, total
from specclust_dask.eigen.pairs import Eigenpairs
from specclust_dask.graph.base import Graph, Sketch
from specclust_dask.graph.islands import LOOSE, STRAY, Islands
from specclust_dask.graph.laplacian import Laplacian
from specclust_dask.neighbors.brute import as_points, lloyd, nearest_centre
from specclust_dask.runtime.tasks import Blocks

_DAMPING = 0.5  # the last eigenvector counts exp(-_DAMPING) times as much as the first
_FADING = 0.2  # the last share of the way to a flat eigenvalue, over which a vector fades out
_FEWEST_PIECE_NODES = 3
_SAMPLE_PER_PIECE = 30
_LEVERAGE_SHARE = 0.25  # of the sample, added so that it holds the small groups too
_SEEDING_ROWS = 10_000
_ROUNDS = 8
_CHUNK_ROWS = 8192


@dataclass
class Pieces:
    of_nodes: Blocks
    graph: PieceGraph


def count_pieces(n_clusters: int, n_nodes: int) -> int:
    wanted = min(3 * n_clusters + 130, n_clusters + 500, n_nodes // _FEWEST_PIECE_NODES)
    return max(wanted, min(2 * n_clusters + 6, n_clusters + 500))


def cut_into_pieces(
    laplacian: Laplacian,
    pairs: Eigenpairs,
    islands: Islands,
    n_clusters: int,
    seed: int,
    kept_share: float = 1.0,
) -> Pieces:
    """No piece spans two islands. Only a random `kept_share` of the nodes shapes the result."""
    graph, vectors, ranks = laplacian.graph, pairs.vectors, islands.ranks
    count = count_pieces(n_clusters, graph.n_nodes)
    scales = _weigh_vectors(pairs.values, 1 if laplacian.normalized else graph.mean_degree)
    kept = ranks.map(draw_kept, kept_share, seed, ranks.numbers)
    rate = _SAMPLE_PER_PIECE * count / (graph.n_nodes * kept_share)
    chances = rate, _LEVERAGE_SHARE * rate * graph.n_nodes / len(scales)
    drawn = vectors.map(
        _draw_sample, laplacian.masses, ranks, kept, islands.n_large, chances, seed, ranks.numbers
    )
    centres = stacked(drawn).then(_train, scales, count, seed)
    n_pieces = count + islands.n_ranked
    pieces, counted, sizes = vectors.map(
        _assign, ranks, kept, graph.copies(), scales, centres, count, n_pieces
    ).unzip(3)
    sizes_total = total(sizes)
    weights = graph.contract(counted, n_pieces)
    nodes, rows = sizes_total.get()
    centre_ranks = centres.get()[1]
    piece_ranks = np.r_[np.resize(np.r_[centre_ranks, 0], count), : islands.n_ranked]
    weights[piece_ranks[:, None] != piece_ranks] = 0

    used = np.flatnonzero(nodes)
    numbers = np.full(n_pieces + 1, STRAY, np.int32)
    numbers[used] = np.arange(len(used))
    pieces = pieces.map(renumber_pieces, numbers)
    centroids = None
    if graph.sketches is not None and islands.components.count > 1:
        sums, members = total(pieces.map(_sum_places, graph.sketches, len(used))).get()
        centroids = sums / members[:, None]
    contracted = PieceGraph(weights[np.ix_(used, used)], nodes[used], rows[used], centroids)
    if islands.stray_rows or kept_share < 1:
        pieces = _place_strays(pieces, graph, islands, contracted)
    return Pieces(pieces, contracted)


def _weigh_vectors(values: np.ndarray, flat: float) -> np.ndarray:
    """At the eigenvalue `flat`, a vector's entries are unrelated to those of their neighbours."""
    telling = np.clip((1 - values / max(flat, 1e-30)) / _FADING, 0.02, 1)
    return as_points(telling * np.exp(-_DAMPING * values / max(values[-1], 1e-12)))


def directions(vectors: np.ndarray, scales: np.ndarray | float = 1.0) -> np.ndarray:
    """Rows scaled to unit length, so that a node's degree does not move it."""
    points = vectors * scales
    points /= np.maximum(np.sqrt(np.einsum("ij,ij->i", points, points)), 1e-18)[:, None]
    return points


def draw_kept(nodes: np.ndarray, share: float, seed: int, block: int) -> np.ndarray:
    if share == 1:
        return np.ones(len(nodes), bool)
    return generator(seed, "resample", block).random(len(nodes)) < share


def _draw_sample(
    vectors: np.ndarray,
    masses: np.ndarray,
    ranks: np.ndarray,
    kept: np.ndarray,
    n_large: int,
    chances: tuple[float, float],
    seed: int,
    block: int,
) -> tuple[np.ndarray, np.ndarray]:
    leverages = masses * np.einsum("ij,ij->i", vectors, vectors)
    drawn = (
        generator(seed, "pieces", block).random(len(ranks)) < chances[0] + chances[1] * leverages
    )
    drawn &= kept & (ranks >= 0) & (ranks < n_large)
    return vectors[drawn], ranks[drawn]


def _train(
    sample: tuple[np.ndarray, np.ndarray], scales: np.ndarray, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` centres, and the island of each."""
    points, ranks = directions(sample[0], scales), sample[1]
    if not len(points):
        return np.zeros((1, len(scales)), np.float32), np.zeros(1, np.int32)
    stride = -(-len(points) // max(_SEEDING_ROWS, 10 * count))  # seeding reads them for each centre
    start = seed_centres(
        points[::stride], min(count, len(points)), generator(seed, "piece centres")
    )
    centres = lloyd(points, start, _ROUNDS)
    return centres, ranks[nearest_centre(centres, points)[0]]


def _assign(
    vectors: np.ndarray,
    ranks: np.ndarray,
    kept: np.ndarray,
    copies: np.ndarray,
    scales: np.ndarray,
    trained: tuple[np.ndarray, np.ndarray],
    count: int,
    n_pieces: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Nodes whose nearest centre lies on another island form one more piece of their own."""
    centres, centre_ranks = trained
    chunks = np.array_split(vectors, -(-len(vectors) // _CHUNK_ROWS))
    pieces = np.concatenate([nearest_centre(directions(c, scales), centres)[0] for c in chunks])
    apart = np.flatnonzero((centre_ranks[pieces] != ranks) & (ranks != LOOSE))
    pieces[apart] = np.where(ranks[apart] == STRAY, STRAY, count + ranks[apart])
    counted = np.where(kept, pieces, np.int32(STRAY))
    sizes = [np.bincount(counted + 1, weights, n_pieces + 1)[1:] for weights in (None, copies)]
    return pieces, counted, np.array(sizes, np.float64)


def renumber_pieces(pieces: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    return numbers[pieces]


def _add_places(groups: np.ndarray, places: np.ndarray, sketch: Sketch, n_groups: int) -> tuple:
    """The sum of the places of each group's nodes, and the number of those."""
    shape = n_groups, len(sketch.centres)
    members = sp.coo_array((np.ones(len(groups), np.float32), (groups, places)), shape).tocsr()
    return (members @ sketch.centres).astype(np.float64), np.bincount(groups, minlength=n_groups)


def _sum_places(pieces: np.ndarray, sketch: Sketch, n_pieces: int) -> tuple:
    placed = pieces != STRAY
    return _add_places(pieces[placed], sketch.places[placed], sketch, n_pieces)


def _place_strays(pieces: Blocks, graph: Graph, islands: Islands, contracted: PieceGraph) -> Blocks:
    """Each stray island joins the nearest piece whole; without features, the largest."""
    names = islands.components.labels
    if graph.sketches is None or contracted.centroids is None:
        return pieces.map(_fill, int(contracted.rows.argmax()))
    offers = stacked(pieces.map(_offer_pieces, names, graph.sketches, contracted.centroids))
    return pieces.map(_accept, names, offers.then(_best_offers))


def _fill(pieces: np.ndarray, piece: int) -> np.ndarray:
    return np.where(pieces == STRAY, np.int32(piece), pieces)


def _offer_pieces(
    pieces: np.ndarray, names: np.ndarray, sketch: Sketch, centroids: np.ndarray
) -> tuple[np.ndarray, ...]:
    """For the part of each stray island in this block, the nearest piece and how far it is."""
    stray = pieces == STRAY
    names, islands = np.unique(names[stray], return_inverse=True)
    sums, members = _add_places(islands, sketch.places[stray], sketch, len(names))
    return names, *nearest_centre(sums / members[:, None], centroids)


def _best_offers(offers: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray]:
    names, pieces, distances = offers
    order = np.argsort(distances, kind="stable")
    names, firsts = np.unique(names[order], return_index=True)
    return names, pieces[order[firsts]]


def _accept(
    pieces: np.ndarray, names: np.ndarray, best: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    pieces, stray = pieces.copy(), pieces == STRAY
    pieces[stray] = best[1][np.searchsorted(best[0], names[stray])]
    return pieces
