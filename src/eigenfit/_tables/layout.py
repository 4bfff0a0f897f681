"""Finding the table among titles, comments, units, totals and footnotes.

A record is a row of a text file or a sheet, before anyone knows whether it is part of the table.
A block of records is a data frame with each record's `line` and its `text`, in which NUL
separates the cells. That lets rows of any length pass through Polars at full speed.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from statistics import mode

import polars as pl

from eigenfit._messages import counted
from eigenfit._tables.cells import is_number, tidy
from eigenfit._tables.dates import is_date
from eigenfit._tables.options import ReadOptions

SEPARATOR = "\0"

_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[°%/²³µ$€£].*|[-=_ :]+|units?|deg\w*|years?|days?|[kcmn]?[mgsl][23]?|[kf]"
    r"|[khm]?pa|m?bar|[km]?wh?|k?hz|pp[mb]|nt|min|usd|eur|utc|count"
    r"|celsius|kelvin|fahrenheit|percent|knots|inches|feet|(\w*(met(er|re)|gram)|tonne|second)s?",
    re.IGNORECASE,
)
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|average|mean)\b:?", re.IGNORECASE)
_STATISTIC = re.compile(
    r"(total|sum|count|n|mean|average|avg|median|mode|min(imum)?|max(imum)?|range|var(iance)?"
    r"|sd|st(d|andard)?\.? ?(dev(iation)?)?|[257][05]%)\.?:?",
    re.IGNORECASE,
)
_MOST_HEADING_ROWS = 4
_MOST_DETAIL_ROWS = 50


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
    """Return a block of records, less blank lines. Rows of empty cells are still among them."""
    block = pl.DataFrame({"line": lines, "text": texts}, {"line": pl.Int64, "text": pl.String})
    return block.filter(pl.col("text").str.contains(r"\S"))


def examine(block: pl.DataFrame, missing: Sequence[str]) -> list[Record]:
    """Return the records of a small block, with each cell classed as a value, a word or a blank."""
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


@dataclass(frozen=True)
class Layout:
    """Where a table's header and data start, and which of its columns hold numbers or dates."""

    headings: tuple[str, ...]  # One for each column, and empty where it has none.
    header_line: int | None
    first_line: int  # Of the data.
    value_columns: frozenset[int]

    def without_footer(self, records: Sequence[Record]) -> Sequence[Record]:
        """Return the last records of a file, less any notes, totals and statistics at their end."""
        while len(records) > 1:
            # One row called Max may be data. Beside another statistic, it is not.
            last = takewhile(lambda record: _STATISTIC.fullmatch(record.filled[0]), records[:0:-1])
            labels = [record.filled[0] for record in last]
            above = {record.filled[0] for record in records[: len(records) - len(labels)]}
            if len(set(labels) - above) == len(labels) > 1:
                records = records[: -len(labels)]
            elif self._is_footer(records[-1], records[:-1]):
                records = records[:-1]
            else:
                break
        return records

    def _is_footer(self, record: Record, above: Sequence[Record]) -> bool:
        """Return whether the last record is a note or a total, and unlike the records above it."""
        label = record.filled[0]
        column = record.cells.index(label)
        if column not in record.words or any(label in other.cells for other in above):
            return False
        if _SUMMARY.match(label) and column in self.value_columns:
            return True
        if _SUMMARY.fullmatch(label):
            return record.words == {column}
        if len(record.cells) < len(self.headings):
            return len(record.values) <= len(record.words) and (
                column in self.value_columns or not record.values or label.endswith(":")
            )
        if len(self.headings) == 1 or len(record.values) > len(self.value_columns) / 2:
            return False
        misplaced = record.words & self.value_columns
        is_prose = not record.values and len(misplaced) >= min(2, len(record.filled))
        overlong = len(record.cells) > len(self.headings) and record.extent > len(self.headings)
        return is_prose or overlong or (":" in label and len(record.filled) <= 2)


def find_layout(
    records: Sequence[Record], options: ReadOptions, source: str, *, is_spaced: bool
) -> Layout:
    """Return where the header and the data are, judging by the first records of a file."""
    body = _Body.of(records, is_spaced)
    if len(records) == 1 and not body.value_columns and options.header is not False:
        raise ValueError(f"{source} has a header but no rows. Check that it was saved in full.")
    start = body.first_row(records)
    if options.header is False:
        start = 0 if options.skip_rows is not None else start
        header = None
    elif options.skip_rows is not None and (options.header or start):
        header = body.aligned(records[0])
    else:
        header = body.best_header(records[:start])
        if header is None and (options.header or body.is_numbered_header(records[start:])):
            header = records[start]

    if header is None:
        return Layout(("",) * body.extent, None, records[start].line, body.value_columns)
    if len(header.cells) < body.extent or (records[-1] != header and header.extent > body.length):
        raise ValueError(
            f"{source} has {counted(header.extent, 'name')} on line {header.line}, above rows of "
            f"{counted(body.length, 'cell')}. Put quotes around cells that hold the delimiter, or "
            "settle the layout with --delimiter, --skip-rows or --no-header."
        )
    first_line = header.line + 1
    for record in records[:start]:
        if record.line >= first_line:
            if record.values and not record.is_comment:
                break
            if not (record.is_comment or record.words & body.value_columns or _is_units(record)):
                break
            first_line = record.line + 1
    headings = header.cells[: max(header.extent, body.extent)]
    return Layout(headings, header.line, first_line, body.value_columns)


