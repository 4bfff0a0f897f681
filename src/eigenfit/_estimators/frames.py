"""Data frames given to an estimator. One of plain numbers is an array, and loads no Polars."""

import sys
from typing import Any

import numpy as np
from sklearn.utils import check_array

from eigenfit._arguments import finite
from eigenfit._data.tables.preparation import NumberInput, Preparation
from eigenfit._types import Array

_MEDIAN_CELLS = 1 << 20


def is_frame(X: Any) -> bool:
    """Whether X is a pandas or Polars frame, or an array of dates, whose unit must not matter."""
    kinds = (getattr(sys.modules.get(name), "DataFrame", ()) for name in ("pandas", "polars"))
    is_dates = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "mM"
    return is_dates or isinstance(X, tuple(kinds))


def learn_frame(frame: Any, targets: list[str], geometry: str) -> tuple[Array, Preparation]:
    """The frame as a matrix, and how to make the same matrix of another."""
    target, others = next(iter(targets), None), tuple(targets[1:])
    if (X := _plain_numbers(frame)) is None:
        from eigenfit._data.tables.frames import encode_frame, inputs_of

        preparation = Preparation(target, inputs_of(frame), other_targets=others, from_frame=True)
        return encode_frame(frame, preparation, geometry, is_training=True), preparation
    sample = X[:: -(-X.size // _MEDIAN_CELLS)].astype(np.float64)
    ranges = np.transpose([np.median(sample, axis=0), X.min(axis=0), X.max(axis=0)]).tolist()
    names = [str(name) for name in frame.columns]
    if len(set(names)) < len(names):
        names = [str(position) for position in range(len(names))]
    inputs = tuple(NumberInput(name, *rest) for name, rest in zip(names, ranges, strict=True))
    return X, Preparation(target, inputs, other_targets=others, from_frame=True)


def frame_matrix(frame: Any, preparation: Preparation, geometry: str) -> Array:
    if preparation.is_numeric and (X := _plain_numbers(frame)) is not None:
        return X
    from eigenfit._data.tables.frames import encode_frame

    return encode_frame(frame, preparation, geometry, is_training=False)


def checked_names(data: Any, noun: str) -> list[str]:
    """The names of a series or a frame's columns, if it has any. A bad value is refused by name."""
    columns = [data]
    if is_frame(data) and hasattr(data, "columns"):
        columns = [column for _, column in data.items()] if hasattr(data, "iloc") else list(data)
    names = [getattr(column, "name", None) for column in columns]
    if not all(isinstance(name, str) and name for name in names) or hasattr(data, "__dask_graph__"):
        return []
    for name, column in zip(names, columns, strict=True):
        try:
            values = np.asarray(column, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{noun} {name!r} must hold numbers: {error}.") from None
        finite(f"{noun} {name!r}", values)
    return [str(name) for name in names]


def _plain_numbers(frame: Any) -> Array | None:
    """The frame as scikit-learn reads it, if that gives nothing but finite numbers."""
    if not hasattr(frame, "dtypes") or any(map(_is_temporal, frame.dtypes)):
        return None
    try:
        X = check_array(frame, dtype="numeric", ensure_all_finite=False)
        X = X.astype(np.float64) if X.dtype == object else X
    except (TypeError, ValueError):
        return None
    return (
        np.asarray(X) if X.dtype.kind in "biuf" and np.isfinite([X.min(), X.max()]).all() else None
    )


def _is_temporal(dtype: Any) -> bool:
    return bool(dtype.kind in "mM" if hasattr(dtype, "kind") else dtype.is_temporal())
