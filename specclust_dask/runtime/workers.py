"""What a job must know of its workers before it trusts them."""

import uuid
from collections.abc import Collection
from typing import Any

from specclust_dask import __version__
from specclust_dask.errors import InputError
from specclust_dask.runtime import storage
from specclust_dask.runtime.cluster_options import Resources


def in_this_process(client: Any) -> bool:
    return client is None or client.scheduler.address.startswith("inproc://")


def check_versions(client: Any, workers: Collection[str] | None = None) -> None:
    """Refuses workers that have another version of this package, or none."""

    def installed() -> str:  # nested, so that it travels as code and needs no package there
        import importlib

        try:
            return "version " + importlib.import_module("specclust_dask").__version__
        except ImportError:
            return "no copy"

    addresses = workers and list(workers)
    for worker, found in client.run(installed, workers=addresses, on_error="ignore").items():
        if found != f"version {__version__}":
            raise InputError(
                f"the worker at {worker} has {found} of specclust-dask, and this is version"
                f" {__version__}: install the same version everywhere"
            )


def all_see(client: Any, folder: str) -> bool:
    """Whether the folder is the same storage on every worker."""
    probe = f"{folder}/.probe-{uuid.uuid4().hex}"
    with storage.replacing(probe):
        pass
    try:
        return all_find(client, probe)
    finally:
        storage.remove(probe)


def all_find(client: Any, path: str) -> bool:
    return all(client.run(storage.exists, path, on_error="ignore").values())


def describe(client: Any, seconds: float | None = None) -> dict[str, dict[str, Any]]:
    """What the scheduler knows of each worker."""
    identity = client.sync(client.scheduler.identity, n_workers=-1, callback_timeout=seconds)
    return identity["workers"]


def resources(client: Any) -> Resources:
    """Of the smallest worker of a running cluster."""
    found = describe(client).values()
    smallest = min(found, key=lambda worker: worker["memory_limit"] or 2**62)
    return Resources(len(found), smallest["nthreads"], smallest["memory_limit"] or 2**62)
