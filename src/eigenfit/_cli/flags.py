"""The arguments and flags that commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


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
    typer.Option(help="rbf, matern52, laplace, laplace_l1, ntk or relu.", metavar="NAME"),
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
Weights = Annotated[str | None, _column("The weight of each row.")]
Sigma = Annotated[str | None, _column("The standard error of each row's target.")]
Groups = Annotated[
    str | None, _column("Labels of rows that are left out together, such as a track or a station.")
]
Lat = Annotated[str | None, _column("Latitude in degrees, if its name is unusual.")]
Lon = Annotated[str | None, _column("Longitude in degrees, if its name is unusual.")]
Inputs = Annotated[list[str] | None, _columns("Use only these columns.")]
Ignore = Annotated[list[str] | None, _columns("Leave these columns out.")]
Categorical = Annotated[list[str] | None, _columns("Treat these columns as categories.")]

Missing = Annotated[
    list[str] | None, _reading(help="A value that means blank. May be repeated.", metavar="CODE")
]
Delimiter = Annotated[
    str | None, _reading(help="What separates cells: a character, tab or space.", metavar="CHAR")
]
Decimal = Annotated[str | None, _reading(help="The decimal mark: . or ,", metavar="MARK")]
Encoding = Annotated[str | None, _reading(help="The encoding of the text.", metavar="NAME")]
Header = Annotated[
    bool | None, _reading("--header/--no-header", help="Whether the first row holds names.")
]
SkipRows = Annotated[int | None, _reading(help="The lines to skip at the top.", metavar="N")]
Sheet = Annotated[str | None, _reading(help="The sheet of a workbook.", metavar="NAME")]
DateOrder = Annotated[str | None, _reading(help="dmy, mdy or ymd.", metavar="ORDER")]
