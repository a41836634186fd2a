"""Starts or joins the cluster of a command, and closes it whatever happens."""

import logging
import os
import signal
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import dask

from specclust_dask.errors import InputError
from specclust_dask.runtime import dashboard
from specclust_dask.runtime.cluster_options import ClusterOptions
from specclust_dask.runtime.tuning import Worker, tune_dask
from specclust_dask.runtime.watchdog import ClusterError, watching

log = logging.getLogger("specclust_dask")
LOOPBACK = "127.0.0.1"
_BATCH_SECONDS = 0.0005
# A worker that is alone gains nothing by pausing: no other can take its blocks.
_ALONE = {"distributed.worker.memory.pause": False}


@contextmanager
def open_cluster(options: ClusterOptions, shared_folder: str | None) -> Iterator[Any]:
    """A client with workers. `shared_folder` is one that every node sees."""
    from distributed import Client

    tune_dask()
    with ExitStack() as stack:
        if options.scheduler:
            client = stack.enter_context(_join(options))
            link = client.dashboard_link
        else:
            if options.kind == "local":
                cluster = stack.enter_context(_local(options))
            else:
                from specclust_dask.runtime.batch import batch_cluster

                cluster = stack.enter_context(batch_cluster(options, shared_folder))
            client = stack.enter_context(Client(cluster, set_as_default=True))
            client.sync(_prepare_scheduler, cluster.scheduler)
            client.scheduler_comm.interval = _BATCH_SECONDS
            port = cluster.scheduler.http_server.port
            link = f"http://{LOOPBACK}:{port}/status"
            if options.kind != "local":
                log.info(
                    "Tunnel: ssh -N -L %d:%s:%d %s", port, LOOPBACK, port, socket.gethostname()
                )
        if link:
            log.info("Dashboard: %s", dashboard.link(link))
        with watching(client, options):
            yield client


def scheduler_options(options: ClusterOptions) -> dict[str, Any]:
    port = 8787 if options.dashboard_port is None else options.dashboard_port
    return {"dashboard": False, "dashboard_address": f"{LOOPBACK}:{port}"}


def given_security(options: ClusterOptions) -> Any:
    """From the user's TLS files, if there are any."""
    from distributed import Security

    if not (options.tls_ca_file and options.tls_cert):
        return None
    files = {"cert": options.tls_cert, "key": options.tls_key or options.tls_cert}
    roles = {
        f"tls_{role}_{kind}": os.path.abspath(path)
        for role in ("client", "scheduler", "worker")
        for kind, path in files.items()
    }
    authority = os.path.abspath(options.tls_ca_file)
    security = Security(tls_ca_file=authority, require_encryption=True, **roles)
    try:
        security.get_connection_args("client")
    except OSError as error:
        raise InputError(f"the TLS files cannot be used: {error}") from None
    return security


async def _prepare_scheduler(scheduler: Any) -> None:
    dashboard.add_dask_pages_on_demand(scheduler)
    # A job makes hundreds of round trips, and Dask holds each message back for up to 10 ms.
    for stream in (*scheduler.client_comms.values(), *scheduler.stream_comms.values()):
        stream.interval = _BATCH_SECONDS


def _join(options: ClusterOptions) -> Any:
    from distributed import Client, Security

    address, security = str(options.scheduler), given_security(options) or Security()
    if "://" not in address:
        address = f"{'tls' if security.tls_ca_file else 'tcp'}://{address}"
    if address.startswith("tls://") and not security.tls_ca_file:
        raise InputError(f"{address} needs --tls-ca-file, --tls-cert and --tls-key")
    log.info("Connecting to %s, for up to %g s.", address, options.patience)
    try:
        return Client(address, security=security, timeout=options.patience)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"cannot use the scheduler at {address}: {error}") from None
    except OSError as error:
        raise ClusterError(
            f"cannot reach the scheduler at {address} within {options.patience:g} s:"
            f" {error.__cause__ or error}"
        ) from None


@contextmanager
def _local(options: ClusterOptions) -> Iterator[Any]:
    from distributed import Nanny, Scheduler, Security, SpecCluster
    from distributed.comm import inproc

    resources = options.resources()
    shared: dict[str, Any]
    worker: dict[str, Any] = {
        "nthreads": resources.threads,
        "memory_limit": resources.memory,
        "local_directory": options.spill_dir and os.path.expandvars(options.spill_dir),
        "dashboard_address": f"{LOOPBACK}:0",
    }
    if options.workers:
        # Other users of a shared node can reach loopback.
        shared = {"host": LOOPBACK, "protocol": "tls://", "security": Security.temporary()}
        worker |= {"worker_class": Worker, "silence_logs": logging.CRITICAL + 1}
    else:
        # Dask has no setting for this, and would find its address by a socket to a public one.
        inproc.global_manager._ip = LOOPBACK
        shared = {"protocol": "inproc://"}
    spec = {"cls": Nanny if options.workers else Worker, "options": shared | worker}
    with dask.config.set(_ALONE if resources.workers == 1 else {}):
        with _deaf_to_ctrl_c() if options.workers else nullcontext():
            cluster = SpecCluster(
                scheduler={
                    "cls": Scheduler,
                    "options": shared | scheduler_options(options) | {"port": 0},
                },
                workers=dict.fromkeys(range(resources.workers), spec),
                security=shared.get("security"),
            )
        try:
            if not options.workers:
                cluster.workers[0].batched_stream.interval = _BATCH_SECONDS
            yield cluster
        finally:
            with suppress(Exception):
                if options.workers:
                    cluster.sync(_end_processes, cluster)
                else:
                    cluster.sync(cluster.workers[0].close, executor_wait=False)
                cluster.close()


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Processes started here inherit the mask, so only we hear a Ctrl-C, and we end them."""
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # starting it later would lift the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


async def _end_processes(cluster: Any) -> None:
    """Kills the workers, which hold nothing of value and may be deep in a task."""
    import asyncio

    from distributed.core import Status

    for nanny in cluster.workers.values():
        nanny.status = Status.closing_gracefully  # so that it starts no other
    await asyncio.gather(*(n.process.process.kill() for n in cluster.workers.values() if n.process))
    await asyncio.gather(*(nanny.close() for nanny in cluster.workers.values()))
