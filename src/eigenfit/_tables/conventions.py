"""Working out how a table writes its numbers and dates, and reading a column by that."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import polars as pl

from eigenfit._messages import InputError, Remedy, listed, quoted
from eigenfit._tables.cells import (
    COMPASS,
    PER_CENT,
    as_text,
    decimal_evidence,
    is_readable,
    parse_numbers,
    tidy,
    unit_of,
    without_unit,
)
from eigenfit._tables.classes import ClassColumn
from eigenfit._tables.dates import order_evidence, parse_dates, parse_offsets
from eigenfit._tables.options import ReadOptions
from eigenfit._tables.preparation import DateInput, NumberInput, Quantity
from eigenfit._tables.table import Batch, Table, column_names, days_of, offsets_of, require_threads
from eigenfit._types import Array

# Gives each cell a verdict, such as the decimal mark that it needs. One in doubt ends in ?.
Judge: TypeAlias = Callable[[pl.Series], pl.Series]

_FIRST_ROWS = 200
_UNIT_ROWS = 2000
_SERIAL_ZERO = -25_569  # 1899-12-30, from which spreadsheets count days
_SERIAL_REACH = 30 * 365  # Farther from training, a number may count days from another date.


def read_values(
    column: Quantity, batch: Batch, missing: tuple[str, ...], *, takes_booleans: bool = False
) -> Array:
    """Return a column's numbers or days, with NaN for blanks and for missing-value codes.

    A column that held booleans in a frame `takes_booleans`, which a file spells as text.
    """
    cells = batch.column(column.name)
    if isinstance(column, ClassColumn):
        expected = f"one of the model's classes, {listed(column.classes)}"
        return _checked(column.codes(cells), batch, column.name, missing, expected)
    if isinstance(column, DateInput):
        values = read_days(column, cells, missing)
        expected = f"a date in the order {column.order}" if column.order else "a date"
    else:
        assert isinstance(column, NumberInput)
        values = _numbers(column, batch, takes_booleans)
        expected = "a number with a decimal comma" if column.decimal == "," else "a finite number"
        expected += f" in {column.unit}" if column.unit not in (None, COMPASS, PER_CENT) else ""
    values = _checked(values, batch, column.name, missing, expected)
    return column.without_codes(values, missing, is_single=cells.dtype == pl.Float32)


def read_days(column: DateInput, cells: pl.Series, missing: tuple[str, ...]) -> Array:
    """Return a column's days as training counted them, with NaN wherever there is no date."""
    if cells.dtype.is_temporal():
        return column.on_clock(days_of(cells), offsets_of(cells))
    text = tidy(cells, missing)
    days = parse_dates(text, column.order or "dmy").to_numpy()
    if column.zone is not None and column.minimum < column.maximum:
        # A spreadsheet's date that has lost its format is a count of days, near those of training.
        serials = text.cast(pl.Float64, strict=False).to_numpy() + _SERIAL_ZERO
        is_near = np.abs(serials - serials.clip(column.minimum, column.maximum)) < _SERIAL_REACH
        days = np.where(np.isnan(days) & is_near, np.rint(serials * 86_400) / 86_400, days)
    return column.on_clock(days, parse_offsets(text))


def _numbers(column: NumberInput, batch: Batch, takes_booleans: bool) -> Array:
    cells = batch.column(column.name)
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64).to_numpy()
    text = as_text(cells)
    if takes_booleans:
        text = text.str.replace("(?i)^true$", "1").str.replace("(?i)^false$", "0")
    values = parse_numbers(without_unit(text, column.unit), column.decimal or ".").to_numpy()
    if column.unit == PER_CENT:
        is_bare = ~text.str.contains(PER_CENT, literal=True).fill_null(True).to_numpy()
        if (rows := np.flatnonzero(is_bare & (np.abs(values) < 1) & (values != 0))).size:
            raise ValueError(
                f"Column {quoted(column.name)} has {quoted(text[int(rows[0])])} on "
                f"{batch.place(rows[0])}, among percentages. It may be a fraction or a per "
                "cent, so write it with % too."
            )
    return values


