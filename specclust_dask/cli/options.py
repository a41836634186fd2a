"""Every flag, by the section of a job file that holds its key."""

from dataclasses import fields
from typing import Any

import click

from specclust_dask.inputs.dataset import InputOptions
from specclust_dask.runtime.cluster_options import ClusterOptions
from specclust_dask.settings import RULES, Rule, Settings

_INPUT_HELP = {
    "key": "Array of a Zarr group or an AnnData store, or sheet of a workbook.",
    "subset": "Cluster only the rows chosen by COLUMN or COLUMN=VALUE.",
    "id_column": "Column that names the rows.",
    "drop": "Column to leave out; repeat for more.",
    "categorical": "Column whose numbers are codes; repeat for more.",
    "transpose": "The table has one column per sample.",
    "compare_with": "Column that the report tabulates against the clusters; not a feature.",
}


class Flag(click.Option):
    """An option that a job file can set too."""

    def __init__(self, section: str, name: str, default: Any, help: str, **rest: Any) -> None:
        flag = name.replace("_", "-")
        names = [f"--{flag}/--no-{flag}" if isinstance(default, bool) else f"--{flag}", name]
        if name == "random_state":
            names.insert(0, "--seed")
        if default is not None:
            rest |= {"default": default, "show_default": bool(default) or default == 0}
        super().__init__(names, help=help, multiple=isinstance(default, tuple), **rest)
        self.section = section


class _Setting(click.ParamType):
    """A number if the text is one. `Settings` judges the value."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.name = {int: "integer", float: "number", None: "word"}[rule.number]

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        try:
            return self.rule.number(value) if self.rule.number else value
        except ValueError:
            return value


class Counts(click.ParamType):
    """Whole numbers, written as `2-10` or `5,10,30`."""

    name = "list"

    def convert(self, value: Any, param: Any, ctx: Any) -> list[int]:
        whole, counts = click.IntRange(1, 1000), list[int]()
        for part in value.split(","):
            first, dash, last = part.partition("-")
            counts += range(
                whole(first, param, ctx), whole(last if dash else first, param, ctx) + 1
            )
        return counts


def input_flags(*leave_out: str) -> list[click.Parameter]:
    return [
        Flag("input", item.name, item.default, _INPUT_HELP[item.name])
        for item in fields(InputOptions)
        if item.name not in leave_out
    ]


def parameter_flags(*leave_out: str) -> list[click.Parameter]:
    flags: list[click.Parameter] = []
    for item in fields(Settings):
        rule, required = RULES[item.name], item.name == "n_clusters"
        text = f"{rule.help} Takes {rule.describe()}." if rule.words else rule.help
        default = None if required else item.default
        if item.name not in leave_out:
            kind = _Setting(rule)
            flags.append(Flag("parameters", item.name, default, text, type=kind, required=required))
    return flags


def cluster_flags() -> list[click.Parameter]:
    return [
        Flag("cluster", item.name, item.default, **item.metadata["flag"])
        for item in fields(ClusterOptions)
    ]


def output_flags(*names: str) -> list[click.Parameter]:
    flags = [
        Flag("output", "out", None, "Folder or URL for the result.", metavar="DIR", required=True),
        Flag("output", "overwrite", False, "Replace a different result, once this one is whole."),
        Flag("output", "report", True, "Write report.html."),
        Flag("output", "save_model", False, "Write model.specclust, for `specclust predict`."),
        Flag("output", "save_graph", False, "Write the graph's weights to graph.npz."),
        Flag("output", "write_back", False, "Add the result to the AnnData input."),
        Flag("output", "key_added", None, "Name of what --write-back adds; by default specclust."),
        Flag("output", "checkpoints", True, "Save each stage, so that the job can resume."),
        Flag(
            "output",
            "scratch",
            None,
            "Folder or URL for checkpoints, which jobs may share. A run's default is in --out.",
            metavar="DIR",
        ),
    ]
    return [flag for flag in flags if not names or flag.name in names]
