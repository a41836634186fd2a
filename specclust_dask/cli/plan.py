"""What a job will need, from the shape of its input. docs/jobs.md says how close it comes."""

import math
import os
import shutil
from dataclasses import dataclass

from specclust_dask.blocks.layout import count_blocks
from specclust_dask.cli.job import Job
from specclust_dask.errors import InputError
from specclust_dask.inputs.dataset import Dataset
from specclust_dask.runtime import storage
from specclust_dask.runtime.cluster_options import Resources
from specclust_dask.settings import NEIGHBOR_AFFINITIES

# Bytes, fitted to measured runs.
_PROCESS = 270e6  # Python, its libraries and the compiled kernels
_SEARCH_PER_VALUE, _SEARCH_PER_NEIGHBOR = 10, 16
_GRAPH_PER_NEIGHBOR, _SOLVE_PER_VECTOR = 24, 22
_LANDMARKS_PER_VALUE, _LANDMARKS_PER_VECTOR = 6.5, 10
_SAVED_PER_ROW, _SAVED_PER_LANDMARK_ROW = 90, 75
_PREPARED_COLUMNS = 50  # what counts and wide tables are reduced to
_SUGGESTED_MEMORY, _USABLE_SHARE = 8e9, 0.7  # Dask spills above this share
_MARGIN = 1.3  # a job is refused only if it is too large by more than the plan may err


@dataclass(frozen=True)
class Plan:
    n_rows: int
    n_columns: int
    n_blocks: int
    data_bytes: float  # held at the peak, by all workers together
    scratch_bytes: float  # at the end, before all but the graph's checkpoint are removed
    result_bytes: float

    def memory_per_worker(self, n_workers: int) -> float:
        return _PROCESS + self.data_bytes / min(n_workers, self.n_blocks)

    def least_memory(self, n_threads: int) -> float:
        """What a worker needs if it spills every block that no task is using."""
        return _PROCESS + self.data_bytes * min(n_threads / self.n_blocks, 1)

    @property
    def suggested_workers(self) -> int:
        return math.ceil(self.data_bytes / (_SUGGESTED_MEMORY * _USABLE_SHARE - _PROCESS))


def make_plan(dataset: Dataset, job: Job) -> Plan:
    from specclust_dask.assign.merging import count_vectors

    settings, n_rows = job.settings, dataset.n_rows
    neighbors: float = min(settings.n_neighbors, n_rows)
    columns = getattr(dataset.values, "shape", (0, _PREPARED_COLUMNS))[-1]
    values = float(columns)
    is_matrix = dataset.kind in ("graph", "distances") or "precomputed" in settings.affinity
    if is_matrix:
        values = getattr(dataset.values, "values_per_row", neighbors)
        neighbors = values / 1.5  # a symmetric graph has about 1.5 entries per neighbour
    elif dataset.kind == "expression" and settings.preprocess == "auto":
        values = min(values, _PREPARED_COLUMNS)
    count = settings.n_clusters if isinstance(settings.n_clusters, int) else 20
    width = settings.n_components or count
    vectors = max(count_vectors(settings)[1], width)
    result = 4 * (width + 2)
    searches = settings.affinity in NEIGHBOR_AFFINITIES and not is_matrix
    if is_matrix or (searches and settings.eigen_solver != "nystrom"):
        # In few dimensions most links are mutual and stay inside their block.
        graph = _GRAPH_PER_NEIGHBOR * neighbors * (0.5 if columns < 10 else 1)
        search = _SEARCH_PER_VALUE * values + _SEARCH_PER_NEIGHBOR * neighbors
        memory = max(search, graph + _SOLVE_PER_VECTOR * vectors)
        scratch = _SAVED_PER_ROW + graph + values * searches + 4 * vectors + result
    else:
        memory = max(_LANDMARKS_PER_VALUE * values, _LANDMARKS_PER_VECTOR * vectors)
        scratch = _SAVED_PER_LANDMARK_ROW + result
    return Plan(
        n_rows,
        columns,
        count_blocks(n_rows, values, settings.block_rows),
        n_rows * memory,
        n_rows * scratch if job.scratch else 0,
        n_rows * result,
    )


def refuse_if_too_large(plan: Plan, job: Job, resources: Resources) -> None:
    least = plan.least_memory(resources.threads)
    if least > _MARGIN * resources.memory or resources.memory < _PROCESS:
        raise InputError(
            f"the job cannot fit: a worker needs at least {_size(least)} and has"
            f" {_size(resources.memory)}; raise --memory-limit, or lower --threads or --block-rows"
        )
    # A resumed job has written part of its scratch already, so only a first start is judged.
    is_first = job.scratch and not storage.names_in(job.scratch)
    for folder, needed in (job.scratch, plan.scratch_bytes), (job.out, plan.result_bytes):
        if folder and not storage.is_url(folder) and (is_first or folder == job.out):
            free = _free_bytes(folder)
            if needed > _MARGIN * free:
                raise OSError(
                    f"the disk is too full: {folder} needs about {_size(needed)}, and has"
                    f" {_size(free)} of space free"
                )


def describe(plan: Plan, job: Job, resources: Resources | None) -> str:
    """`resources` are unknown for a scheduler, which a dry run does not contact."""
    n_workers = resources.workers if resources else job.cluster.workers or plan.suggested_workers
    cluster = f"the scheduler at {job.cluster.scheduler}, supposing {n_workers} worker(s)"
    if resources:
        cluster = f"{job.cluster.kind}, {_workers(n_workers, resources.memory)}"
        cluster += f" and {resources.threads} thread(s) each"
    suggested = plan.suggested_workers
    rows = {
        "Input": ", ".join(job.inputs),
        "Rows": f"{plan.n_rows:,} by {plan.n_columns:,} columns, in {plan.n_blocks} block(s)",
        "Cluster": cluster,
        "Memory per worker": _size(plan.memory_per_worker(n_workers)),
        "Scratch disk": f"{_size(plan.scratch_bytes)} in {job.scratch}" if job.scratch else "none",
        "Result": f"{_size(plan.result_bytes)} in {job.out}",
        "Suggested cluster": _workers(suggested, plan.memory_per_worker(suggested) / _USABLE_SHARE),
    }
    if resources and plan.memory_per_worker(n_workers) > resources.memory:
        rows["Memory per worker"] += ", which is over the limit: blocks will spill to disk"
    return "\n".join(f"{name + ':':<19}{text}" for name, text in rows.items())


def _workers(count: int, memory: float) -> str:
    return f"{count} worker{'s' * (count != 1)} with {_size(memory)}"


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.2f} GB" if n_bytes >= 1e8 else f"{n_bytes / 1e6:.1f} MB"


def _free_bytes(folder: str) -> int:
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    return shutil.disk_usage(folder).free
