"""Reading a column as floats, once the whole of it has shown how it is written."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from eigenfit._files.tables.cells import as_text, is_readable, tidy
from eigenfit._files.tables.dates import order_evidence, parse_dates
from eigenfit._files.tables.numbers import decimal_evidence, parse_numbers
from eigenfit._files.tables.table import Batch, Table
from eigenfit._files.tables.wording import quoted
from eigenfit._types import Array

_OTHER_MARK = {".": ",", ",": "."}
_WITNESS_ROWS = 1000


@dataclass(frozen=True)
class NumberReader:
    name: str
    decimal: str
    missing: tuple[str, ...]

    def read(self, batch: Batch) -> Array:
        """The column's numbers, with NaN for blanks."""
        cells = batch.cells[self.name]
        parsed = parse_numbers(cells if cells.dtype.is_numeric() else as_text(cells), self.decimal)
        values = parsed.to_numpy()
        if self.missing:
            values = np.where(np.isin(values, self._numeric_codes(cells.dtype)), np.nan, values)
        expected = "a finite number" if self.decimal == "." else "a number with a decimal comma"
        return _checked(values, parsed, batch, self.name, self.missing, expected)

    def _numeric_codes(self, dtype: pl.DataType) -> Array:
        codes = pl.Series(self.missing)
        numbers = parse_numbers(codes, self.decimal).fill_null(parse_numbers(codes, "."))
        # In single precision, -999.9 is another number.
        return (numbers.cast(dtype) if dtype == pl.Float32 else numbers).to_numpy()


@dataclass(frozen=True)
class DateReader:
    name: str
    order: str | None
    missing: tuple[str, ...]

    def read(self, batch: Batch) -> Array:
        """The column's dates in days, with NaN for blanks."""
        cells = batch.cells[self.name]
        dates = cells if cells.dtype.is_temporal() else tidy(cells, self.missing)
        parsed = parse_dates(dates, self.order or "dmy")
        expected = f"a date in the order {self.order}" if self.order else "a date"
        return _checked(parsed.to_numpy(), parsed, batch, self.name, self.missing, expected)


def _checked(
    values: Array, parsed: pl.Series, batch: Batch, name: str, missing: Sequence[str], expected: str
) -> Array:
    """Make sure that each cell which gave no finite value is a blank."""
    suspects = (parsed.is_null() | parsed.is_infinite()).arg_true().to_numpy()
    if not len(suspects):
        return values
    text = tidy(batch.cells[name].gather(suspects), missing)
    if text.count():
        stray = text.is_not_null().arg_true()[0]
        raise ValueError(
            f"Column {quoted(name)} has {quoted(text[stray])} on {batch.place(suspects[stray])}, "
            f"which is not {expected}. Correct it, or pass it to --missing if it stands for a "
            "blank. To fit on the column as categories use --categorical; without it, --ignore."
        )
    return np.where(np.isinf(values), np.nan, values)


def number_readers(
    table: Table, names: Sequence[str], missing: tuple[str, ...]
) -> dict[str, NumberReader]:
    """A reader for each column, with the decimal mark that the file bears out."""
    if table.options.decimal:
        return {name: NumberReader(name, table.options.decimal, missing) for name in names}
    evidence = _gather(table, names, missing, decimal_evidence, decisive=(".", ","))
    readers, elsewhere = {}, None
    for name, seen in evidence.items():
        if table.delimiter is None:  # A sheet's own numbers always come with a point.
            seen["."] += seen.pop(".?", 0)
        if seen["."] or seen[","]:
            decimal = _likelier_decimal(seen)
        elif seen.total():
            elsewhere = _marks_in_use(table, missing) if elsewhere is None else elsewhere
            decimal = _infer_decimal(table, name, "," if seen[",?"] else ".", elsewhere)
        else:
            decimal = "."
        readers[name] = NumberReader(name, decimal, missing)
    return readers


def _likelier_decimal(seen: Counter[str]) -> str:
    """The mark that most cells need. One 1,5 among many like 1.234 is taken for a slip."""
    if seen[","] == 1 and seen[".?"] > 10:
        return "."
    return "," if seen[","] > seen["."] else "."


def _marks_in_use(table: Table, missing: Sequence[str]) -> list[str]:
    """The decimal marks that the first rows of any column of numbers leave no doubt about."""
    marks = set()
    for cells in next(table.read(table.columns)).cells.head(_WITNESS_ROWS):
        if cells.dtype == pl.String:
            text = tidy(cells, missing).drop_nulls()
            seen = decimal_evidence(text)
            marks |= {m for m in ".," if seen[m] and not parse_numbers(text, m).has_nulls()}
    return sorted(marks)


def _infer_decimal(table: Table, name: str, mark: str, elsewhere: Sequence[str]) -> str:
    """The decimal mark of a column in which `mark` is always followed by three digits."""
    if len(elsewhere) == 1:
        return elsewhere[0]
    if table.delimiter == "," or (mark == "." and table.delimiter != ";"):
        return "."
    raise ValueError(
        f"Column {quoted(name)} has numbers written like 1{mark}234, and nothing in {table.name} "
        f"shows whether that is about one or over a thousand. Pass --decimal '{mark}' for the "
        f"first, or --decimal '{_OTHER_MARK[mark]}' for the second."
    )


def date_readers(
    table: Table, known_orders: Mapping[str, str | None], missing: tuple[str, ...]
) -> dict[str, DateReader]:
    """A reader for each column. Its known order counts only where the file leaves a doubt."""
    if table.options.date_order:
        return {name: DateReader(name, table.options.date_order, missing) for name in known_orders}
    evidence = _gather(table, list(known_orders), missing, order_evidence, decisive=("dmy", "mdy"))
    proven = {
        name: "mdy" if seen["mdy"] > seen["dmy"] else "dmy"
        for name, seen in evidence.items()
        if seen["dmy"] or seen["mdy"]
    }
    in_use = set(proven.values())
    shared = in_use.pop() if len(in_use) == 1 else None
    readers = {}
    for name, seen in evidence.items():
        order = proven.get(name)
        if order is None and seen["?"]:
            order = shared or known_orders[name]
            if order is None:
                raise ValueError(
                    f"Column {quoted(name)} has dates written like 01/02/2024, and none shows "
                    "whether the day or the month comes first. Pass --date-order dmy or mdy."
                )
        readers[name] = DateReader(name, order, missing)
    return readers


def _gather(
    table: Table,
    names: Sequence[str],
    missing: Sequence[str],
    weigh: Callable[[pl.Series], Counter[str]],
    decisive: Sequence[str],
) -> dict[str, Counter[str]]:
    """Weigh the cells of each column of text, reading no further than it takes to decide."""
    evidence: dict[str, Counter[str]] = {name: Counter() for name in names}
    undecided = list(names)
    for batch in table.read(names) if names else ():
        for part in (batch[:_WITNESS_ROWS], batch[_WITNESS_ROWS:]):
            undecided = [name for name in undecided if _is_text(part.cells[name].dtype)]
            for name in undecided:
                evidence[name] += weigh(tidy(part.cells[name], missing))
            undecided = [name for name in undecided if not any(map(evidence[name].get, decisive))]
        if not undecided:
            break
    return evidence


def _is_text(dtype: pl.DataType) -> bool:
    return is_readable(dtype) and not (dtype.is_numeric() or dtype.is_temporal())
