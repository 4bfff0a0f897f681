"""Applying a preparation to one table, whichever way that table is written."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from tempfile import SpooledTemporaryFile

import numpy as np

from eigenfit._data.tables.cells import coded, folded, key_of, label
from eigenfit._data.tables.conventions import date_readers, number_readers
from eigenfit._data.tables.preparation import CategoryInput, DateInput, NumberInput, Preparation
from eigenfit._data.tables.readers import Reader
from eigenfit._data.tables.table import Batch, Table
from eigenfit._data.tables.wording import counted, quoted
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
