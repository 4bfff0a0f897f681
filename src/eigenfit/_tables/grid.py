"""From the records of a text file or a sheet to a table, in one pass that checks every row."""

import io
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import IO, Literal

import numpy as np
import polars as pl

from eigenfit._messages import counted, quoted
from eigenfit._tables.layout import SEPARATOR, Layout, examine, find_layout
from eigenfit._tables.options import ReadOptions
from eigenfit._tables.table import Batch, Table, check_width, column_names
from eigenfit._tables.totals import EDGE_ROWS, MOST_SUMMED_COLUMNS, TOTAL_LABEL, lines_of_totals

HEAD_RECORDS = 1000
_TAIL_RECORDS = 30
_LINE = ""  # No column has this name.
_IS_EMPTY = ~pl.col("text").str.contains(r"[^\s\x00]")
_N_CELLS = pl.col("text").str.count_matches(SEPARATOR, literal=True) + 1


def read_grid(
    blocks: Iterator[pl.DataFrame],
    scratch: IO[bytes],
    source: str,
    options: ReadOptions,
    *,
    delimiter: str | None,
    notices: Sequence[str],
) -> Table:
    """Gather blocks of records into a table, whose cells are kept in `scratch`."""
    first = next((block for block in blocks if block.remove(_IS_EMPTY).height), None)
    if first is None:
        remedy = "Lower --skip-rows." if options.skip_rows else "Check that it was saved in full."
        raise ValueError(f"{source} is empty. {remedy}")
    head = first.remove(_IS_EMPTY).head(HEAD_RECORDS)
    check_width(head.select(_N_CELLS.max()).item(), source)
    is_spaced = delimiter is not None and not delimiter.strip(" ")
    layout = find_layout(examine(head, options.missing), options, source, is_spaced=is_spaced)
    names = column_names(layout.headings, source)
    rows = _Rows(layout, source, "row" if delimiter is None else "line", options.missing)

    store = _Store(scratch, rows.unit)
    # Unnamed columns count only if something is in them, or if they hold others in position.
    unused = {name for name, heading in zip(names, layout.headings, strict=True) if not heading}
    labelled: list[int] = []
    for block in rows.among(chain([first], blocks)):
        cells = rows.split(block, names)
        unused = {name for name in unused if not cells[name].str.contains(r"\S").any()}
        labelled += block.filter(pl.col("text").str.contains(TOTAL_LABEL))["line"].to_list()
        store.append(cells)
    summed = [names[j] for j in sorted(layout.value_columns) if j < len(names)]
    summed = summed[-MOST_SUMMED_COLUMNS:]
    edges = pl.DataFrame([store.edges[name] for name in summed] if store.n_rows else [])
    store.drop(lines_of_totals(partial(store.read, summed), store.n_rows, edges, labelled))
    rows.note(store.dropped, "of totals")
    has_header = layout.header_line is not None
    return Table(
        name=source,
        columns=tuple(name for name in names if not (has_header and name in unused)),
        n_rows=store.n_rows,
        read=store.read,
        options=options,
        notices=(*notices, *rows.notices()),
        has_header=has_header,
        delimiter=delimiter,
    )


