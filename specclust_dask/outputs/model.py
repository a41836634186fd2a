"""A fitted model: rows of the input with their results, stored without pickle."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from specclust_dask.errors import InputError
from specclust_dask.neighbors.features import Frame
from specclust_dask.runtime import archive, storage
from specclust_dask.settings import Settings

FORMAT, VERSION = "specclust model", 1


def count_kept_rows(n_columns: int) -> int:
    """A model of a larger input keeps a uniform sample of this size."""
    return int(np.clip(2**23 // n_columns, 20_000, 50_000))


@dataclass
class Model:
    settings: Settings
    kind: str  # of the input: see checks.input_kind
    transform: Any  # the preprocessing, if there was any
    frame: Frame | None
    points: np.ndarray | None  # None for a precomputed matrix, where every row is kept
    eigenvalues: np.ndarray
    shrinkage: np.ndarray  # what averaging over neighbours multiplies each eigenvector by
    gamma: float | None  # as given to a kernel, or found
    n_clusters: int
    embedding: Any
    labels: Any = None
    confidence: Any = None

    def in_memory(self) -> "Model":
        """The model of a precomputed matrix in Dask holds Dask arrays until it is used."""
        arrays = {name: getattr(self, name) for name in ("embedding", "labels", "confidence")}
        found: dict[str, Any] = {k: np.asarray(v) for k, v in arrays.items() if v is not None}
        return replace(self, **found)


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Only its owner can read the file, since it holds rows of the input."""
    if callable(model.settings.affinity):
        raise InputError("a model with a callable affinity cannot be saved: that would need pickle")
    with storage.replacing(os.fspath(path), 0o600) as file:
        archive.write(file, {"format": FORMAT, "version": VERSION, "model": model.in_memory()})


def load_model(path: str | os.PathLike[str]) -> Model:
    path = os.fspath(path)
    if not storage.exists(path):
        raise InputError(f"the model {storage.redact(path)} does not exist")
    with storage.open_file(path) as file:
        stored = archive.read(file)
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise InputError(f"{storage.redact(path)} is not a specclust model")
    if stored["version"] > VERSION:
        raise archive.NewerFormatError(storage.redact(path), stored["version"], VERSION)
    return stored["model"]
