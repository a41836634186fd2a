"""Writes result.zarr, each chunk by a task."""

import math
from typing import Any

import numpy as np
import zarr

from specclust_dask.blocks.layout import spans
from specclust_dask.inputs.source import BlockSource
from specclust_dask.outputs.result import Result
from specclust_dask.outputs.store_folder import VERSION


def write_arrays(result: Result, path: str) -> None:
    executor, n_rows = result.labels.executor, int(result.bounds[-1])
    chunk_rows = math.ceil(n_rows / len(result.labels))
    bounds = np.append(np.arange(0, n_rows, chunk_rows), n_rows)
    attributes = {"format_version": VERSION, "n_clusters": int(result.n_clusters)}
    group = zarr.create_group(path, overwrite=True, attributes=attributes)
    group.create_array("eigenvalues", data=np.asarray(result.eigenvalues, np.float64))
    writes = []
    for name, blocks, shape, dtype, gap in (
        ("labels", result.labels, (n_rows,), np.int32, -1),
        ("confidence", result.confidence, (n_rows,), np.float32, np.nan),
        ("embedding", result.embedding, (n_rows, len(result.eigenvalues)), np.float32, np.nan),
    ):
        array = group.create_array(
            name,
            shape=shape,
            chunks=(chunk_rows, *shape[1:]),
            dtype=dtype,
            fill_value=gap,  # a lost chunk must not read as cluster 0
            compressors="auto" if name == "labels" else None,  # the floats would not shrink
            config={"write_empty_chunks": True},
        )
        # A chunk has one writer, so blocks are cut again where their sizes differ.
        chunks = BlockSource(blocks, result.bounds, shape).blocks(executor, bounds)
        writes += chunks.map(_write_chunk, array, spans(bounds)).refs
        del chunks
    for error in filter(None, executor.gather(writes)):
        raise error


def _write_chunk(block: np.ndarray, array: Any, span: slice) -> OSError | None:
    try:
        array[span] = block
    except OSError as error:
        return error
    return None
