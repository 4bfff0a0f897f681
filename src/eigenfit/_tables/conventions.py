"""Working out how a table writes its numbers and dates, and reading a column by that."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import numpy as np
import polars as pl

from eigenfit._messages import InputError, Remedy, quoted
from eigenfit._tables.cells import (
    PER_CENT,
    as_text,
    decimal_evidence,
    is_readable,
    parse_numbers,
    tidy,
    unit_of,
    without_unit,
)
from eigenfit._tables.dates import days_of, order_evidence, parse_dates
from eigenfit._tables.table import Batch, Table, require_threads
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


# From cells to a verdict on each, which ends in ? if the cell can be read in two ways.
Judge: TypeAlias = Callable[[pl.Series], pl.Series]

_WITNESS_ROWS = 200
_UNIT_ROWS = 2000


def number_readers(
    table: Table, names: Sequence[str], *, takes_booleans: bool = False
) -> dict[str, NumberReader]:
    """A reader for each column, with the unit and the decimal mark that the table bears out."""
    texts = _text_columns(table, names)
    units = {name: unit_of(cells.head(_UNIT_ROWS)) for name, cells in texts.items()}
    marks = {} if table.notation.decimal else _decimal_marks(table, units)
    default, missing = table.notation.decimal or ".", table.notation.missing
    return {
        name: NumberReader(name, missing, marks.get(name, default), units.get(name), takes_booleans)
        for name in names
    }


def date_readers(table: Table, known_orders: Mapping[str, str | None]) -> dict[str, DateReader]:
    """A reader for each column. Its known order counts only where the table leaves a doubt."""
    given = table.notation.date_order
    orders = {} if given else _date_orders(table, known_orders)
    return {
        name: DateReader(name, table.notation.missing, orders.get(name, given))
        for name in known_orders
    }


def _decimal_marks(table: Table, units: Mapping[str, str | None]) -> dict[str, str]:
    marks, elsewhere = {}, None
    for name, seen in _gather(table, units, decimal_evidence).items():
        if seen["."] or seen[","]:
            is_slip = seen[","] == 1 and seen[".?"] > 10  # One 1,5 among many like 1.234
            marks[name] = "," if seen[","] > seen["."] and not is_slip else "."
        elif seen.total():
            elsewhere = _marks_in_use(table) if elsewhere is None else elsewhere
            marks[name] = _infer_decimal(table, name, "," if seen[",?"] else ".", elsewhere)
    return marks


def _marks_in_use(table: Table) -> list[str]:
    """The decimal marks that the first rows of any column of numbers leave no doubt about."""
    missing = table.notation.missing
    heads = {n: c.head(_WITNESS_ROWS) for n, c in _text_columns(table, table.columns).items()}
    evidence = _weigh(heads.values(), missing, decimal_evidence)

    def is_witness(name: str, mark: str) -> bool:
        return not parse_numbers(tidy(heads[name], missing).drop_nulls(), mark).has_nulls()

    return [
        mark
        for mark in ".,"
        if any(is_witness(name, mark) for name, seen in evidence.items() if seen[mark])
    ]


def _infer_decimal(table: Table, name: str, mark: str, elsewhere: Sequence[str]) -> str:
    """The decimal mark of a column in which `mark` is always followed by three digits."""
    if len(elsewhere) == 1:
        return elsewhere[0]
    if elsewhere and table.delimiter is None:  # The points are those of a sheet's true numbers.
        return ","
    if table.delimiter == "," or (mark == "." and table.delimiter != ";"):
        return "."
    raise InputError(
        f"Column {quoted(name)} has numbers written like 1{mark}234, and no other cell "
        "shows whether that is about one or over a thousand.",
        Remedy(f"pass {{}} '{mark}' for the first", "--decimal"),
        Remedy(f"pass {{}} '{'.,'.replace(mark, '')}' for the second", "--decimal"),
        "convert the column to plain numbers",
    )


def _date_orders(table: Table, known: Mapping[str, str | None]) -> dict[str, str]:
    evidence = _gather(table, dict.fromkeys(_text_columns(table, list(known))), order_evidence)
    orders = {
        name: "mdy" if seen["mdy"] > seen["dmy"] else "dmy"
        for name, seen in evidence.items()
        if seen["dmy"] or seen["mdy"]
    }
    in_use = set(orders.values())
    shared = in_use.pop() if len(in_use) == 1 else None
    for name, seen in evidence.items():
        if seen["?"] and name not in orders:
            if not (order := shared or known[name]):
                raise InputError(
                    f"Column {quoted(name)} has dates written like 01/02/2024, and none shows "
                    "whether the day or the month comes first.",
                    Remedy("pass {} dmy or mdy", "--date-order"),
                    "convert the column to dates like 2024-02-01",
                    Remedy("fit on it as categories with {}", "astype('category')"),
                )
            orders[name] = order
    return orders


def _text_columns(table: Table, names: Sequence[str]) -> dict[str, pl.Series]:
    """The first batch of those columns that are stored as text."""

    def is_text(dtype: pl.DataType) -> bool:
        return is_readable(dtype) and not (
            dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean
        )

    head = next(table.read(names)).cells if names else ()
    if texts := {cells.name: cells for cells in head if is_text(cells.dtype)}:
        require_threads()
    return texts


def _gather(table: Table, units: Mapping[str, str | None], judge: Judge) -> dict[str, Counter[str]]:
    """Count the verdicts on each column, reading no further than it takes to decide."""
    evidence: dict[str, Counter[str]] = {name: Counter() for name in units}
    undecided = list(units)
    for batch in table.read(undecided) if undecided else ():
        for cells in (batch.cells.head(_WITNESS_ROWS), batch.cells.slice(_WITNESS_ROWS)):
            bare = [without_unit(cells[name], units[name]) for name in undecided]
            for name, seen in _weigh(bare, table.notation.missing, judge).items():
                evidence[name] += seen
            undecided = [n for n in undecided if all(v.endswith("?") for v in evidence[n])]
        if not undecided:
            break
    return evidence


def _weigh(
    columns: Iterable[pl.Series], missing: Sequence[str], judge: Judge
) -> dict[str, Counter[str]]:
    """Count the verdicts on each column's cells, judging all at once since tables can be wide."""
    texts = {column.name: as_text(column) for column in columns}
    evidence: dict[str, Counter[str]] = {name: Counter() for name in texts}
    if any(map(len, texts.values())):
        names, stacked = list(texts), pl.concat(texts.values())
        # A plain integer has nothing to tell, and there may be millions.
        rows = stacked.cast(pl.Int64, strict=False).is_null().arg_true()
        owners = rows // (len(stacked) // len(names))
        verdicts = pl.DataFrame(
            {"owner": owners, "verdict": judge(tidy(stacked.gather(rows), missing))}
        )
        for owner, verdict, count in verdicts.drop_nulls().group_by(pl.all()).len().iter_rows():
            evidence[names[owner]][verdict] = count
    return evidence
