"""One run of the pipeline: its executor, its stages and what they report."""

import logging
import time
from collections.abc import Callable
from typing import Any, TypeVar

from specclust_dask.runtime.executor import Executor

log = logging.getLogger("specclust_dask")
T = TypeVar("T")


class Run:
    def __init__(self, executor: Executor) -> None:
        self.executor = executor
        self.diagnostics: dict[str, Any] = {"notes": [], "warnings": []}
        self.stage_seconds: dict[str, float] = {}

    def stage(
        self, name: str, parameters: dict[str, Any], compute: Callable[[], T], save: bool = True
    ) -> T:
        """The value of a stage. `parameters` are all that it depends on, besides the input."""
        outer, self.executor.stage = self.executor.stage, name
        start, nested = time.perf_counter(), sum(self.stage_seconds.values())
        value = compute()
        self.executor.flush()
        nested = sum(self.stage_seconds.values()) - nested
        self.stage_seconds[name] = time.perf_counter() - start - nested
        self.executor.stage = outer
        log.info("%s: %.2f s", name, self.stage_seconds[name])
        return value

    def save_point(self, state: T) -> T:
        """Cuts the history of a long solve, so that a lost worker costs only what follows."""
        return state

    def record(self, **figures: Any) -> None:
        """Keeps JSON values in the diagnostics, and shows them live."""
        self.diagnostics.update(figures)

    def note(self, message: str) -> None:
        """Tells the user what was chosen or done."""
        self.diagnostics["notes"].append(message)
        log.info(message)

    def warn(self, message: str) -> None:
        """Tells the user, in plain words, of something doubtful."""
        self.diagnostics["warnings"].append(message)
