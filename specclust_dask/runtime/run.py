"""One run of the pipeline: its executor, its stages and what they report."""

import logging
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from specclust_dask.runtime import workers
from specclust_dask.runtime.checkpoints import Checkpoints, LostCheckpointError, refs_in
from specclust_dask.runtime.executor import Executor, choose_executor
from specclust_dask.runtime.temporary import release, temporary_checkpoints
from specclust_dask.runtime.timeline import STAGES, Timeline

log = logging.getLogger("specclust_dask")
T = TypeVar("T")
Report = tuple[str, Any]  # "notes" or "warnings" and a message, or a figure's name and value

SAVE_POINT_SECONDS = 60.0
_ATTEMPTS = 3
_LIVE_FIGURES = ("n_rows", "recall", "spectrum", "residuals", "iterations", "cluster_sizes")


@dataclass
class _OpenStage:
    name: str
    reports: list[Report] = field(default_factory=list)
    save_points: list[str] = field(default_factory=list)


class Run:
    """`checkpoints` are needed to succeed, unless they are `optional`."""

    def __init__(
        self, executor: Executor, checkpoints: Checkpoints | None = None, optional: bool = False
    ) -> None:
        self.executor, self.checkpoints, self._optional = executor, checkpoints, optional
        self.diagnostics: dict[str, Any] = {"notes": [], "warnings": []}
        self.timeline = Timeline()
        self.stage_seconds = self.timeline.seconds
        self._open: list[_OpenStage] = []
        self._reports: dict[str, list[Report]] = {}
        self._last_save, self._save_seconds = time.monotonic(), 0.0
        if executor.client is not None:
            import dask

            from specclust_dask.runtime.dashboard import add_page

            self._users_span = dask.get_annotations().get("span")
            add_page(executor.client)
        if not workers.in_this_process(executor.client):
            from specclust_dask.runtime.orphans import AdoptOrphans

            executor.client.register_plugin(AdoptOrphans())

    def stage(
        self, name: str, parameters: dict[str, Any], compute: Callable[[], T], save: bool = True
    ) -> T:
        """The value of a stage. `parameters` are all that it depends on, besides the input."""
        checkpoints = self.checkpoints if save else None
        path = checkpoints.path(name, parameters) if checkpoints else ""
        with self._inside(name) as stage:
            if saved := checkpoints and checkpoints.load(path, name):
                value, reports = saved
                for report in reports:
                    self._report(*report)
                self.timeline.resumed.append(name)
            else:
                value = compute()
                if checkpoints:
                    value, _ = self._save(path, name, (value, self._upstream() + stage.reports))
            self.executor.wait(refs_in(value))
            while checkpoints and stage.save_points:
                checkpoints.discard(stage.save_points.pop())
            self._reports[name] = stage.reports
        how = ", from its checkpoint" if saved else ""
        log.info("%s: done in %.2f s%s", name, self.stage_seconds[name], how)
        return value

    def save_point(self, state: T) -> T:
        """Cuts the history of a long solve, so that a lost worker costs only what follows."""
        start = time.monotonic()
        is_due = start - self._last_save >= max(SAVE_POINT_SECONDS, 20 * self._save_seconds)
        if not (is_due and self._open and self.checkpoints and self.checkpoints.reload):
            return state
        checkpoints, stage = self.checkpoints, self._open[-1]
        stage.save_points.append(checkpoints.path("solve", uuid.uuid4().hex))
        state = self._save(stage.save_points[-1], "solve", state)
        self._save_seconds = time.monotonic() - start
        if len(stage.save_points) > 2:
            checkpoints.discard(stage.save_points.pop(0))
        return state

    def retrying(self, work: Callable[[], T]) -> T:
        """`work()`, again if it loses data that no task can rebuild.

        That is rows sent to a worker that died, or a checkpoint in use. `work` must build its
        own pipeline, which then continues from the checkpoints that are whole.
        """
        for _ in range(_ATTEMPTS - 1):
            try:
                return work()
            except (LostCheckpointError, CancelledError) as error:
                if self.executor.client is not None and self.executor.client.status != "running":
                    raise
                log.warning("Starting again from the last checkpoint: %s", error)
        return work()

    def record(self, **figures: Any) -> None:
        """Keeps JSON values in the diagnostics, and shows them live."""
        for name, value in figures.items():
            self._report(name, value)
        self._publish()

    def note(self, message: str) -> None:
        """Tells the user what was chosen or done."""
        self._report("notes", message)

    def warn(self, message: str) -> None:
        """Tells the user, in plain words, of something doubtful."""
        self._report("warnings", message)

    def end(self, outcome: str) -> None:
        self.timeline.outcome = outcome
        self._publish()

    def _report(self, name: str, value: Any) -> None:
        for stage in self._open:
            stage.reports.append((name, value))
        if name not in ("notes", "warnings"):
            self.diagnostics[name] = value
        elif value not in self.diagnostics[name]:
            self.diagnostics[name].append(value)
            if name == "notes":
                log.info("%s", value)

    def _upstream(self) -> list[Report]:
        """What earlier stages reported, since a run that loads this stage never enters them."""
        name = self._open[-1].name
        earlier = list(STAGES)[: list(STAGES).index(name)] if name in STAGES else []
        return [report for stage in earlier for report in self._reports.get(stage, [])]

    def _save(self, path: str, stage: str, tree: T) -> T:
        if self.checkpoints is None:
            return tree
        try:
            return self.checkpoints.save(path, stage, tree)
        except OSError as error:
            if not self._optional:
                raise
            log.info("Going on without a checkpoint of %s: %s", stage, error)
            return tree
        finally:
            self._last_save = time.monotonic()

    @contextmanager
    def _inside(self, name: str) -> Iterator[_OpenStage]:
        outer, self.executor.stage = self.executor.stage, name
        self._open.append(_OpenStage(name))
        try:
            with self.timeline.timing(name), self._span(name):
                self._publish()
                yield self._open[-1]
        finally:
            self.executor.stage = outer
            self._open.pop()
        self._publish()

    @contextmanager
    def _span(self, name: str) -> Iterator[None]:
        if self.executor.client is None:
            yield
            return
        import dask
        from distributed import span

        # Stages nest only because each pulls its input, so their spans stand side by side.
        with dask.annotate(span=self._users_span), span("specclust", name):
            yield

    def _publish(self) -> None:
        client = self.executor.client
        if client is not None and client.status == "running":
            from specclust_dask.runtime.dashboard import publish

            figures = {key: self.diagnostics.get(key) for key in _LIVE_FIGURES}
            publish(client, self.timeline.state() | figures)


@contextmanager
def open_run(inline: bool, scratch: str | None = None) -> Iterator[Run]:
    """A run on the active client, on Dask's threads, or `inline`.

    On worker processes its stages go to a temporary folder under `scratch`.
    """
    executor = choose_executor(inline)
    checkpoints = None
    if not workers.in_this_process(executor.client):
        workers.check_versions(executor.client)
        checkpoints = temporary_checkpoints(executor, scratch)
    run = Run(executor, checkpoints, optional=scratch is None)
    outcome = "failed"
    try:
        yield run
        outcome = "finished"
    finally:
        run.end(outcome)
        if checkpoints:
            run.checkpoints = None  # what is computed later, on demand, is not saved
            release(checkpoints)
