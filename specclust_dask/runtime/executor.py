"""Runs recorded tasks: inline, on Dask's threads or on a cluster."""

import itertools
import math
import sys
import uuid
from collections.abc import Callable, Sequence
from operator import getitem
from typing import Any

from specclust_dask.runtime.blas import one_blas_thread
from specclust_dask.runtime.tasks import LIGHT, Blocks, Each, Node, Ref


class Executor:
    """Runs each task at once in the calling thread. Small inputs need no more."""

    client: Any = None

    def __init__(self) -> None:
        self.stage = "specclust"  # starts the name of every task

    @property
    def n_workers(self) -> int:
        """Processes that hold blocks. It may shape how data travels, never a result."""
        return 1

    def task(self, function: Callable[..., Any], *args: Any, place: float = 0.0) -> Ref:
        """`function(*args)`, with `Ref` and `Blocks` arguments replaced by their values."""
        with one_blas_thread():
            return self._finished(function(*map(_value, args)))

    def put(self, value: Any, place: float = 0.0) -> Ref:
        """A value of the caller's, sent once however many tasks use it."""
        return self._finished(value)

    def adopt(self, delayed: Sequence[Any]) -> Blocks:
        """The values of Dask collections, as blocks."""
        import dask

        return Blocks(self._finished(value) for value in dask.compute(*delayed))

    def gather(self, refs: Sequence[Ref]) -> list[Any]:
        self.flush()
        return [ref.node.result for ref in refs]

    def flush(self) -> None:
        """Starts every recorded task."""

    def wait(self, refs: Sequence[Ref]) -> None:
        """Returns once the values exist, without collecting them."""
        self.flush()

    def delayed(self, ref: Ref) -> Any:
        """The value as a Dask collection, which outlives the handle."""
        import dask

        return dask.delayed(ref.get(), name=f"block-{uuid.uuid4().hex}", traverse=False)

    def map(self, function: Callable[..., Any], *args: Any) -> Blocks:
        """One task per block. `Blocks` and `Each` arguments go item by item, others whole."""
        (count,) = {len(arg) for arg in args if isinstance(arg, Blocks | Each)}
        return Blocks(
            self.task(
                function,
                *(arg[block] if isinstance(arg, Blocks | Each) else arg for arg in args),
                place=(block + 0.5) / count,
            )
            for block in range(count)
        )

    def _finished(self, result: Any, key: Any = None, place: float = 0.0) -> Ref:
        node = Node(key, None, (), place)
        node.finish(result)
        return Ref(self, node)


def _value(arg: Any) -> Any:
    if isinstance(arg, Blocks):
        return [ref.node.result for ref in arg]
    return arg.node.result if isinstance(arg, Ref) else arg


def _call(function: Callable[..., Any], *args: Any) -> Any:
    with one_blas_thread():
        return function(*args)


class _Nodes(list[Node]):
    """A `Blocks` argument, held without keeping its handles alive."""


class _RecordingExecutor(Executor):
    most_recorded = math.inf  # tasks, before they are sent unasked

    def __init__(self) -> None:
        super().__init__()
        self._recorded: list[Node] = []
        self._token = uuid.uuid4().hex
        self._numbers = itertools.count()

    def task(self, function: Callable[..., Any], *args: Any, place: float = 0.0) -> Ref:
        if len(self._recorded) >= self.most_recorded:
            self.flush()
        held = tuple(
            _Nodes(ref.node for ref in arg)
            if isinstance(arg, Blocks)
            else (arg.node if isinstance(arg, Ref) else arg)
            for arg in args
        )
        node = Node(self._key(getattr(function, "__name__", "task")), function, held, place)
        self._recorded.append(node)
        return Ref(self, node)

    def flush(self) -> None:
        wanted = [node for node in self._recorded if node.handle() is not None]
        self._recorded = []
        if wanted:
            graph, places = self._graph(wanted)
            for node in wanted:
                node.finish(None)  # lets go of the inputs before the tasks run
            results = self._run(graph, [node.key for node in wanted], places)
            for node, result in zip(wanted, results, strict=True):
                node.finish(result)

    def _key(self, name: str) -> tuple[str, int]:
        return f"{self.stage}-{name.strip('_<>')}-{self._token}", next(self._numbers)

    def _graph(self, wanted: list[Node]) -> tuple[dict[Any, Any], dict[Any, int]]:
        from dask.task_spec import Task

        graph: dict[Any, Any] = {}
        places: dict[Any, int] = {}
        unvisited = list(wanted)
        while unvisited:
            node = unvisited.pop()
            if node.key not in graph:
                worker = places[node.key] = int(node.place * self.n_workers)
                args = (self._spec(arg, worker, graph, unvisited) for arg in node.args)
                graph[node.key] = Task(node.key, _call, node.function, *args)
        return graph, places

    def _spec(self, arg: Any, worker: int, graph: dict[Any, Any], unvisited: list[Node]) -> Any:
        from dask.task_spec import DataNode, List, Task, TaskRef

        if isinstance(arg, _Nodes):
            return List(*(self._spec(node, worker, graph, unvisited) for node in arg))
        if not isinstance(arg, Node):
            return DataNode(None, arg)
        if arg.function is None:
            return self._reference(arg, graph)
        is_local = int(arg.place * self.n_workers) == worker
        if arg.function is getitem and arg.handle() is None and is_local:
            # Picking an item needs a task of its own only to travel or to be kept.
            return Task(
                None, getitem, self._spec(arg.args[0], worker, graph, unvisited), arg.args[1]
            )
        unvisited.append(arg)
        return TaskRef(arg.key)

    def _reference(self, node: Node, graph: dict[Any, Any]) -> Any:
        """How a graph names the result of an earlier one."""
        raise NotImplementedError

    def _run(self, graph: dict[Any, Any], keys: list[Any], places: dict[Any, int]) -> Sequence[Any]:
        raise NotImplementedError


