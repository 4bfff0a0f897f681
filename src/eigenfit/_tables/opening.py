"""Telling what a file is from its first bytes, unpacking it, and handing it to the right reader."""

import bz2
import gzip
import lzma
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase
from pathlib import Path
from tempfile import SpooledTemporaryFile, mkdtemp
from typing import IO

from eigenfit._atomic import removed_afterwards
from eigenfit._messages import counted
from eigenfit._tables import parquet
from eigenfit._tables.delimited import read_text
from eigenfit._tables.options import MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO, ReadOptions
from eigenfit._tables.table import Table
from eigenfit._tables.workbook import read_workbook

_ZIP = b"PK\x03\x04"
_STREAMS = {"gzip": rb"\x1f\x8b", "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P)", "xz": rb"\xfd7zXZ"}
_WORKBOOK_PARTS = ("xl/", "content.xml", "[Content_Types].xml")
_DAMAGE = (
    OSError,
    EOFError,
    RuntimeError,
    UnicodeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
)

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
        return parquet.read_parquet(path, source, options)
    if not path.is_file():
        path = _copy_of_pipe(path, temporary_path())
    if packing := _packing_of(path):
        path = _unpack(path, packing, temporary_path(), source)
        if _packing_of(path):
            raise ValueError(f"{source} is compressed twice. Unpack it yourself first.")

    head = _head(path)
    is_workbook = head.startswith((_ZIP, _XLS))
    if options.sheet is not None and not is_workbook:
        raise ValueError(f"{source} is not a workbook, so it has no sheets. Leave out --sheet.")
    if head.startswith(parquet.MAGIC) and not head.decode("latin-1")[:6].isprintable():
        return parquet.read_parquet(path, source, options)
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


def _packing_of(path: Path) -> str | None:
    """How a file is compressed, if it is. A workbook is a zip too, and is left to its reader."""
    head = _head(path)
    if not head.startswith(_ZIP):
        return next((name for name, magic in _STREAMS.items() if re.match(magic, head)), None)
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except _DAMAGE:
        return None
    return None if any(name.startswith(_WORKBOOK_PARTS) for name in names) else "zip"


def _unpack(path: Path, packing: str, copy: Path, source: str) -> Path:
    limit = max(MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO * path.stat().st_size)
    with copy.open("wb") as file:
        for chunk in _chunks(path, packing, source):
            file.write(chunk)
            if file.tell() > limit:
                raise ValueError(
                    f"{source} unpacks to more than the limit of {MAX_UNPACKED_RATIO} times its "
                    "size. If that is expected, unpack it yourself first."
                )
    return copy


def _chunks(path: Path, packing: str, source: str) -> Iterator[bytes]:
    try:
        with _opened(path, packing, source) as packed:
            while chunk := packed.read(1 << 20):
                yield chunk
    except _DAMAGE as error:
        raise ValueError(
            f"{source} is a damaged, locked or incomplete {packing} file. "
            "Copy it again, or unpack it yourself first."
        ) from error


@contextmanager
def _opened(path: Path, packing: str, source: str) -> Iterator[IO[bytes] | BufferedIOBase]:
    if packing != "zip":
        with {"gzip": gzip, "bzip2": bz2, "xz": lzma}[packing].open(path) as stream:
            yield stream
        return
    with zipfile.ZipFile(path) as archive:
        # Leave out folders, and the hidden files that macOS adds.
        files = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.[^./]", name)]
        if len(files) != 1:
            raise ValueError(
                f"{source} is a zip archive of {counted(len(files), 'file')}. "
                "Unpack it, and name the one that holds the table."
            )
        with archive.open(files[0]) as member:
            yield member
