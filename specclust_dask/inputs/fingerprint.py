"""Tells whether an input has changed since a checkpoint or a result was made from it."""

import os
from collections.abc import Collection, Iterator, Sequence

import xxhash

from specclust_dask.errors import InputError
from specclust_dask.runtime import storage

# Up to this size the content counts, so a copy or a touched file is still the same input.
_CONTENT_BYTES = 2**29


def fingerprint(paths: Sequence[str], skip: Collection[str | None] = ()) -> str:
    """Of files, folders or URLs, without the folders in `skip`."""
    digest = xxhash.xxh3_128()
    for path in paths:
        if not storage.exists(path):
            raise InputError(f"{storage.redact(path)} does not exist")
        digest.update(os.fsencode(os.path.basename(path)))  # it names a view, and tells the format
        for part in (_remote if storage.is_url(path) else _local)(path, skip):
            digest.update(part)
    return digest.hexdigest()


def _local(path: str, skip: Collection[str | None]) -> Iterator[bytes | memoryview]:
    files = {file: os.stat(file) for file in _files_under(path, skip)}
    if not files and not os.path.isdir(path):
        raise InputError(f"{path} is not a regular file")
    by_content = sum(status.st_size for status in files.values()) <= _CONTENT_BYTES
    buffer = memoryview(bytearray(2**18))  # small enough to stay in the processor's cache
    for file, status in files.items():
        yield repr((file.removeprefix(path), status.st_size)).encode()
        if by_content:
            with open(file, "rb", buffering=0) as stream:
                while count := stream.readinto(buffer):
                    yield buffer[:count]
        else:  # the change time moves even when a tool puts the modification time back
            yield repr((status.st_mtime_ns, status.st_ctime_ns)).encode()


def _files_under(path: str, skip: Collection[str | None]) -> Iterator[str]:
    if os.path.isfile(path):
        yield path
    for folder, folders, names in os.walk(path, followlinks=True):
        folders[:] = sorted(name for name in folders if f"{folder}/{name}" not in skip)
        yield from filter(os.path.isfile, (f"{folder}/{name}" for name in sorted(names)))


def _remote(url: str, skip: Collection[str | None]) -> Iterator[bytes]:
    store = storage.filesystem(url)
    skipped = tuple(f"{path.partition('://')[2]}/" for path in skip if path)
    found = store.find(url, detail=True) if store.isdir(url) else {url: store.info(url)}
    for name, info in sorted(found.items()):
        if not name.startswith(skipped):
            version = info.get("ETag") or info.get("mtime") or store.ukey(name)
            yield repr((name, info["size"], version)).encode()
