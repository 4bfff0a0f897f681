"""Writing the zip, and reading it with suspicion."""

import io
import json
import math
import os
import zipfile
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from sklearn.utils.validation import check_is_fitted

from eigenfit import __version__
from eigenfit._compute.resources import Resources
from eigenfit._estimators.base import Regressor
from eigenfit._files.atomic import atomic_write
from eigenfit._files.models.document import decode, encode
from eigenfit._files.models.schema import ESTIMATORS, FORMAT, VERSION
from eigenfit._files.table_model import TableModel
from eigenfit._types import Array

_DOCUMENT = "model.json"
_MAX_DOCUMENT_BYTES = 2**26
_MAX_UNPACKED_BYTES = 2**28  # or, if that is more, _MAX_EXPANSION times the file
_MAX_EXPANSION = 20


class _Refused(ValueError):
    """An error whose message is already fit for the user."""


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to a file that every later release can `load`.

    The file holds arrays and JSON, and no code. A failed write leaves any older file whole.
    """
    with atomic_write(path) as stream:
        write_model(model, stream)


def write_model(model: Any, stream: BinaryIO) -> None:
    if type(model) not in ESTIMATORS.values():
        raise ValueError(
            f"save takes one of eigenfit's estimators, not a {type(model).__name__}. For a "
            "pipeline or a subclass, save the estimator inside it, or use pickle."
        )
    check_is_fitted(model)
    arrays: dict[int, tuple[str, Array]] = {}

    def store(array: Array) -> str:
        return arrays.setdefault(id(array), (f"arrays/{len(arrays)}.npy", array))[0]

    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "model": encode(model, store),
    }
    with zipfile.ZipFile(stream, "w") as archive:
        # A bare ZipInfo has a fixed date, so that equal models give equal files.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, allow_nan=False))
        for name, array in arrays.values():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, version=(1, 0), allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that `save` or `eigenfit fit` wrote.

    A model from the command line takes a data frame, and finds its columns by name. A damaged,
    foreign or newer file raises ValueError.
    """
    with Path(path).open("rb") as stream:
        if stream.read(2) != b"PK":
            raise _foreign(path)
        try:
            with zipfile.ZipFile(stream) as archive:
                return _read(archive, path)
        except _Refused:
            raise
        except Exception as error:  # damage can surface in zipfile, json, NumPy or a constructor
            raise ValueError(
                f"The model file {path} is damaged or truncated ({type(error).__name__}: "
                f"{str(error)[:100]}). Copy it again from its source, or fit the model again."
            ) from error


def _read(archive: zipfile.ZipFile, path: str | os.PathLike[str]) -> Any:
    if _DOCUMENT not in archive.namelist():
        raise _foreign(path)
    _check_sizes(archive, path)
    document = json.loads(archive.read(_DOCUMENT))
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise _foreign(path)
    if document["version"] > VERSION:
        raise _Refused(
            f"{path} is in model format version {document['version']}, which is newer than the "
            f"version {VERSION} that eigenfit {__version__} reads. Upgrade eigenfit."
        )
    if document["version"] != VERSION:
        raise ValueError("there is no such format version")
    model = decode(document["model"], cache(lambda name: _array(archive.read(name))))
    _try_out(model)
    return model


def _check_sizes(archive: zipfile.ZipFile, path: str | os.PathLike[str]) -> None:
    unpacked = sum(entry.file_size for entry in archive.infolist())
    allowed = min(
        max(_MAX_UNPACKED_BYTES, _MAX_EXPANSION * Path(path).stat().st_size),
        Resources.of(None).memory,
    )
    if unpacked > allowed or archive.getinfo(_DOCUMENT).file_size > _MAX_DOCUMENT_BYTES:
        raise _Refused(
            f"{path} would unpack to {unpacked / 1e6:,.0f} MB, past the limit for a model file of "
            "its size on this machine. If it is not damaged, load it on a machine with more memory."
        )


def _array(data: bytes) -> Array:
    """Read .npy by hand, so that a false header cannot make us allocate."""
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "fiub" or math.prod(shape) * dtype.itemsize != len(data) - stream.tell():
        raise ValueError("an array does not match its header")
    array = np.frombuffer(data, dtype, offset=stream.tell())
    if not np.isfinite(array).all():
        raise ValueError("an array holds NaN or infinity")
    return array.astype(dtype.newbyteorder("=")).reshape(shape, order="F" if fortran_order else "C")


def _try_out(model: Any) -> None:
    """Predict one row, so that parts which do not fit together fail now and not later."""
    if type(model) not in ESTIMATORS.values():
        raise ValueError("it holds no estimator")
    check_is_fitted(model)
    estimator = model.estimator if isinstance(model, TableModel) else model
    if isinstance(estimator, Regressor):
        row = np.eye(1, estimator.n_features_in_)
        if not np.isfinite(estimator._predictor(row, 0, with_std=False)).all():
            raise ValueError("it predicts NaN")


def _foreign(path: str | os.PathLike[str]) -> _Refused:
    return _Refused(
        f"{path} is not an eigenfit model file. Give a file written by `eigenfit fit` or by save."
    )
