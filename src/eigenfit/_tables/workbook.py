"""Reading one sheet of a workbook.

The library allocates the whole rectangle up to a sheet's farthest cell, and trusts the sizes in a
damaged file. Either can end the process, so it runs in one of its own, whose memory is watched.
"""

import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import polars as pl
import psutil

from eigenfit._tables.grid import read_grid
from eigenfit._tables.layout import SEPARATOR, block_of
from eigenfit._tables.options import MAX_WORKBOOK_MEMORY, ReadOptions
from eigenfit._tables.table import Table, batch_rows

_WATCH_SECONDS = 0.02


def read_workbook(path: Path, scratch: IO[bytes], source: str, options: ReadOptions) -> Table:
    sheet = [] if options.sheet is None else [options.sheet]
    command = [sys.executable, "-P", "-m", f"{__package__}.sheets", str(path), source, *sheet]
    limit = min(MAX_WORKBOOK_MEMORY, int(0.8 * psutil.virtual_memory().available))
    with TemporaryFile() as output:
        if not _succeeds(command, output, limit):
            raise ValueError(
                f"{source} is a damaged workbook, a locked one, or one that needs more than the "
                f"limit of {limit / 2**30:.2g} GiB of memory, as a stray cell far from the table "
                "does. Clear such cells, or save the table again as CSV."
            )
        output.seek(0)
        result = pickle.load(output)
    if isinstance(result, ValueError):
        raise result
    cells, notices = result
    blocks = _blocks(cells, options.skip_rows or 0)
    return read_grid(blocks, scratch, source, options, delimiter=None, notices=notices)


def _succeeds(command: list[str], output: IO[bytes], memory: int) -> bool:
    child = psutil.Popen(
        command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.DEVNULL
    )
    try:
        # On Windows, a virtual environment's Python is only a launcher for the real one.
        while sum(p.memory_info().rss for p in (child, *child.children())) <= memory:
            with suppress(psutil.TimeoutExpired):
                return bool(child.wait(_WATCH_SECONDS) == 0)
        return False
    except psutil.NoSuchProcess:
        return bool(child.wait() == 0)
    finally:
        if child.poll() is None:
            child.kill()
            child.wait()


def _blocks(cells: pl.DataFrame, skip_rows: int) -> Iterator[pl.DataFrame]:
    step = batch_rows(cells.width)
    for start in range(skip_rows, cells.height, step):
        texts = cells.slice(start, step).select(pl.concat_str(pl.all(), separator=SEPARATOR))
        yield block_of(range(start + 1, start + 1 + texts.height), texts.to_series())