def _checked(
    values: Array, batch: Batch, name: str, missing: Sequence[str], expected: str
) -> Array:
    """Return the values, having made sure that each cell without one is a blank or a code."""
    cells, unread = batch.column(name), np.flatnonzero(~np.isfinite(values))
    if len(unread) == cells.null_count():
        return values
    text = tidy(cells.gather(unread), missing)
    if text.count():
        stray = text.is_not_null().arg_true()[0]
        raise InputError(
            f"Column {quoted(name)} has {quoted(text[stray])} on "
            f"{batch.place(unread[stray])}, which is not {expected}.",
            "correct it",
            Remedy("pass it to {} if it stands for a blank", "--missing"),
            Remedy("fit on the column as categories with {}", "--categorical"),
            Remedy("fit on the column as categories with {}", "astype('category')"),
            Remedy("leave the column out with {}", "--ignore"),
        )
    return np.where(np.isinf(values), np.nan, values)


def text_table(
    texts: Mapping[str, Sequence[str | None]], missing: tuple[str, ...], source: str
) -> Table:
    """Return columns of text in memory as a table, whose rows count from 0."""
    require_threads()
    names = column_names(list(texts), source)
    pairs = zip(names, texts.values(), strict=True)
    series = {name: pl.Series(name, cells, pl.String) for name, cells in pairs}

    def read(columns: Sequence[str]) -> Iterator[Batch]:
        yield Batch.of_rows(pl.DataFrame([series[name] for name in columns]), 0)

    return Table(source, names, len(series[names[0]]), read, ReadOptions(missing))


def read_texts(
    texts: Sequence[tuple[Quantity, Sequence[str | None]]], missing: tuple[str, ...], source: str
) -> list[Array]:
    """Return the values of columns of text in memory.

    The conventions of training hold, so a row reads the same alone as among others.
    """
    table = text_table({column.name: cells for column, cells in texts}, missing, source)
    columns = [replace(c, name=name) for (c, _), name in zip(texts, table.columns, strict=True)]
    unknown = [c for c in columns if not (getattr(c, "decimal", None) or getattr(c, "order", None))]
    found, batch = with_conventions(table, unknown), next(table.read(table.columns))
    return [read_values(found.get(c.name, c), batch, missing, takes_booleans=True) for c in columns]


def with_conventions(table: Table, columns: Sequence[Quantity]) -> dict[str, Quantity]:
    """Return each column with the decimal mark, unit or order of dates that this table uses.

    Where the table leaves one open, that of training holds.
    """
    numbers = {c.name: c for c in columns if isinstance(c, NumberInput)}
    dates = {c.name: c for c in columns if isinstance(c, DateInput)}
    options, units = table.options, {}
    for name, cells in _text_columns(table, list(numbers)).items():
        unit = unit_of(cells.head(_UNIT_ROWS))
        units[name] = unit and (numbers[name].unit or unit)  # Another unit is then refused.
    marks = {} if options.decimal else _decimal_marks(table, units, numbers)
    orders = {} if options.date_order else _date_orders(table, dates)
    found: dict[str, Quantity] = {
        name: replace(c, decimal=marks.get(name, options.decimal or "."), unit=units.get(name))
        for name, c in numbers.items()
    }
    for name, column in dates.items():
        found[name] = replace(column, order=orders.get(name, options.date_order))
    return found


def _decimal_marks(
    table: Table, units: Mapping[str, str | None], known: Mapping[str, NumberInput]
) -> dict[str, str]:
    marks, elsewhere = {}, None
    for name, seen in _count_verdicts(table, units, decimal_evidence).items():
        if seen["."] or seen[","]:
            is_slip = seen[","] == 1 and seen[".?"] > 10  # a lone 1,5 among many of 1.234
            marks[name] = "," if seen[","] > seen["."] and not is_slip else "."
        elif seen.total():
            elsewhere = _marks_in_use(table) if elsewhere is None else elsewhere
            # A point in training may have been only the default, which says nothing.
            hints = elsewhere or [","] * (known[name].decimal == ",")
            marks[name] = _infer_decimal(table, name, "," if seen[",?"] else ".", hints)
    return marks