@dataclass(frozen=True)
class _Body:
    """What the rows of data look like."""

    rows: Sequence[Record]
    length: int
    extent: int
    value_columns: frozenset[int]
    is_spaced: bool  # Blanks separate the cells.

    @classmethod
    def of(cls, records: Sequence[Record], is_spaced: bool) -> "_Body":
        plain = [record for record in records if not record.is_comment] or records
        valued = [record for record in plain if record.values] or plain
        # The commonest length by cells, so a few full rows outweigh many lines of `key, value`.
        length = mode(len(record.cells) for record in valued for _ in record.cells)
        rows = [record for record in valued if len(record.cells) == length]
        later = rows[len(rows) // 4 :]
        values = Counter(column for row in later for column in row.values)
        words = Counter(column for row in later for column in row.words)
        value_columns = frozenset(j for j, count in values.items() if count >= words[j])
        return cls(later, length, max(row.extent for row in rows), value_columns, is_spaced)

    def fits(self, record: Record) -> bool:
        return self.extent <= len(record.cells) and record.extent <= self.length

    def first_row(self, records: Sequence[Record]) -> int:
        """Return the index of the first record that is surely data."""
        if not self.value_columns:
            fitting = (i for i, r in enumerate(records) if self.fits(r) and not r.is_comment)
            return min(next(fitting, 0) + 1, len(records) - 1)
        start = self._after_details(records)
        sure = (i for i in range(start, len(records)) if self._is_surely_data(records[i]))
        first = next(sure, start)
        while first and self._is_sparse_data(records[first - 1]):
            first -= 1
        return first

    def best_header(self, above: Sequence[Record]) -> Record | None:
        """Return the record above the data that names the most columns, if there is one."""
        plain = [record for record in above if not record.is_comment][-_MOST_HEADING_ROWS:]
        named = [r for r in map(self.aligned, plain) if len(r.filled) > self.extent / 2]
        comments = [self.aligned(r) for r in above[-_MOST_HEADING_ROWS:] if r.is_comment]
        candidates = (
            [record for record in named if self.fits(record)]
            or [record for record in comments if len(record.cells) == self.length]
            # Names that touch the data and do not match it are worth an error; a title is not.
            or [r for r in named if r.line == above[-1].line and r.extent >= self.extent - 1 > 1]
        )
        return max(
            candidates,
            key=lambda r: (not _is_units(r), not r.values, len(set(r.filled)), r.line),
            default=None,
        )

    def aligned(self, header: Record) -> Record:
        """Return a header with each name over its column.

        NumPy writes '#' before the names, and R writes no name over its row labels.
        """
        cells = header.cells
        if header.is_comment and self.is_spaced:
            cells = tuple(filter(None, (cells[0].lstrip("#/"), *cells[1:])))
            between_commas = tuple(name.strip() for name in " ".join(cells).split(","))
            cells = between_commas if len(between_commas) == self.length else cells
        elif cells[0] == "#" and len(cells) > self.length:
            cells = cells[1:]
        elif header.is_comment and cells[0] != "#":
            cells = (cells[0].lstrip("# "), *cells[1:])
        elif 1 < len(cells) == self.extent - 1 and self._has_row_names():
            cells = ("", *cells)
        return replace(header, cells=cells)

    def is_numbered_header(self, records: Sequence[Record]) -> bool:
        """Return whether a first record full of numbers is a header, such as years or 0, 1, 2."""
        first = records[0]
        numbers = [first.cells[column] for column in sorted(first.values)]
        if first.words & self.value_columns and all(map(str.isdecimal, numbers)):
            return _counts_up(numbers) or len(numbers) > 3
        if len(numbers) < 2 or not _counts_up(numbers):
            return False
        below = (row.cells[column] for row in records[1:] for column in row.values)
        is_years = len(numbers) > 2 and 1800 < int(numbers[0]) < 2200
        is_positions = numbers[0] in ("0", "1") and not any(map(str.isdecimal, below))
        return is_years or (is_positions and len(records) > 1)

    def _after_details(self, records: Sequence[Record]) -> int:
        """Return the index of a header that follows lines of `key, value`, or else 0.

        Such lines can look like data.
        """
        for index, record in enumerate(records[:-1][:_MOST_DETAIL_ROWS]):
            names_all = self.value_columns <= record.words and len(record.filled) == self.extent
            if names_all and self._is_surely_data(records[index + 1]):
                return index
            if self._is_surely_data(record) and (len(record.filled) > 2 or 0 in record.values):
                break
            if names_all and index == 0 and self.extent == 2:
                break
        return 0

    def _is_surely_data(self, record: Record) -> bool:
        n_values = len(record.values & self.value_columns)
        return not record.is_comment and n_values > len(self.value_columns) / 2

    def _is_sparse_data(self, record: Record) -> bool:
        """Return whether a record with blanks or a stray word is still a row of the table."""
        if not self.fits(record) or record.is_comment:
            return False
        labels = record.words - self.value_columns
        if any(row.cells[j] == record.cells[j] for row in self.rows for j in labels):
            return bool(self.value_columns - record.words) or len(self.value_columns) == 1
        return bool(record.values) and not record.words

    def _has_row_names(self) -> bool:
        names = [row.cells[0] for row in self.rows]
        is_labels = 0 not in self.value_columns or all(map(str.isdecimal, names))
        is_distinct = len(set(names)) == len(names) > 1
        return is_distinct and is_labels and (0 not in self.value_columns or _counts_up(names))


def _is_units(record: Record) -> bool:
    return sum(bool(_UNIT.fullmatch(cell)) for cell in record.filled) > len(record.filled) / 2


def _counts_up(cells: Sequence[str]) -> bool:
    if not all(cell.isdecimal() and len(cell) < 19 for cell in cells):
        return False
    return all(after == before + 1 for before, after in pairwise(map(int, cells)))
