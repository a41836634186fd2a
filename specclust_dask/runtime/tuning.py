"""Dask as this work needs it, for processes that are ours. A user's own settings come first."""

import math
from typing import Any

import dask
import distributed

from specclust_dask.runtime.allocator import reuse_small_blocks
from specclust_dask.runtime.spill import SpillOnce

_DEFAULTS = {
    "worker": {
        "profile": {"enabled": False},  # it takes the GIL a hundred times a second
        # Spilling starts early, since one task's blocks can be a fifth of a small worker's memory.
        "memory": {"target": 0.4, "spill": 0.55, "pause": 0.7},
    },
    "admin": {
        "system-monitor": {"gil": {"enabled": False}},
        "large-graph-warning-threshold": "1GB",
    },
    "scheduler": {"allowed-failures": 5},
}


def tune_dask() -> None:
    dask.config.update_defaults({"distributed": _DEFAULTS})


class Worker(distributed.Worker):
    """A Dask worker that reuses freed memory, and spills a block at most once.

    The command's own workers are of this class. For others, run
    `dask worker ADDRESS --worker-class specclust_dask.Worker`.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        tune_dask()
        if dask.config.get("distributed.worker.memory.max-spill") is False:  # we keep to no quota
            kwargs.setdefault("data", (SpillOnce, {"target": math.inf}))
        super().__init__(*args, **kwargs)
        share, limit = self.memory_manager.memory_target_fraction, self.memory_manager.memory_limit
        if isinstance(self.data, SpillOnce) and share and limit:
            self.data.fast.n = share * limit
        if self.nanny:
            reuse_small_blocks()
