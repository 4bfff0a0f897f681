"""Predicting for every row of a table, and writing the result as CSV that is safe to open."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import BinaryIO, TypeAlias

import numpy as np
import polars as pl

from eigenfit._messages import counted, listed, printable, quoted, summarised
from eigenfit._tables.cells import as_text, is_number
from eigenfit._tables.columns import DECIMAL_COMMA, as_flags, unit_notices
from eigenfit._tables.encoder import encoder_of
from eigenfit._tables.labels import label
from eigenfit._tables.matrices import TableReader
from eigenfit._tables.placeholders import blanks_notices, ends_of, require_real_target
from eigenfit._tables.preparation import DateInput, NumberInput, Preparation
from eigenfit._tables.table import Batch, Table
from eigenfit._types import Array

# From encoded rows to a column for each output.
Predict: TypeAlias = Callable[[Array], Array]

_MOST_EXAMPLES = 5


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


class Predictions:
    """Predicts batch by batch. A row that lacks part of its site gets NaN."""

    def __init__(
        self,
        table: Table,
        preparation: Preparation,
        predict: Predict,
        *,
        n_outputs: int = 1,
        has_site: bool = False,
        outcomes: Sequence[str] = (),
    ) -> None:
        self.table, self.reader = table, TableReader.of(preparation, table, outcomes)
        self._encoder = encoder_of(self.reader.preparation)
        self._predict, self._n_outputs, self._outcomes = predict, n_outputs, outcomes
        self._placeholders: list[tuple[str, str]] = []
        self._lost_zones: set[str] = set()
        self._has_site = has_site or preparation.has_site
        self._siteless = _Tally()
        self._unseen: dict[str, _Tally] = defaultdict(_Tally)
        self._filled: dict[str, _Tally] = defaultdict(_Tally)
        self._far: dict[str, _Tally] = defaultdict(_Tally)

    def batches(self, columns: Sequence[str] = ()) -> Iterator[tuple[Batch, Array]]:
        """Yield each batch with its results.

        It holds `columns`, or else just those that are needed.
        """
        for batch in self.table.batches(columns or [*self.reader.columns.values()], "Predicting"):
            values, usable = self.reader.values(batch), np.ones(len(batch), dtype=bool)
            self._placeholders += self._encoder.blank_new_placeholders(values, is_quiet=True)
            self._check_outcomes(batch)
            if self._has_site:
                usable = self._encoder.whole_sites(values, batch.place, self.table.name)
            self._siteless.add(~usable, batch)
            results = np.full((len(batch), self._n_outputs), np.nan)
            if usable.any():
                values = values[usable]
                self._tally(values, batch.where(usable))
                results[usable] = np.concatenate(
                    [*map(self._predict, self._encoder.blocks(values))]
                )
            yield batch, results

    def _check_outcomes(self, batch: Batch) -> None:
        """Refuse a placeholder among the true values, which would swamp any score."""
        for name in self._outcomes if self.reader.preparation.seeks_placeholders else ():
            if not self.reader.preparation.classes:
                ends = ends_of(self.reader.quantity(name, batch))
                require_real_target(f"The target {quoted(name)}", ends)

    def _tally(self, values: Array, batch: Batch) -> None:
        encoder = self._encoder
        for column, days in zip(encoder.preparation.inputs, values.T, strict=True):
            name = self.reader.columns[column.name]
            if isinstance(column, DateInput) and column.lost_zone(batch.column(name), days):
                self._lost_zones.add(column.name)
        for tallies, found in (
            (self._unseen, encoder.unseen(values)),
            (self._filled, encoder.filled(values)),
            (self._far, encoder.far(values)),
        ):
            for j in np.flatnonzero(found.any(axis=0)):
                tally = tallies[encoder.names[j]]
                tally.add(found[:, j], batch)
                if tallies is self._unseen:
                    cells = self.reader.texts(encoder.names[j], batch.where(found[:, j])[:1000])
                    examples = dict.fromkeys([*tally.examples, *map(label, cells)])
                    tally.examples = list(examples)[:_MOST_EXAMPLES]

    def notices(self) -> list[str]:
        preparation, quantities = self.reader.preparation, self.reader.quantities
        notices = [*self.table.notices, *unit_notices(quantities.values())]
        n_trained = preparation.n_unnamed_columns
        if not self.table.has_header and len(self.table.columns) + 1 == n_trained:
            notices.append("Took the columns to be those of the training file without the target.")
        spans = defaultdict(str)
        for trained in preparation.inputs:
            here = quantities.get(self.reader.columns[trained.name])
            if isinstance(trained, NumberInput) and isinstance(here, NumberInput):
                spans[trained.name] = f" of {trained.minimum:g} to {trained.maximum:g}"
                if trained.decimal == here.decimal == "," and DECIMAL_COMMA not in notices:
                    notices.append(DECIMAL_COMMA)
            if isinstance(trained, DateInput) and isinstance(here, DateInput):
                if here.order:
                    notices.append(f"Read dates in {quoted(here.name)} in the order {here.order}.")
                if trained.name in self._lost_zones:
                    notices.append(trained.about_lost_zone)
        notices += as_flags(blanks_notices(self._placeholders))
        if self._siteless.n_rows:
            notices.append(f"Gave no prediction for {self._siteless} with a blank coordinate.")
        unseen = {
            name: f"In {rows}, {quoted(name)} has a category that training never saw, such as "
            f"{listed(rows.examples)}. It counts as none of the known ones."
            for name, rows in self._unseen.items()
        }
        filled = {
            name: f"Filled a blank {quoted(name)} in {rows} with the training median."
            for name, rows in self._filled.items()
        }
        far = {
            name: f"In {rows}, {quoted(name)} is far outside the training range{spans[name]}. "
            "Predictions there are extrapolations."
            for name, rows in self._far.items()
        }
        return [
            *notices,
            *summarised(unseen, "Unseen categories count as none of the known ones in"),
            *summarised(filled, "Filled blanks with the training median in"),
            *summarised(far, "Some rows are extrapolations, far outside the training range of"),
        ]


def write_predictions(
    predictions: Predictions, added: Sequence[str], stream: BinaryIO
) -> list[str]:
    """Write the table and then the `added` columns, and return the notices.

    A classifier's first result is the code of a class, and is written as its name.
    """
    classes = pl.Series(predictions.reader.preparation.classes, dtype=pl.String)
    columns, on_terminal = predictions.table.columns, stream.isatty()

    def shown(cells: pl.Series) -> pl.Series:
        cells = _without_formulas(cells)
        if on_terminal and cells.dtype == pl.String:
            return pl.Series([cell and printable(cell) for cell in cells], dtype=pl.String)
        return cells

    renamed = _new_names(columns, added)
    names = pl.Series([*(renamed.get(name, name) for name in columns), *added])
    header = _csv([pl.Series([name]) for name in shown(names)])
    for batch, results in predictions.batches(columns):
        numbers = [pl.Series(column, nan_to_null=True) for column in results.T]
        if len(classes):
            numbers[0] = shown(classes.gather(numbers[0].cast(pl.UInt32)))
        stream.write(header + _csv([*map(shown, batch.cells), *numbers]))
        header = b""
    notices = predictions.notices()
    if unreadable := list(predictions.table.unreadable):
        notices.append(f"Left {listed(unreadable)} blank, since the type cannot be read.")
    for old, new in renamed.items():
        notices.append(f"The input's own column {quoted(old)} is written as {quoted(new)}.")
    return notices


def _new_names(columns: Sequence[str], added: Sequence[str]) -> dict[str, str]:
    """Return new names for the columns that have one of the `added` names."""
    taken = {name.casefold() for name in columns}
    renamed = {}
    for name in columns:
        if name.casefold() in map(str.casefold, added):
            choices = (f"{name}_input{n if n > 1 else ''}" for n in count(1))
            renamed[name] = next(new for new in choices if new.casefold() not in taken)
    return renamed


def _without_formulas(cells: pl.Series) -> pl.Series:
    """Return the cells, with an apostrophe before any that a spreadsheet would run as a formula."""
    if cells.dtype.is_numeric():
        return cells
    text = as_text(cells).str.strip_chars().replace("", None)
    risky = text.str.contains(r"^\p{C}*(?:[=@＝＠]|[-+＋－](?s:.))").arg_true()
    starts = text.gather(risky)
    formulas = risky.filter(~is_number(starts) | starts.str.contains("(?i)inf|nan"))
    return text.scatter(formulas, "'" + text.gather(formulas)) if len(formulas) else text


def _csv(columns: Sequence[pl.Series]) -> bytes:
    frame = pl.DataFrame({str(position): column for position, column in enumerate(columns)})
    return frame.write_csv(include_header=False).encode()
