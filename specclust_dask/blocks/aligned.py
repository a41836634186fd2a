"""Arrays that start on a cache line. NumPy's do not, and then every vector load spans two."""

import math
from typing import Any

import numpy as np


def aligned_empty(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.empty(size + 64, np.uint8)
    start = -spare.__array_interface__["data"][0] % 64
    return spare[start : start + size].view(dtype).reshape(shape)


def aligned_join(parts: list[np.ndarray]) -> np.ndarray:
    shape = sum(map(len, parts)), *parts[0].shape[1:]
    return np.concatenate(parts, out=aligned_empty(shape, parts[0].dtype))


def aligned_take(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    taken = aligned_empty((len(rows), *values.shape[1:]), values.dtype)
    return values.take(rows, axis=0, out=taken, mode="clip")  # any other mode buffers
