"""What a command was asked to do, checked."""

from dataclasses import dataclass, fields
from typing import Any

from specclust_dask.errors import InputError
from specclust_dask.inputs.dataset import InputOptions
from specclust_dask.runtime import storage
from specclust_dask.runtime.cluster_options import ClusterOptions
from specclust_dask.settings import Settings


@dataclass(frozen=True)
class Job:
    inputs: list[str]
    options: InputOptions
    settings: Settings
    cluster: ClusterOptions
    out: str = ""
    overwrite: bool = False
    report: bool = False
    save_model: bool = False
    save_graph: bool = False
    write_back: bool = False
    key_added: str = "specclust"
    scratch: str | None = None  # None for a job without checkpoints


def make_job(values: dict[str, Any], typed: set[str]) -> Job:
    """From the values of the flags, of which `typed` were given on the command line."""

    def part(kind: Any) -> dict[str, Any]:
        return {f.name: values[f.name] for f in fields(kind) if values.get(f.name) is not None}

    if not values["inputs"]:
        raise InputError("name an INPUT, or a job file that has one")
    for name in ("out", "scratch"):
        if values.get(name) == "":
            raise InputError(f"--{name} is empty")
    if "key_added" in typed and not values["write_back"]:
        raise InputError("--key-added names what --write-back adds: give both")
    if values.get("write_back") and len(values["inputs"]) > 1:
        raise InputError("--write-back takes one AnnData input, not several")
    if "scratch" in typed and not values.get("checkpoints", True):
        raise InputError("--scratch holds checkpoints, which are turned off")
    out = storage.absolute(values["out"]) if values.get("out") else ""
    if out and out in map(storage.absolute, values["inputs"]):
        raise InputError("--out is the input itself: name another folder")
    scratch = values.get("scratch") or (out and f"{out}/checkpoints")
    keeps_stages = scratch and values.get("checkpoints", "scratch" in values)
    checked: dict[str, Any] = {
        "inputs": [storage.absolute(path) for path in values["inputs"]],
        "options": InputOptions(**part(InputOptions)),
        "settings": Settings(**part(Settings)),
        "cluster": ClusterOptions.of(part(ClusterOptions), typed),
        "out": out,
        "scratch": storage.absolute(scratch) if keeps_stages else None,
    }
    return Job(**part(Job) | checked)