class _Rows:
    """Picks the rows of data out of the records, and remembers what it left."""

    def __init__(
        self, layout: Layout, source: str, unit: Literal["line", "row"], missing: Sequence[str]
    ) -> None:
        self.layout, self.source, self.unit, self.missing = layout, source, unit, missing
        self._skipped: dict[str, tuple[int, int]] = {}

    def among(self, blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        line, text = pl.col("line"), pl.col("text")
        header_line, first_line = self.layout.header_line, self.layout.first_line
        is_comment = text.str.contains(r"^\s*#[ #\x00]") | (
            text.str.contains(r"^\s*(#|%|>\D|>$)") & _N_CELLS.ne(len(self.layout.headings))
        )
        header: list[str] = []
        held: list[pl.DataFrame] = []
        for block in blocks:
            # Empty rows within the table are counted, since they get no row of predictions.
            last_line = block.remove(_IS_EMPTY)["line"].max() or 0
            within = line.is_between(first_line, pl.lit(last_line))
            block = self._skip(block, _IS_EMPTY & within, "of empty cells").remove(_IS_EMPTY)
            header = header or block.filter(line.eq_missing(header_line))["text"].to_list()
            block = block.filter(line.ne_missing(header_line))
            block = self._skip(block, line < (header_line or first_line), "above the table")
            block = self._skip(block, line < first_line, "of units or notes under the header")
            block = self._skip(block, is_comment, "of comments")
            if header and self.layout.value_columns:
                block = self._skip(block, text == header[0], "repeating the header")
            # Footers can be told only at the end, so the last few records wait.
            block = pl.concat([*held, block])
            held = [block.tail(_TAIL_RECORDS)]
            if block.height > _TAIL_RECORDS:
                yield block.head(-_TAIL_RECORDS)
        if tail := self.layout.without_footer(examine(held[0], self.missing)):
            yield self._skip(held[0], line > tail[-1].line, "of totals or notes under the table")

    def split(self, block: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
        """Return one column for each name, once every record is known to have that many cells."""
        parts = block["text"].str.splitn(SEPARATOR, len(names) + 1).struct.unnest()
        last, surplus = parts.to_series(len(names) - 1), parts.to_series(len(names))
        ragged = block.filter(last.is_null() | surplus.str.contains(r"[^\s\x00]"))
        if ragged.height:
            line, text = ragged.row(0)
            cells = text.split(SEPARATOR)
            raise ValueError(
                f"{self.source} has {counted(len(cells), 'cell')} on {self.unit} {line}, which "
                f"starts {quoted(cells[0])}, but the table has {counted(len(names), 'column')}. "
                f"Mend or remove that {self.unit}, or settle the layout with --delimiter or "
                "--skip-rows."
            )
        parts = parts.drop(surplus.name)
        parts.columns = list(names)
        return parts.with_columns(block["line"].alias(_LINE))

    def notices(self) -> Iterator[str]:
        for reason, (count, line) in self._skipped.items():
            where = "from" if count > 1 else "at"
            yield f"Skipped {counted(count, self.unit)} {reason}, {where} {self.unit} {line}."
        if self.layout.header_line is None:
            yield (
                "Found no header, so the columns are named by number. "
                "If the first row does hold names, pass --header."
            )

    def _skip(self, block: pl.DataFrame, unwanted: pl.Expr, reason: str) -> pl.DataFrame:
        lines = block.filter(unwanted)["line"]
        self.note(lines, reason)
        return block.filter(~unwanted) if len(lines) else block

    def note(self, lines: Sequence[int] | pl.Series, reason: str) -> None:
        """Remember that these lines were skipped."""
        if len(lines):
            count, first = self._skipped.get(reason, (0, lines[0]))
            self._skipped[reason] = count + len(lines), first


class _Store:
    """Keeps blocks of rows, compressed, one after another in a temporary file."""

    def __init__(self, file: IO[bytes], unit: Literal["line", "row"]) -> None:
        self._file, self._unit = file, unit
        self._spans: list[tuple[int, int]] = []
        self.n_rows = 0
        self.edges = pl.DataFrame()  # the first and the last few rows
        self.dropped: list[int] = []  # the lines that are no longer read

    def append(self, frame: pl.DataFrame) -> None:
        packed = io.BytesIO()
        frame.write_ipc(packed, compression="lz4")
        self._spans.append((self._file.tell(), self._file.write(packed.getbuffer())))
        self.n_rows += frame.height
        edges = pl.concat([self.edges, frame]) if self.edges.width else frame
        self.edges = pl.concat([edges[:EDGE_ROWS], edges[EDGE_ROWS:].tail(EDGE_ROWS)])

    def drop(self, lines: list[int]) -> None:
        self.dropped += lines
        self.n_rows -= len(lines)

    def read(self, columns: Sequence[str]) -> Iterator[Batch]:
        for start, size in self._spans:
            self._file.seek(start)
            frame = pl.read_ipc(self._file.read(size))
            cells = pl.DataFrame([frame[name] for name in columns])
            batch = Batch(cells, frame[_LINE].to_numpy(), self._unit)
            if len(batch := batch.where(~np.isin(batch.lines, self.dropped))):
                yield batch
