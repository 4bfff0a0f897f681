"""Predicting for every row of a table, and writing the results beside it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import BinaryIO, TypeAlias

import numpy as np
import polars as pl

from eigenfit._compute.tolerances import UNIT_LENGTH
from eigenfit._files.tables.cells import as_text
from eigenfit._files.tables.encoder import Encoded, Encoder
from eigenfit._files.tables.numbers import is_number
from eigenfit._files.tables.preparation import CategoryInput, DateInput, NumberInput, Preparation
from eigenfit._files.tables.readers import DateReader, unit_notices
from eigenfit._files.tables.table import Batch, Table
from eigenfit._files.tables.wording import counted, listed, quoted
from eigenfit._types import Array

# From a matrix to predictions, or to predictions and their standard deviations.
Predict: TypeAlias = Callable[[Array], Array | tuple[Array, Array]]

_FAR = 0.5  # Of the training range, beyond either end of it.
_MOST_EXAMPLES = 5


def predict_table(
    table: Table,
    preparation: Preparation,
    predict: Predict,
    *,
    with_std: bool = False,
    on_sphere: bool = False,
) -> tuple[Array, list[str]]:
    """One row for each row of `table`, holding its prediction and perhaps its std; and notices.

    A row that lacks part of its site, on the globe or `on_sphere`, gets NaN.
    """
    run = _Run(table, preparation, predict, with_std, on_sphere)
    results = [result for _, result in run.results(list(run.encoder.columns.values()))]
    return np.concatenate(results), run.notices()


def encode_table(table: Table, preparation: Preparation, *, on_sphere: bool) -> Array:
    """The matrix of every row of `table`, which must all be usable."""
    encoder, parts = Encoder.of(preparation, table, on_sphere=on_sphere), []
    for batch in table.batches(list(encoder.columns.values()), "Encoding rows"):
        encoded = encoder.encode(batch)
        if not encoded.usable.all():
            place = batch.place(int(encoded.usable.argmin()))
            raise ValueError(f"{table.name} has a blank coordinate on {place}. Drop that row.")
        parts.append(encoded.X)
    return np.concatenate(parts)


def write_predictions(
    table: Table,
    preparation: Preparation,
    predict: Predict,
    stream: BinaryIO,
    *,
    with_std: bool = False,
    on_sphere: bool = False,
) -> list[str]:
    """Write `table` as CSV with "prediction" and perhaps "std" added, and return the notices."""
    run = _Run(table, preparation, predict, with_std, on_sphere)
    added = ["prediction", "std"] if with_std else ["prediction"]
    renamed = _out_of_the_way(table.columns, added)
    names = pl.Series([*(renamed.get(name, name) for name in table.columns), *added])
    header = _csv([pl.Series([name]) for name in _defused(names)])
    for batch, result in run.results(table.columns):
        numbers = [pl.Series(column, nan_to_null=True) for column in result.T]
        stream.write(header + _csv([*map(_defused, batch.cells), *numbers]))
        header = b""
    return run.notices() + [
        f"The input's own column {quoted(old)} is written as {quoted(new)}."
        for old, new in renamed.items()
    ]


def _out_of_the_way(columns: Sequence[str], added: Sequence[str]) -> dict[str, str]:
    """New names for the columns that have one of the `added` names."""
    taken = {name.casefold() for name in columns}
    renamed = {}
    for name in columns:
        if name.casefold() in added:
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


@dataclass
class _Tally:
    """How many rows something is true of, and where it was first seen."""

    n_rows: int = 0
    first: str = ""
    examples: list[str] = field(default_factory=list)

    def add(self, rows: Array, batch: Batch) -> None:
        if rows.any():
            self.first = self.first or batch.place(int(rows.argmax()))
            self.n_rows += int(rows.sum())

    def __str__(self) -> str:
        return f"{counted(self.n_rows, 'row')} ({'first ' * (self.n_rows > 1)}on {self.first})"


class _Run:
    """Predicts batch by batch, keeping count of the rows that deserve less trust."""

    def __init__(
        self,
        table: Table,
        preparation: Preparation,
        predict: Predict,
        with_std: bool,
        on_sphere: bool,
    ) -> None:
        self.table, self.preparation = table, preparation
        self.predict, self.n_outputs = predict, 1 + with_std
        self.encoder = Encoder.of(preparation, table, on_sphere=on_sphere)
        self.siteless = _Tally()
        self.gaps: dict[str, _Tally] = defaultdict(_Tally)
        self.far: dict[str, _Tally] = defaultdict(_Tally)

    def results(self, columns: Sequence[str]) -> Iterator[tuple[Batch, Array]]:
        for batch in self.table.batches(columns, "Predicting"):
            for piece in self.encoder.pieces(batch):
                encoded = self.encoder.encode(piece)
                if self.encoder.on_sphere:
                    self._check_sites(piece, encoded)
                self._take_note(piece, encoded)
                result = np.full((len(piece), self.n_outputs), np.nan)
                if encoded.usable.any():
                    outputs = self.predict(encoded.X[encoded.usable])
                    result[encoded.usable] = np.atleast_2d(np.asarray(outputs)).T
                yield piece, result

    def _check_sites(self, batch: Batch, encoded: Encoded) -> None:
        """The model would refuse these too, but only here is their line known."""
        if self.preparation.on_globe:
            sizes = encoded.X[:, 0]
            is_off = np.abs(sizes) > 90
            fault = "a latitude of {:g}, beyond ±90°. Check that it is not the longitude"
        else:
            sizes = np.hypot.reduce(encoded.X, axis=1)
            is_off = np.abs(sizes - 1) > UNIT_LENGTH
            fault = (
                "inputs of length {:g}, but the model was fitted on the unit sphere. "
                "Divide each row by its length"
            )
        if (rows := np.flatnonzero(is_off & encoded.usable)).size:
            raise ValueError(
                f"On {batch.place(rows[0])}, {self.table.name} has {fault.format(sizes[rows[0]])}."
            )

    def _take_note(self, batch: Batch, encoded: Encoded) -> None:
        self.siteless.add(~encoded.usable, batch)
        start = 0
        for column in self.preparation.inputs:
            gaps, tally = encoded.gaps[column.name] & encoded.usable, self.gaps[column.name]
            tally.add(gaps, batch)
            if isinstance(column, CategoryInput):
                unseen = self.encoder.labels(column.name, batch[np.flatnonzero(gaps)])
                examples = [*tally.examples, *unseen.unique(maintain_order=True)[:_MOST_EXAMPLES]]
                tally.examples = list(dict.fromkeys(examples))[:_MOST_EXAMPLES]
                start += len(column.levels)
            else:
                is_longitude = self.preparation.on_globe and start == 1
                far = _is_far(encoded.X[:, start], column, wraps=is_longitude)
                self.far[column.name].add(far & encoded.usable, batch)
                start += 1

    def notices(self) -> list[str]:
        notices = [*self.table.notices, *unit_notices(self.encoder.readers.values())]
        n_trained = self.preparation.n_unnamed_columns
        if not self.table.has_header and len(self.table.columns) + 1 == n_trained:
            notices.append("Took the columns to be those of the training file without the target.")
        for reader in self.encoder.readers.values():
            if isinstance(reader, DateReader) and reader.order:
                notices.append(f"Read dates in {quoted(reader.name)} in the order {reader.order}.")
        if self.siteless.n_rows:
            notices.append(f"Gave no prediction for {self.siteless} with a blank coordinate.")
        for column in self.preparation.inputs:
            name, gaps, far = quoted(column.name), self.gaps[column.name], self.far[column.name]
            if gaps.n_rows and isinstance(column, CategoryInput):
                notices.append(
                    f"In {gaps}, {name} has a category that is unseen or rare in training, such as "
                    f"{listed(gaps.examples)}. It counts as none of the known ones."
                )
            elif gaps.n_rows:
                notices.append(f"Filled a blank {name} in {gaps} with the training median.")
            if far.n_rows:
                span = ""
                if isinstance(column, NumberInput):
                    span = f" of {column.minimum:g} to {column.maximum:g}"
                notices.append(
                    f"In {far}, {name} is far outside the training range{span}. "
                    "Predictions there are extrapolations."
                )
        return notices


def _is_far(values: Array, column: NumberInput | DateInput, *, wraps: bool) -> Array:
    half_range = column.maximum / 2 - column.minimum / 2
    offsets = values - (column.minimum + half_range)
    if wraps:
        offsets = (offsets + 180) % 360 - 180
    far: Array = np.abs(offsets) > half_range * (1 + 2 * _FAR)
    return far
