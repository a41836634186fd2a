"""Lets replacement workers take the tasks that were placed on lost ones."""

from typing import Any

from distributed import SchedulerPlugin


class AdoptOrphans(SchedulerPlugin):
    """Forgets the preferred worker of a task that no worker can run for now.

    Dask offers such a task only to the worker that it prefers, even with `allow_other_workers`,
    so a job that once had no workers would wait for ever.
    """

    name, idempotent = "specclust-adopt-orphans", True

    async def start(self, scheduler: Any) -> None:
        self.tasks = scheduler.tasks

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        if finish == "no-worker" and self.tasks[key].loose_restrictions:
            self.tasks[key].worker_restrictions = None
