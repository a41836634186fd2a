"""One writer for a folder, on a disk or in an object store. A killed holder frees it."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from specclust_dask.runtime import storage

log = logging.getLogger("specclust_dask")
_NAME = ".specclust-lock"
_BEAT_SECONDS, _LEASE_SECONDS = 2.0, 15.0
_RELEASED = b"released"


class BusyError(OSError):
    def __init__(self, folder: str) -> None:
        super().__init__(f"another job is writing to {folder}")


@contextmanager
def locked(folder: str) -> Iterator[Callable[[], None]]:
    """Gives a function that raises if the lock has since been lost."""
    if storage.is_url(folder):
        with _leased(folder) as confirm:
            yield confirm
        return
    import filelock

    try:
        held = filelock.FileLock(f"{folder}/{_NAME}").acquire(blocking=False)
    except filelock.Timeout:
        raise BusyError(folder) from None
    with held:
        yield lambda: None


@contextmanager
def _leased(folder: str) -> Iterator[Callable[[], None]]:
    """The holder keeps rewriting a numbered object. A successor creates the next number."""
    store = storage.filesystem(folder)

    def latest() -> int:
        names = (name for name in storage.names_in(folder) if name.startswith(f"{_NAME}-"))
        return max((int(name.rpartition("-")[2]) for name in names), default=0)

    def path(number: int) -> str:
        return f"{folder}/{_NAME}-{number}"

    number = latest()
    if number and (seen := store.cat_file(path(number))) != _RELEASED:
        log.info("Waiting up to %g s to see if another job still holds the lock.", _LEASE_SECONDS)
        for _ in range(round(_LEASE_SECONDS)):
            time.sleep(1)
            if store.cat_file(path(number)) != seen:
                raise BusyError(folder)
    number += 1
    try:
        store.pipe_file(path(number), str(time.time()).encode(), mode="create")
    except FileExistsError:
        raise BusyError(folder) from None
    over = threading.Event()

    def beat() -> None:
        while not over.wait(_BEAT_SECONDS):
            with suppress(Exception):  # if the store stays away, `confirm` tells what that cost
                store.pipe_file(path(number), str(time.time()).encode())

    def confirm() -> None:
        if latest() != number:
            raise BusyError(folder)

    confirm()
    storage.remove(path(number - 1))
    beating = threading.Thread(target=beat, daemon=True)
    beating.start()
    try:
        yield confirm
    finally:
        over.set()
        beating.join()
        with suppress(OSError):
            store.pipe_file(path(number), _RELEASED)
