"""The one all-to-all exchange.

Each block fills an outbox, `{destination block: part}`, and gets an inbox, `{source block: part}`
in source order. Parts travel in bundles between groups of neighbouring blocks, one digit of the
destination group per round. With G groups that is about G·radix·log(G) tasks, never one per pair
of blocks, and a part crosses the network at most once per round.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from specclust_dask.blocks.layout import block_of, spans
from specclust_dask.blocks.reduce import stack
from specclust_dask.runtime.tasks import Blocks, Each, Ref, light

Mailbox = dict[int, Any]
_Bundle = dict[int, Mailbox]  # destination, then source

_MAX_RADIX = 8
_LOCAL_GROUP = 32  # in one process a bundle only points at its parts


def exchange(
    outboxes: Blocks,
    receive: Callable[..., Any],
    *args: Any,
    count: int | None = None,
    heavy: bool = True,
) -> Blocks:
    """`receive(inbox, *args)` for each of `count` destinations, with `args` as for `map`.

    On worker processes, a group has two blocks if outboxes are `heavy`, as large as their blocks,
    and otherwise four. That bounds the memory of a task, and of a transfer.
    """
    executor = outboxes.executor
    count = len(outboxes) if count is None else count
    most = max(count, len(outboxes))
    group_size = _LOCAL_GROUP if executor.n_workers == 1 else 2 if heavy else 4
    per_worker = math.ceil(most / group_size / executor.n_workers)
    n_groups = min(per_worker * executor.n_workers, most)
    held: list[list[Ref]] = [[] for _ in range(n_groups)]
    for source, outbox in enumerate(outboxes):
        held[_group(source, len(outboxes), n_groups)].append(outbox)
    sources = iter(range(len(outboxes)))
    senders: list[list[int] | None] = [[next(sources) for _ in refs] for refs in held]

    rounds = max(1, math.ceil(math.log(n_groups, _MAX_RADIX) - 1e-9))
    radix = math.ceil(n_groups ** (1 / rounds) - 1e-9)
    for step in (radix**digit for digit in range(rounds)):
        arriving: list[list[Ref]] = [[] for _ in range(n_groups)]
        for group, refs in enumerate(held):
            for hops in range(min(radix, math.ceil(n_groups / step)) if refs else 0):
                route = (count, n_groups, group, step, radix, hops)
                place = (group + 0.5) / n_groups
                bundle = executor.task(_bundle, Blocks(refs), senders[group], route, place=place)
                arriving[(group + hops * step) % n_groups].append(bundle)
        held, senders = arriving, [None] * n_groups

    bundles = Each(Blocks(held[_group(block, count, n_groups)]) for block in range(count))
    return executor.map(_Receiver(receive), bundles, Each(range(count)), *args)


def _group(block: int, count: int, n_groups: int) -> int:
    return (2 * block + 1) * n_groups // (2 * count)


@light
def _bundle(held: list[Any], senders: list[int] | None, route: tuple[int, ...]) -> _Bundle:
    count, n_groups, group, step, radix, hops = route
    bundle: _Bundle = {}
    for position, box in enumerate(held):
        for destination, content in box.items():
            distance = (_group(destination, count, n_groups) - group) % n_groups
            if distance // step % radix == hops:
                parts = content if senders is None else {senders[position]: content}
                bundle.setdefault(destination, {}).update(parts)
    return bundle


class _Receiver:
    def __init__(self, receive: Callable[..., Any]) -> None:
        self.receive, self.__name__ = receive, receive.__name__

    def __call__(self, bundles: list[_Bundle], block: int, *args: Any) -> Any:
        parts = {key: part for bundle in bundles for key, part in bundle.get(block, {}).items()}
        return self.receive(dict(sorted(parts.items())), *args)


def address(destinations: np.ndarray, *columns: Any) -> Mailbox:
    """An outbox that sends each row of the columns to its destination block, in order."""
    small = destinations.astype(np.uint16) if destinations.max(initial=0) < 2**16 else destinations
    order = np.argsort(small, kind="stable")  # a radix sort, for 16 bits
    sizes = np.bincount(destinations)
    ends = np.cumsum(sizes)
    return {
        int(block): tuple(
            _rows(c, order[ends[block] - sizes[block] : ends[block]]) for c in columns
        )
        for block in np.flatnonzero(sizes)
    }


def _rows(column: Any, rows: np.ndarray) -> Any:
    return column.take(rows, axis=0) if isinstance(column, np.ndarray) else column[rows]


def scatter_rows(parts: Blocks, bounds: np.ndarray) -> Blocks:
    """Moves rows to the places named for them.

    A part is `(row numbers, column, ...)`, and together they name every row once. Each block of
    the result is the tuple of columns.
    """
    outboxes = parts.map(_address_rows, bounds)
    return exchange(outboxes, _place_rows, spans(bounds), count=len(bounds) - 1)


def _address_rows(part: tuple[Any, ...], bounds: np.ndarray) -> Mailbox:
    return address(block_of(part[0], bounds), *part)


def _place_rows(inbox: Mailbox, span: slice) -> tuple[Any, ...]:
    rows, *columns = stack(list(inbox.values()))
    order = np.empty(len(rows), np.intp)
    order[rows - span.start] = np.arange(len(rows))
    return tuple(_rows(column, order) for column in columns)
