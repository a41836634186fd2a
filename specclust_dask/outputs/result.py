"""What a run gives, in input order and still in blocks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from specclust_dask.runtime.run import Run
from specclust_dask.runtime.tasks import Blocks


@dataclass
class Result:
    bounds: np.ndarray
    labels: Blocks  # int32; cluster 0 is the largest
    confidence: Blocks  # float32, from 0 to 1
    embedding: Blocks  # float32, one column per eigenvalue
    eigenvalues: np.ndarray
    n_clusters: int
    diagnostics: dict[str, Any]  # JSON values; docs/results.md lists them


def diagnostics_of(run: Run) -> dict[str, Any]:
    """What the run has reported so far."""
    return {**run.diagnostics, "stage_seconds": dict(run.stage_seconds)}
