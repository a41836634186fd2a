"""The result folder: locked while it is written, and finished only once summary.json is there."""

import json
import os
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from specclust_dask import __version__
from specclust_dask.errors import InputError
from specclust_dask.runtime import storage
from specclust_dask.runtime.archive import NewerFormatError
from specclust_dask.runtime.checkpoints import digest
from specclust_dask.runtime.lock import locked

FORMAT, VERSION = "specclust result", 1
SUMMARY, ARRAYS, LABELS, REPORT = "summary.json", "result.zarr", "labels.csv", "report.html"
MODEL, GRAPH = "model.specclust", "graph.npz"
_NAMES = (ARRAYS, LABELS, REPORT, MODEL, GRAPH)
_STAGING = ".specclust-staging-"
_HANDOVER = ".specclust-publishing.json"  # which files are ours, while there is no summary


def as_json(value: Any) -> str:
    """Strict JSON: NumPy values become plain ones, and NaN becomes null."""
    text = json.dumps(value, default=lambda item: item.tolist())
    return json.dumps(json.loads(text, parse_constant=lambda _: None), indent=1)


def job_key(facts: Sequence[Any], version: str = __version__) -> str:
    """`facts` are all that a result depends on, besides the version."""
    return digest(version, *facts)


class ResultFolder:
    """`inputs` are the paths that the job reads, which it must never replace."""

    def __init__(self, path: str, inputs: Sequence[str]) -> None:
        self.path, self._inputs = path, inputs
        self._staging = f"{path}/{_STAGING}{uuid.uuid4().hex[:8]}"

    def has(self, facts: Sequence[Any], extras: dict[str, Any]) -> bool:
        """Whether it holds the whole result of this job, from whichever version."""
        summary = self._read(SUMMARY)
        return (
            bool(summary)
            and job_key(facts, summary["versions"]["specclust_dask"]) in summary["job"]
            and extras.items() <= summary["extras"].items()
            and all(storage.exists(f"{self.path}/{name}") for name in summary["files"])
        )

    def check(self, job: str, files: Sequence[str], overwrite: bool) -> None:
        """Refuses to go on if publishing would destroy something."""
        if not storage.is_url(self.path) and os.path.isfile(self.path):
            raise InputError(f"--out must be a folder, and {self.path} is a file")
        summary, ours = self._read(SUMMARY), self._ours()
        for name in [SUMMARY, *files, *ours]:
            path = f"{self.path}/{name}"
            if any(f"{_real(source)}/".startswith(f"{_real(path)}/") for source in self._inputs):
                raise InputError(f"the result would replace its own input {path}: change --out")
            if name not in ours and storage.exists(path) and not (name == SUMMARY and summary):
                raise InputError(f"{path} was not written by specclust: move it, or change --out")
        if summary and job not in summary["job"] and not overwrite:
            raise InputError(
                f"{self.path} holds the result of other data, parameters or software:"
                " change --out, or pass --overwrite"
            )

    @contextmanager
    def writing(self, job: str, files: Sequence[str], overwrite: bool) -> Iterator[None]:
        self.check(job, files, overwrite)
        storage.make_folder(self.path)
        with locked(self.path) as self._confirm_lock:
            self.check(job, files, overwrite)  # another job may have finished meanwhile
            for name in storage.names_in(self.path):
                if name.startswith(_STAGING):
                    storage.remove(f"{self.path}/{name}")
            storage.make_folder(self._staging, 0o700)
            try:
                yield
            finally:
                with suppress(OSError):
                    storage.remove(self._staging)

    def staged(self, name: str) -> str:
        """Where to write a file, so that `publish` finds it."""
        return f"{self._staging}/{name}"

    @contextmanager
    def local_file(self, name: str) -> Iterator[str]:
        """The same, for a writer that knows no URLs."""
        if not storage.is_url(self.path):
            yield self.staged(name)
            return
        with tempfile.TemporaryDirectory() as folder:
            yield f"{folder}/{name}"
            storage.move(f"{folder}/{name}", self.staged(name))

    def publish(
        self, summary: dict[str, Any], job: list[str], files: list[str], extras: dict[str, Any]
    ) -> None:
        """Replaces the earlier result. All that needs room on the disk is done before that."""
        earlier, ours = self._read(SUMMARY), self._ours()
        if job[0] in earlier.get("job", []):  # the same result: its other files still describe it
            kept = [n for n in ours if n not in files and storage.exists(f"{self.path}/{n}")]
            extras = {n: v for n, v in earlier["extras"].items() if n in kept} | extras
        else:
            kept = []
        header = {"format": FORMAT, "format_version": VERSION}
        footer = {"files": files + kept, "extras": extras, "job": job}
        self._write(self.staged(SUMMARY), header | summary | footer)
        self._confirm_lock()
        replaced = sorted({*ours, *files} - {*kept})
        self._write(f"{self.path}/{_HANDOVER}", header | {"files": replaced + kept})
        for name in [SUMMARY, *replaced]:
            storage.remove(f"{self.path}/{name}")
        for name in [*files, SUMMARY]:
            storage.move(self.staged(name), f"{self.path}/{name}")
        storage.remove(f"{self.path}/{_HANDOVER}")

    def _ours(self) -> list[str]:
        listed = [*self._read(SUMMARY).get("files", []), *self._read(_HANDOVER).get("files", [])]
        return [name for name in _NAMES if name in listed]

    def _read(self, name: str) -> dict[str, Any]:
        """A file of ours; nothing, if it is missing or someone else's."""
        try:
            with storage.open_file(f"{self.path}/{name}") as file:
                found = json.load(file)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
            return {}
        if not isinstance(found, dict) or found.get("format") != FORMAT:
            return {}
        if found["format_version"] > VERSION:
            raise NewerFormatError(f"{self.path}/{name}", found["format_version"], VERSION)
        return found

    @staticmethod
    def _write(path: str, value: Any) -> None:
        with storage.replacing(path, 0o666) as file:
            file.write(as_json(value).encode() + b"\n")


def _real(path: str) -> str:
    return path if storage.is_url(path) else os.path.realpath(path)
