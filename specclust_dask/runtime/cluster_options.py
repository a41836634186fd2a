"""Which cluster a command runs on. Each field is a flag and a key of a job file."""

import os
import re
from dataclasses import dataclass, field, fields
from typing import Any

from specclust_dask.errors import InputError
from specclust_dask.settings import suggest

QUEUES = ("slurm", "pbs", "lsf", "sge")
_BATCH = (*QUEUES, "allocation")
_STARTED = ("local", *_BATCH)
_SECURED = ("scheduler", *_BATCH)


@dataclass(frozen=True)
class Resources:
    workers: int
    threads: int  # of each
    memory: int  # bytes of each


def _option(default: Any, kinds: tuple[str, ...], help: str, **flag: Any) -> Any:
    return field(default=default, metadata={"kinds": kinds, "flag": {"help": help, **flag}})


@dataclass(frozen=True)
class ClusterOptions:
    cluster: str = _option(
        "local",
        _STARTED,
        "'local'; 'slurm', 'pbs', 'lsf' or 'sge' to submit workers as jobs; or 'allocation' to"
        " use the nodes of the Slurm job that runs this command.",
        metavar="KIND",
    )
    scheduler: str | None = _option(
        None, ("scheduler",), "Join this running Dask scheduler.", metavar="ADDRESS"
    )
    workers: int | None = _option(
        None,
        (*_STARTED, "scheduler"),
        "Worker processes to start, or to wait for. Without it, a local job is one process.",
        type=int,
    )
    threads: int | None = _option(None, _STARTED, "Threads of each worker.", type=int)
    memory_limit: str | None = _option(
        None, _STARTED, "Memory of each worker, such as 4GB.", metavar="SIZE"
    )
    spill_dir: str | None = _option(
        None, _STARTED, "Node-local folder for what memory cannot hold; by default $TMPDIR."
    )
    wait: float | None = _option(
        None,
        (*_STARTED, "scheduler"),
        "Seconds to wait for a scheduler or for workers; by default 60, or 3600 in a queue.",
        type=float,
    )
    dashboard_port: int | None = _option(
        None, _STARTED, "Port of the dashboard on 127.0.0.1; by default 8787, if free.", type=int
    )
    tls_ca_file: str | None = _option(None, _SECURED, "Certificate authority.", metavar="FILE")
    tls_cert: str | None = _option(None, _SECURED, "Certificate.", metavar="FILE")
    tls_key: str | None = _option(None, _SECURED, "The certificate's key.", metavar="FILE")
    interface: str | None = _option(None, _BATCH, "Network interface between nodes, such as ib0.")
    queue: str | None = _option(None, QUEUES, "Queue or partition of the workers' jobs.")
    account: str | None = _option(None, QUEUES, "Account that the workers' jobs are charged to.")
    walltime: str | None = _option(None, QUEUES, "Time limit of a worker's job, as HH:MM:SS.")
    job_directive: tuple[str, ...] = _option(
        (), QUEUES, "Directive for a worker's job script; repeat for more."
    )
    job_prologue: tuple[str, ...] = _option(
        (), QUEUES, "Shell line to run before a worker starts; repeat for more."
    )

    @classmethod
    def of(cls, values: dict[str, Any], typed: set[str]) -> "ClusterOptions":
        """A kind of cluster chosen by a flag sets aside a job file's keys for other kinds."""
        if "cluster" in typed and "scheduler" not in typed:
            values = values | {"scheduler": None}
        kind = "scheduler" if values.get("scheduler") else values.get("cluster", "local")
        if kind != "scheduler" and kind not in _STARTED:
            raise InputError(
                f"cluster must be one of {', '.join(_STARTED)}, not {kind!r}"
                + suggest(kind, _STARTED)
            )
        kept = {}
        for item in fields(cls):
            value = values.get(item.name, item.default)
            if value == item.default or kind in item.metadata["kinds"]:
                kept[item.name] = value
            elif item.name in typed or not typed & {"cluster", "scheduler"}:
                chosen = "--scheduler" if kind == "scheduler" else f"--cluster {kind}"
                raise InputError(f"--{item.name.replace('_', '-')} does not apply to {chosen}")
        return cls(**kept)

    def __post_init__(self) -> None:
        for name in ("workers", "threads", "wait"):
            value = getattr(self, name)
            if value is not None and not 0 < value < 1e9:
                raise InputError(f"--{name} must be more than 0, not {value}")
        if self.dashboard_port is not None and not 0 <= self.dashboard_port < 2**16:
            raise InputError(f"--dashboard-port must be from 0 to 65535, not {self.dashboard_port}")
        if self.scheduler is not None and not re.fullmatch(r"(\w+://)?[^\s/]+:\d+", self.scheduler):
            raise InputError(f"--scheduler must be like tls://host:8786, not {self.scheduler!r}")
        files = [path for path in (self.tls_ca_file, self.tls_cert, self.tls_key) if path]
        if files and not (self.tls_ca_file and self.tls_cert):
            raise InputError("TLS needs both --tls-ca-file and --tls-cert")
        for path in files:
            if not os.path.isfile(path):
                raise InputError(f"the TLS file {path} does not exist")
        if self.kind in QUEUES and not (self.workers and self.threads and self.memory_limit):
            raise InputError(f"--cluster {self.kind} needs --workers, --threads and --memory-limit")

    @property
    def kind(self) -> str:
        return "scheduler" if self.scheduler else self.cluster

    @property
    def patience(self) -> float:
        return self.wait or (3600 if self.kind in QUEUES else 60)

    def resources(self) -> Resources:
        """Of a cluster that we start: as asked, else all that this job is allowed."""
        from dask.system import CPU_COUNT  # both respect affinity and cgroups
        from distributed.system import MEMORY_LIMIT

        count, cores, memory = self.workers or 1, CPU_COUNT, MEMORY_LIMIT
        if granted := _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE"):
            memory = min(memory, granted * 2**20)  # not every site enforces it with cgroups
        sharing = count
        if self.kind == "allocation":
            if not (nodes := _slurm("JOB_NUM_NODES")):
                raise InputError("--cluster allocation works only inside a Slurm job")
            count = self.workers or _slurm("NTASKS") or nodes
            sharing, cores = -(-count // nodes), _slurm("CPUS_ON_NODE") or cores
            if not self.workers and (per_task := _slurm("CPUS_PER_TASK")):
                # Slurm may spread tasks unevenly, so this node's share says nothing of the others.
                here = int(re.split(r"\D", os.environ.get("SLURM_TASKS_PER_NODE", "1"))[0])
                sharing = here if _slurm("NTASKS") else 1
                cores = per_task * sharing
            memory = memory * sharing // (sharing + 1) if nodes == 1 else memory * 9 // 10
        elif granted := _slurm("CPUS_ON_NODE"):
            cores = min(cores, granted)
        threads = self.threads or max(cores // sharing, 1)
        return Resources(count, threads, self._memory_bytes() or memory // sharing)

    def _memory_bytes(self) -> int | None:
        from dask.utils import parse_bytes

        try:
            size = self.memory_limit and parse_bytes(self.memory_limit)
        except (ValueError, IndexError, OverflowError):
            size = 0
        if size is not None and (not size or size < 2**20):
            raise InputError(f"--memory-limit must be a size like 4GB, not {self.memory_limit!r}")
        return size


def _slurm(name: str) -> int:
    return int(os.environ.get(f"SLURM_{name}") or 0)
