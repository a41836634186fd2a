"""The "randomized" solver: LOBPCG from the coarse solution and random vectors."""

from typing import Any

import numpy as np

from specclust_dask.blocks.exchange import Mailbox, exchange
from specclust_dask.blocks.random import generator
from specclust_dask.blocks.reduce import stacked, total
from specclust_dask.eigen import multilevel, subspace
from specclust_dask.eigen.pairs import Eigenpairs
from specclust_dask.graph.aggregates import Hierarchy
from specclust_dask.graph.block import LANES, Rows
from specclust_dask.graph.halo import Border, extend
from specclust_dask.graph.laplacian import Laplacian
from specclust_dask.graph.sparse import SparseGraph
from specclust_dask.runtime.run import Run
from specclust_dask.runtime.tasks import Ref

_RANDOM_COLUMNS = 2  # they find what the aggregates hide
_GUARD_SHARE = 0.2  # of spare columns: the gap to those outside sets the pace
_RESOLUTION = 4e-9  # of an eigenvalue, relative to the whole spectrum


def solve_iteratively(
    laplacian: Laplacian,
    needed: int,
    count: int,
    tolerance: float,
    max_iter: int,
    seed: int,
    run: Run,
) -> Eigenpairs:
    """At least `count` pairs, of which the first `needed` must meet the tolerance."""
    graph, extras, masses = laplacian.graph, laplacian.extras, laplacian.masses
    assert isinstance(graph, SparseGraph)
    least = needed + max(1 + _RANDOM_COLUMNS, int(_GUARD_SHARE * needed))
    width = -(-max(count, least) // LANES) * LANES
    rows, borders, hierarchies = graph.rows, graph.borders, graph.hierarchies

    problem = hierarchies.map(multilevel.describe_aggregates, extras, masses, graph.n_aggregates)
    coarse = stacked(problem).then(multilevel.solve_coarse, width - _RANDOM_COLUMNS)
    start, shift, floor = coarse.then(_start_of).unzip(3)
    smoothers = rows.map(multilevel.make_smoother, hierarchies, extras, masses, shift)
    block, operator = (rows, hierarchies, smoothers, borders), (rows, extras, masses)
    vectors, outboxes = run.executor.map(
        _first_basis, start, width, seed, rows.numbers, masses, *block
    ).unzip(2)
    # X, P and W are blocks of their own, so that a worker that spills reads only what a pass uses.
    basis = [vectors]
    del problem, vectors

    history: list[np.ndarray] = []
    ritz = measured = None
    shown: list[Ref] = []
    while True:
        projections = total(exchange(outboxes, _project, *operator, *basis, heavy=False))
        ritz = projections.then(subspace.rayleigh_ritz, ritz, measured)
        values = ritz.then(getattr, "values")
        outboxes, *basis = borders.map(_advance, ritz, *basis).unzip(min(len(basis), 2) + 1)
        targets, tops, sums = exchange(
            outboxes, _residuals, *operator, basis[0], values, hierarchies, heavy=False
        ).unzip(3)
        measured, squares = total(sums).unzip(2)
        correction = coarse.then(_correct, stacked(tops), squares, values, tolerance, floor)
        del projections, outboxes, tops, sums
        # The values come two passes before the residuals, so workers never wait for the verdict.
        spectrum, resolution, *last_squares = run.executor.gather([values, floor, *shown])
        for before in last_squares:
            run.record(
                spectrum=history[-1].clip(0).tolist(),
                residuals=np.sqrt(before[:needed]).tolist(),
                iterations=len(history) - 1,
            )
        history.append(spectrum)
        shown = [squares]
        converged = _has_converged(history, needed, tolerance, resolution)
        if converged or len(history) > max_iter:
            break
        basis, targets, correction, ritz, measured = run.save_point(
            (basis, targets, correction, ritz, measured)
        )
        directions, outboxes = targets.map(_precondition, correction, *block).unzip(2)
        basis.append(directions)
        del targets, correction, directions
    del targets, basis[1:]
    residuals = np.sqrt(squares.get())
    return Eigenpairs(
        spectrum.clip(0), basis[0], residuals, "randomized", len(history) - 1, converged
    )


def _has_converged(history: list[np.ndarray], needed: int, tolerance: float, floor: float) -> bool:
    """Whether the falls still to come, taken as a geometric series, are small for each value.

    A residual cannot tell: eigenvalues near 1e-6 are still wrong at a residual of 1e-4.
    """
    if len(history) < 3:
        return False
    older, old, new = (values[:needed] for values in history[-3:])
    fall = np.maximum(old - new, 0)
    rate = np.clip(fall / np.maximum(older - old, 1e-300), 0.2, 0.95)
    scale = np.minimum(new, history[-1][-1] - new[0])  # a flat spectrum needs more digits
    return bool((fall * rate / (1 - rate) <= tolerance * scale.clip(0) + floor + 1e-7 * new).all())


def _start_of(coarse: multilevel.Coarse) -> tuple[np.ndarray, float, float]:
    return coarse.vectors, coarse.shift, _RESOLUTION * float(coarse.factor.diagonal().max() ** 2)


def _first_basis(
    start: np.ndarray,
    width: int,
    seed: int,
    number: int,
    masses: np.ndarray,
    rows: Rows,
    hierarchy: Hierarchy,
    smoother: multilevel.Smoother,
    border: Border,
) -> tuple[np.ndarray, Mailbox]:
    padded = np.pad(start, ((0, 0), (0, width - start.shape[1])))
    vectors = multilevel.refine(padded, None, rows, hierarchy, smoother)
    shape = len(vectors), width - start.shape[1]
    noise = generator(seed, "eigen", number).random(shape, np.float32) - 0.5
    vectors[:, start.shape[1] :] = noise / np.sqrt(masses)[:, None]
    return vectors, border.outbox(vectors)


def _project(
    inbox: Mailbox, rows: Rows, extras: np.ndarray, masses: np.ndarray, *basis: np.ndarray
) -> np.ndarray:
    return subspace.project(basis, rows.laplace(extend(inbox, basis[-1]), extras), masses)


def _advance(border: Border, ritz: subspace.Ritz, *basis: np.ndarray) -> tuple[Any, ...]:
    parts = np.hsplit(ritz.coefficients, [len(ritz.values)])
    mixed = [subspace.mix(basis, part) for part in parts if part.size]
    return border.outbox(mixed[0]), *mixed


def _residuals(
    inbox: Mailbox,
    rows: Rows,
    extras: np.ndarray,
    masses: np.ndarray,
    vectors: np.ndarray,
    values: np.ndarray,
    hierarchy: Hierarchy,
) -> tuple[Any, ...]:
    values = values.astype(np.float32)
    unit = max(values[-1], np.float32(1))  # squares must fit float32
    residuals = rows.laplace(extend(inbox, vectors), extras)
    measured, squares = np.zeros((2, len(values), len(values))), np.zeros(len(values))
    for part, room in subspace.chunks(vectors):
        weighted = np.multiply(vectors[part], masses[part, None], out=room)
        measured[0] += vectors[part].T @ residuals[part]
        measured[1] += vectors[part].T @ weighted
        weighted *= values
        residuals[part] -= weighted
        squares += (1 / masses[part]) @ np.square(np.divide(residuals[part], unit, room), room)
    *targets, top = residuals, *multilevel.restrict(residuals, hierarchy)
    return targets, (hierarchy.aggregates[: len(top)], top), (measured, squares * float(unit) ** 2)


def _correct(
    coarse: multilevel.Coarse, tops: tuple[np.ndarray, np.ndarray], *progress: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The columns that go on, and their step on the aggregates."""
    columns = subspace.unsettled(*progress)
    return columns, coarse.solve(tops[0], tops[1][:, columns])


def _precondition(
    targets: list[np.ndarray],
    correction: tuple[np.ndarray, np.ndarray],
    rows: Rows,
    hierarchy: Hierarchy,
    smoother: multilevel.Smoother,
    border: Border,
) -> tuple[np.ndarray, Mailbox]:
    columns, step = correction
    if len(columns) < targets[0].shape[1]:
        targets = [target.take(columns, axis=1) for target in targets]
    directions = multilevel.refine(step, targets, rows, hierarchy, smoother)
    return directions, border.outbox(directions)
