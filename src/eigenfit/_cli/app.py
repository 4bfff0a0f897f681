"""The commands' signatures. Each imports its work when run, so that --help is quick.

Flags about the file are gathered by name from the context, in `dataset.py`.
"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from eigenfit import __version__
from eigenfit._cli import flags
from eigenfit._cli.console import running
from eigenfit._cli.flags import Command, Group, also_taking

app = typer.Typer(
    cls=Group, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)
command = app.command(cls=Command)


class Model(StrEnum):
    auto = "auto"
    gdp = "gdp"
    harmonic = "harmonic"
    kernel = "kernel"
    features = "features"


class Normalization(StrEnum):
    four_pi = "4pi"
    schmidt = "schmidt"
    ortho = "ortho"


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"eigenfit {__version__}")
        raise typer.Exit


@app.callback()
def _eigenfit(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    """Regression, classification and maps by Gaussian processes, with nothing to tune."""


@command
def demo(context: typer.Context) -> None:
    """Find the degree of a generated polynomial, and learn it with the network."""
    with running(context):
        from eigenfit._cli.demo import run

        run()


@command
@also_taking(flags.INPUTS | flags.READING)
def fit(
    context: typer.Context,
    file: flags.File,
    target: flags.Targets,
    out: Annotated[Path, typer.Option(help="Where to save the model.", metavar="MODEL")],
    model: Annotated[Model, typer.Option(help="The kind of model.")] = Model.auto,
    degree: Annotated[
        int | None, typer.Option(help="The degree, if you know it.", min=0, metavar="N")
    ] = None,
    max_degree: Annotated[
        int | None, typer.Option(help="The highest degree to try.", min=0, metavar="N")
    ] = None,
    kernel: flags.Kernel = None,
    components: Annotated[
        int | None, typer.Option(help="The number of random features.", min=1, metavar="P")
    ] = None,
    loss: Annotated[
        str | None,
        typer.Option(help="auto, squared, huber, poisson or tweedie.", metavar="KIND"),
    ] = None,
    robust: Annotated[
        bool, typer.Option("--robust", help="Give outliers less weight: short for --loss huber.")
    ] = False,
    bounds: Annotated[
        str | None,
        typer.Option(
            help="The target's limits. Either may be left out, as in 0,", metavar="LOW,HIGH|none"
        ),
    ] = None,
    horizon: Annotated[
        str | None,
        typer.Option(help="How far ahead to score forecasts, such as 28D.", metavar="DURATION"),
    ] = None,
    max_memory: Annotated[
        str | None, typer.Option(help="A limit on working memory, such as 2GB.", metavar="SIZE")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="Fit on this Dask cluster, from Parquet.", metavar="ADDRESS")
    ] = None,
    report: flags.Report = None,
    seed: flags.Seed = 0,
    as_json: flags.Json = False,
    quiet: flags.Quiet = False,
    weights: flags.Weights = None,
    sigma: flags.Sigma = None,
    exposure: flags.Exposure = None,
    groups: flags.Groups = None,
    trend: Annotated[
        str | None, typer.Option(help="Far from the data: constant or linear.", metavar="KIND")
    ] = None,
    crs: Annotated[
        str | None, typer.Option(help="That of --x and --y, such as EPSG:32735.", metavar="CODE")
    ] = None,
    blocks: Annotated[
        float | None,
        typer.Option(help="Leave out squares of this side, in km on the globe.", metavar="SIZE"),
    ] = None,
    classify: Annotated[
        bool, typer.Option("--classify", help="The target holds classes, even if they are numbers.")
    ] = False,
) -> None:
    """Fit a model to a file, and save it."""
    with running(context):
        from eigenfit._cli import fitting
        from eigenfit._cli.dataset import Source

        request = fitting.Request.of(context.params)
        fitting.fit(Source(file, context.params), request, out, report, as_json=as_json)


@command
@also_taking(flags.READING)
def predict(
    context: typer.Context,
    model: flags.SavedModel,
    file: flags.File,
    out: Annotated[
        Path | None,
        typer.Option(help="Write here, and not to standard output.", metavar="FILE.csv"),
    ] = None,
    std: Annotated[
        bool, typer.Option("--std", help="Add each prediction's standard deviation.")
    ] = False,
    interval: Annotated[
        float | None,
        typer.Option(help="Add low and high, which hold this share of new values.", metavar="0.9"),
    ] = None,
    quantiles: Annotated[
        str | None,
        typer.Option(help="Add these quantiles of a new value.", metavar="0.1,0.5,0.9"),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add what each input contributes, as effect_<input>.")
    ] = False,
    quiet: flags.Quiet = False,
) -> None:
    """Write a file's columns as CSV, with a prediction for each row."""
    with running(context):
        from eigenfit._cli import applying
        from eigenfit._cli.dataset import Source

        source = Source(file, context.params)
        applying.predict(
            model,
            source,
            out,
            with_std=std,
            coverage=interval,
            with_effects=explain,
            quantiles=quantiles,
        )


