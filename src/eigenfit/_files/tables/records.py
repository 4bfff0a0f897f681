"""Rows of a text file or a sheet before anyone knows which of them are the table.

A block of records is a data frame with each record's `line` and its `text`, in which NUL
separates the cells. That lets rows of any length pass through Polars at full speed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from eigenfit._data.tables.cells import tidy
from eigenfit._data.tables.dates import is_date
from eigenfit._data.tables.numbers import is_number

SEPARATOR = "\0"


@dataclass(frozen=True)
class Record:
    """A row, with the positions of its values (numbers and dates) and of its words."""

    line: int
    cells: tuple[str, ...]
    values: frozenset[int]
    words: frozenset[int]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def extent(self) -> int:
        """The number of cells, leaving out the empty ones at the end."""
        return max((n for n, cell in enumerate(self.cells, start=1) if cell), default=0)

    @property
    def is_comment(self) -> bool:
        return 0 in self.words and self.cells[0].startswith(("#", "//", "```"))


def block_of(lines: Iterable[int], texts: Sequence[str] | pl.Series) -> pl.DataFrame:
    """A block of records, less blank lines. Rows of empty cells are still among them."""
    block = pl.DataFrame({"line": lines, "text": texts}, {"line": pl.Int64, "text": pl.String})
    return block.filter(pl.col("text").str.contains(r"\S"))


def examine(block: pl.DataFrame, missing: Sequence[str]) -> list[Record]:
    """Look closely at the few records in `block`."""
    rows = [tuple(cell.strip() for cell in text.split(SEPARATOR)) for text in block["text"]]
    distinct = pl.Series(list({cell for row in rows for cell in row}), dtype=pl.String)
    filled = distinct.filter(tidy(distinct, missing).is_not_null())
    others = filled.filter(~is_number(filled))
    words = set(others.filter(~is_date(others)))
    values = set(filled) - words
    return [
        Record(
            line,
            cells,
            values=frozenset(j for j, cell in enumerate(cells) if cell in values),
            words=frozenset(j for j, cell in enumerate(cells) if cell in words),
        )
        for line, cells in zip(block["line"], rows, strict=True)
    ]
