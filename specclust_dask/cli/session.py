"""What every command does around its work: open the input, start a cluster, show progress."""

import logging
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from specclust_dask.cli.job import Job
from specclust_dask.cli.plan import make_plan, refuse_if_too_large
from specclust_dask.errors import InputError
from specclust_dask.inputs.dataset import Dataset
from specclust_dask.runtime import kernel_cache, storage, workers
from specclust_dask.runtime.checkpoints import Checkpoints
from specclust_dask.runtime.executor import ClusterExecutor
from specclust_dask.runtime.run import Run, log

_DASK_LOGGERS = (  # each has a handler of its own, or reaches Python's last resort
    *("distributed", "distributed.client", "distributed.gc"),
    *("tornado", "tornado.application", "asyncio", "bokeh"),
)


class _Lines(logging.Handler):
    """Looks standard error up for each line, since the live display replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        stamp = "" if sys.stderr.isatty() else time.strftime("%H:%M:%S ")
        sys.stderr.write(f"{stamp}{storage.redact(self.format(record))}\n")


def start_logging() -> None:
    log.handlers, log.propagate = [_Lines()], False
    log.setLevel(logging.INFO)
    warnings.filterwarnings("ignore", module=r"distributed\.")  # its advice is for programmers


def open_dataset(job: Job) -> Dataset:
    from specclust_dask.inputs.open import open_input

    return open_input(job.inputs, job.options, job.settings.affinity)


def open_checked(job: Job) -> Dataset:
    """The input of a clustering, unless something is known to be wrong before any work."""
    from specclust_dask.checks import NO_MODEL, check_job, has_model, input_kind

    if job.write_back:
        from specclust_dask.outputs.write_back import check_write_back

        check_write_back(job.inputs[0], job.key_added, job.options.subset)
    dataset = open_dataset(job)
    kind = input_kind(dataset, job.settings)
    check_job(dataset, job.settings, kind)
    if job.save_model and not has_model(dataset, kind):
        raise InputError(NO_MODEL)
    return dataset


@contextmanager
def running(job: Job, dataset: Dataset, fingerprint: str = "", plan: bool = True) -> Iterator[Run]:
    """A run on the job's cluster. With `plan`, one that cannot fit is refused first."""
    from specclust_dask.runtime.clusters import open_cluster
    from specclust_dask.runtime.progress import showing_progress

    # Dask logs a traceback for faults that it then mends. The job reports what matters.
    for logger in map(logging.getLogger, _DASK_LOGGERS):
        logger.handlers, logger.propagate = [logging.NullHandler()], False
    if plan and not job.cluster.scheduler:
        refuse_if_too_large(make_plan(dataset, job), job, job.cluster.resources())
    with open_cluster(job.cluster, job.out or job.scratch) as client:
        if plan and job.cluster.scheduler:
            refuse_if_too_large(make_plan(dataset, job), job, workers.resources(client))
        in_process = workers.in_this_process(client)
        if job.scratch:
            storage.make_folder(job.scratch, 0o700)
        if job.cluster.kind != "local":
            for folder in filter(None, [job.out, job.scratch]):
                if not workers.all_see(client, folder):
                    raise InputError(f"{folder} must be storage that every worker sees")
        executor, checkpoints = ClusterExecutor(client), None
        if job.scratch:
            alone = job.scratch == f"{job.out}/checkpoints"  # under the lock of the result
            checkpoints = Checkpoints(executor, job.scratch, fingerprint, not in_process, alone)
        if job.cluster.kind == "local":
            kernel_cache.announce_compiling()
        run, outcome = Run(executor, checkpoints), "failed"
        try:
            with showing_progress(run.timeline):
                yield run
            if checkpoints:
                checkpoints.keep_only("graph")
            outcome = "finished"
        finally:
            run.end(outcome)
    for message in run.diagnostics["warnings"]:
        log.warning("Warning: %s", message)
