"""Reading delimited text: its encoding, its delimiter and its quotes."""

import codecs
import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from statistics import mode
from typing import IO, TextIO

import polars as pl

from eigenfit._compute.progress import task
from eigenfit._files.tables.dates import is_date
from eigenfit._files.tables.grid import HEAD_RECORDS, read_grid
from eigenfit._files.tables.limits import MAX_COLUMNS, MAX_LINE_CHARACTERS, check_width
from eigenfit._files.tables.options import ReadOptions
from eigenfit._files.tables.records import SEPARATOR, block_of, examine
from eigenfit._files.tables.table import Table

_BLOCK_CHARACTERS = 1 << 22
# Rarest within cells first, which is how a tie is broken. A space stands for any run of blanks.
_DELIMITERS = ("\t", ";", "|", ",", " ")
# In aligned text whose cells hold single spaces, only wider gaps separate them.
_WIDE_GAP, _WIDE_GAPS = "  ", r"[ \t]{2,}|\t"
_MARKUP_OR_JSON = re.compile(r'\s*(<(\?xml|!doctype|html|table)|[\s\[]*\{\s*"[^"]*"\s*:)', re.I)
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


def read_text(path: Path, scratch: IO[bytes], source: str, options: ReadOptions) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    encodings = [options.encoding] if options.encoding else _likely_encodings(path)
    for encoding in encodings:
        notices = []
        if encoding != encodings[0]:
            notices.append(
                f"Read {source} as Windows-1252, since it is not UTF-8. "
                "If its letters look wrong, pass --encoding."
            )
        scratch.seek(0)
        try:
            with (
                path.open(encoding=encoding) as stream,
                task(f"Reading {source}", path.stat().st_size) as advance,
            ):
                lines = _Lines(stream, source, advance)
                lines.skip(options.skip_rows or 0)
                first = lines.block()
                _check_is_text(first, source)
                declared = _take_declared_delimiter(first)
                delimiter = options.separator or declared or _sniff(first, source, options.missing)
                blocks = _blocks(first, lines, delimiter)
                return read_grid(
                    blocks, scratch, source, options, delimiter=delimiter, notices=notices
                )
        except UnicodeError:
            continue
    raise ValueError(
        f"{source} is not text in {' or '.join(encodings)}. "
        "Name its encoding with --encoding, or save it again as CSV, xlsx or Parquet."
    )


def _likely_encodings(path: Path) -> list[str]:
    with path.open("rb") as file:
        head = file.read(4096)
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return [encoding]
    # In UTF-16, every other byte of a digit or a delimiter is zero.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if abs(even - odd) > len(head) / 4:
        return ["utf-16-be" if even > odd else "utf-16-le"]
    return ["utf-8", "cp1252"]


def _check_is_text(lines: Sequence[str], source: str) -> None:
    head = "\n".join(lines[:HEAD_RECORDS])[:4096]
    n_controls = len(re.findall(r"[\x01-\x08\x0e-\x19]", head))
    if n_controls > len(head) / 50 or _MARKUP_OR_JSON.match(head):
        raise ValueError(f"{source} does not hold a table. Save it as CSV, xlsx or Parquet.")


class _Lines:
    """The lines of a stream, numbered, with none longer than the limit."""

    def __init__(self, stream: TextIO, source: str, advance: Callable[[float], None]) -> None:
        self._stream, self._advance = stream, advance
        self.source = source
        self.n_read = 0

    def __iter__(self) -> Iterator[str]:
        while lines := self._read(0):
            yield lines[0]

    def skip(self, n_lines: int) -> None:
        for _ in islice(self, n_lines):
            pass

    def block(self) -> list[str]:
        return self._read(_BLOCK_CHARACTERS)

    def _read(self, n_characters: int) -> list[str]:
        """At least this many characters, up to the end of a line."""
        text = self._stream.read(n_characters) + self._stream.readline(MAX_LINE_CHARACTERS + 1)
        if not text:
            return []
        self._advance(len(text))
        text = text.removesuffix("\n")
        if len(text) - text.rfind("\n") - 1 > MAX_LINE_CHARACTERS:
            line = self.n_read + text.count("\n") + 1
            raise ValueError(
                f"Line {line} of {self.source} is over the limit of {MAX_LINE_CHARACTERS:,} "
                "characters. Check that the file is a table, with one row on each line."
            )
        # Padding, byte-order marks and DOS's end-of-file mark are no part of any cell.
        lines = text.replace("\0", "").replace("\ufeff", "").removesuffix("\x1a").split("\n")
        self.n_read += len(lines)
        return lines


