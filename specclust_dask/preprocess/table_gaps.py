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
_DRAWS = 509  # rows of the table of random numbers
_PEERS = 8
_BLUR = 0.1  # of a column's standard deviation


@dataclass
class Donors:
    """In a large cohort many rows share a donor, and copies would form a clump. There, each
    `varied` column is drawn from one of the donor's `peers` instead, and blurred a little."""

    rows: np.ndarray  # scaled features, NaN for their own gaps
    peers: np.ndarray
    varied: np.ndarray
    seed: int

    def fill(self, features: np.ndarray) -> None:
        """Fills in place. A row's values depend on its content, not on its position."""
        needy = np.flatnonzero(np.isnan(features).any(axis=1))
        if not len(needy):
            return
        keys = _row_keys(features[needy])
        random = generator(self.seed, "gaps")
        tie_breaks = random.uniform(1, 1.1, (_DRAWS, len(self.rows))).astype(np.float32)
        ruler = _Ruler(self.rows)
        column_keys = _row_keys(self.rows[:50].T)
        step = max(_CHUNK_VALUES // max(self.rows.shape), 1)
        for start in range(0, len(needy), step):
            rows, key = needy[start : start + step], keys[start : start + step]
            part = features[rows]
            distances = ruler.squared_distances(part)
            distances *= tie_breaks[key % _DRAWS]
            row, column = np.nonzero(np.isnan(part))
            donor = _nearest_givers(np.isnan(part), distances, ruler.offers)[row, column]
            values = self.rows[donor, column]
            if self.varied.any():
                draw = pd.util.hash_array(key[row] + column_keys[column])
                drawn = self.rows[self.peers[donor, draw % self.peers.shape[1]], column]
                drawn = np.where(np.isnan(drawn), values, drawn)
                drawn += _BLUR * ruler.spread[column] * (draw / 2.0**63 - 1)
                values = np.where(self.varied[column], drawn, values)
            features[rows[row], column] = values


def choose_donors(features: np.ndarray, seed: int) -> Donors:
    """A sample of the rows that has a value for every column."""
    chosen = sample_rows(len(features), MAX_DONORS, seed, "donors")
    uncovered = np.flatnonzero(np.isnan(features[chosen]).all(axis=0))
    chosen = np.union1d(chosen, np.isnan(features[:, uncovered]).argmin(axis=0))
    return make_donors(features[chosen], len(features), seed)


def make_donors(rows: np.ndarray, n_rows: int, seed: int) -> Donors:
    """`rows` as the donors for a cohort of `n_rows`."""
    if n_rows <= MAX_DONORS:
        return Donors(rows, np.arange(len(rows))[:, None], np.zeros(rows.shape[1], bool), seed)
    distances = _Ruler(rows).squared_distances(rows)
    return Donors(rows, np.argsort(distances, kind="stable")[:, :_PEERS], ~two_valued(rows), seed)


def two_valued(values: np.ndarray) -> np.ndarray:
    """Which columns hold nothing between their least and their greatest value."""
    return ~((values > np.fmin.reduce(values)) & (values < np.fmax.reduce(values))).any(axis=0)


class _Ruler:
    """Distances to the donors, over the columns that a row has."""

    def __init__(self, donors: np.ndarray) -> None:
        self.offers = np.isfinite(donors)
        counts = np.maximum(self.offers.sum(axis=0), 1)
        self.centre = donors.sum(axis=0, where=self.offers, dtype=float) / counts
        known = np.where(self.offers, donors - self.centre, 0)
        self.spread = np.sqrt((known**2).sum(axis=0) / counts)
        # Where a donor has a gap, the squared difference is the one expected of any row.
        squares = np.where(self.offers, known**2, self.spread**2)
        self._terms = np.hstack([squares, -2 * known]).astype(np.float32).T

    def squared_distances(self, rows: np.ndarray) -> np.ndarray:
        has = np.isfinite(rows)
        known = np.where(has, rows - self.centre, 0).clip(-1e15, 1e15).astype(np.float32)
        distances = np.hstack([has, known]) @ self._terms
        distances += (known**2).sum(axis=1, keepdims=True) * 1.00001 + 1e-6  # stays above zero
        return distances


def _nearest_givers(gaps: np.ndarray, distances: np.ndarray, offers: np.ndarray) -> np.ndarray:
    """A donor per gap: the nearest that has something to give fills what it can, then the next."""
    givers = np.zeros(gaps.shape, np.int32)
    rows, weights = np.arange(len(gaps)), offers.T.astype(np.float32)
    while len(rows):
        np.putmask(distances, gaps.astype(np.float32) @ weights == 0, np.inf)
        nearest = distances.argmin(axis=1)
        given = gaps & offers[nearest]
        givers[rows] = np.where(given, nearest[:, None], givers[rows])
        gaps = gaps & ~given
        unfinished = gaps.any(axis=1) & given.any(axis=1)
        rows, distances, gaps = rows[unfinished], distances[unfinished], gaps[unfinished]
    return givers


def _row_keys(rows: np.ndarray) -> np.ndarray:
    """A hash of each row. Equal rows get different ones, or they would stay a clump of copies."""
    with np.errstate(over="ignore"):  # coarse, so that a change of units leaves the keys alone
        bits = np.nan_to_num(rows.astype(np.float16), nan=6e4).view(np.uint16)
    hashes = pd.util.hash_array(np.arange(2**16))
    content = pd.Series(sum(hashes[column] for column in bits.T))
    repeat = content.groupby(content).cumcount().to_numpy(np.uint64)
    return pd.util.hash_array(content.to_numpy() + repeat)
