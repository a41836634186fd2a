"""What the estimators and functions share: opening the input, a run, and raising its warnings."""

import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from specclust_dask.blocks.layout import ONE_BLOCK_ROWS
from specclust_dask.errors import SpecclustWarning
from specclust_dask.inputs.dataset import Dataset
from specclust_dask.runtime import kernel_cache
from specclust_dask.runtime.blas import one_blas_thread
from specclust_dask.runtime.run import Run, open_run
from specclust_dask.settings import Settings

T = TypeVar("T")


def make_settings(**parameters: Any) -> Settings:
    """Settings from keywords, where `random_state` may be anything that scikit-learn takes."""
    state = parameters.get("random_state", 0)
    if state is None or isinstance(state, np.random.RandomState | np.random.Generator):
        rng = np.random.default_rng() if state is None else state
        parameters["random_state"] = int.from_bytes(rng.bytes(4))
    return Settings(**parameters)


def perform(dataset: Dataset, work: Callable[[Run], T], scratch: str | None = None) -> T:
    """`work(run)`, inline for a small input in memory and otherwise on Dask."""
    kernel_cache.announce_compiling()
    with (
        open_run(dataset.in_memory and dataset.n_rows <= ONE_BLOCK_ROWS, scratch) as run,
        one_blas_thread(),
    ):
        value = run.retrying(lambda: work(run))
    for message in run.diagnostics["warnings"]:
        warnings.warn(message, SpecclustWarning, stacklevel=3)
    return value
