"""What a solver returns."""

from dataclasses import dataclass

import numpy as np

from specclust_dask.runtime.tasks import Blocks


@dataclass
class Eigenpairs:
    values: np.ndarray  # ascending
    vectors: Blocks  # float32 u, a column per value, with uᵀ·M·u = 1
    residuals: np.ndarray  # ‖L·v - λ·v‖ for the unit vectors v = √M·u
    solver: str
    iterations: int = 0
    converged: bool = True


def fix_signs(vectors: np.ndarray) -> np.ndarray:
    """Makes the entry of largest size in each column positive."""
    peaks = vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
    return vectors * np.where(peaks < 0, -1, 1)
