"""One row block of a sparse graph, and what can be done to it alone."""

from dataclasses import dataclass

import numpy as np

from specclust_dask.blocks.aligned import aligned_empty
from specclust_dask.blocks.sized import Sized
from specclust_dask.neighbors.brute import as_indices, as_points, sort_by_group

LANES = 8  # vectors are padded to a multiple of this many columns
_NO_STEPS = np.empty(0, np.float32)


@dataclass
class Rows(Sized):
    """CSR rows. Columns below `n_rows` are the block's own nodes; the rest are its halo."""

    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray
    n_columns: int

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        indptr = np.require(self.indptr, np.int64, ["C", "W"])
        return indptr, as_indices(self.indices), as_points(self.weights)

    def per_entry(self, values: np.ndarray) -> np.ndarray:
        """Each row's value, once for each of its entries."""
        return np.repeat(values[: self.n_rows], np.diff(self.indptr))

    def reweighted(self, weights: np.ndarray) -> "Rows":
        return Rows(self.indptr, self.indices, as_points(weights), self.n_columns)

    def sums(self) -> np.ndarray:
        sums = np.zeros(self.n_rows, np.float32)
        filled = np.flatnonzero(np.diff(self.indptr))
        sums[filled] = np.add.reduceat(self.weights, self.indptr[filled])
        return sums

    def laplace(self, vectors: np.ndarray, extra: np.ndarray) -> np.ndarray:
        """(D - W + diag(extra)) times vectors that include the halo."""
        from specclust_dask.graph import kernels

        product = aligned_empty((self.n_rows, vectors.shape[1]))
        kernels.laplace(*self.arrays, as_points(vectors), as_points(extra), product, _NO_STEPS)
        return product

    def relax(
        self, vectors: np.ndarray, extra: np.ndarray, target: np.ndarray, steps: np.ndarray
    ) -> None:
        """A Gauss-Seidel sweep toward `laplace(vectors, extra) = target`, in place."""
        from specclust_dask.graph import kernels

        kernels.laplace(
            *self.arrays, vectors, as_points(extra), as_points(target), as_points(steps)
        )

    def contract(
        self, row_groups: np.ndarray | None, n_rows: int, column_groups: np.ndarray, n_columns: int
    ) -> "Rows":
        """Sums by group of rows (None: each alone) and of columns. Group -1 is dropped."""
        from specclust_dask.graph import kernels

        if row_groups is None:
            members, starts = np.arange(n_rows, dtype=np.int32), np.arange(n_rows + 1)
        else:
            members, starts = sort_by_group(np.arange(self.n_rows), row_groups + 1, n_rows + 1)
            starts = starts[1:]
        room = min(len(self.indices), n_rows * n_columns)
        new = np.zeros(n_rows + 1, np.int64), np.empty(room, np.int32), np.zeros(room)
        seen = np.full(n_columns, -1, np.int64)
        kernels.contract(*self.arrays, members, starts, as_indices(column_groups), seen, *new)
        end = new[0][-1]
        return Rows(new[0], new[1][:end].copy(), new[2][:end].astype(np.float32), n_columns)

    def strongest(
        self, own: np.ndarray, n_rivals: int | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Per row: the weight in column `own`, the heaviest other column (or -1), its weight.

        Only columns below `n_rivals` compete.
        """
        from specclust_dask.graph import kernels

        inner, outer = np.zeros((2, self.n_rows), np.float32)
        rivals = np.full(self.n_rows, -1, np.int32)
        kernels.strongest(
            *self.arrays, as_indices(own), n_rivals or self.n_columns, inner, rivals, outer
        )
        return inner, rivals, outer

    def roots(self, floors: np.ndarray) -> np.ndarray:
        """Per column, the lowest one joined to it by edges above the floors of both ends."""
        from specclust_dask.graph import kernels

        parents = np.arange(self.n_columns, dtype=np.int32)
        kernels.connect(*self.arrays, as_points(floors), parents)
        return parents

    def to_scipy(self, columns: np.ndarray | None = None, n_columns: int | None = None):  # type: ignore[no-untyped-def]
        """A CSR array, with the columns renamed if `columns` is given."""
        import scipy.sparse as sp

        indices = self.indices if columns is None else columns[self.indices]
        shape = self.n_rows, n_columns or self.n_columns
        return sp.csr_array((self.weights, indices, self.indptr), shape)


def pad_columns(values: np.ndarray) -> np.ndarray:
    return as_points(np.pad(values, ((0, 0), (0, -values.shape[1] % LANES))))
