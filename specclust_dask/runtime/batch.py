"""Clusters on a batch system: workers as jobs in a queue, or as the tasks of one Slurm job."""

import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from distributed import Scheduler, Security, SpecCluster, Status

from specclust_dask.errors import InputError
from specclust_dask.runtime import storage
from specclust_dask.runtime.cluster_options import ClusterOptions
from specclust_dask.runtime.clusters import LOOPBACK, given_security, scheduler_options
from specclust_dask.runtime.watchdog import ClusterError

log = logging.getLogger("specclust_dask")
_WORKER_FLAGS = [
    *("--worker-class", "specclust_dask.Worker"),
    *("--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"),
]
_DEATH_SECONDS = 60  # a worker that cannot reach the scheduler gives its node back


@contextmanager
def batch_cluster(options: ClusterOptions, shared_folder: str | None) -> Iterator[Any]:
    folder = shared_folder if shared_folder and not storage.is_url(shared_folder) else os.getcwd()
    storage.make_folder(folder)
    with tempfile.TemporaryDirectory(prefix=".specclust-keys-", dir=folder) as private:
        security = given_security(options) or _temporary_security(private)
        address = {"interface": options.interface}
        if not options.interface:  # with neither, Dask would look for a public address
            address = {"host": _own_address()}
        scheduler = scheduler_options(options) | address | {"port": 0}
        start = _in_allocation if options.kind == "allocation" else _in_queue
        with start(options, scheduler, security, f"{folder}/worker-logs") as cluster:
            yield cluster


def _own_address() -> str:
    name = socket.gethostname()
    try:
        address = socket.gethostbyname(name)
    except socket.gaierror:
        raise InputError(f"the host name {name} has no address: pass --interface") from None
    if address.startswith("127."):
        log.warning("%s is %s, which other nodes cannot reach; see --interface.", name, address)
    return address


def _temporary_security(folder: str) -> Security:
    """A new key and certificate, in files that only the user can read."""
    made, paths = Security.temporary(), {}
    for kind, text in ("cert", made.tls_worker_cert), ("key", made.tls_worker_key):
        paths[kind] = f"{folder}/{kind}.pem"
        with storage.replacing(paths[kind]) as file:
            file.write(text.encode())
    files = {"tls_ca_file": paths["cert"], "tls_cert": paths["cert"], "tls_key": paths["key"]}
    return given_security(ClusterOptions("allocation", **files))  # type: ignore[arg-type]


def queue_arguments(options: ClusterOptions) -> tuple[Any, dict[str, Any]]:
    """dask-jobqueue's class of cluster, and what describes one worker's job."""
    on_interrupt = signal.getsignal(signal.SIGINT)
    import dask_jobqueue

    signal.signal(signal.SIGINT, on_interrupt)  # the import makes Ctrl-C exit with code 0
    resources = options.resources()
    arguments = {
        "job_name": "specclust-worker",
        "cores": resources.threads,
        "processes": 1,
        "memory": f"{resources.memory}B",
        "queue": options.queue,
        "account" if options.kind in ("slurm", "pbs") else "project": options.account,
        # LSF counts hours and minutes.
        "walltime": options.walltime
        and ":".join(options.walltime.split(":")[: 2 if options.kind == "lsf" else 3]),
        "interface": options.interface,
        "local_directory": options.spill_dir and f'"{options.spill_dir}"',
        "death_timeout": _DEATH_SECONDS,
        "job_extra_directives": list(options.job_directive),
        "job_script_prologue": list(options.job_prologue),
        "worker_extra_args": _WORKER_FLAGS,
    }
    if options.kind == "sge":
        arguments["resource_spec"] = f"m_mem_free={-(-resources.memory // 2**20)}M"
    kind = getattr(dask_jobqueue, f"{options.kind.upper()}Cluster")
    return kind, {name: value for name, value in arguments.items() if value}


@contextmanager
def _in_queue(
    options: ClusterOptions, scheduler: dict[str, Any], security: Security, logs: str
) -> Iterator[Any]:
    kind, arguments = queue_arguments(options)
    _require(kind.job_cls.submit_command, options)
    arguments |= {"job_cls": _closing(kind.job_cls), "log_directory": logs}
    with kind(security=security, scheduler_options=scheduler, **arguments) as cluster:
        try:
            cluster.sync(_submit, cluster, options.workers)
        except RuntimeError as error:
            reason = str(error).rpartition("stderr:")[2].strip()
            raise ClusterError(f"the queue refused a worker's job: {reason}") from None
        log.info("Submitted %d jobs for workers, whose logs are in %s.", options.workers, logs)
        # Replaces a job that reaches its time limit or loses its node.
        cluster.adapt(minimum_jobs=options.workers, maximum_jobs=options.workers)
        yield cluster


def _closing(job_class: Any) -> Any:
    """dask-jobqueue 0.9 never marks a job as closed, which Dask asserts as a cluster ends."""

    class Job(job_class):
        async def close(self) -> None:
            await super().close()
            self.status = Status.closed

    return Job


async def _submit(cluster: Any, count: int) -> None:
    """Unlike `scale`, this raises if the queue refuses a job."""
    for _ in range(count):
        cluster.worker_spec.update(cluster.new_worker_spec())
    await cluster


@contextmanager
def _in_allocation(
    options: ClusterOptions, scheduler: dict[str, Any], security: Security, logs: str
) -> Iterator[Any]:
    _require("srun", options)
    resources = options.resources()
    spec = {"cls": Scheduler, "options": scheduler | {"protocol": "tls://", "security": security}}
    with SpecCluster(scheduler=spec, security=security) as cluster:
        flags = {
            "--nthreads": resources.threads,
            "--memory-limit": resources.memory,
            "--death-timeout": _DEATH_SECONDS,
            "--interface": options.interface,
            "--local-directory": options.spill_dir and os.path.expandvars(options.spill_dir),
            "--tls-ca-file": security.tls_ca_file,
            "--tls-cert": security.tls_worker_cert,
            "--tls-key": security.tls_worker_key,
        }
        os.makedirs(logs, exist_ok=True)
        command = [
            *("srun", f"--ntasks={resources.workers}", f"--cpus-per-task={resources.threads}"),
            *("--overlap", "--kill-on-bad-exit=0", "--wait=0", "--export=ALL"),
            *(sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address),
            *(f"{flag}={value}" for flag, value in flags.items() if value),
            *_WORKER_FLAGS,
        ]
        with open(f"{logs}/srun-{os.environ.get('SLURM_JOB_ID')}.log", "ab") as output:
            step = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        log.info("Starting %d workers, whose log is %s.", resources.workers, output.name)
        try:
            yield cluster
        finally:
            cluster.close()  # tells the workers to leave
            try:
                step.wait(10)
            except subprocess.TimeoutExpired:
                step.terminate()
                step.wait()


def _require(command: str, options: ClusterOptions) -> None:
    if not shutil.which(command):
        raise InputError(f"--cluster {options.kind} needs {command}, which is not on the PATH")
