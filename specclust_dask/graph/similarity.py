"""Dense kernels between two sets of points."""

from dataclasses import dataclass

import numpy as np

from specclust_dask.errors import InputError
from specclust_dask.settings import Settings

MAX_CALLED_PAIRS = 50_000_000


@dataclass
class Kernel:
    """`gamma` is in the user's units, and `scale` is the frame's, which the points carry."""

    settings: Settings
    gamma: float | None
    scale: float

    def __call__(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        name, settings = self.settings.affinity, self.settings
        if name in ("rbf", "exponential"):
            assert self.gamma is not None
            values = squared_distances(left, right)
            if name == "exponential":
                np.sqrt(values, out=values)
            values *= -self.gamma / self.scale ** (2 if name == "rbf" else 1)
            is_far = values < -70  # exactly 0, rather than a slow subnormal number
            np.exp(np.maximum(values, -70, out=values), out=values)
            values[is_far] = 0
            return values
        if callable(name) and self._takes_matrices(left):
            return np.asarray(name(left, right))
        from sklearn.metrics.pairwise import pairwise_kernels

        options = {"degree": settings.degree, "coef0": settings.coef0}
        options |= {} if self.gamma is None else {"gamma": self.gamma}
        options = {} if callable(name) else {"filter_params": True, **options}
        return pairwise_kernels(left.copy(), right.copy(), metric=name, **options)

    def check_cost(self, points: np.ndarray, n_pairs: int) -> None:
        if (
            callable(self.settings.affinity)
            and n_pairs > MAX_CALLED_PAIRS
            and not self._takes_matrices(points)
        ):
            raise InputError(
                f"the affinity would be called on {n_pairs:,} pairs of rows, and the limit is "
                f"{MAX_CALLED_PAIRS:,}: make it take two matrices and return all their similarities"
            )

    def _takes_matrices(self, points: np.ndarray) -> bool:
        """A callable may take two rows, as in scikit-learn, or two matrices."""
        try:
            return np.shape(self.settings.affinity(points[[0] * 2], points[[0] * 3])) == (2, 3)
        except (TypeError, ValueError, IndexError):
            return False


def squared_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    centre = right.mean(axis=0)
    left, right = left - centre, right - centre
    squared = left @ (-2 * right.T)
    squared += np.einsum("ij,ij->i", left, left)[:, None]
    squared += np.einsum("ij,ij->i", right, right)
    return np.maximum(squared, 0, out=squared)
