"""Checkpoints for a fit on the user's cluster, kept for as long as a task may load them."""

import atexit
import tempfile
import uuid
import weakref
from typing import Any

from specclust_dask.errors import InputError
from specclust_dask.runtime import storage, workers
from specclust_dask.runtime.checkpoints import Checkpoints
from specclust_dask.runtime.executor import Executor

# Each finished fit's client, folder, and the keys of the tasks that load each checkpoint.
_finished: list[tuple[weakref.ref[Any], str, dict[str, list[Any]]]] = []


def temporary_checkpoints(executor: Executor, parent: str | None) -> Checkpoints | None:
    """In a new folder under `parent`; else under the system's, if the workers share that."""
    name = f"specclust-{uuid.uuid4().hex}"
    folder = f"{storage.absolute(parent or tempfile.gettempdir())}/{name}"
    storage.make_folder(folder, 0o700)
    if workers.all_see(executor.client, folder):
        atexit.register(storage.remove, folder)
        return Checkpoints(executor, folder, "", reload=True)
    storage.remove(folder)
    if parent:
        raise InputError(f"scratch must be storage that every worker sees, and {parent} is not")
    return None


def release(checkpoints: Checkpoints) -> None:
    """Removes what the scheduler has forgotten, of this fit and of earlier ones."""
    client = checkpoints.executor.client
    _finished.append((weakref.ref(client), checkpoints.folder, checkpoints.loaders))
    for entry in list(_finished):
        owner, folder, loaders = entry[0](), *entry[1:]
        if owner is not None and owner is client and client.status == "running":
            for path in client.run_on_scheduler(_forgotten, loaders):
                storage.remove(path)
                del loaders[path]
        if not loaders or owner is None or owner.status == "closed":
            storage.remove(folder)
            _finished.remove(entry)


def _forgotten(loaders: dict[str, list[Any]], dask_scheduler: Any) -> list[str]:
    known = dask_scheduler.tasks
    return [path for path, keys in loaders.items() if not any(key in known for key in keys)]
