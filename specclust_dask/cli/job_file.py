"""Reads a TOML job file as defaults for the flags."""

import tomllib
from typing import Any

import click

from specclust_dask.cli import options
from specclust_dask.errors import InputError
from specclust_dask.settings import suggest

VERSION = 1
_SECTIONS = ("input", "parameters", "output", "cluster")
_ALIASES = {"seed": "random_state", "path": "inputs"}


def read_job_file(path: str) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            job = tomllib.loads(file.read())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the job file {path}: {error}") from None
    version = job.pop("version", VERSION)
    if version != VERSION:
        raise InputError(
            f"{path} has job format version {version!r}, and this specclust-dask reads {VERSION}"
        )
    keys, values = _keys(), dict[Any, Any]()
    for section, table in job.items():
        if section not in _SECTIONS or not isinstance(table, dict):
            hint = f"; it belongs in [{keys[section][0]}]" if section in keys else ""
            hint = hint or suggest(section, _SECTIONS)
            raise InputError(f"{path}: {section!r} is not a section{hint}")
        for key, value in table.items():
            if key not in keys:
                raise InputError(f"{path}: [{section}] has no key {key!r}{suggest(key, keys)}")
            home, is_list = keys[key]
            if home != section:
                raise InputError(f"{path}: {key!r} belongs in [{home}], not [{section}]")
            if isinstance(value, dict) or (isinstance(value, list) and not is_list):
                raise InputError(f"{path}: {key!r} takes one value")
            # As text, so that a value is judged as the same flag would be: 2.5 is not 2.
            texts = [str(item) for item in (value if isinstance(value, list) else [value])]
            values[_ALIASES.get(key, key)] = texts if is_list else texts[0]
    return values


def _keys() -> dict[str, tuple[str, bool]]:
    """Each key's section, and whether it takes a list."""
    groups = options.input_flags, options.parameter_flags, options.output_flags
    flags: list[Any] = [flag for group in (*groups, options.cluster_flags) for flag in group()]
    keys = {flag.name: (flag.section, flag.multiple) for flag in flags}
    return keys | {"path": ("input", True), "seed": keys["random_state"]}


def config_flag() -> click.Option:
    def load(context: click.Context, _flag: click.Parameter, path: str | None) -> None:
        if path is not None:
            context.default_map = read_job_file(path)

    return click.Option(
        ["--config"],
        metavar="JOB.toml",
        help="Job file. Flags override it.",
        is_eager=True,
        expose_value=False,
        callback=load,
    )
