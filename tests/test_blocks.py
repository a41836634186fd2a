import weakref

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from specclust_dask.blocks.exchange import exchange, scatter_rows
from specclust_dask.blocks.layout import block_bounds, bounds_of, spans
from specclust_dask.blocks.reduce import take, total
from specclust_dask.inputs.source import BlockSource, MemorySource
from specclust_dask.runtime.executor import ClusterExecutor, Executor, ThreadExecutor
from specclust_dask.runtime.tasks import Each


@pytest.fixture(params=["inline", "threads", "cluster"])
def executor(request):
    if request.param == "cluster":
        return ClusterExecutor(request.getfixturevalue("client"))
    return Executor() if request.param == "inline" else ThreadExecutor()


class ManyWorkers(Executor):
    n_workers = 1
    tasks = 0

    def task(self, *args, **kwargs):
        self.tasks += 1
        return super().task(*args, **kwargs)


def all_to_all(executor, sources, count, heavy):
    outboxes = executor.map(lambda s: {d: (s, d) for d in range(count)}, Each(range(sources)))
    return exchange(outboxes, lambda inbox: list(inbox.items()), count=count, heavy=heavy).get()


@pytest.mark.parametrize("seed", range(20))
def test_every_part_arrives_once_in_source_order(seed):
    rng = np.random.default_rng(seed)
    executor = ManyWorkers()
    sources, count, executor.n_workers = map(int, rng.integers(1, 90, 3))
    inboxes = all_to_all(executor, sources, count, heavy=bool(seed % 2))
    assert inboxes == [[(s, (s, d)) for s in range(sources)] for d in range(count)]


def test_tasks_do_not_grow_with_pairs_of_blocks():
    executor = ManyWorkers()
    executor.n_workers = 64
    all_to_all(executor, 256, 256, heavy=True)
    assert executor.tasks < 12 * 256


def test_rows_go_to_their_places(executor):
    places = np.random.default_rng(0).permutation(100)
    bounds = block_bounds(100, 1, 17)
    parts = executor.map(lambda span: (places[span], 2.0 * places[span]), spans(bounds))
    (moved,) = scatter_rows(parts, block_bounds(100, 1, 30)).unzip(1)
    assert np.concatenate(moved.get()).tolist() == list(range(0, 200, 2))


def test_reductions_and_recutting(executor):
    values = np.arange(200).reshape(100, 2)
    cuts = bounds_of([0, 41, 0, 9, 50])
    source = BlockSource(MemorySource(values).blocks(executor, cuts), cuts, values.shape)
    bounds = source.bounds(block_rows=2)
    blocks = source.blocks(executor, bounds)
    assert total(blocks.map(np.sum, 0)).get().tolist() == values.sum(axis=0).tolist()
    assert np.array_equal(take(blocks, bounds, np.array([0, 41, 99])).get(), values[[0, 41, 99]])


def test_a_value_is_freed_with_its_last_handle():
    executor = ThreadExecutor()
    first = executor.task(np.zeros, 5)
    watched = weakref.ref(first.get())
    second = first.then(np.add, 1)
    del first
    assert second.get().sum() == 5
    assert watched() is None


def blas_threads():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def test_tasks_get_one_blas_thread_whichever_thread_came_first():
    assert Executor().task(blas_threads).get() == {1}
    with threadpool_limits(2, "blas"):
        assert ThreadExecutor().task(blas_threads).get() == {1}
        assert blas_threads() == {2}
