"""Trees of arrays in one checksummed file, without pickle. docs/formats.md has the layout."""

import dataclasses
import importlib
import json
import math
import os
import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
import xxhash

from specclust_dask.errors import InputError
from specclust_dask.runtime.storage import open_file, replacing

VERSION = 1
_MAGIC = b"SPECCLUST\r\n\0"
_START = struct.Struct("<12sIQ")  # magic, version, bytes of JSON
_DIGEST_BYTES = 16
_PACKAGE = "specclust_dask"


class ArchiveError(InputError):
    """The file is damaged, or is not an archive that this version can read."""


class NewerFormatError(ArchiveError):
    def __init__(self, name: str, version: Any = None, known: int = VERSION) -> None:
        if version is not None:  # else `name` is the message of a pickled copy
            name += (
                f" has format version {version}, and this specclust-dask reads version {known}:"
                " upgrade it"
            )
        super().__init__(name)


def write(target: str | os.PathLike[str] | IO[bytes], tree: Any) -> None:
    """Saves a tree. A path or URL is replaced whole or not at all, for its owner alone to read.

    Leaves are None, numbers, text, NumPy arrays and CSR arrays. Branches are lists, tuples,
    dicts and this package's dataclasses. Anything else raises TypeError.
    """
    if isinstance(target, str | os.PathLike):
        with replacing(os.fspath(target)) as file:
            return write(file, tree)
    arrays: list[np.ndarray] = []
    encoded = _encode(tree, arrays)
    layouts = [(array.dtype.str, array.shape) for array in arrays]
    header = json.dumps({"tree": encoded, "arrays": layouts}).encode()
    digest = xxhash.xxh3_128()
    for part in (_START.pack(_MAGIC, VERSION, len(header)), header, *map(_bytes_of, arrays)):
        digest.update(part)
        target.write(part)
    target.write(digest.digest())


def read(source: str | os.PathLike[str] | IO[bytes]) -> Any:
    """The tree that `write` saved."""
    if isinstance(source, str | os.PathLike):
        with open_file(os.fspath(source)) as file:
            return _read(file, Path(source).name)
    return _read(source, "the file")


def _read(file: Any, name: str) -> Any:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    start = file.read(_START.size)
    if len(start) < _START.size or not start.startswith(_MAGIC):
        raise ArchiveError(f"{name} was not saved by specclust-dask, or is damaged")
    _, version, header_bytes = _START.unpack(start)
    if version > VERSION:
        raise NewerFormatError(name, version)
    try:
        text = file.read(min(header_bytes, size))
        header = json.loads(text)
        layouts = [(np.dtype(dtype), tuple(shape)) for dtype, shape in header["arrays"]]
        if any(dtype.kind not in "biufcSUMm" for dtype, _ in layouts):
            raise ValueError("it names an array of objects")
        stored = sum(dtype.itemsize * math.prod(map(abs, shape)) for dtype, shape in layouts)
        if size != _START.size + header_bytes + stored + _DIGEST_BYTES:
            raise ValueError("its length is wrong")
        digest = xxhash.xxh3_128(start + text)
        arrays = [np.empty(shape, dtype) for dtype, shape in layouts]
        for buffer in map(_bytes_of, arrays):
            file.readinto(buffer)
            digest.update(buffer)
        if digest.digest() != file.read(_DIGEST_BYTES):
            raise ValueError("its checksum is wrong")
        return _decode(header["tree"], arrays)
    except (ValueError, TypeError, LookupError, ImportError, AttributeError) as error:
        raise ArchiveError(f"{name} is damaged: {error}") from None


def _bytes_of(array: np.ndarray) -> Any:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _is_ours(kind: Any) -> bool:
    is_record = dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")
    return isinstance(kind, type) and is_record and kind.__module__.startswith(f"{_PACKAGE}.")


def _fields(record: Any) -> dict[str, Any]:
    if isinstance(record, tuple):
        return record._asdict()  # type: ignore[attr-defined]
    return {f.name: getattr(record, f.name) for f in dataclasses.fields(record) if f.init}


def map_leaves(function: Callable[[Any], Any], tree: Any, whole: type | tuple[type, ...]) -> Any:
    """The tree with `function` applied to every instance of `whole` in it."""
    if isinstance(tree, whole):
        return function(tree)
    if _is_ours(type(tree)):
        old = _fields(tree)
        new = map_leaves(function, old, whole)
        return tree if new is old else type(tree)(**new)
    if not isinstance(tree, list | tuple | dict):
        return tree
    before = tree.values() if isinstance(tree, dict) else tree
    after = [map_leaves(function, item, whole) for item in before]
    if all(one is other for one, other in zip(before, after, strict=True)):
        return tree
    return dict(zip(tree, after, strict=True)) if isinstance(tree, dict) else type(tree)(after)


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """JSON in which every object is `{kind: content}`, and arrays are numbers in `arrays`."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "OT":
            items = _encode(value.ravel().tolist(), arrays)
            return {"objects": [value.dtype.kind, value.shape, items]}
        if value.dtype.kind == "V":
            raise TypeError("a structured array cannot be saved")
        arrays.append(np.asarray(value))
        return {"array" if isinstance(value, np.ndarray) else "scalar": len(arrays) - 1}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if _is_ours(kind := type(value)):
        return {"record": [kind.__module__, kind.__name__, _encode(_fields(value), arrays)]}
    if isinstance(value, list | tuple):
        items = [_encode(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict):
        return {"dict": _encode([list(value), list(value.values())], arrays)}
    if isinstance(value, slice):
        return {"slice": _encode([value.start, value.stop, value.step], arrays)}
    sparse = sys.modules.get("scipy.sparse")
    if sparse and sparse.issparse(value) and value.format == "csr":
        return {"csr": _encode([value.data, value.indices, value.indptr, value.shape], arrays)}
    raise TypeError(f"a {kind.__name__} cannot be saved")


def _decode(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    match kind, _decode(content, arrays):
        case "array", number:
            return arrays[number]
        case "scalar", number:
            return arrays[number][()]
        case "objects", ["O" | "T" as dtype, shape, items]:
            return np.fromiter(items, object, len(items)).astype(dtype).reshape(shape)
        case "tuple", items:
            return tuple(items)
        case "dict", [keys, values]:
            return dict(zip(keys, values, strict=True))
        case "slice", parts:
            return slice(*parts)
        case "csr", [data, indices, indptr, shape]:
            from scipy.sparse import csr_array

            return csr_array((data, indices, indptr), shape=shape)
        case "record", [module, name, fields]:
            if module.startswith(f"{_PACKAGE}.") and "__" not in module:
                record = getattr(importlib.import_module(module), name)
                if _is_ours(record):
                    return record(**fields)
            raise ValueError(f"{module}.{name} is not a record of this package")
    raise ValueError(f"it holds an unknown {kind!r}")
