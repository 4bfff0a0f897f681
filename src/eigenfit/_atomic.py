"""Writing a file atomically: it appears whole or not at all, and no temporary file remains."""

import errno
import io
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

_in_use: set[Path] = set()


@contextmanager
def removed_afterwards(path: Path) -> Iterator[Path]:
    """Delete a temporary file or folder when the block ends, or when `remove_all` is called."""
    _in_use.add(path)
    try:
        yield path
    finally:
        _remove(path)
        _in_use.discard(path)


def remove_all() -> None:
    """Delete every temporary file in use. It is called just before a signal forces an exit."""
    for path in _in_use.copy():
        _remove(path)


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` only if the block succeeds.

    A device or a pipe, such as /dev/stdout, cannot be replaced and is written directly.
    """
    path = Path(path)
    with _naming_errors(path):
        direct = _is_stream(path)
        target = path if direct else Path(os.path.realpath(path))
        if target.is_dir():
            raise ValueError(f"Cannot write {path}: it is a folder. Give the name of a file.")
        if not target.parent.is_dir():
            raise ValueError(
                f"Cannot write {path}: the folder {target.parent} does not exist. Create it first."
            )
        if target.exists() and not os.access(target, os.W_OK):
            raise ValueError(f"Cannot write {path}: it is read-only. Choose another name.")
    if direct:
        with _naming_errors(path):
            stream = io.BufferedWriter(_FileWithNamedErrors(path, "ab", path))
        with stream:
            yield stream
        return

    # Unlike tempfile's, a file opened plainly gets the permissions that the umask allows.
    draft = target.with_name(f".eigenfit-{secrets.token_hex(8)}.tmp")
    with removed_afterwards(draft):
        with _naming_errors(path):
            stream = io.BufferedWriter(_FileWithNamedErrors(draft, "xb", path))
        with stream:
            with suppress(OSError):  # No old file, or a file system without permissions.
                shutil.copymode(target, draft)
            yield stream
            with _naming_errors(path):
                stream.flush()
                os.fsync(stream.fileno())
        with _naming_errors(path):
            draft.replace(target)


class _FileWithNamedErrors(io.FileIO):
    """A file whose failed writes, as on a full disk, name the user's path and not the draft's."""

    def __init__(self, file: Path, mode: str, purpose: Path) -> None:
        super().__init__(file, mode)
        self._purpose = purpose

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno in (errno.EPIPE, errno.EINVAL):  # A pipe's reader has closed it.
                raise
            with _naming_errors(self._purpose):
                raise


def _is_stream(path: Path) -> bool:
    # Standard output is a regular file when the shell redirects it, and must not be replaced.
    if path.as_posix().startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/")):
        return True
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


@contextmanager
def _naming_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ValueError(
            f"Cannot write {path}: {error.strerror or error}. Choose another place for it."
        ) from error
