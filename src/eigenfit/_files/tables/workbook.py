"""Reading one sheet of a workbook."""

import re
import subprocess
import sys
import zipfile
import zlib
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import IO, Literal

import fastexcel
import polars as pl

from eigenfit._files.tables.grid import read_grid
from eigenfit._files.tables.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES, batch_rows
from eigenfit._files.tables.names import find_name
from eigenfit._files.tables.options import ReadOptions
from eigenfit._files.tables.records import SEPARATOR, block_of
from eigenfit._files.tables.table import Table
from eigenfit._files.tables.wording import listed, quoted

XLS = b"\xd0\xcf\x11\xe0"
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?r="([A-Z]{1,3})([0-9]{1,10})"[^<>/]*>')
_DAMAGE = (
    fastexcel.FastExcelError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    subprocess.CalledProcessError,
)


def read_workbook(path: Path, scratch: IO[bytes], source: str, options: ReadOptions) -> Table:
    try:
        with path.open("rb") as file:
            is_xls = file.read(len(XLS)) == XLS
        if is_xls:
            _try_in_a_child(path)
        else:
            _check_size(path, source)
        # Given a path, the reader would go by its suffix.
        workbook = fastexcel.read_excel(path.read_bytes())
        name = _choose_sheet(workbook, source, options.sheet)
        cells = _cells(workbook, name)
    except _DAMAGE as error:
        raise ValueError(
            f"{source} is a damaged workbook, a locked one, or an archive of something else. "
            "Unpack it, or save it again as xlsx or CSV."
        ) from error
    notices = [f"Read the sheet {quoted(name)}."] if len(workbook.sheet_names) > 1 else []
    blocks = _blocks(cells, options.skip_rows or 0)
    return read_grid(blocks, scratch, source, options, delimiter=None, notices=notices)


def _try_in_a_child(path: Path) -> None:
    """The reader trusts the sizes in an xls file, and a damaged one can abort the process."""
    code = "import sys, fastexcel; fastexcel.read_excel(sys.stdin.buffer.read())"
    with path.open("rb") as file:
        subprocess.run(
            [sys.executable, "-P", "-c", code], stdin=file, capture_output=True, check=True
        )


def _check_size(path: Path, source: str) -> None:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise ValueError(
                f"{source} unpacks to more than the limit of {MAX_WORKBOOK_BYTES >> 20:,} MiB. "
                "Save the table as CSV or Parquet."
            )
        for name in archive.namelist():
            with archive.open(name) as member:
                if _spans_too_many_cells(member):
                    raise ValueError(
                        f"A sheet of {source} spans more than the limit of {MAX_SHEET_CELLS:,} "
                        "cells. Clear any stray cells far from the table, or save it as CSV."
                    )


def _spans_too_many_cells(xml: IO[bytes]) -> bool:
    """The reader allocates the whole rectangle up to the farthest cell, however empty."""
    height = width = 0
    chunk = b""
    while more := xml.read(1 << 22):
        chunk = chunk[-200:] + more
        if references := _FILLED_CELL.findall(chunk):
            columns, rows = map(set, zip(*references, strict=True))
            height = max(height, *map(int, rows))
            width = max(width, *map(_column_number, columns))
        if height * width > MAX_SHEET_CELLS:
            return True
    return False


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)


def _choose_sheet(workbook: fastexcel.ExcelReader, source: str, wanted: str | None) -> str:
    """The sheet asked for, or else the one with by far the most numbers."""
    names = workbook.sheet_names
    if wanted is not None:
        by_position = {str(position): name for position, name in enumerate(names, start=1)}
        if wanted in by_position and wanted not in names:
            return by_position[wanted]
        return find_name(wanted, names, source, "sheet")
    if len(names) == 1:
        return names[0]

    sizes: dict[str, float] = {}
    for name in names:
        try:
            sheet = workbook.load_sheet(name, header_row=None, dtypes="float")
        except fastexcel.CalamineError:  # A chart has no cells to load.
            continue
        if sheet.visible == "visible" and sheet.width:
            n_numbers = sum(column.count() for column in sheet.to_polars())
            sizes[name] = n_numbers + sheet.height / 1000
    if not sizes:
        raise ValueError(f"Every sheet of {source} is empty. Check that it was saved in full.")
    rivals = [name for name, size in sizes.items() if 5 * size >= max(sizes.values())]
    if len(rivals) > 1:
        raise ValueError(
            f"{source} has tables on the sheets {listed(rivals)}. Choose one with --sheet."
        )
    return rivals[0]


def _cells(workbook: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    """Every cell as text, from the first row of the sheet."""

    def load(dtype: Literal["string", "float", "boolean"]) -> pl.DataFrame:
        sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)
        return sheet.to_polars()

    texts = load("string")
    columns = []
    for text, exact in zip(texts, load("float"), strict=True):
        # As text, numbers come rounded to nine decimal places.
        rounded = (text.cast(pl.Float64, strict=False) != exact).fill_null(False)
        text = exact.cast(pl.String).zip_with(rounded, text).fill_null("")
        columns.append(text.str.replace(r"^([0-9-]{10}) 00:00:00$", "${1}"))
    if any(text.str.contains("[0-9],[0-9]").any() for text in texts):
        # Beside text such as 1,5, a true 1.234 could pass for thousands, where 1.2340 cannot.
        # Only true numbers can be read as booleans.
        columns = [
            text.zip_with(truth.is_null(), text.str.replace(r"^(-?[0-9]+\.[0-9]{3})$", "${1}0"))
            for text, truth in zip(columns, load("boolean"), strict=True)
        ]
    return pl.DataFrame(columns)


def _blocks(cells: pl.DataFrame, skip_rows: int) -> Iterator[pl.DataFrame]:
    step = batch_rows(cells.width)
    for start in range(skip_rows, cells.height, step):
        texts = cells.slice(start, step).select(pl.concat_str(pl.all(), separator=SEPARATOR))
        yield block_of(range(start + 1, start + 1 + texts.height), texts.to_series())
