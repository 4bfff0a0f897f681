"""Predicting for every row of a table, and writing the result as CSV that is safe to open."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import BinaryIO, TypeAlias

import numpy as np
import polars as pl

from eigenfit._data.geometry import lengths, off_sphere
from eigenfit._messages import listed, printable, quoted
from eigenfit._tables.cells import as_text, is_number
from eigenfit._tables.columns import of_units
from eigenfit._tables.conventions import DateReader
from eigenfit._tables.encoder import Doubts, Encoded, Encoder, Tally
from eigenfit._tables.preparation import Preparation
from eigenfit._tables.table import Batch, Table
from eigenfit._types import Array

# From encoded rows to a column for each output.
Predict: TypeAlias = Callable[[Array], Array]


class Predictions:
    """Predicts batch by batch. A row that lacks part of its site on the sphere gets NaN."""

    def __init__(
        self,
        table: Table,
        preparation: Preparation,
        predict: Predict,
        *,
        n_outputs: int = 1,
        on_sphere: bool = False,
        outcomes: Sequence[str] = (),
    ) -> None:
        self.table, self.encoder = table, Encoder.of(preparation, table, outcomes)
        self._predict, self._n_outputs = predict, n_outputs
        self._on_sphere = on_sphere or preparation.on_globe
        self._doubts, self._siteless = Doubts(self.encoder), Tally()

    def batches(self, columns: Sequence[str] = ()) -> Iterator[tuple[Batch, Array]]:
        """Each batch with its results. It holds `columns`, or else just those that are needed."""
        batches = self.table.batches(columns or list(self.encoder.columns.values()), "Predicting")
        for encoded in self.encoder.encoded(batches):
            usable = self._usable(encoded)
            self._siteless.add(~usable, encoded.batch)
            self._doubts.add(encoded, usable)
            results = np.full((len(usable), self._n_outputs), np.nan)
            if usable.any():
                results[usable] = self._predict(encoded.X[usable])
            yield encoded.batch, results

    def notices(self) -> list[str]:
        readers = self.encoder.readers.values()
        notices = [*self.table.notices, *of_units(readers)]
        n_trained = self.encoder.preparation.n_unnamed_columns
        if not self.table.has_header and len(self.table.columns) + 1 == n_trained:
            notices.append("Took the columns to be those of the training file without the target.")
        for reader in readers:
            if isinstance(reader, DateReader) and reader.order:
                notices.append(f"Read dates in {quoted(reader.name)} in the order {reader.order}.")
        if self._siteless.n_rows:
            notices.append(f"Gave no prediction for {self._siteless} with a blank coordinate.")
        doubts = self._doubts
        return [*notices, *doubts.unseen(), *doubts.blanks(), *doubts.extrapolations()]

    def _usable(self, encoded: Encoded) -> Array:
        """The model would refuse a row off the sphere too, but only here is its line known."""
        if not self._on_sphere:
            return np.ones(len(encoded.X), dtype=bool)
        if self.encoder.preparation.on_globe:
            sizes = encoded.X[:, 0]
            is_off = np.abs(sizes) > 90
            fault = "a latitude of {:g}, beyond ±90°. Check that it is not the longitude"
        else:
            sizes, is_off = lengths(encoded.X), off_sphere(encoded.X)
            fault = (
                "inputs of length {:g}, but the model was fitted on the unit sphere. "
                "Divide each row by its length"
            )
        usable = np.asarray(~encoded.gaps[:, self.encoder.preparation.coordinates].any(axis=1))
        if (rows := np.flatnonzero(is_off & usable)).size:
            place = encoded.batch.place(rows[0])
            raise ValueError(f"On {place}, {self.table.name} has {fault.format(sizes[rows[0]])}.")
        return usable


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
