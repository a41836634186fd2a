"""Ends a job whose cluster can no longer serve it. Dask by itself would wait for ever."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from specclust_dask.errors import InputError
from specclust_dask.runtime import workers
from specclust_dask.runtime.cluster_options import ClusterOptions

log = logging.getLogger("specclust_dask")
_POLL_SECONDS = 0.5
_REPLY_SECONDS = 30  # a busy scheduler is not a lost one


class ClusterError(OSError):
    """The cluster is missing or broken, so the job may succeed another time."""


class _Watch:
    def __init__(self, client: Any, patience: float) -> None:
        self.client, self.patience = client, patience
        self.known: set[str] = set()
        self._last_served = time.monotonic()

    def check(self) -> int:
        """The number of workers. Raises if one is unfit, or none has served for too long."""
        found = workers.describe(self.client, max(self.patience, _REPLY_SECONDS))
        if lost := self.known - found.keys():
            log.warning("Lost %d worker(s); %d left.", len(lost), len(found))
        if new := found.keys() - self.known:
            workers.check_versions(self.client, new)
        self.known = set(found)
        if any(worker["status"] != "paused" for worker in found.values()):
            self._last_served = time.monotonic()
        elif time.monotonic() - self._last_served > self.patience:
            state = "every worker has been out of memory" if found else "there have been no workers"
            raise ClusterError(f"{state} for {self.patience:g} s (see --wait)")
        return len(found)


@contextmanager
def watching(client: Any, options: ClusterOptions) -> Iterator[None]:
    """Waits for workers. After that, a fault is raised in the main thread wherever it is."""
    if workers.in_this_process(client):
        yield
        return
    watch, start = _Watch(client, options.patience), time.monotonic()
    wanted = options.resources().workers if options.kind == "allocation" else options.workers or 1
    if watch.check() < wanted:
        log.info("Waiting up to %g s for %d worker(s).", options.patience, wanted)
    while (count := watch.check()) < wanted:
        if count and time.monotonic() - start > options.patience:
            log.warning("Starting with %d of %d workers.", count, wanted)
            break
        time.sleep(0.1)
    over, faults = threading.Event(), list[Exception]()

    def patrol() -> None:
        while not (faults or over.wait(_POLL_SECONDS)):
            try:
                watch.check()
            except (InputError, ClusterError) as error:
                faults.append(error)
            except Exception as error:
                faults.append(ClusterError(f"the scheduler was lost: {error!r}"))
        if not over.is_set():
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR2)

    def interrupt(_number: int, _frame: Any) -> None:
        if faults and not over.is_set():
            raise faults[0]

    signal.signal(signal.SIGUSR2, interrupt)
    threading.Thread(target=patrol, daemon=True).start()
    try:
        yield
    finally:
        over.set()
