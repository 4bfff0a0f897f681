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
    typer.Option(help="learned, rbf, matern52, laplace, laplace_l1, ntk or relu.", metavar="NAME"),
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

INPUTS: dict[str, Any] = {
    "lat": Annotated[str | None, _column("Latitude in degrees, if its name is unusual.")],
    "lon": Annotated[str | None, _column("Longitude in degrees, if its name is unusual.")],
    "inputs": Annotated[list[str] | None, _columns("Use only these columns.")],
    "ignore": Annotated[list[str] | None, _columns("Leave these columns out.")],
    "categorical": Annotated[list[str] | None, _columns("Treat these columns as categories.")],
}
READING: dict[str, Any] = {
    "missing": Annotated[
        list[str] | None,
        _reading(help="A value that means blank. May be repeated.", metavar="CODE"),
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