class ThreadExecutor(_RecordingExecutor):
    """Dask's threaded scheduler."""

    def _reference(self, node: Node, graph: dict[Any, Any]) -> Any:
        from dask.task_spec import Task, TaskRef

        node.key = node.key or self._key("value")
        # Popped, so that the graph does not keep a value past its last use.
        graph[node.key] = Task(node.key, [node.result].pop)
        return TaskRef(node.key)

    def _run(self, graph: dict[Any, Any], keys: list[Any], places: dict[Any, int]) -> Sequence[Any]:
        from dask.threaded import get

        return get(graph, keys)


class ClusterExecutor(_RecordingExecutor):
    """A `distributed.Client`. Runs of neighbouring blocks share a worker."""

    # The scheduler orders a graph in time that grows as its inputs times its outputs.
    most_recorded = 2000

    def __init__(self, client: Any) -> None:
        super().__init__()
        self.client = client
        self._workers = sorted(client.nthreads())

    @property
    def n_workers(self) -> int:
        return max(len(self._workers), 1)

    def put(self, value: Any, place: float = 0.0) -> Ref:
        # A task, not scattered data: it can be run again when its worker is lost.
        return self.task(_same, value, place=place)

    def adopt(self, delayed: Sequence[Any]) -> Blocks:
        futures = self.client.compute(list(delayed))
        return Blocks(
            self._finished(future, future.key, (block + 0.5) / len(futures))
            for block, future in enumerate(futures)
        )

    def gather(self, refs: Sequence[Ref]) -> list[Any]:
        return self.client.gather(super().gather(refs))

    def wait(self, refs: Sequence[Ref]) -> None:
        from distributed import wait

        futures = super().gather(refs)
        wait(futures)
        for future in futures:
            if future.status != "finished":
                future.result()

    def delayed(self, ref: Ref) -> Any:
        import dask

        self.flush()
        return dask.delayed(ref.node.result)

    def _reference(self, node: Node, graph: dict[Any, Any]) -> Any:
        return node.result

    def _run(self, graph: dict[Any, Any], keys: list[Any], places: dict[Any, int]) -> Sequence[Any]:
        from dask.highlevelgraph import HighLevelGraph, MaterializedLayer

        urgent = {key for key, task in graph.items() if any(task.args[0] is f for f in LIGHT)}
        annotations: dict[str, Any] = {"priority": urgent.__contains__}
        if self.n_workers > 1:
            homes = {key: [self._workers[worker]] for key, worker in places.items()}
            annotations |= {"workers": homes.get, "allow_other_workers": True}
        layer = MaterializedLayer(graph, annotations=annotations)
        layers = HighLevelGraph({self.stage: layer}, {self.stage: set()})
        futures = self.client.get(layers, keys, sync=False)
        self._workers = sorted(self.client.nthreads())  # workers come and go
        return futures


def _same(value: Any) -> Any:
    return value


def active_client() -> Any:
    """The user's Dask client, if there is one."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def choose_executor(inline: bool = False) -> Executor:
    """The active client, else Dask's threads; or neither, for a small input in memory."""
    if inline:
        return Executor()
    client = active_client()
    return ThreadExecutor() if client is None else ClusterExecutor(client)
