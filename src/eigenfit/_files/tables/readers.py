"""Reading a column as floats, once the whole of it has shown how it is written."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import polars as pl

from eigenfit._files.tables.cells import as_text, is_readable, tidy
from eigenfit._files.tables.dates import order_evidence, parse_dates
from eigenfit._files.tables.numbers import decimal_evidence, parse_numbers
from eigenfit._files.tables.table import Batch, Table
from eigenfit._files.tables.units import COMPASS, PER_CENT, unit_of, without_unit
from eigenfit._files.tables.wording import listed, quoted
from eigenfit._types import Array

_OTHER_MARK = {".": ",", ",": "."}
_WITNESS_ROWS = 200
_UNIT_ROWS = 2000


@dataclass(frozen=True)
class NumberReader:
    name: str
    decimal: str
    missing: tuple[str, ...]
    unit: str | None

    def read(self, batch: Batch) -> Array:
        """The column's numbers, with NaN for blanks."""
        cells = without_unit(batch.cells[self.name], self.unit)
        parsed = parse_numbers(cells if cells.dtype.is_numeric() else as_text(cells), self.decimal)
        expected = "a finite number" if self.decimal == "." else "a number with a decimal comma"
        values = _checked(parsed.to_numpy(), batch, self.name, self.missing, expected)
        if self.unit == PER_CENT:
            self._refuse_fractions(values, batch)
        if not self.missing:
            return values
        codes = _numeric_codes(self.missing, self.decimal, single=cells.dtype == pl.Float32)
        return np.where(np.isin(values, codes), np.nan, values)

    def _refuse_fractions(self, values: Array, batch: Batch) -> None:
        cells = as_text(batch.cells[self.name])
        is_bare = ~cells.str.contains(PER_CENT, literal=True).fill_null(True).to_numpy()
        if (doubts := np.flatnonzero(is_bare & (np.abs(values) < 1) & (values != 0))).size:
            raise ValueError(
                f"Column {quoted(self.name)} has {quoted(cells[int(doubts[0])])} on "
                f"{batch.place(doubts[0])}, among percentages. It may be a fraction or a per cent, "
                "so write it with % too."
            )


def unit_notices(readers: Iterable[object]) -> list[str]:
    columns = defaultdict(list)
    for reader in readers:
        if isinstance(reader, NumberReader) and reader.unit not in (None, COMPASS):
            columns[reader.unit].append(reader.name)
    return [
        f"Read {listed(names)} without the unit, so {quoted(f'12{unit}')} is 12."
        for unit, names in columns.items()
    ]


@lru_cache
def _numeric_codes(missing: tuple[str, ...], decimal: str, *, single: bool) -> Array:
    codes = pl.Series(missing)
    numbers = parse_numbers(codes, decimal).fill_null(parse_numbers(codes, "."))
    # In single precision, -999.9 is another number.
    return (numbers.cast(pl.Float32) if single else numbers).to_numpy()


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
        return _checked(parsed.to_numpy(), batch, self.name, self.missing, expected)


def _checked(
    values: Array, batch: Batch, name: str, missing: Sequence[str], expected: str
) -> Array:
    """Make sure that each cell which gave no finite value is a blank."""
    suspects = np.flatnonzero(~np.isfinite(values))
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
    head = next(table.read(names)).cells.head(_UNIT_ROWS) if names else pl.DataFrame()
    units = {cells.name: unit_of(cells) for cells in head}
    if mark := table.options.decimal:
        return {name: NumberReader(name, mark, missing, units[name]) for name in names}

    def read_bare(columns: Sequence[str]) -> Iterator[Batch]:
        for batch in table.read(columns):
            bare = [without_unit(cells, units[cells.name]) for cells in batch.cells]
            yield replace(batch, cells=pl.DataFrame(bare))

    evidence = _gather(
        replace(table, read=read_bare), names, missing, decimal_evidence, decisive=(".", ",")
    )
    readers, elsewhere = {}, None
    for name, seen in evidence.items():
        if seen["."] or seen[","]:
            decimal = _likelier_decimal(seen)
        elif seen.total():
            elsewhere = _marks_in_use(table, missing) if elsewhere is None else elsewhere
            decimal = _infer_decimal(table, name, "," if seen[",?"] else ".", elsewhere)
        else:
            decimal = "."
        readers[name] = NumberReader(name, decimal, missing, units[name])
    return readers


def _likelier_decimal(seen: Counter[str]) -> str:
    """The mark that most cells need. One 1,5 among many like 1.234 is taken for a slip."""
    if seen[","] == 1 and seen[".?"] > 10:
        return "."
    return "," if seen[","] > seen["."] else "."


def _marks_in_use(table: Table, missing: Sequence[str]) -> list[str]:
    """The decimal marks that the first rows of any column of numbers leave no doubt about."""
    cells = next(table.read(table.columns)).cells.head(_WITNESS_ROWS).select(pl.col(pl.String))
    evidence = _weigh(cells, missing, decimal_evidence)

    def is_witness(name: str, mark: str) -> bool:
        text = tidy(cells[name], missing).drop_nulls()
        return not parse_numbers(text, mark).has_nulls()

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
    judge: Callable[[pl.Series], pl.Series],
    decisive: Sequence[str],
) -> dict[str, Counter[str]]:
    """Weigh the cells of each column of text, reading no further than it takes to decide."""
    evidence: dict[str, Counter[str]] = {name: Counter() for name in names}
    undecided = list(names)
    for batch in table.read(names) if names else ():
        for cells in (batch.cells.head(_WITNESS_ROWS), batch.cells.slice(_WITNESS_ROWS)):
            undecided = [name for name in undecided if _is_text(cells[name].dtype)]
            for name, seen in _weigh([cells[name] for name in undecided], missing, judge).items():
                evidence[name] += seen
            undecided = [name for name in undecided if not any(map(evidence[name].get, decisive))]
        if not undecided:
            break
    return evidence


def _weigh(
    columns: Iterable[pl.Series], missing: Sequence[str], judge: Callable[[pl.Series], pl.Series]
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


def _is_text(dtype: pl.DataType) -> bool:
    return is_readable(dtype) and not (dtype.is_numeric() or dtype.is_temporal())
