"""The commands and their flags. Each imports its work late, so that --help answers at once."""

from typing import Any

import click

from specclust_dask import __version__
from specclust_dask.cli import options
from specclust_dask.cli.job import Job, make_job
from specclust_dask.cli.job_file import config_flag

_JSON = click.option("--json", "as_json", is_flag=True, help="Print the table as JSON.")


class _Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Lists the flags by the sections of a job file."""
        sections: dict[str, list[tuple[str, str]]] = {}
        for flag in self.get_params(ctx):
            if record := flag.get_help_record(ctx):
                sections.setdefault(getattr(flag, "section", "other"), []).append(record)
        for name, records in sections.items():
            with formatter.section(name.capitalize()):
                formatter.write_dl(records)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__)
def specclust() -> None:
    """Spectral clustering for millions of cells or patients, on Dask.

    Exits with 2 for bad input, and with 75 for a failure that is worth another try.
    """


def _command(name: str, *flags: click.Parameter) -> Any:
    inputs = click.Argument(["inputs"], nargs=-1, metavar="INPUT...")
    params = [*flags, inputs, *options.cluster_flags(), config_flag()]
    return specclust.command(name, cls=_Command, params=params)


def _comparison_job(values: dict[str, Any]) -> Job:
    """A job file's `compare_with` column is no feature here either, though nothing is reported."""
    in_file = click.get_current_context().default_map or {}
    return _job(values | {"compare_with": in_file.get("compare_with")})


def _job(values: dict[str, Any]) -> Job:
    source = click.get_current_context().get_parameter_source
    typed = {name for name in values if source(name) == click.core.ParameterSource.COMMANDLINE}
    return make_job(values, typed)


@_command("run", *options.input_flags(), *options.output_flags(), *options.parameter_flags())
@click.option("--dry-run", is_flag=True, help="Check the job and print its plan.")
def run(dry_run: bool, **values: Any) -> None:
    """Cluster the rows of INPUT.

    INPUT is a Zarr array, an AnnData store, a 10x folder, a table or a matrix. Several inputs
    are views of the same rows. Running the same command again resumes it.
    """
    job = _job(values)
    from specclust_dask.cli import clustering

    (clustering.dry_run if dry_run else clustering.cluster)(job)


@_command(
    "predict",
    click.Argument(["model"]),
    *options.input_flags("categorical", "compare_with"),
    *options.output_flags("out", "overwrite"),
)
def predict(model: str, **values: Any) -> None:
    """Label the rows of INPUT with a saved model.

    MODEL is the folder of a run with --save-model, or the model.specclust in it.
    """
    job = _job(values)
    from specclust_dask.cli import clustering

    clustering.predict(model, job)


@_command(
    "choose-k",
    click.Option(
        ["--k", "counts"],
        type=options.Counts(),
        default="2-12",
        show_default=True,
        help="Numbers of clusters, as 2-12 or 4,8,16.",
    ),
    *options.input_flags("compare_with"),
    *options.output_flags("scratch"),
    *options.parameter_flags("n_clusters", "max_clusters", "n_components"),
)
@click.option("--labels", metavar="FILE.csv", help="New file for the labels, a column for each k.")
@_JSON
def choose_k(counts: list[int], labels: str | None, as_json: bool, **values: Any) -> None:
    """Compare numbers of clusters, from one eigensolve."""
    job = _comparison_job(values | {"n_clusters": max(counts, default=1)})
    from specclust_dask.cli import comparing

    comparing.choose_k(job, counts, labels, as_json)


@_command(
    "sweep-neighbors",
    click.Option(
        ["--values", "counts"],
        type=options.Counts(),
        default="5,10,15,30,50",
        show_default=True,
        help="Values of n_neighbors.",
    ),
    *options.input_flags("compare_with"),
    *options.output_flags("scratch"),
    *options.parameter_flags("n_neighbors"),
)
@_JSON
def sweep_neighbors(counts: list[int], as_json: bool, **values: Any) -> None:
    """Compare neighbourhood sizes, from one neighbour search."""
    job = _comparison_job(values | {"n_neighbors": max(counts, default=1)})
    from specclust_dask.cli import comparing

    comparing.sweep_neighbors(job, counts, as_json)
