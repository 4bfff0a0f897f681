"""The program that takes one sheet out of a workbook: `python -m` this PATH SOURCE [SHEET].

It writes a pickle of the sheet's cells and any notices, or of the error that the user should see.
"""

import pickle
import sys
from datetime import datetime
from pathlib import Path
from typing import Literal

import fastexcel
import polars as pl

from eigenfit._messages import listed, quoted
from eigenfit._tables.table import find_name


def _read(path: str, source: str, wanted: str | None = None) -> tuple[pl.DataFrame, list[str]]:
    # Given a path, the reader would go by its suffix.
    workbook = fastexcel.read_excel(Path(path).read_bytes())
    name = _choose_sheet(workbook, source, wanted)
    notices = [f"Read the sheet {quoted(name)}."] if len(workbook.sheet_names) > 1 else []
    return _cells(workbook, name), notices


def _choose_sheet(workbook: fastexcel.ExcelReader, source: str, wanted: str | None) -> str:
    """Return the sheet asked for, or else the one with by far the most numbers."""
    names = workbook.sheet_names
    if wanted is not None:
        by_position = {str(position): name for position, name in enumerate(names, start=1)}
        if wanted in by_position and wanted not in names:
            return by_position[wanted]
        return find_name(wanted, names, source, "sheet")
    if len(names) == 1:
        return names[0]

    sizes: dict[str, float] = {}
    for name in names:
        try:
            sheet = workbook.load_sheet(name, header_row=None, dtypes="float")
        except fastexcel.CalamineError:  # A chart has no cells to load.
            continue
        if sheet.visible == "visible" and sheet.width:
            n_numbers = sum(column.count() for column in sheet.to_polars())
            sizes[name] = n_numbers + sheet.height / 1000
    if not sizes:
        raise ValueError(f"Every sheet of {source} is empty. Check that it was saved in full.")
    largest = [name for name, size in sizes.items() if 5 * size >= max(sizes.values())]
    if len(largest) > 1:
        raise ValueError(
            f"{source} has tables on the sheets {listed(largest)}. Choose one with --sheet."
        )
    return largest[0]


def _cells(workbook: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    """Return every cell as text, from the first row of the sheet."""

    def load(dtype: Literal["string", "float", "boolean", "duration"]) -> pl.DataFrame:
        sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)
        return sheet.to_polars()

    texts = load("string")
    columns = []
    for j, (text, exact) in enumerate(zip(texts, load("float"), strict=True)):
        if _holds_durations(workbook, name, j, text):
            text = _as_hours(load("duration").to_series(j)).fill_null(text)
        # As text, numbers come rounded to nine decimal places.
        rounded = (text.cast(pl.Float64, strict=False) != exact).fill_null(False)
        text = exact.cast(pl.String).zip_with(rounded, text).fill_null("")
        # A time alone comes on the day before the calendar starts, and a date alone at midnight.
        text = text.str.replace(r"^1899-12-3[01] ([0-9:.]+)$", "${1}")
        columns.append(text.str.replace(r"^([0-9-]{10}) 00:00:00$", "${1}"))
    if any(text.str.contains("[0-9],[0-9]").any() for text in texts):
        # Beside text such as 1,5, a true 1.234 could pass for thousands, where 1.2340 cannot.
        # Only true numbers can be read as booleans.
        columns = [
            text.zip_with(truth.is_null(), text.str.replace(r"^(-?[0-9]+\.[0-9]{3})$", "${1}0"))
            for text, truth in zip(columns, load("boolean"), strict=True)
        ]
    return pl.DataFrame(columns)


def _holds_durations(workbook: fastexcel.ExcelReader, name: str, j: int, text: pl.Series) -> bool:
    """Return whether column j has durations of a day or more, which as text are early dates."""
    if (rows := text.str.contains(r"^19[0-2][0-9]-[0-9-]{5} [0-9:.]+$").arg_true()).is_empty():
        return False
    cell = workbook.load_sheet(name, header_row=None, skip_rows=rows[0], n_rows=1)
    return cell.available_columns()[j].dtype == "duration"


def _as_hours(durations: pl.Series) -> pl.Series:
    """Return durations as a spreadsheet shows them, such as 26:30:00."""
    clock = (durations + pl.Series([datetime(2000, 1, 1)])).dt.to_string(":%M:%S%.f")
    return durations.dt.total_hours().cast(pl.String) + clock


if __name__ == "__main__":
    try:
        pickle.dump(_read(*sys.argv[1:]), sys.stdout.buffer)
    except ValueError as error:
        pickle.dump(error, sys.stdout.buffer)