@command
@also_taking(flags.READING)
def score(
    context: typer.Context,
    model: flags.SavedModel,
    file: flags.File,
    target: Annotated[
        list[str] | None,
        typer.Option(help="The true values, if not named as in training.", metavar="COLUMN"),
    ] = None,
    as_json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Measure a model's error on a file that holds the true values."""
    with running(context):
        from eigenfit._cli import scoring
        from eigenfit._cli.dataset import Source

        scoring.score(model, Source(file, context.params), target or (), as_json=as_json)


@command
def show(context: typer.Context, model: flags.SavedModel, as_json: flags.Json = False) -> None:
    """Say what a model predicts and from what, what was chosen and why, and how it validated."""
    with running(context):
        from eigenfit._cli import applying

        applying.describe(model, as_json=as_json)


@command
def grid(
    context: typer.Context,
    model: flags.SavedModel,
    spacing: Annotated[
        float, typer.Option(help="The step, in degrees or the unit of x and y.", metavar="STEP")
    ],
    out: Annotated[Path, typer.Option(help="Ending in .nc, .tif or .csv.", metavar="FILE")],
    region: Annotated[
        str | None,
        typer.Option(
            help="By default the data, or the globe for a worldwide survey.", metavar="W,E,S,N|data"
        ),
    ] = None,
    at: Annotated[
        list[str] | None,
        typer.Option(
            help="Another input, or its raster. May be repeated.", metavar="NAME=VALUE|FILE"
        ),
    ] = None,
    max_distance: Annotated[
        float | None,
        typer.Option(
            help="Leave blank what is farther from the data; km on the globe.", metavar="D"
        ),
    ] = None,
    std: Annotated[
        bool, typer.Option("--std", help="Add each prediction's standard deviation.")
    ] = False,
    samples: Annotated[
        int, typer.Option(help="Add this many conditional simulations.", min=0, metavar="N")
    ] = 0,
    seed: flags.Seed = 0,
    crs: Annotated[
        str | None, typer.Option(help="That of the sites, if the model lacks it.", metavar="CODE")
    ] = None,
    closed: Annotated[
        bool, typer.Option("--closed", help="End the globe with its first meridian again.")
    ] = False,
    units: Annotated[
        str | None, typer.Option(help="The target's units, to record in the file.", metavar="TEXT")
    ] = None,
    quiet: flags.Quiet = False,
) -> None:
    """Write a model's map, as netCDF, GeoTIFF or CSV."""
    with running(context):
        from eigenfit._cli import exporting

        exporting.grid(model, out, context.params)


@command
def coefficients(
    context: typer.Context,
    model: flags.SavedModel,
    out: Annotated[Path, typer.Option(help="Where to write them.", metavar="FILE")],
    normalization: Annotated[
        Normalization, typer.Option(help="That of the harmonics.")
    ] = Normalization.four_pi,
    std: Annotated[bool, typer.Option("--std", help="Add their standard errors.")] = False,
    quiet: flags.Quiet = False,
) -> None:
    """Write a harmonic model's coefficients, as lines of l, m, C and S."""
    with running(context):
        from eigenfit._cli import exporting

        exporting.coefficients(model, str(normalization), out, with_std=std)


@command
@also_taking(flags.INPUTS | flags.READING)
def plan(
    context: typer.Context,
    file: flags.File,
    target: flags.Target,
    tolerance: Annotated[
        float, typer.Option(help="The share of squared error that may be lost.")
    ] = 0.05,
    kernel: flags.Kernel = "rbf",
    report: flags.Report = None,
    seed: flags.Seed = 0,
    as_json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Work out how many random features a file needs."""
    with running(context):
        from eigenfit._cli import fitting
        from eigenfit._cli.dataset import Source

        fitting.plan(
            Source(file, context.params), str(kernel), tolerance, seed, report, as_json=as_json
        )


@command
def reproduce(
    context: typer.Context,
    out: Annotated[Path, typer.Option(help="Where to write the results.", metavar="FOLDER")],
    quick: Annotated[bool, typer.Option("--quick", help="Use small sizes and few seeds.")] = False,
) -> None:
    """Test the claims of both papers, and write figures, tables and a page."""
    with running(context):
        from eigenfit._messages import printable
        from eigenfit._studies import reproduce

        print(printable(str(reproduce(out, quick=quick))))
