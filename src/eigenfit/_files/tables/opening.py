"""Telling what a file is from its first bytes, and handing it to the right reader."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile, mkdtemp

from eigenfit._data.tables.table import Table
from eigenfit._files.tables import parquet
from eigenfit._files.tables.options import ReadOptions
from eigenfit._files.tables.text import read_text
from eigenfit._files.tables.unpacking import ZIP, packing_of, unpack
from eigenfit._files.tables.workbook import read_workbook
from eigenfit._files.temporary import removed_afterwards

_XLS = b"\xd0\xcf\x11\xe0"
_NETCDF = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
_UNREAD_FORMATS = {
    b"\x28\xb5\x2f\xfd": "a Zstandard archive",
    b"%PDF": "a PDF document",
    b"\x93NUMPY": "a NumPy array",
    b"ARROW1": "an Arrow file",
    b"SQLite format": "an SQLite database",
}
_CELLS_IN_MEMORY_BYTES = 1 << 25


@contextmanager
def open_table(path: str | os.PathLike[str], options: ReadOptions | None = None) -> Iterator[Table]:
    """Open delimited text, a workbook or Parquet, compressed or not."""
    source = os.fspath(path)
    with ExitStack() as cleanup:
        try:
            table = _open(Path(path), source, options or ReadOptions(), cleanup)
        except OSError as error:
            name = error.filename or source  # which may be one part of a folder
            if isinstance(error, FileNotFoundError):
                raise ValueError(f"{name} does not exist. Check its name and folder.") from None
            raise ValueError(f"Cannot read {name}: {error.strerror or error}.") from error
        yield table


def _open(path: Path, source: str, options: ReadOptions, cleanup: ExitStack) -> Table:
    def temporary_path() -> Path:
        return (
            cleanup.enter_context(removed_afterwards(Path(mkdtemp(prefix="eigenfit-")))) / "table"
        )

    if path.is_dir():
        return parquet.read_parquet(path, source, options.notation)
    if not path.is_file():
        path = _copy_of_pipe(path, temporary_path())
    if packing := packing_of(path):
        path = unpack(path, packing, temporary_path(), source)
        if packing_of(path):
            raise ValueError(f"{source} is compressed twice. Unpack it yourself first.")

    head = _head(path)
    is_workbook = head.startswith((ZIP, _XLS))
    if options.sheet is not None and not is_workbook:
        raise ValueError(f"{source} is not a workbook, so it has no sheets. Leave out --sheet.")
    if head.startswith(parquet.MAGIC) and not head.decode("latin-1")[:6].isprintable():
        return parquet.read_parquet(path, source, options.notation)
    if head.startswith(_NETCDF):
        raise ValueError(
            f"{source} is a netCDF or HDF5 file, which holds arrays and not a table. Save it as "
            "CSV or Parquet with a row for each site, as xarray's to_dataframe() does."
        )
    for magic, description in _UNREAD_FORMATS.items():
        if head.startswith(magic):
            raise ValueError(f"{source} is {description}. Save the table as CSV, xlsx or Parquet.")
    scratch = cleanup.enter_context(SpooledTemporaryFile(_CELLS_IN_MEMORY_BYTES))  # noqa: SIM115
    read = read_workbook if is_workbook else read_text
    return read(path, scratch, source, options)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)


def _copy_of_pipe(path: Path, copy: Path) -> Path:
    with path.open("rb") as pipe, copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return copy
