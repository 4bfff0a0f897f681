"""Reading one column as floats, once it is known how the column is written."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import numpy as np
import polars as pl

from eigenfit._data.tables.cells import as_text, tidy
from eigenfit._data.tables.dates import days_of, parse_dates
from eigenfit._data.tables.numbers import parse_numbers
from eigenfit._data.tables.table import Batch
from eigenfit._data.tables.units import PER_CENT, without_unit
from eigenfit._data.tables.wording import quoted
from eigenfit._messages import InputError, Remedy
from eigenfit._types import Array


@dataclass(frozen=True)
class NumberReader:
    name: str
    missing: tuple[str, ...]
    decimal: str = "."
    unit: str | None = None
    takes_booleans: bool = False  # As a frame's are, once they have been saved as text.

    def read(self, batch: Batch) -> Array:
        """The column's numbers, with NaN for blanks."""
        cells = batch.column(self.name)
        dtype = cells.dtype
        if dtype.is_numeric() or (self.takes_booleans and dtype == pl.Boolean):
            values = cells.cast(pl.Float64).to_numpy()
        else:
            values = self._parse(batch)
        expected = "a finite number" if self.decimal == "." else "a number with a decimal comma"
        values = _checked(values, batch, self, expected)
        if not self.missing:
            return values
        codes = _numeric_codes(self.missing, self.decimal, single=dtype == pl.Float32)
        return np.where(np.isin(values, codes), np.nan, values)

    def _parse(self, batch: Batch) -> Array:
        text = as_text(batch.column(self.name))
        if self.takes_booleans:
            text = text.str.replace("(?i)^true$", "1").str.replace("(?i)^false$", "0")
        values = parse_numbers(without_unit(text, self.unit), self.decimal).to_numpy()
        if self.unit == PER_CENT:
            is_bare = ~text.str.contains(PER_CENT, literal=True).fill_null(True).to_numpy()
            if (doubts := np.flatnonzero(is_bare & (np.abs(values) < 1) & (values != 0))).size:
                raise ValueError(
                    f"Column {quoted(self.name)} has {quoted(text[int(doubts[0])])} on "
                    f"{batch.place(doubts[0])}, among percentages. It may be a fraction or a per "
                    "cent, so write it with % too."
                )
        return values


@dataclass(frozen=True)
class DateReader:
    name: str
    missing: tuple[str, ...]
    order: str | None = None

    def read(self, batch: Batch) -> Array:
        """The column's dates in days, with NaN for blanks."""
        cells = batch.column(self.name)
        if cells.dtype.is_temporal():
            return days_of(cells)
        days = parse_dates(tidy(cells, self.missing), self.order or "dmy").to_numpy()
        expected = f"a date in the order {self.order}" if self.order else "a date"
        return _checked(days, batch, self, expected)


Reader: TypeAlias = NumberReader | DateReader


@lru_cache
def _numeric_codes(missing: Sequence[str], decimal: str, *, single: bool) -> Array:
    codes = pl.Series(missing)
    numbers = parse_numbers(codes, decimal).fill_null(parse_numbers(codes, "."))
    # In single precision, -999.9 is another number.
    return (numbers.cast(pl.Float32) if single else numbers).to_numpy()


def _checked(values: Array, batch: Batch, reader: Reader, expected: str) -> Array:
    """Make sure that each cell which gave no finite value is a blank or a missing-value code."""
    cells, suspects = batch.column(reader.name), np.flatnonzero(~np.isfinite(values))
    if len(suspects) == cells.null_count():
        return values
    text = tidy(cells.gather(suspects), reader.missing)
    if text.count():
        stray = text.is_not_null().arg_true()[0]
        raise InputError(
            f"Column {quoted(reader.name)} has {quoted(text[stray])} on "
            f"{batch.place(suspects[stray])}, which is not {expected}.",
            "correct it",
            Remedy("pass it to {} if it stands for a blank", "--missing"),
            Remedy("fit on the column as categories with {}", "--categorical"),
            Remedy("fit on the column as categories with {}", "astype('category')"),
            Remedy("leave the column out with {}", "--ignore"),
        )
    return np.where(np.isinf(values), np.nan, values)
