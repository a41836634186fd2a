"""The dense algebra of LOBPCG: tall products on one block, and the small Rayleigh-Ritz step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from specclust_dask.blocks.aligned import aligned_empty
from specclust_dask.blocks.layout import bounds_of, spans
from specclust_dask.eigen.pairs import fix_signs

_CHUNK_VALUES = 2**16  # float32 sums stay this short, and in the cache
_DEPENDENT = 1e-3  # the least new share of a direction that float32 products can resolve
_DRIFT = 1e-4  # of X from orthonormal
_SETTLED = 0.02  # of the error allowed
_PANEL = 16  # columns in a cache line


def chunks(vectors: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Runs of rows, each with room for as many. Fresh room would be faulted in every time."""
    step = max(_CHUNK_VALUES // vectors.shape[1], 512)
    room = aligned_empty(vectors[:step].shape)
    for first in range(0, len(vectors), step):
        yield slice(first, first + step), room[: len(vectors) - first]


def _columns_of(basis: Sequence[np.ndarray]) -> Sequence[slice]:
    return spans(bounds_of([part.shape[1] for part in basis]))


def project(basis: Sequence[np.ndarray], product: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """SᵀLW and SᵀMW, where S is the basis, W its last part and LW the product."""
    columns = _columns_of(basis)
    sums = np.zeros((2, columns[-1].stop, product.shape[1]))
    for rows, room in chunks(product):
        weighted = np.multiply(basis[-1][rows], masses[rows, None], out=room)
        for own, part in zip(columns, basis, strict=True):
            sums[0, own] += part[rows].T @ product[rows]
            sums[1, own] += part[rows].T @ weighted
    return sums


def mix(basis: Sequence[np.ndarray], coefficients: np.ndarray) -> np.ndarray:
    """The basis times the coefficients."""
    mixed = aligned_empty((len(basis[0]), coefficients.shape[1]))
    first, *others = (np.ascontiguousarray(coefficients[own], "f4") for own in _columns_of(basis))
    for rows, room in chunks(mixed):
        np.matmul(basis[0][rows], first, mixed[rows])
        for part, weights in zip(basis[1:], others, strict=True):
            mixed[rows] += np.matmul(part[rows], weights, room)
    return mixed


@dataclass
class Ritz:
    """The best vectors X in a basis, and the directions P that led to them."""

    values: np.ndarray
    coefficients: np.ndarray  # of X, then P, which are M-orthonormal (or zero)
    stiffness: np.ndarray  # [X P]ᵀ L [X P]
    is_live: np.ndarray  # which of those columns are not zero


def rayleigh_ritz(projections: np.ndarray, last: Ritz | None, measured: np.ndarray | None) -> Ritz:
    """The next step, from `project` of the basis [X P W].

    XᵀLX and XᵀMX are `measured` afresh, so that rounding cannot build up in them.
    """
    size, n_fresh = projections.shape[1:]
    known, width = size - n_fresh, n_fresh if last is None else len(last.values)
    stiffness, mass = np.zeros((2, size, size))
    for matrix, columns in zip((stiffness, mass), projections, strict=True):
        matrix[:, known:], matrix[known:, :known] = columns, columns[:known].T
    kept = np.eye(size, known)
    if last is not None and measured is not None:
        stiffness[:known, :known], mass[:known, :known] = last.stiffness, np.diag(last.is_live)
        # What is carried over about P can drift, and would then breed copies of eigenvectors.
        has_drifted = np.abs(mass[:width, :width] - measured[1]).max() > _DRIFT
        stiffness[:width, :width], mass[:width, :width] = measured
        kept = kept[:, last.is_live & (np.arange(known) < (width if has_drifted else known))]
    stiffness, mass = (stiffness + stiffness.T) / 2, (mass + mass.T) / 2
    kept = kept @ np.linalg.inv(np.linalg.cholesky(kept.T @ mass @ kept)).T

    lengths = np.sqrt(mass.diagonal()[known:])
    fresh = np.eye(size, n_fresh, -known) / np.where(lengths > 0, lengths, np.inf)
    fresh -= kept @ (kept.T @ (mass @ fresh))
    shares, axes = np.linalg.eigh(fresh.T @ mass @ fresh)
    usable = shares > _DEPENDENT
    frame = np.hstack([kept, fresh @ axes[:, usable] / np.sqrt(shares[usable])])
    values, axes = np.linalg.eigh(frame.T @ stiffness @ frame)

    count = min(width, len(values))
    coefficients = np.zeros((size, width if last is None else width + n_fresh))
    coefficients[:, :count] = fix_signs(frame @ axes[:, :count])
    if last is not None:
        # P spans what the new X has left behind of the columns that moved most.
        moves = axes[:count, count:]
        behind, _ = np.linalg.qr(moves[_largest(np.square(moves).sum(axis=1), n_fresh)].T)
        coefficients[:, width : width + behind.shape[1]] = frame @ (axes[:, count:] @ behind)
    values = np.pad(values[:count], (0, width - count), constant_values=values[-1])
    is_live = np.count_nonzero(coefficients, axis=0) > 0
    return Ritz(values, coefficients, coefficients.T @ stiffness @ coefficients, is_live)


def unsettled(
    squares: np.ndarray, values: np.ndarray, tolerance: float, floor: float
) -> np.ndarray:
    """The columns still worth a new direction, from their squared residuals.

    An eigenvalue errs by at most that square over its distance to those outside the subspace.
    """
    allowed = _SETTLED * (tolerance * values.clip(0) + floor) * (values[-1] - values)
    excess = squares / np.maximum(allowed, 1e-200)
    count = max(-(-int((excess > 1).sum()) // _PANEL), 1) * _PANEL
    return _largest(excess, count)


def _largest(scores: np.ndarray, count: int) -> np.ndarray:
    return np.sort(np.argsort(-scores, kind="stable")[:count])
