"""The one kind of table that every source becomes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from eigenfit._compute.progress import task
from eigenfit._files.tables.names import find_name
from eigenfit._files.tables.options import ReadOptions
from eigenfit._types import Array


@dataclass(frozen=True)
class Batch:
    """Some rows: their cells as the source holds them, and where each row stands in it."""

    cells: pl.DataFrame
    lines: Array
    unit: Literal["line", "row"]

    @classmethod
    def of_rows(cls, cells: pl.DataFrame, n_before: int) -> "Batch":
        return cls(cells, np.arange(cells.height) + n_before + 1, "row")

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | Array) -> "Batch":
        return Batch(self.cells[rows], self.lines[rows], self.unit)

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"


@dataclass(frozen=True)
class Table:
    """Named columns that can be read any number of times, a batch at a time."""

    name: str
    columns: tuple[str, ...]
    n_rows: int
    read: Callable[[Sequence[str]], Iterator[Batch]]
    options: ReadOptions
    notices: tuple[str, ...] = ()
    has_header: bool = True
    delimiter: str | None = None  # Of a text file. It hints at the decimal mark.

    def __post_init__(self) -> None:
        if not self.n_rows or not self.columns:
            raise ValueError(f"{self.name} has no rows of data. Check that it was saved in full.")

    def find(self, name: str) -> str:
        """The column that `name` means."""
        try:
            return find_name(name, self.columns, self.name)
        except ValueError as error:
            # The name may be right and the layout misjudged, so tell how the file was read.
            doubts = list(self.notices)
            if self.delimiter and (doubts or len(self.columns) == 1):
                doubts.append("--skip-rows and --delimiter change how the file is read.")
            raise ValueError(" ".join([str(error), *doubts])) from None

    def batches(self, columns: Sequence[str], label: str) -> Iterator[Batch]:
        """Read `columns` from top to bottom, reporting progress under `label`."""
        with task(label, self.n_rows) as advance:
            for batch in self.read(columns):
                yield batch
                advance(len(batch))
