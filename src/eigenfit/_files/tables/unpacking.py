"""Taking a table out of a compressed file, up to a limit."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import IO

from eigenfit._data.tables.wording import counted
from eigenfit._files.tables.limits import MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO

ZIP = b"PK\x03\x04"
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


def packing_of(path: Path) -> str | None:
    """How a file is compressed, if it is. A workbook is a zip too, and is left to its reader."""
    with path.open("rb") as file:
        head = file.read(16)
    if not head.startswith(ZIP):
        return next((name for name, magic in _STREAMS.items() if re.match(magic, head)), None)
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except _DAMAGE:
        return None
    return None if any(name.startswith(_WORKBOOK_PARTS) for name in names) else "zip"


def unpack(path: Path, packing: str, copy: Path, source: str) -> Path:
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
