"""The dense algebra of LOBPCG: tall products on one block, and the small Rayleigh-Ritz step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from specclust_dask.blocks.aligned import aligned_empty
from specclust_dask.eigen.pairs import fix_signs

_CHUNK_VALUES = 2**16  # float32 sums stay this short, and in the cache
_DEPENDENT = 1e-3  # the least new share of a direction that float32 products can resolve


def chunks(vectors: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Runs of rows, each with room for as many. Fresh room would be faulted in every time."""
    step = max(_CHUNK_VALUES // vectors.shape[1], 512)
    room = aligned_empty(vectors[:step].shape)
    for first in range(0, len(vectors), step):
        yield slice(first, first + step), room[: len(vectors) - first]


def project(basis: Sequence[np.ndarray], product: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """SᵀLW and SᵀMW, where S is the basis, W its last part and LW the product."""
    width = product.shape[1]
    sums = np.zeros((2, len(basis), width, width))
    for rows, room in chunks(product):
        weighted = np.multiply(basis[-1][rows], masses[rows, None], out=room)
        for position, part in enumerate(basis):
            sums[0, position] += part[rows].T @ product[rows]
            sums[1, position] += part[rows].T @ weighted
    return sums.reshape(2, -1, width)


def mix(basis: Sequence[np.ndarray], coefficients: np.ndarray) -> list[np.ndarray]:
    """The basis times the coefficients, in parts as wide as those of the basis."""
    width = basis[0].shape[1]
    mixed = [aligned_empty(basis[0].shape) for _ in range(coefficients.shape[1] // width)]
    for rows, room in chunks(basis[0]):
        for position, target in enumerate(mixed):
            weights = coefficients[:, position * width : (position + 1) * width]
            np.matmul(basis[0][rows], weights[:width], target[rows])
            for number, part in enumerate(basis[1:], 1):
                np.matmul(part[rows], weights[number * width : (number + 1) * width], room)
                target[rows] += room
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
    size, width = projections.shape[1:]
    known = size - width
    stiffness, mass = np.zeros((2, size, size))
    for matrix, columns in zip((stiffness, mass), projections, strict=True):
        matrix[:, known:], matrix[known:, :known] = columns, columns[:known].T
    kept = np.eye(size, known)
    if last is not None and measured is not None:
        stiffness[:known, :known], mass[:known, :known] = last.stiffness, np.diag(last.is_live)
        stiffness[:width, :width], mass[:width, :width] = measured
        kept = kept[:, last.is_live]
    stiffness, mass = (stiffness + stiffness.T) / 2, (mass + mass.T) / 2
    kept = kept @ np.linalg.inv(np.linalg.cholesky(kept.T @ mass @ kept)).T

    lengths = np.sqrt(mass.diagonal()[known:])
    fresh = np.eye(size, width, -known) / np.where(lengths > 0, lengths, np.inf)
    fresh -= kept @ (kept.T @ mass @ fresh)
    shares, axes = np.linalg.eigh(fresh.T @ mass @ fresh)
    usable = shares > _DEPENDENT
    frame = np.hstack([kept, fresh @ axes[:, usable] / np.sqrt(shares[usable])])
    values, axes = np.linalg.eigh(frame.T @ stiffness @ frame)

    count = min(width, len(values))
    coefficients = np.zeros((size, width if last is None else 2 * width))
    coefficients[:, :count] = fix_signs(frame @ axes[:, :count])
    if last is not None:
        # P spans the part of the old X that the new X has left behind.
        behind, _ = np.linalg.qr(axes[:count, count:].T)
        coefficients[:, width : width + behind.shape[1]] = frame @ axes[:, count:] @ behind
    values = np.pad(values[:count], (0, width - count), constant_values=values[-1])
    is_live = np.count_nonzero(coefficients, axis=0) > 0
    return Ritz(values, coefficients, coefficients.T @ stiffness @ coefficients, is_live)