def _take_declared_delimiter(lines: list[str]) -> str | None:
    """Obey and blank out a first line such as `sep=;`, which is written for Excel."""
    declared = re.fullmatch(r'"?sep=([^"])"?\W*', lines[0], re.IGNORECASE) if lines else None
    if declared is None:
        return None
    lines[0] = ""
    return declared[1]


def _sniff(lines: Sequence[str], source: str, missing: Sequence[str]) -> str:
    """The delimiter that makes the most convincing table of the first lines."""
    head = list(islice((line for line in lines if line.strip(" \t,;|")), HEAD_RECORDS))
    head = [line for line in head if not line.startswith("#")] or head
    merits = {
        mark: _merit(head, mark, source, missing)
        for mark in _DELIMITERS
        if any(mark in line for line in head)
    }
    # The spaces in a lone column of dates separate nothing.
    if any(merits.values()) and not is_date(pl.Series(head[1:] or head)).all():
        best = max(merits, key=merits.__getitem__)
        return _WIDE_GAP if best == " " and _needs_wide_gaps(head) else best
    return next((mark for mark in ",\t|" if mark not in merits), ",")


def _needs_wide_gaps(head: Sequence[str]) -> bool:
    def lengths(delimiter: str) -> set[int]:
        return {len(next(_reader([line], delimiter), [])) for line in head}

    wide = lengths(_WIDE_GAP)
    return len(wide) == 1 and wide != {1} and len(lengths(" ")) > 1


def _merit(
    head: Sequence[str], delimiter: str, source: str, missing: Sequence[str]
) -> tuple[bool, ...]:
    """Signs that the delimiter is right, the weightiest first. Empty if it separates nothing."""
    rows = [next(_reader([line], delimiter), []) for line in head]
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


def _blocks(first: list[str], lines: _Lines, delimiter: str) -> Iterator[pl.DataFrame]:
    for block in chain([first], iter(lines.block, [])):
        start = lines.n_read - len(block) + 1
        text = pl.Series(block, dtype=pl.String)
        if text.str.contains('"', literal=True).any():
            yield _quoted_block(block, start, lines, delimiter)
            continue
        if delimiter in (" ", _WIDE_GAP):
            gaps = r"[ \t]+" if delimiter == " " else _WIDE_GAPS
            text = text.str.strip_chars().str.replace_all(gaps, SEPARATOR)
        else:
            text = text.str.replace_all(delimiter, SEPARATOR, literal=True)
        yield block_of(range(start, start + len(block)), text)


def _quoted_block(block: list[str], start: int, rest: _Lines, delimiter: str) -> pl.DataFrame:
    """Split lines that have quotes, reading on into `rest` if the last cell runs past them."""
    record: list[str] = []

    def feed() -> Iterator[str]:
        for line in chain(block, rest):
            record.append(line)
            yield line

    reader = _reader(feed(), delimiter)
    numbers, texts, number = [], [], start
    try:
        while number < start + len(block):
            texts.append(SEPARATOR.join(next(reader)))
            if len(record) > 1:
                # A stray quote swallows the lines after it, and only strict rules notice.
                next(_reader(record, delimiter, strict=True))
            numbers.append(number)
            number += len(record)
            record.clear()
    except csv.Error:
        raise ValueError(
            f"Line {number} of {rest.source} opens a quote that is not closed. Close or remove it."
        ) from None
    return block_of(numbers, texts)


def _reader(
    lines: Iterator[str] | Sequence[str], delimiter: str, *, strict: bool = False
) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    elif delimiter == _WIDE_GAP:
        lines, delimiter = (re.sub(_WIDE_GAPS, "\t", line.strip()) for line in lines), "\t"
    ended = (line + "\n" for line in lines)
    return csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=strict)
