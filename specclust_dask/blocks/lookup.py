"""Reading values by row number, from whichever block holds them."""

import numpy as np

from specclust_dask.blocks.exchange import Mailbox, exchange
from specclust_dask.blocks.layout import spans
from specclust_dask.runtime.tasks import Blocks


def look_up(values: Blocks, bounds: np.ndarray, rows: Blocks) -> Blocks:
    """`values[rows]` for each block of row numbers. Most are expected in the block's own span."""
    own = spans(bounds)
    answers = exchange(rows.map(_ask, own, bounds), _answer, values, own, heavy=False)
    return exchange(answers, _fill, rows, values, own, heavy=False)


def _ask(rows: np.ndarray, own: slice, bounds: np.ndarray) -> Mailbox:
    wanted = np.unique(rows[(rows < own.start) | (rows >= own.stop)])
    parts = np.split(wanted, np.searchsorted(wanted, bounds[1:-1]))
    return {block: part for block, part in enumerate(parts) if len(part)}


def _answer(inbox: Mailbox, values: np.ndarray, own: slice) -> Mailbox:
    return {source: (rows, values[rows - own.start]) for source, rows in inbox.items()}


def _fill(inbox: Mailbox, rows: np.ndarray, values: np.ndarray, own: slice) -> np.ndarray:
    found = values.take(rows - own.start, axis=0, mode="clip")
    if inbox:
        known, answers = (np.concatenate(side) for side in zip(*inbox.values(), strict=True))
        outside = (rows < own.start) | (rows >= own.stop)
        found[outside] = answers[np.searchsorted(known, rows[outside])]
    return found
