"""Telling what separates the cells of a text file, and splitting lines by it."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import mode

import polars as pl

from eigenfit._data.tables.dates import is_date
from eigenfit._data.tables.names import MAX_COLUMNS, check_width
from eigenfit._files.tables.grid import HEAD_RECORDS
from eigenfit._files.tables.records import SEPARATOR, block_of, examine

# Rarest within cells first, which is how a tie is broken. A space stands for any run of blanks.
_DELIMITERS = ("\t", ";", "|", ",", " ")
# In aligned text whose cells hold single spaces, only wider gaps separate them.
WIDE_GAP, WIDE_GAPS = "  ", r"[ \t]{2,}|\t"


def find_delimiter(lines: Sequence[str], source: str, missing: Sequence[str]) -> str:
    """The delimiter that makes the most convincing table of the first lines."""
    head = list(islice((line for line in lines if line.strip(" \t,;|")), HEAD_RECORDS))
    head = [line for line in head if not re.match(r"#|%|>\s|>$", line)] or head
    merits = {
        mark: _merit(head, mark, source, missing)
        for mark in _DELIMITERS
        if any(mark in line for line in head)
    }
    # The spaces in a lone column of dates separate nothing.
    if any(merits.values()) and not is_date(pl.Series(head[1:] or head)).all():
        best = max(merits, key=merits.__getitem__)
        return WIDE_GAP if best == " " and _needs_wide_gaps(head) else best
    return next((mark for mark in ",\t|" if mark not in merits), ",")


def _needs_wide_gaps(head: Sequence[str]) -> bool:
    def lengths(delimiter: str) -> set[int]:
        return {len(next(split_lines([line], delimiter), [])) for line in head}

    wide = lengths(WIDE_GAP)
    return len(wide) == 1 and wide != {1} and len(lengths(" ")) > 1


def _merit(
    head: Sequence[str], delimiter: str, source: str, missing: Sequence[str]
) -> tuple[bool, ...]:
    """Signs that the delimiter is right, the weightiest first. Empty if it separates nothing."""
    rows = [next(split_lines([line], delimiter), []) for line in head]
    length = mode(len(row) for row in rows[len(rows) // 2 :])
    if length < 2:
        return ()
    if length > MAX_COLUMNS and delimiter != " ":
        check_width(length, source)
    fitting = [i for i, row in enumerate(rows) if len(row) == length]
    shown = fitting[:1] + fitting[1:][-20:]
    records = examine(block_of(shown, [SEPARATOR.join(rows[i]) for i in shown]), missing)
    if not records:
        return ()
    body = records[1:] or records
    is_regular = len(fitting) > 0.6 * (len(rows) - fitting[0])
    has_values = sum(bool(record.values) for record in body) > len(body) / 2
    splits_gaps = not all(any("  " in cell for cell in record.cells) for record in body)
    has_header = len(records[0].words) > len(body[-1].words)
    has_only_values = not any(record.words for record in body)
    return is_regular, has_values, splits_gaps, has_header, has_only_values, fitting[0] == 0


def split_lines(
    lines: Iterator[str] | Sequence[str], delimiter: str, *, strict: bool = False
) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    elif delimiter == WIDE_GAP:
        lines, delimiter = (re.sub(WIDE_GAPS, "\t", line.strip()) for line in lines), "\t"
    ended = (line + "\n" for line in lines)
    return csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=strict)
