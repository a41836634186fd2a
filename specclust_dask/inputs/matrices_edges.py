"""Turns a list of edges into a sparse matrix and the names of its nodes."""

import re

import numpy as np
import pandas as pd
import scipy.sparse as sp

from specclust_dask.errors import InputError
from specclust_dask.inputs.names import listed, name_key
from specclust_dask.inputs.tables_cells import locate, text_array
from specclust_dask.inputs.tables_files import RawTable
from specclust_dask.inputs.tables_layout import Rows, is_number
from specclust_dask.inputs.tables_numbers import read_numbers

_SOURCE = re.compile(r"(source|src|from|tail|start|sender)([\W_]?(node)?[\W_]?(id)?)")
_TARGET = re.compile(
    r"(target|tgt|dst|dest|destination|to|head|end|receiver)([\W_]?(node)?[\W_]?(id)?)"
)
_WEIGHT = re.compile(r"weights?|w|similarity|affinity|distance|score|value")


def is_edge_header(first: list[str], body: Rows) -> bool:
    """Whether a row names the columns, where the nodes may have words for names too."""
    if any(
        not is_number(cell) and all(is_number(row[place]) for row in body[:20])
        for place, cell in enumerate(first)
    ):
        return True
    if len(first) < 2 or any(map(is_number, first)) or {*first} & {c for r in body for c in r}:
        return False
    source, target = name_key(first[0]), name_key(first[1])
    is_pair = source[:-1] == target[:-1] and source[-1:] + target[-1:] in ("12", "ab", "uv", "ij")
    looks_like_nodes = is_pair and any(
        name_key(row[0]).startswith(source[:-1] or "?") for row in body
    )
    is_named = _SOURCE.fullmatch(source) or _TARGET.fullmatch(source)
    return bool(is_named or (is_pair and not looks_like_nodes))


class EdgeList:
    def __init__(self, table: RawTable) -> None:
        frame = table.frame
        self.frame = frame.drop(columns=[name for name in frame.columns[:1] if not name])
        self.frame.attrs = {"decimal": table.decimal}
        self.ends = [*self._named(_SOURCE)[:1], *self._named(_TARGET)[:1]]
        self.is_named = len(self.ends) == 2

    def _named(self, pattern: re.Pattern[str]) -> list[str]:
        return [name for name in self.frame.columns if pattern.fullmatch(name_key(name))]

    def matrix(self, affinity: str, notes: list[str]) -> tuple[sp.csr_array, np.ndarray]:
        ends = self.ends if self.is_named else list(self.frame.columns[:2])
        weights = self._weights(ends)
        sources, targets, names = self._nodes(ends)
        shape = (len(names), len(names))
        counts = sp.csr_array((np.ones(len(sources)), (sources, targets)), shape)
        matrix = sp.csr_array((weights, (sources, targets)), shape)
        notes.append(f"Read a list of {len(sources):,} edges between {len(names):,} nodes.")
        if counts.nnz < len(sources) and affinity == "precomputed":
            notes.append(f"{len(sources) - counts.nnz:,} repeated edges were added up.")
        else:
            matrix.data /= counts.data
        between = sp.triu(counts, 1).multiply(counts.T)
        if affinity != "precomputed_nearest_neighbors" and not between.count_nonzero():
            edges = matrix.tocoo()  # each edge is given once, so it goes both ways
            back = edges.row != edges.col
            rows, columns = np.r_[edges.row, edges.col[back]], np.r_[edges.col, edges.row[back]]
            matrix = sp.csr_array((np.r_[edges.data, edges.data[back]], (rows, columns)), shape)
        return matrix, names

    def _weights(self, ends: list[str]) -> np.ndarray:
        n_rows, n_columns = self.frame.shape
        others = [name for name in self.frame.columns if name not in ends]
        others = self._named(_WEIGHT)[:1] if len(others) > 1 and self._named(_WEIGHT) else others
        if len(ends) < 2 or len(others) > 1:
            raise InputError(
                f"a table of {n_rows:,} rows and {n_columns:,} columns is neither a square matrix "
                f"nor a list of edges (source, target, weight); it has {listed(self.frame.columns)}"
            )
        if not others:
            return np.ones(n_rows)
        weights = read_numbers(self.frame, others)[:, 0]
        if not (weights >= 0).all():
            cell = locate(self.frame[others[0]], int((weights >= 0).argmin()))
            raise InputError(f"{cell}: an edge needs a weight of 0 or more")
        return weights

    def _nodes(self, ends: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Both ends of each edge as places among the names, which are sorted."""
        columns = [self.frame[name] for name in ends]
        are_numbers = all(column.dtype.kind in "fiu" for column in columns)
        both = [column.to_numpy(float) if are_numbers else text_array(column) for column in columns]
        for column, nodes in zip(columns, both, strict=True):
            wrong = nodes != np.round(nodes) if are_numbers else nodes == ""
            if wrong.any():
                raise InputError(
                    f"{locate(column, int(wrong.argmax()))}, which names no node; "
                    "the table is neither a square matrix nor a list of edges"
                )
        places, nodes = pd.factorize(np.concatenate(both), sort=True)
        names = text_array(pd.Index(nodes))
        if not are_numbers and all(name.isdecimal() for name in names):
            order = np.argsort([int(name) for name in names], kind="stable")
            places, names = np.argsort(order)[places], names[order]
        return places[: len(self.frame)], places[len(self.frame) :], names
