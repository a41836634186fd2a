"""A worker's store that writes a value to disk at most once, and maps it for each later use.

Dask's own reads a value back whole and writes it anew when it is next evicted. The solver passes
over every block several times a round, so that would write each about ten times.
"""

import mmap
import os
import tempfile
from collections.abc import Iterator, MutableMapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from distributed.protocol import pickle
from distributed.sizeof import safe_sizeof
from zict import LRU


@dataclass
class _File:
    path: str
    parts: list[slice]  # the pickle, then its buffers
    weight: int


class SpillOnce(MutableMapping[Any, Any]):
    """Keeps `target` bytes in memory. Dask calls `evict` when the whole process is too large."""

    def __init__(self, target: float, worker_local_directory: str) -> None:
        self.fast = LRU(target, {}, on_evict=self._write, weight=lambda _, v: safe_sizeof(v))
        self.slow: dict[Any, _File] = {}
        self._folder = worker_local_directory

    def __setitem__(self, key: Any, value: Any) -> None:
        if key in self.slow:
            del self[key]
        with suppress(OSError):  # on a full disk, values stay in memory
            self.fast[key] = value

    def __getitem__(self, key: Any) -> Any:
        if key in self.fast:
            return self.fast[key]
        with open(self.slow[key].path, "rb") as file:
            content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        header, *buffers = (content[part] for part in self.slow[key].parts)
        return pickle.loads(header, buffers=buffers)

    def __delitem__(self, key: Any) -> None:
        if key in self.fast:
            del self.fast[key]
        else:
            os.remove(self.slow.pop(key).path)

    def __contains__(self, key: Any) -> bool:
        return key in self.fast or key in self.slow

    def __iter__(self) -> Iterator[Any]:
        return iter([*self.fast, *self.slow])

    def __len__(self) -> int:
        return len(self.fast) + len(self.slow)

    def evict(self) -> int:
        """The bytes freed, or -1 if the disk is full."""
        try:
            return int(self.fast.evict()[2])
        except OSError:
            return -1

    @property
    def spilled_total(self) -> tuple[int, int]:
        """Bytes as Dask counts them, and on disk, for the dashboard."""
        files = self.slow.values()
        return sum(file.weight for file in files), sum(file.parts[-1].stop for file in files)

    def _write(self, key: Any, value: Any) -> None:
        buffers: list[Any] = []
        header = pickle.dumps(value, buffer_callback=buffers.append)
        handle, path = tempfile.mkstemp(dir=self._folder)
        parts = []
        try:
            with open(handle, "wb") as file:
                for content in (header, *(buffer.raw() for buffer in buffers)):
                    file.write(bytes(-file.tell() % 64))  # arrays start on a cache line
                    start = file.tell()
                    parts.append(slice(start, start + file.write(content)))
        except OSError:
            os.remove(path)
            raise
        self.slow[key] = _File(path, parts, safe_sizeof(value))
