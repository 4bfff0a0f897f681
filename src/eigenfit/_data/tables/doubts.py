"""Keeping count of the rows whose predictions deserve less trust."""

from dataclasses import dataclass, field

import numpy as np

from eigenfit._data.tables.cells import as_text, label
from eigenfit._data.tables.encoder import Encoded, Encoder
from eigenfit._data.tables.preparation import CategoryInput, NumberInput
from eigenfit._data.tables.table import Batch
from eigenfit._data.tables.wording import counted, listed, quoted, summarised
from eigenfit._types import Array

_FAR = 0.5  # Of the training range, beyond either end of it.
_MOST_EXAMPLES = 5


@dataclass
class Tally:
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


class Doubts:
    """For each input, the rows with a blank or unknown value, and those far out of its range."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self._inputs = encoder, encoder.preparation.inputs
        self._gaps = [Tally() for _ in self._inputs]
        self._far = [Tally() for _ in self._inputs]

    def add(self, encoded: Encoded, usable: Array) -> None:
        batch, gaps = encoded.batch, encoded.gaps & usable[:, None]
        for j in np.flatnonzero(gaps.any(axis=0)):
            column, tally = self._inputs[j], self._gaps[j]
            tally.add(gaps[:, j], batch)
            if isinstance(column, CategoryInput) and len(tally.examples) < _MOST_EXAMPLES:
                cells = as_text(batch.column(self._encoder.columns[column.name]))
                unseen = (label(cells[int(row)]) for row in np.flatnonzero(gaps[:, j])[:1000])
                tally.examples = list(dict.fromkeys([*tally.examples, *unseen]))[:_MOST_EXAMPLES]
        far = self._is_far(encoded.X) & usable[:, None]
        for j in np.flatnonzero(far.any(axis=0)):
            self._far[j].add(far[:, j], batch)

    def _is_far(self, X: Array) -> Array:
        preparation = self._encoder.preparation
        # The first column of a category stays within this range.
        ranges = [
            (0, 1) if isinstance(column, CategoryInput) else (column.minimum, column.maximum)
            for column in self._inputs
        ]
        low, high = np.transpose(ranges) / 2
        offsets = X[:, np.cumsum([0, *preparation.widths[:-1]])] - (low + high)
        if preparation.on_globe:
            offsets[:, 1] = (offsets[:, 1] + 180) % 360 - 180
        return np.asarray(np.abs(offsets) / (1 + 2 * _FAR) > high - low)

    def unseen(self) -> list[str]:
        notices = {
            column.name: f"In {rows}, {quoted(column.name)} has a category that is unseen or rare "
            f"in training, such as {listed(rows.examples)}. It counts as none of the known ones."
            for column, rows in zip(self._inputs, self._gaps, strict=True)
            if rows.n_rows and isinstance(column, CategoryInput)
        }
        return summarised(notices, "Unseen or rare categories count as none of the known ones in")

    def blanks(self, *, only_new: bool = False) -> list[str]:
        """With `only_new`, leave out the columns that had blanks in training too."""
        notices = {
            column.name: f"Filled a blank {quoted(column.name)} in {rows} with the training median."
            for column, rows in zip(self._inputs, self._gaps, strict=True)
            if rows.n_rows and not isinstance(column, CategoryInput)
            if not (only_new and column.had_blanks)
        }
        return summarised(notices, "Filled blanks with the training median in")

    def extrapolations(self) -> list[str]:
        notices = {}
        for column, rows in zip(self._inputs, self._far, strict=True):
            if rows.n_rows:
                span = ""
                if isinstance(column, NumberInput):
                    span = f" of {column.minimum:g} to {column.maximum:g}"
                notices[column.name] = (
                    f"In {rows}, {quoted(column.name)} is far outside the training range{span}. "
                    "Predictions there are extrapolations."
                )
        return summarised(
            notices, "Some rows are extrapolations, far outside the training range of"
        )
