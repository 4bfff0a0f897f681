"""Applying a preparation to one table, and counting the rows that deserve less trust."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from tempfile import SpooledTemporaryFile

import numpy as np

from eigenfit._messages import counted, listed, quoted, summarised
from eigenfit._tables.cells import as_text, coded, folded, key_of, label
from eigenfit._tables.conventions import Reader, date_readers, number_readers
from eigenfit._tables.preparation import CategoryInput, DateInput, NumberInput, Preparation
from eigenfit._tables.table import Batch, Table
from eigenfit._types import Array

_IN_MEMORY_BYTES = 1 << 26


@dataclass(frozen=True)
class Encoded:
    """A batch as a matrix."""

    batch: Batch
    X: Array
    gaps: Array  # (rows, inputs): where a blank was filled, or a category was not known


@dataclass(frozen=True)
class Encoder:
    """Holds no open file, so it can be sent to the workers of a cluster."""

    preparation: Preparation
    columns: dict[str, str]  # From the preparation's names to the table's.
    readers: dict[str, Reader]  # By the table's names.
    missing: tuple[str, ...]

    @classmethod
    def of(cls, preparation: Preparation, table: Table, outcomes: Sequence[str] = ()) -> "Encoder":
        """`outcomes` are further columns of numbers to be read, such as the target."""
        names = (*outcomes, *preparation.names)
        columns = {name: _locate(name, preparation, table) for name in names}
        if len(set(columns.values())) < len(columns):
            raise ValueError(
                f"{table.name} has one column for two inputs whose names differ only in case or "
                "spacing. Give it both, spelt as in training."
            )
        table.require_readable(columns.values())
        missing = (*preparation.missing_codes, *table.notation.missing)
        table = replace(table, notation=replace(table.notation, missing=missing))
        inputs = preparation.inputs
        numbers = [*outcomes, *(c.name for c in inputs if isinstance(c, NumberInput))]
        orders = {columns[c.name]: c.order for c in inputs if isinstance(c, DateInput)}
        readers: dict[str, Reader] = {
            **number_readers(
                table, [columns[name] for name in numbers], takes_booleans=preparation.from_frame
            ),
            **date_readers(table, orders),
        }
        return cls(preparation, columns, readers, missing)

    def encoded(self, batches: Iterable[Batch]) -> Iterator[Encoded]:
        width = sum(self.preparation.widths)
        return (self.encode(piece) for batch in batches for piece in batch.pieces(width))

    def encode(self, batch: Batch) -> Encoded:
        inputs, widths = self.preparation.inputs, self.preparation.widths
        X = np.zeros((len(batch), sum(widths)))
        gaps = np.empty((len(batch), len(inputs)), dtype=bool, order="F")
        start = 0
        for column, width, gap in zip(inputs, widths, gaps.T, strict=True):
            if isinstance(column, CategoryInput):
                codes = self._codes(column, batch)
                gap[:] = codes < 0
                X[~gap, start + codes[~gap]] = 1
            else:
                values = self.values(column.name, batch)
                gap[:] = np.isnan(values)
                X[:, start] = np.where(gap, column.median, values)
            start += width
        return Encoded(batch, X, gaps)

    def require_whole_sites(self, encoded: Encoded) -> None:
        if (gaps := encoded.gaps[:, self.preparation.coordinates]).any():
            row, j = np.argwhere(gaps)[0]
            raise ValueError(
                f"Column {quoted(self.preparation.names[j])} has a blank coordinate on "
                f"{encoded.batch.place(row)}, and a site on the sphere needs them all. "
                "Drop that row."
            )

    def values(self, name: str, batch: Batch) -> Array:
        return self.readers[self.columns[name]].read(batch)

    def _codes(self, column: CategoryInput, batch: Batch) -> Array:
        """The position of each row's level, or -1."""
        exact = {level: position for position, level in enumerate(column.levels)}
        loose = {folded(level): position for level, position in exact.items()}
        missing = {folded(label(code)) for code in self.missing}

        def position(text: str) -> int:
            # A word such as None is a blank only if it was not a category in training.
            key = folded(text)
            if key in missing or not (key in loose or key_of(text, ())):
                text = key = ""
            return exact.get(text, loose.get(key, -1))

        return coded(batch.column(self.columns[column.name]), position)


def stacked(blocks: Iterable[Array], width: int) -> Array:
    """Blocks of rows as one matrix. A large one is a read-only map of a file that goes with it."""
    try:
        # Pages that are written through a map stay resident. Those of a plain write do not.
        with SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:
            for block in blocks:
                spool.write(block.data)
            is_large = spool.tell() > _IN_MEMORY_BYTES
            spool.seek(0)
            if is_large:
                return np.memmap(spool, dtype=np.float64, mode="r").reshape(-1, width)
            return np.frombuffer(spool.read()).reshape(-1, width).copy()
    except OSError as error:
        raise ValueError(
            f"Cannot keep the encoded rows in a temporary file: {error.strerror or error}. "
            "Set TMPDIR to a folder with more room."
        ) from error


def _locate(name: str, preparation: Preparation, table: Table) -> str:
    n_trained, n_given = preparation.n_unnamed_columns, len(table.columns)
    if n_trained is None or preparation.target is None or not name.isdecimal():
        return table.find(name)
    # pandas numbers unnamed columns from 0, and would be matched one column out.
    if table.has_header and table.columns != tuple(map(str, range(n_given))):
        return table.find(name)
    if n_given == n_trained:
        return table.columns[int(name) - 1]
    # Names that are only positions shift when the target is left out.
    if n_given + 1 == n_trained and name != preparation.target:
        return table.columns[int(name) - 1 - (int(name) > int(preparation.target))]
    raise ValueError(
        f"{table.name} has no header and {counted(n_given, 'column')}, so they cannot be matched "
        f"with the {n_trained} of the training file. Give it the same columns, with or without "
        "the target."
    )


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