def _marks_in_use(table: Table) -> list[str]:
    """Return the decimal marks that the first rows of any column of numbers prove to be in use."""
    missing = table.options.missing
    heads = {n: c.head(_FIRST_ROWS) for n, c in _text_columns(table, table.columns).items()}
    evidence = _verdicts_on(heads.values(), missing, decimal_evidence)

    def reads_with(name: str, mark: str) -> bool:
        return not parse_numbers(tidy(heads[name], missing).drop_nulls(), mark).has_nulls()

    return [
        mark
        for mark in ".,"
        if any(reads_with(name, mark) for name, seen in evidence.items() if seen[mark])
    ]


def _infer_decimal(table: Table, name: str, mark: str, elsewhere: Sequence[str]) -> str:
    """Return the decimal mark of a column in which `mark` is always followed by three digits."""
    if len(elsewhere) == 1:
        return elsewhere[0]
    if elsewhere and table.delimiter is None:  # In a sheet, only text has commas.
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


def _date_orders(table: Table, known: Mapping[str, DateInput]) -> dict[str, str]:
    evidence = _count_verdicts(
        table, dict.fromkeys(_text_columns(table, list(known))), order_evidence
    )
    orders = {
        name: "mdy" if seen["mdy"] > seen["dmy"] else "dmy"
        for name, seen in evidence.items()
        if seen["dmy"] or seen["mdy"]
    }
    in_use = set(orders.values())
    shared = in_use.pop() if len(in_use) == 1 else None
    for name, seen in evidence.items():
        if seen["?"] and name not in orders:
            if not (order := shared or known[name].order):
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
    """Return the first batch of those columns that are stored as text."""

    def is_text(dtype: pl.DataType) -> bool:
        return is_readable(dtype) and not (
            dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean
        )

    head = next(table.read(names)).cells if names else ()
    if texts := {cells.name: cells for cells in head if is_text(cells.dtype)}:
        require_threads()
    return texts


def _count_verdicts(
    table: Table, units: Mapping[str, str | None], judge: Judge
) -> dict[str, Counter[str]]:
    """Count the verdicts on each column, reading no further than it takes to decide."""
    evidence: dict[str, Counter[str]] = {name: Counter() for name in units}
    undecided = list(units)
    for batch in table.read(undecided) if undecided else ():
        for cells in (batch.cells.head(_FIRST_ROWS), batch.cells.slice(_FIRST_ROWS)):
            bare = [without_unit(cells[name], units[name]) for name in undecided]
            for name, seen in _verdicts_on(bare, table.options.missing, judge).items():
                evidence[name] += seen
            undecided = [n for n in undecided if all(v.endswith("?") for v in evidence[n])]
        if not undecided:
            break
    return evidence


def _verdicts_on(
    columns: Iterable[pl.Series], missing: Sequence[str], judge: Judge
) -> dict[str, Counter[str]]:
    """Count the verdicts on each column's cells, judging all at once since tables can be wide."""
    texts = {column.name: as_text(column) for column in columns}
    evidence: dict[str, Counter[str]] = {name: Counter() for name in texts}
    if any(map(len, texts.values())):
        names, stacked = list(texts), pl.concat(texts.values())
        # A plain integer has nothing to tell, and there may be millions.
        rows = stacked.cast(pl.Int64, strict=False).is_null().arg_true()
        positions = rows // (len(stacked) // len(names))
        verdicts = pl.DataFrame(
            {"column": positions, "verdict": judge(tidy(stacked.gather(rows), missing))}
        )
        for column, verdict, count in verdicts.drop_nulls().group_by(pl.all()).len().iter_rows():
            evidence[names[column]][verdict] = count
    return evidence
