"""The one kind of table that every source becomes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import polars as pl

from eigenfit._compute.progress import task
from eigenfit._data.tables.names import find_name
from eigenfit._data.tables.wording import quoted
from eigenfit._messages import InputError, Remedy
from eigenfit._types import Array

_BATCH_CELLS = 1 << 22


def batch_rows(n_columns: int) -> int:
    """How many rows of this width to hold at once."""
    return max(1, _BATCH_CELLS // max(n_columns, 8))


@dataclass(frozen=True)
class Notation:
    """How the user says that cells are written. None means: work it out."""

    missing: tuple[str, ...] = ()
    decimal: str | None = None
    date_order: str | None = None


@dataclass(frozen=True)
class Batch:
    """Some rows: their cells as the source holds them, and where each row stands in it."""

    cells: pl.DataFrame
    lines: Array
    unit: Literal["line", "row"]

    @classmethod
    def of_rows(cls, cells: pl.DataFrame, first: int) -> "Batch":
        return cls(cells, first + np.arange(cells.height), "row")

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | Array) -> "Batch":
        return Batch(self.cells[rows], self.lines[rows], self.unit)

    def column(self, name: str) -> pl.Series:
        return self.cells.get_column(name)

    def where(self, kept: Array) -> "Batch":
        return self if kept.all() else self[np.flatnonzero(kept)]

    def pieces(self, n_columns: int) -> Iterator["Batch"]:
        """Parts that are small enough to hold once encoded to this width."""
        step = batch_rows(n_columns)
        if len(self) <= step:
            return iter([self])
        return (self[start : start + step] for start in range(0, len(self), step))

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"


@dataclass(frozen=True)
class Table:
    """Named columns that can be read any number of times, a batch at a time."""

    name: str
    columns: tuple[str, ...]
    n_rows: int
    read: Callable[[Sequence[str]], Iterator[Batch]]
    notation: Notation = Notation()
    notices: tuple[str, ...] = ()
    has_header: bool = True
    delimiter: str | None = None  # Of a text file. It hints at the decimal mark.
    index: tuple[str, ...] = ()  # The columns in which pandas stored its row labels.
    unreadable: dict[str, str] = field(default_factory=dict)  # Types, whose cells come as nulls.

    def __post_init__(self) -> None:
        if not self.n_rows or not self.columns:
            raise ValueError(f"{self.name} has no rows of data. Check that it was saved in full.")

    def find(self, name: str) -> str:
        """The column that `name` means."""
        try:
            return find_name(name, self.columns, self.name)
        except ValueError as error:
            # The name may be right and the layout misjudged, so tell how the file was read.
            cause = " ".join([str(error), *self.notices])
            if not (self.delimiter and (self.notices or len(self.columns) == 1)):
                raise ValueError(cause) from None
            raise InputError(
                cause,
                Remedy("say where the table starts with {}", "--skip-rows"),
                Remedy("what separates its cells with {}", "--delimiter"),
            ) from None

    def require_readable(self, columns: Iterable[str]) -> None:
        for name in columns:
            if name in self.unreadable:
                raise InputError(
                    f"Column {quoted(name)} of {self.name} has the type {self.unreadable[name]}, "
                    "which cannot be read.",
                    "save it as plain numbers, dates or text",
                    Remedy("leave it out with {}", "--ignore"),
                )

    def batches(self, columns: Sequence[str], label: str) -> Iterator[Batch]:
        """Read `columns` from top to bottom, reporting progress under `label`."""
        with task(label, self.n_rows) as advance:
            for batch in self.read(columns):
                yield batch
                advance(len(batch))
