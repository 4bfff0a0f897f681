"""The arrays of a model file: entries of the zip in NumPy's format, each stored once."""

import hashlib
import io
import math
import zipfile
from typing import Any, Literal

import numpy as np

from eigenfit._types import Array

# A few bytes of zip can unpack to gigabytes. So only this much of a file is ever compressed, and a
# file that would grow by more is refused unread.
COMPRESSED_BYTES = 2**28


def add_entry(archive: zipfile.ZipFile, name: str, data: bytes) -> None:
    written = sum(entry.file_size for entry in archive.infolist() if entry.compress_type)
    is_allowed = written + len(data) <= COMPRESSED_BYTES
    # A bare ZipInfo has a fixed date, so that equal models give equal files.
    entry = zipfile.ZipInfo(name)
    archive.writestr(entry, data, zipfile.ZIP_DEFLATED if is_allowed else zipfile.ZIP_STORED)


class ArrayWriter:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self._names: dict[bytes, str] = {}  # by a hash of the contents

    def __call__(self, array: Array) -> dict[str, str]:
        """Store an array, unless an equal one is there. Return the JSON that stands for it."""
        if array.dtype.kind not in "fiub":
            raise ValueError(f"A model file cannot hold an array of {array.dtype}. Remove it.")
        stream = io.BytesIO()
        # A table's values repeat down its columns, so that order compresses far better.
        np.lib.format.write_array(stream, np.asarray(array, order="F"), version=(1, 0))
        data = stream.getvalue()
        digest = hashlib.sha256(data).digest()
        if digest not in self._names:
            self._names[digest] = f"arrays/{len(self._names)}.npy"
            add_entry(self.archive, self._names[digest], data)
        # The order in memory decides how BLAS rounds, so it is restored.
        order = {} if array.flags.f_contiguous else {"order": "C"}
        return {"array": self._names[digest]} | order


class ArrayReader:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self._arrays: dict[tuple[str, str | None], Array] = {}

    def header(self, name: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
        """An entry's shape and type, which are known to match its size."""
        with self.archive.open(name) as entry:
            np.lib.format.read_magic(entry)
            shape, _, dtype = np.lib.format.read_array_header_1_0(entry)
            size = self.archive.getinfo(name).file_size - entry.tell()
        if dtype.kind not in "fiub" or math.prod(shape) * dtype.itemsize != size:
            raise ValueError(f"{name} does not match its header")
        return shape, dtype.newbyteorder("=")

    def read(self, name: str, order: Literal["C"] | None) -> Array:
        if (name, order) not in self._arrays:
            _, dtype = self.header(name)
            with self.archive.open(name) as entry:
                array = np.lib.format.read_array(entry, allow_pickle=False)
            self._arrays[name, order] = array.astype(dtype, order=order or "K", copy=False)
        return self._arrays[name, order]
