"""Giving each block the values of the outside nodes that its edges reach."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from specclust_dask.blocks.aligned import aligned_join
from specclust_dask.blocks.exchange import Mailbox, exchange
from specclust_dask.blocks.sized import Sized
from specclust_dask.runtime.tasks import Blocks, light


@dataclass
class Border(Sized):
    """For each neighbouring block, the nodes of this block that are in its halo.

    The graph is symmetric, so a block knows this without being asked.
    """

    blocks: list[int]
    nodes: list[np.ndarray]

    @light
    def outbox(self, values: np.ndarray) -> Mailbox:
        return {
            b: values.take(nodes, axis=0) for b, nodes in zip(self.blocks, self.nodes, strict=True)
        }


def extend(inbox: Mailbox, values: np.ndarray) -> np.ndarray:
    """A block's values followed by its halo's: one per column."""
    return aligned_join([values, *inbox.values()]) if inbox else values


def with_halo(borders: Blocks, values: Blocks, function: Callable[..., Any], *args: Any) -> Blocks:
    """`function(values per column, *args)` for each block, with `args` as for `map`."""
    outboxes = borders.map(Border.outbox, values)
    return exchange(outboxes, _Extended(function), values, *args, heavy=False)


class _Extended:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.__name__ = function, function.__name__

    def __call__(self, inbox: Mailbox, values: np.ndarray, *args: Any) -> Any:
        return self.function(extend(inbox, values), *args)
