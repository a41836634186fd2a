"""Handles on values that tasks produce.

Tasks are recorded and then sent as one graph when a value is asked for. A result is kept for as
long as a handle on it lives, so there is nothing to persist or release: drop the handle, with
`del` where memory matters. Tasks never change their arguments, and report bad input by returning
it, since a worker logs a traceback for whatever is raised.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator
from operator import getitem
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from specclust_dask.runtime.executor import Executor


Function = TypeVar("Function", bound=Callable[..., Any])
LIGHT: set[Callable[..., Any]] = {getitem}


def light(function: Function) -> Function:
    """Marks a quick step that other workers wait for, so that it goes before any long one."""
    LIGHT.add(function)
    return function


class Node:
    """A recorded call, then its result. `place` in [0, 1) says which worker should run it."""

    __slots__ = ("args", "function", "handle", "key", "place", "result")

    def __init__(
        self, key: Any, function: Callable[..., Any] | None, args: tuple[Any, ...], place: float
    ) -> None:
        self.key, self.function, self.args, self.place = key, function, args, place
        self.result: Any = None
        self.handle: Callable[[], Ref | None] = lambda: None

    def finish(self, result: Any) -> None:
        self.function, self.args, self.result = None, (), result


class Ref:
    """One value. Passed to a task, it arrives as that value."""

    def __init__(self, executor: Executor, node: Node) -> None:
        self.executor, self.node = executor, node
        node.handle = weakref.ref(self)

    def then(self, function: Callable[..., Any], *args: Any) -> Ref:
        """`function(value, *args)`, run where the value is."""
        return self.executor.task(function, self, *args, place=self.node.place)

    def unzip(self, count: int) -> tuple[Ref, ...]:
        """The items of a tuple."""
        return tuple(self.then(getitem, item) for item in range(count))

    def get(self) -> Any:
        return self.executor.gather([self])[0]


class Each(tuple[Any, ...]):
    """Plain values for `map`, one per block."""


class Blocks:
    """One value per row block. Passed to `task`, it arrives as the list of all of them."""

    def __init__(self, refs: Iterable[Ref]) -> None:
        self.refs = list(refs)
        self.executor = self.refs[0].executor

    def __len__(self) -> int:
        return len(self.refs)

    def __iter__(self) -> Iterator[Ref]:
        return iter(self.refs)

    def __getitem__(self, block: int) -> Ref:
        return self.refs[block]

    @property
    def numbers(self) -> Each:
        """Tells each task of a `map` which block it has."""
        return Each(range(len(self)))

    def map(self, function: Callable[..., Any], *args: Any) -> Blocks:
        """`function(block, *args)` per block. `Blocks` and `Each` arguments go item by item."""
        return self.executor.map(function, self, *args)

    def unzip(self, count: int) -> tuple[Blocks, ...]:
        """Splits blocks that are tuples into one `Blocks` per item."""
        return tuple(Blocks(item) for item in zip(*(r.unzip(count) for r in self), strict=True))

    def get(self) -> list[Any]:
        """Every block, collected: for small values, or for a user who asks."""
        return self.executor.gather(self.refs)
