"""Files at a local path or a URL such as s3://bucket/key. Local ones never import fsspec."""

import io
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from specclust_dask.errors import InputError

_SECRET_VARIABLE = re.compile(r"^(AWS|FSSPEC)_.*(SECRET|TOKEN|KEY|KEY_ID)$")


def is_url(path: str) -> bool:
    return "://" in path


def absolute(path: str) -> str:
    """A form that means the same on every worker."""
    path = path.removeprefix("file://")
    return path.rstrip("/") if is_url(path) else os.path.abspath(os.path.expanduser(path))


def filesystem(url: str) -> Any:
    import fsspec

    if re.match(r"s3a?://[^/]*[:@]", url):  # errors about such a bucket would spell the key out
        raise InputError(
            "an S3 URL takes no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    try:
        # Other processes write here too, so a remembered listing would be stale.
        return fsspec.url_to_fs(url, use_listings_cache=False)[0]
    except (ImportError, ValueError) as error:
        hint = "; install specclust-dask[s3]" if url.startswith("s3") else ""
        raise InputError(f"cannot open {redact(url)}: {error}{hint}") from None


def redact(text: str) -> str:
    """The text without the passwords and queries of its URLs, or any key to an object store."""
    text = re.sub(r"(?<=://)[^/\s:@]*:\S*@|(?<=://)[^/\s@]+@", "***@", text)
    text = re.sub(r"(://[^\s?'\"]*)\?[^\s'\"]*", r"\1?***", text)
    for name, secret in os.environ.items():
        if _SECRET_VARIABLE.match(name) and len(secret) >= 12:  # shorter ones are dummies
            text = text.replace(secret, "***")
    return text


def exists(path: str) -> bool:
    return filesystem(path).exists(path) if is_url(path) else os.path.lexists(path)


def names_in(folder: str) -> list[str]:
    """What a folder holds; nothing, if it is missing."""
    try:
        found = filesystem(folder).ls(folder, False) if is_url(folder) else os.listdir(folder)
    except FileNotFoundError:
        return []
    return sorted(path.rstrip("/").rpartition("/")[2] for path in found)


def make_folder(path: str, mode: int = 0o777) -> None:
    if not is_url(path):
        os.makedirs(path, mode, exist_ok=True)


def remove(path: str) -> None:
    """Removes a file or a folder, if it is there."""
    with suppress(FileNotFoundError):
        if is_url(path):
            filesystem(path).rm(path, recursive=True)
        elif os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path, ignore_errors=True)
        else:
            os.remove(path)


def move(source: str, target: str) -> None:
    """Moves a file or a folder to a free name. The source may be local when the target is not."""
    if not is_url(target):
        os.replace(source, target)
    elif is_url(source):
        store, prefix = filesystem(target), source.partition("://")[2]
        files = store.find(source)  # named one by one, since an object store has no folders
        store.copy(files, [target + file.removeprefix(prefix) for file in files])
        store.rm(files)
    else:
        filesystem(target).put_file(source, target)


def open_file(path: str) -> IO[bytes]:
    return filesystem(path).open(path, "rb") if is_url(path) else open(path, "rb")


@contextmanager
def replacing(path: str, mode: int = 0o600) -> Iterator[IO[bytes]]:
    """A file to write, which takes the name only once it is whole."""
    if is_url(path):
        with io.BytesIO() as buffer:  # one request, which an object store applies whole
            yield buffer
            filesystem(path).pipe_file(path, buffer.getvalue())
        return
    partial = f"{path}.{uuid.uuid4().hex[:8]}.partial"
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
        os.replace(partial, path)
    except BaseException as error:
        remove(partial)
        if isinstance(error, OSError) and error.errno:
            error.filename = path
        raise
