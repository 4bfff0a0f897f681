"""The arguments and flags that commands share, and what Typer lacks to share and show them."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer
from typer.core import TyperCommand, TyperGroup

Function: TypeAlias = Callable[..., None]


def also_taking(flags: Mapping[str, Any]) -> Callable[[Function], Function]:
    """Add optional flags to a command, which finds their values in its context."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def command(**values: Any) -> None:
            function(**{name: value for name, value in values.items() if name not in flags})

        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
            for name, flag in flags.items()
        ]
        own = inspect.signature(function).parameters.values()
        command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        command.__annotations__ = {**function.__annotations__, **flags}
        return command

    return decorate


class _ShowingSwitches:
    def get_params(self, ctx: Any) -> Any:
        """Return the parameters, with no value shown for a switch.

        Typer would show --json <bool>.
        """
        parameters = super().get_params(ctx)  # type: ignore[misc]
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        return parameters


class Command(_ShowingSwitches, TyperCommand): ...


class Group(_ShowingSwitches, TyperGroup): ...


def _column(help: str) -> Any:
    return typer.Option(help=help, metavar="COLUMN", rich_help_panel="Columns", show_default=False)


def _columns(help: str) -> Any:
    return typer.Option(help=help, metavar="A,B", rich_help_panel="Columns", show_default=False)


def _reading(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(
        *names, help=help, metavar=metavar, rich_help_panel="Reading the file", show_default=False
    )


File = Annotated[
    Path,
    typer.Argument(
        help="CSV, TSV, spaced text, Excel or Parquet, compressed or not.", metavar="FILE"
    ),
]
SavedModel = Annotated[
    Path, typer.Argument(help="A model saved by fit, or from Python.", metavar="MODEL")
]
Kernel = Annotated[
    str | None,
    typer.Option(
        help="ard, learned, rbf, matern52, laplace, laplace_l1, ntk or relu.", metavar="NAME"
    ),
]
Report = Annotated[
    Path | None, typer.Option(help="Write a page that explains the result.", metavar="FILE.html")
]
Seed = Annotated[int, typer.Option(help="The seed of every random choice.", min=0, metavar="N")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Quiet = Annotated[
    bool, typer.Option("--quiet", help="Leave out notices and progress, but not warnings.")
]

Target = Annotated[str, _column("The column to predict.")]
Targets = Annotated[list[str], _column("The column to predict. May be repeated.")]
Exposure = Annotated[
    str | None, _column("The time or size to which each row's target is in proportion.")
]
Weights = Annotated[str | None, _column("The weight of each row.")]
Sigma = Annotated[str | None, _column("The standard error of each row's target.")]
Groups = Annotated[
    str | None, _column("Labels of rows that are left out together, such as a track or a station.")
]

INPUTS: dict[str, Any] = {
    "lat": Annotated[str | None, _column("Latitude in degrees, if its name is unusual.")],
    "lon": Annotated[str | None, _column("Longitude in degrees, if its name is unusual.")],
    "x": Annotated[str | None, _column("The easting of a site on a plane.")],
    "y": Annotated[str | None, _column("Its northing, in the same unit.")],
    "inputs": Annotated[list[str] | None, _columns("Use only these columns.")],
    "ignore": Annotated[list[str] | None, _columns("Leave these columns out.")],
    "categorical": Annotated[list[str] | None, _columns("Treat these columns as categories.")],
}
READING: dict[str, Any] = {
    "missing": Annotated[
        list[str] | None,
        _reading(
            help="A value that means blank, or none if even -999 is real. May be repeated.",
            metavar="CODE",
        ),
    ],
    "delimiter": Annotated[
        str | None,
        _reading(help="What separates cells: a character, tab or space.", metavar="CHAR"),
    ],
    "decimal": Annotated[str | None, _reading(help="The decimal mark: . or ,", metavar="MARK")],
    "encoding": Annotated[str | None, _reading(help="The encoding of the text.", metavar="NAME")],
    "header": Annotated[
        bool | None, _reading("--header/--no-header", help="Whether the first row holds names.")
    ],
    "skip_rows": Annotated[int | None, _reading(help="The lines to skip at the top.", metavar="N")],
    "sheet": Annotated[str | None, _reading(help="The sheet of a workbook.", metavar="NAME")],
    "date_order": Annotated[str | None, _reading(help="dmy, mdy or ymd.", metavar="ORDER")],
}
