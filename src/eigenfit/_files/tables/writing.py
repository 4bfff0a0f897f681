"""Writing a table's own columns beside its predictions, as CSV that is safe to open."""

from collections.abc import Sequence
from itertools import count
from typing import BinaryIO

import polars as pl

from eigenfit._data.tables.cells import as_text
from eigenfit._data.tables.numbers import is_number
from eigenfit._data.tables.wording import listed, printable, quoted
from eigenfit._files.tables.predictions import Predictions


def write_predictions(
    predictions: Predictions, added: Sequence[str], stream: BinaryIO
) -> list[str]:
    """Write the table and then the `added` columns, and return the notices."""
    columns, on_terminal = predictions.table.columns, stream.isatty()

    def shown(cells: pl.Series) -> pl.Series:
        cells = _defused(cells)
        if on_terminal and cells.dtype == pl.String:
            return pl.Series([cell and printable(cell) for cell in cells], dtype=pl.String)
        return cells

    renamed = _out_of_the_way(columns, added)
    names = pl.Series([*(renamed.get(name, name) for name in columns), *added])
    header = _csv([pl.Series([name]) for name in shown(names)])
    for batch, results in predictions.batches(columns):
        numbers = [pl.Series(column, nan_to_null=True) for column in results.T]
        stream.write(header + _csv([*map(shown, batch.cells), *numbers]))
        header = b""
    notices = predictions.notices()
    if unreadable := list(predictions.table.unreadable):
        notices.append(f"Left {listed(unreadable)} blank, since the type cannot be read.")
    for old, new in renamed.items():
        notices.append(f"The input's own column {quoted(old)} is written as {quoted(new)}.")
    return notices


def _out_of_the_way(columns: Sequence[str], added: Sequence[str]) -> dict[str, str]:
    """New names for the columns that have one of the `added` names."""
    taken = {name.casefold() for name in columns}
    renamed = {}
    for name in columns:
        if name.casefold() in map(str.casefold, added):
            choices = (f"{name}_input{n if n > 1 else ''}" for n in count(1))
            renamed[name] = next(new for new in choices if new.casefold() not in taken)
    return renamed


def _defused(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""
    if cells.dtype.is_numeric():
        return cells
    text = as_text(cells).str.strip_chars().replace("", None)
    risky = text.str.contains(r"^\p{C}*(?:[=@＝＠]|[-+＋－](?s:.))").arg_true()
    suspects = text.gather(risky)
    formulas = risky.filter(~is_number(suspects) | suspects.str.contains("(?i)inf|nan"))
    return text.scatter(formulas, "'" + text.gather(formulas)) if len(formulas) else text


def _csv(columns: Sequence[pl.Series]) -> bytes:
    frame = pl.DataFrame({str(position): column for position, column in enumerate(columns)})
    return frame.write_csv(include_header=False).encode()
