"""Saving and loading a model file: a zip of one JSON document and its arrays."""

import io
import json
import os
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

from sklearn.utils.validation import check_is_fitted

from eigenfit._atomic import atomic_write
from eigenfit._backend.resources import Resources
from eigenfit._io import estimator_records, function_records  # noqa: F401  (they declare records)
from eigenfit._io.migrations import MIGRATIONS
from eigenfit._io.schema import (
    COMPRESSED_BYTES,
    FORMAT,
    KINDS,
    MODELS,
    VERSION,
    ArrayReader,
    ArrayWriter,
    Damaged,
    Node,
    add_entry,
    written,
)
from eigenfit._version import __version__

_DOCUMENT = "model.json"
_DOCUMENT_BYTES = 2**26  # a larger document is refused unread


class _Refused(ValueError):
    """An error whose message is already fit for the user."""


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to a file that every later release can `load`.

    The file holds arrays and JSON, and no code. A failed write leaves any older file whole.
    """
    with atomic_write(path) as stream:
        write_model(model, stream)


def write_model(model: Any, stream: BinaryIO) -> None:
    """Write a model file to a stream, after checking that it would load again."""
    kind = KINDS.get(type(model))
    if kind is None or kind.name not in MODELS.readers:
        raise ValueError(
            f"save takes one of eigenfit's estimators, not a {type(model).__name__}. For a "
            "pipeline or a subclass, save the estimator inside it, or use pickle."
        )
    check_is_fitted(model)
    # A zip is written by seeking back, which a stream that appends would silently ignore.
    draft = io.BytesIO()
    with zipfile.ZipFile(draft, "w") as archive:
        document = {"format": FORMAT, "version": VERSION, "written_by": __version__}
        document["model"] = written(model, ArrayWriter(archive))
        add_entry(archive, _DOCUMENT, json.dumps(document, allow_nan=False).encode())
    try:
        _read(draft, "The model")
    except ValueError as error:
        raise ValueError(
            f"This model would not load again, so it was not saved: {error}. If it was changed "
            "after its fit, fit it again."
        ) from error
    stream.write(draft.getbuffer())


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that `save` or `eigenfit fit` wrote.

    A model from the command line takes a data frame, and finds its columns by name. A damaged,
    foreign or newer file raises ValueError.
    """
    with Path(path).open("rb") as stream:
        if stream.read(2) != b"PK":
            raise _not_a_model(str(path))
        try:
            return _read(stream, str(path))
        except _Refused:
            raise
        except Exception as error:  # damage can surface in zipfile, json, NumPy or a constructor
            cause = str(error) if isinstance(error, Damaged) else repr(error)
            raise ValueError(
                f"The model file {path} is damaged or truncated ({ascii(cause[:200])[1:-1]}). "
                "Copy it again from its source, or fit the model again."
            ) from error


def _read(stream: BinaryIO, name: str) -> Any:
    """Return the model in a file, after migrating its JSON to the current format."""
    with zipfile.ZipFile(stream) as archive:
        if _DOCUMENT not in archive.namelist():
            raise _not_a_model(name)
        _check_sizes(archive, stream.seek(0, os.SEEK_END), name)
        document = json.loads(archive.read(_DOCUMENT))
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise _not_a_model(name)
        arrays = ArrayReader(archive)
        version, model = Node(document["version"], "version", arrays).integer(1), document["model"]
        if version > VERSION:
            raise _Refused(
                f"{name} is in model format version {version}, which is newer than the version "
                f"{VERSION} that eigenfit {__version__} reads. Upgrade eigenfit."
            )
        for older in range(version, VERSION):
            model = MIGRATIONS[older](model)
        return MODELS.read(Node(model, "model", arrays))


def _check_sizes(archive: zipfile.ZipFile, file_size: int, name: str) -> None:
    """Refuse a file that would unpack to far more than its size, or than the memory."""
    unpacked = sum(entry.file_size for entry in archive.infolist())
    allowed = min(file_size + COMPRESSED_BYTES, Resources.of(None).memory)
    if unpacked > allowed or archive.getinfo(_DOCUMENT).file_size > _DOCUMENT_BYTES:
        raise _Refused(
            f"{name} would unpack to {unpacked / 1e6:,.0f} MB, past the limit for a model file of "
            "its size on this machine. If it is not damaged, load it on a machine with more memory."
        )


def _not_a_model(name: str) -> _Refused:
    return _Refused(
        f"{name} is not an eigenfit model file. Give a file written by `eigenfit fit` or by save."
    )
