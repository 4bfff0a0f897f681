"""Reading delimited text: from its bytes, by way of what separates its cells, to records."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from statistics import mode
from typing import IO, TextIO

import chardet
import polars as pl

from eigenfit._backend.progress import task
from eigenfit._tables.dates import is_date
from eigenfit._tables.grid import HEAD_RECORDS, read_grid
from eigenfit._tables.layout import SEPARATOR, block_of, examine
from eigenfit._tables.options import MAX_LINE_CHARACTERS, ReadOptions
from eigenfit._tables.table import MAX_COLUMNS, Table, check_width

# Rarest within cells first, which is how a tie is broken. A space stands for any run of blanks.
_DELIMITERS = ("\t", ";", "|", ",", " ")
# In aligned text whose cells hold single spaces, only wider gaps separate them.
_WIDE_GAP, _WIDE_GAPS = "  ", r"[ \t]{2,}|\t"

_TITLE_RECORDS = 4  # A title with the table's own width may stand above the header.
_BLOCK_CHARACTERS = 1 << 22
_MARKUP_OR_JSON = re.compile(r'\s*(<(\?xml|!doctype|html|table)|[\s\[]*\{\s*"[^"]*"\s*:)', re.I)
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_DETECTED_BYTES = 1 << 25


def read_text(path: Path, scratch: IO[bytes], source: str, options: ReadOptions) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    encoding, notices = options.encoding or _encoding_of(path), []
    if encoding == "cp1252" and not options.encoding:
        notices.append(
            f"Read {source} as Windows-1252, since it does not look like UTF-8. "
            "If its letters look wrong, pass --encoding."
        )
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
            delimiter = (
                options.separator or declared or _find_delimiter(first, source, options.missing)
            )
            blocks = _blocks(first, lines, delimiter)
            return read_grid(blocks, scratch, source, options, delimiter=delimiter, notices=notices)
    except UnicodeError:
        raise ValueError(
            f"{source} is not text in {encoding}. "
            "Name its encoding with --encoding, or save it again as CSV, xlsx or Parquet."
        ) from None


def _encoding_of(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(_DETECTED_BYTES)
    found = chardet.detect(
        head, max_bytes=_DETECTED_BYTES, include_encodings=_ENCODINGS, compat_names=False
    )
    return "utf-8" if found["encoding"] == "ascii" else found["encoding"] or "cp1252"


def _check_is_text(lines: Sequence[str], source: str) -> None:
    head = "\n".join(lines[:HEAD_RECORDS])[:4096]
    n_controls = len(re.findall(r"[\x01-\x08\x0e-\x19]", head))
    if n_controls > len(head) / 50 or _MARKUP_OR_JSON.match(head):
        raise ValueError(f"{source} does not hold a table. Save it as CSV, xlsx or Parquet.")


def _find_delimiter(lines: Sequence[str], source: str, missing: Sequence[str]) -> str:
    """Return the delimiter that makes the most convincing table of the first lines.

    The sniffers of csv and CleverCSV do not know which cells are numbers or dates, and so split a
    decimal comma, or take a title's spaces for the delimiter.
    """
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
        return _WIDE_GAP if best == " " and _needs_wide_gaps(head) else best
    return next((mark for mark in ",\t|" if mark not in merits), ",")


def _needs_wide_gaps(head: Sequence[str]) -> bool:
    def lengths(delimiter: str) -> set[int]:
        return {len(next(_split_lines([line], delimiter), [])) for line in head}

    wide = lengths(_WIDE_GAP)
    return len(wide) == 1 and wide != {1} and len(lengths(" ")) > 1


def _merit(
    head: Sequence[str], delimiter: str, source: str, missing: Sequence[str]
) -> tuple[bool, ...]:
    """Return the signs that a delimiter is right, strongest first, or none if it splits nothing."""
    rows = [next(_split_lines([line], delimiter), []) for line in head]
    length = mode(len(row) for row in rows[len(rows) // 2 :])
    if length < 2:
        return ()
    if length > MAX_COLUMNS and delimiter != " ":
        check_width(length, source)
    fitting = [i for i, row in enumerate(rows) if len(row) == length]
    shown = fitting[:_TITLE_RECORDS] + fitting[_TITLE_RECORDS:][-20:]
    records = examine(block_of(shown, [SEPARATOR.join(rows[i]) for i in shown]), missing)
    if not records:
        return ()
    body = records[1:][-20:] or records
    is_regular = len(fitting) > 0.6 * (len(rows) - fitting[0])
    has_values = sum(bool(record.values) for record in body) > len(body) / 2
    splits_gaps = not all(any("  " in record.cells[j] for j in record.words) for record in body)
    has_header = any(len(r.words) > len(body[-1].words) for r in records[:_TITLE_RECORDS])
    has_only_values = not any(record.words for record in body)
    return is_regular, has_values, splits_gaps, has_header, has_only_values, fitting[0] == 0


def _split_lines(
    lines: Iterator[str] | Sequence[str], delimiter: str, *, strict: bool = False
) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    elif delimiter == _WIDE_GAP:
        lines, delimiter = (re.sub(_WIDE_GAPS, "\t", line.strip()) for line in lines), "\t"
    ended = (line + "\n" for line in lines)
    return csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=strict)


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
        """Return whole lines that hold at least this many characters, or all that are left."""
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
    """Return the delimiter that a first line such as `sep=;` gives Excel, and erase that line."""
    declared = re.fullmatch(r'"?sep=([^"])"?\W*', lines[0], re.IGNORECASE) if lines else None
    if declared is None:
        return None
    lines[0] = ""
    return declared[1]


def _blocks(first: list[str], lines: _Lines, delimiter: str) -> Iterator[pl.DataFrame]:
    for block in chain([first], iter(lines.block, [])):
        start = lines.n_read - len(block) + 1
        text = pl.Series(block, dtype=pl.String)
        if delimiter in (" ", _WIDE_GAP):
            # Here no cell can be just % or >, which start MATLAB's comments and GMT's segments.
            text = text.str.replace(r"^\s*%+", "# ").str.replace(r"^\s*>(\s.*)?$", "# #")
        if text.str.contains('"', literal=True).any():
            yield _quoted_block(text.to_list(), start, lines, delimiter)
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

    reader = _split_lines(feed(), delimiter)
    numbers, texts, number = [], [], start
    try:
        while number < start + len(block):
            texts.append(SEPARATOR.join(next(reader)))
            if len(record) > 1:
                # A stray quote swallows the lines after it, and only strict rules notice.
                next(_split_lines(record, delimiter, strict=True))
            numbers.append(number)
            number += len(record)
            record.clear()
    except csv.Error:
        raise ValueError(
            f"Line {number} of {rest.source} opens a quote that is not closed. Close or remove it."
        ) from None
    return block_of(numbers, texts)
