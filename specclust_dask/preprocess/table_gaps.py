"""Fills each gap with the value of a similar row (a nearest-neighbour hot deck).

A mean or a regression would put the rows that lack the same columns on one flat sheet, where they
are each other's neighbours and so form a cluster. A donor's value keeps the column's spread.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from specclust_dask.blocks.random import generator
from specclust_dask.blocks.reduce import sample_rows

MAX_DONORS = 1000
_CHUNK_VALUES = 2**20
_DRAWS = 509  # rows of the tables of random numbers


@dataclass
class Donors:
    rows: np.ndarray  # scaled features, NaN for their own gaps
    blur: np.ndarray  # per column: keeps the many rows that share a donor from lining up
    seed: int

    def fill(self, features: np.ndarray) -> None:
        """Fills in place. A row's values depend on its content, not on its position."""
        needy = np.flatnonzero(np.isnan(features).any(axis=1))
        if not len(needy):
            return
        keys = _row_keys(features[needy])
        n_donors, n_columns = self.rows.shape
        random = generator(self.seed, "gaps")
        tie_breaks = random.uniform(1, 1.1, (_DRAWS, n_donors)).astype(np.float32)
        offers = ~np.isnan(self.rows)
        centre = np.nanmean(self.rows, axis=0)
        known = np.where(offers, self.rows - centre, 0)
        # Where a donor has a gap, the squared difference is the one expected of any row.
        squares = np.where(offers, known**2, np.nanvar(self.rows, axis=0))
        terms = np.hstack([squares, -2 * known]).astype(np.float32).T
        step = max(_CHUNK_VALUES // max(n_donors, n_columns), 1)
        for start in range(0, len(needy), step):
            rows, key = needy[start : start + step], keys[start : start + step]
            part = features[rows]
            gaps = np.isnan(part)
            present = np.where(gaps, 0, part - centre).astype(np.float32)
            distances = np.hstack([~gaps, present]) @ terms
            distances += (present**2).sum(axis=1, keepdims=True) * 1.00001 + 1e-6
            distances *= tie_breaks[key % _DRAWS]
            self._copy_nearest(part, distances, offers)
            if self.blur.any():
                part += gaps * self.blur * _uniform(key, n_columns)
            features[rows] = part

    def _copy_nearest(self, part: np.ndarray, distances: np.ndarray, offers: np.ndarray) -> None:
        """The nearest donor that has something to give fills what it can, then the next."""
        rows, weights = np.arange(len(part)), offers.T.astype(np.float32)
        while len(rows):
            gaps = np.isnan(part[rows])
            distances[gaps.astype(np.float32) @ weights == 0] = np.inf
            nearest = np.nan_to_num(distances, copy=False, nan=0, posinf=np.inf).argmin(axis=1)
            part[rows] = np.where(gaps, self.rows[nearest], part[rows])
            unfinished = (gaps & ~offers[nearest]).any(axis=1) & (gaps & offers[nearest]).any(
                axis=1
            )
            rows, distances = rows[unfinished], distances[unfinished]


def choose_donors(features: np.ndarray, is_continuous: np.ndarray, seed: int) -> Donors:
    """A sample of the rows that has a value for every column."""
    chosen = sample_rows(len(features), MAX_DONORS, seed, "donors")
    uncovered = np.flatnonzero(np.isnan(features[chosen]).all(axis=0))
    chosen = np.union1d(chosen, np.isnan(features[:, uncovered]).argmin(axis=0))
    rows = features[chosen]
    blur = np.zeros(features.shape[1], np.float32)
    if len(features) > 2 * MAX_DONORS:
        blur = (0.15 * np.nanstd(rows, axis=0) * is_continuous).astype(np.float32)
    return Donors(rows, blur, seed)


def _row_keys(rows: np.ndarray) -> np.ndarray:
    """A hash of each row. Equal rows get different ones, or they would stay a clump of copies."""
    bits = np.nan_to_num(rows.astype(np.float32), nan=np.float32(1e30)).view(np.uint32)
    weights = pd.util.hash_array(np.arange(1, rows.shape[1] + 1)) | np.uint64(1)
    content = pd.Series(np.einsum("ij,j->i", bits, weights))
    repeat = content.groupby(content).cumcount().to_numpy(np.uint64)
    return pd.util.hash_array(content.to_numpy() + repeat)


def _uniform(keys: np.ndarray, n_columns: int) -> np.ndarray:
    """Numbers from -1 to 1 that depend on the key and the column."""
    hashes = pd.util.hash_array((keys[:, None] + np.arange(n_columns, dtype=np.uint64)).ravel())
    return (hashes / 2.0**63 - 1).reshape(len(keys), n_columns)
