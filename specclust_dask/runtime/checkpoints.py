"""Stage values on scratch storage. docs/formats.md has the layout."""

import json
import logging
import re
import uuid
from dataclasses import dataclass
from typing import Any

import xxhash

from specclust_dask import __version__
from specclust_dask.runtime import archive, storage
from specclust_dask.runtime.executor import Executor
from specclust_dask.runtime.tasks import Blocks, Ref

log = logging.getLogger("specclust_dask")
_INDEX = "index"
_NAME = re.compile(r"/[a-z]+-[0-9a-f]{32}$")


class LostCheckpointError(OSError):
    """A checkpoint that the running job relies on has gone or changed."""


@dataclass
class Stored:
    """Stands in an index for a `Ref`, or for `Blocks`."""

    files: list[tuple[str, float]]  # name and place
    is_blocks: bool


def digest(*values: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(values, sort_keys=True, default=repr).encode())


def refs_in(tree: Any) -> list[Ref]:
    found: list[Ref] = []

    def collect(handle: Ref | Blocks) -> Ref | Blocks:
        found.extend(handle if isinstance(handle, Blocks) else [handle])
        return handle

    archive.map_leaves(collect, tree, (Ref, Blocks))
    return found


class Checkpoints:
    """The checkpoints of one input, in a folder that every worker can read and write.

    With `reload`, a saved value is replaced by tasks that load it, so that the scheduler forgets
    how it was computed. That pays only where a worker can die without the job.
    A job that is `alone` in the folder may remove what others left there.
    """

    def __init__(
        self, executor: Executor, folder: str, fingerprint: str, reload: bool, alone: bool = False
    ) -> None:
        self.executor, self.folder, self.fingerprint = executor, folder, fingerprint
        self.reload, self.alone = reload, alone
        self.used: dict[str, str] = {}  # the stage of each path saved or loaded
        self.loaders: dict[str, list[Any]] = {}  # the keys of the tasks that load each path

    def path(self, stage: str, parameters: Any) -> str:
        key = digest(__version__, self.fingerprint, stage, parameters)
        return f"{self.folder}/{stage}-{key}"

    def save(self, path: str, stage: str, tree: Any) -> Any:
        """Writes the tree, and returns it or an equal one. Its index is written last."""
        if self.alone:
            storage.remove(path)  # the blocks of a save that was killed
        storage.make_folder(self.folder, 0o700)
        storage.make_folder(path, 0o700)
        self.used[path] = stage
        attempt = uuid.uuid4().hex[:8]  # jobs that share the folder never mix their files
        names: dict[Ref, str] = {}

        def name(handle: Ref | Blocks) -> Stored:
            refs = handle if isinstance(handle, Blocks) else [handle]
            files = [(names.setdefault(r, f"{attempt}-{len(names)}"), r.node.place) for r in refs]
            return Stored(files, isinstance(handle, Blocks))

        index = archive.map_leaves(name, tree, (Ref, Blocks))
        writes = [ref.then(_save_block, f"{path}/{file}") for ref, file in names.items()]
        try:
            for error in filter(None, self.executor.gather(writes)):
                raise error
            archive.write(f"{path}/{_INDEX}", index)
        except OSError as error:
            storage.remove(path)  # on a full disk, this gives the room back
            if isinstance(error, FileNotFoundError):
                raise LostCheckpointError(f"the checkpoint of {stage} was removed") from None
            raise
        return self._loading(path, index) if self.reload else tree

    def load(self, path: str, stage: str) -> Any:
        """The saved tree, or None if it is missing or damaged."""
        try:
            index = archive.read(f"{path}/{_INDEX}")
            stored: list[Stored] = []
            archive.map_leaves(stored.append, index, Stored)
            checks = [
                self.executor.task(_check_block, f"{path}/{file}", place=place)
                for file, place in dict(pair for item in stored for pair in item.files).items()
            ]
            for problem in filter(None, self.executor.gather(checks)):
                raise archive.ArchiveError(problem)
        except FileNotFoundError:
            return None
        except archive.NewerFormatError as error:
            raise archive.NewerFormatError(f"the checkpoint {path}: {error}") from None
        except archive.ArchiveError as error:
            log.warning(
                "The checkpoint of %s is damaged, and is computed again (%s).", stage, error
            )
            storage.remove(path)
            return None
        self.used[path] = stage
        return self._loading(path, index)

    def discard(self, path: str) -> None:
        storage.remove(path)
        self.used.pop(path, None)
        self.loaders.pop(path, None)

    def keep_only(self, stage: str) -> None:
        """After success, drops this job's other checkpoints; if it is `alone`, stale ones too."""
        kept = {path for path, name in self.used.items() if name == stage}
        found = [f"{self.folder}/{name}" for name in storage.names_in(self.folder)]
        for path in filter(_NAME.search, found):
            is_stale = self.alone and (kept or not path.startswith(f"{self.folder}/{stage}-"))
            if path not in kept and (path in self.used or is_stale):
                self.discard(path)

    def _loading(self, path: str, index: Any) -> Any:
        refs: dict[str, Ref] = {}

        def handle(stored: Stored) -> Ref | Blocks:
            for file, place in stored.files:
                if file not in refs:
                    refs[file] = self.executor.task(_load_block, f"{path}/{file}", place=place)
            found = [refs[file] for file, _ in stored.files]
            return Blocks(found) if stored.is_blocks else found[0]

        tree = archive.map_leaves(handle, index, Stored)
        self.loaders[path] = [ref.node.key for ref in refs.values()]
        return tree


def _save_block(value: Any, path: str) -> OSError | None:
    try:
        archive.write(path, value)
    except OSError as error:
        return error
    return None


def _check_block(path: str) -> str | None:
    try:
        archive.read(path)
    except FileNotFoundError:
        return "a file is missing"
    except archive.ArchiveError as error:
        return str(error)
    return None


def _load_block(path: str) -> Any:
    try:
        return archive.read(path)
    except (FileNotFoundError, archive.ArchiveError) as error:
        raise LostCheckpointError(f"a checkpoint was lost while in use: {error}") from None
