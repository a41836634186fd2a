"""Scaling and principal components of row blocks, which stay sparse if they are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from specclust_dask.blocks.layout import spans
from specclust_dask.blocks.reduce import rows_by_block, sample_rows, total
from specclust_dask.preprocess.counts_kernels import column_moments, mean_and_variance, pieces
from specclust_dask.runtime.tasks import Blocks, Each

MOST_FITTED_ROWS = 100_000
_MOST_DEVIATIONS = 10
_MOST_PRODUCTS = 8  # each is columns by columns, so their number must not grow with the rows


@dataclass
class Projection:
    """A row's components are `(minimum(row, ceilings) - centre) @ weights`."""

    ceilings: np.ndarray
    centre: np.ndarray
    weights: np.ndarray

    def of_columns(self, columns: np.ndarray) -> "Projection":
        """For rows that have only some columns. The others count as average."""
        return Projection(self.ceilings[columns], self.centre[columns], self.weights[columns])


def fit_projection(blocks: Blocks, bounds: np.ndarray, n_components: int, seed: int) -> Projection:
    """Scales the columns, caps them at 10 deviations and finds the leading axes."""
    n_rows = int(bounds[-1])
    mean, variance = mean_and_variance(total(blocks.map(_moments)).get(), n_rows)
    # At unit variance, a gene seen in three cells would weigh as much as a marker.
    deviation = np.sqrt(variance + (variance.mean() or 1))
    ceilings = (mean + _MOST_DEVIATIONS * deviation).astype(np.float32)
    rows = sample_rows(n_rows, MOST_FITTED_ROWS, seed, "principal components")
    local = rows_by_block(rows, bounds)
    n_products = min(len(blocks), _MOST_PRODUCTS)
    groups = spans(np.arange(n_products + 1) * len(blocks) // n_products)
    products = blocks.executor.map(
        _products,
        Each(Blocks(blocks.refs[group]) for group in groups),
        Each(local[group] for group in groups),
        ceilings,
        mean.astype(np.float32),
    )
    shift, axes = total(products).then(_axes, len(rows), deviation, n_components).get()
    weights = np.ascontiguousarray(axes / deviation[:, None], np.float32)
    return Projection(ceilings, (mean + shift).astype(np.float32), weights)


def project(block: Any, projection: Projection) -> np.ndarray:
    parts = []
    for piece in pieces(block):
        if sp.issparse(piece):
            np.minimum(piece.data, projection.ceilings[piece.indices], out=piece.data)
            parts.append(piece @ projection.weights - projection.centre @ projection.weights)
        else:
            centred = np.minimum(piece, projection.ceilings) - projection.centre
            parts.append(centred @ projection.weights)
    return np.concatenate(parts)


def _moments(block: Any) -> np.ndarray:
    return np.sum([column_moments(piece) for piece in pieces(block)], axis=0)


def _products(
    blocks: list[Any], rows: tuple[np.ndarray, ...], ceilings: np.ndarray, mean: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sums and cross-products of the chosen rows, about the mean from before capping."""
    sums, products = np.zeros(len(mean)), np.zeros((len(mean), len(mean)))
    for block, chosen in zip(blocks, rows, strict=True):
        for piece in pieces(block[chosen], values_per_row=len(mean) / 4):
            dense = piece.toarray() if sp.issparse(piece) else piece
            np.minimum(dense, ceilings, out=dense)
            dense -= mean
            sums += dense.sum(axis=0, dtype=np.float64)
            products += dense.T @ dense
    return sums, products


def _axes(
    summed: tuple[np.ndarray, np.ndarray], n_rows: int, deviation: np.ndarray, n_components: int
) -> tuple[np.ndarray, np.ndarray]:
    from scipy.linalg import eigh

    shift, n_columns = summed[0] / n_rows, len(deviation)
    covariance = (summed[1] / n_rows - np.outer(shift, shift)) / np.outer(deviation, deviation)
    leading = (n_columns - n_components, n_columns - 1)
    axes = eigh(covariance.astype(np.float32), subset_by_index=leading)[1][:, ::-1]
    return shift, axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(n_components)])
