"""From whatever a user passes to arrays of the right shape. A frame of numbers loads no Polars."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_X_y, column_or_1d, get_tags
from sklearn.utils.validation import validate_data

from eigenfit._arguments import finite, unmasked
from eigenfit._backend.arrays import is_dask, rows_of
from eigenfit._backend.rows import Rows
from eigenfit._data.training_set import group_codes
from eigenfit._estimators.fitted import Fitted
from eigenfit._tables.preparation import NumberInput, Preparation
from eigenfit._types import Array, Labels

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
        from eigenfit._tables.frames import encode_frame, inputs_of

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
    from eigenfit._tables.frames import encode_frame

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


# Keeping the type and skipping the scan for NaN leaves a memory-mapped array where it is.
_IN_PLACE = {"dtype": "numeric", "ensure_all_finite": False}


@contextmanager
def _explaining_text() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if "could not convert string" not in str(error):
            raise
        raise ValueError(
            f"The data holds text where numbers are needed ({error}). To fit on text, give X as "
            "a pandas or Polars data frame."
        ) from error


@dataclass(frozen=True)
class Prepared:
    """X for `fit` that has been encoded already, with the record of how."""

    X: Any
    preparation: Preparation


@dataclass(frozen=True)
class Inputs:
    rows: Rows
    groups: Array | None
    is_flat: bool  # y had one dimension
    target: str | None  # its name
    preparation: Preparation | None = None  # of a frame or a file

    @property
    def owners(self) -> Array:
        """For each column of the rows, the position of the user's column that it came from."""
        if self.preparation is None:
            return np.arange(self.rows.shape[1])
        return self.preparation.owners

    @property
    def labels(self) -> Labels | None:
        return None if self.preparation is None else self.preparation.labels


@_explaining_text()
def training_inputs(
    estimator: BaseEstimator | None, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
) -> Inputs:
    """`estimator` learns the columns' names. Without one, there is a single target."""
    multi_output = estimator is not None and get_tags(estimator).target_tags.multi_output
    X, y, targets, preparation = _accepted(X), unmasked(y), checked_names(y, "The target"), None
    if isinstance(X, Prepared):
        X, preparation, targets = X.X, X.preparation, list(X.preparation.targets)
    elif is_frame(X):
        geometry = "auto"
        if estimator is not None:  # One without this setting works only on the sphere.
            validate_data(estimator, X, y, skip_check_array=True)
            geometry, estimator = getattr(estimator, "geometry", "sphere"), None
        X, preparation = learn_frame(X, targets, geometry)
    X, y = _checked(estimator, X, y, multi_output=multi_output)
    weights = None if sample_weight is None else _weights(sample_weight, len(X))
    return Inputs(
        rows_of(_unboxed(X), y[:, None] if y.ndim == 1 else y, weights),
        None if groups is None else group_codes(groups, len(X)),
        is_flat=y.ndim == 1,
        target=targets[0] if len(targets) == 1 else None,
        preparation=preparation,
    )


@_explaining_text()
def prediction_rows(estimator: BaseEstimator, X: Any, fitted: Fitted) -> Any:
    """X as the matrix that the fit's predictor takes."""
    X, preparation = _accepted(X), fitted.preparation
    if preparation is not None and preparation.from_frame:
        if is_frame(X):
            validate_data(estimator, X, reset=False, skip_check_array=True)
            return frame_matrix(X, preparation, fitted.predictor.scaling.geometry)
        if not preparation.is_numeric:
            raise ValueError(
                "This model was fitted on columns of text or dates, so X must be a pandas or "
                f"Polars data frame with the same columns; got {type(X).__name__}."
            )
    elif is_frame(X):
        checked_names(X, "Column")
    if is_dask(X):
        return validate_data(estimator, _dask_matrix(X), reset=False, skip_check_array=True)
    return _unboxed(validate_data(estimator, X, reset=False, **_IN_PLACE))


def _accepted(X: Any) -> Any:
    if hasattr(type(X), "to_dask_array"):
        raise ValueError(
            "X is a Dask data frame, which would be gathered on this machine. Pass "
            "X[columns].to_dask_array(lengths=True) to keep it on the cluster, with the same "
            "columns to fit and to predict, or X.compute() if it fits in memory."
        )
    return X.collect() if hasattr(type(X), "collect_schema") and not is_frame(X) else unmasked(X)


def _checked(
    estimator: BaseEstimator | None, X: Any, y: Any, *, multi_output: bool
) -> tuple[Any, Any]:
    if is_dask(X):  # scikit-learn's checks would gather it on the client
        X, y = _with_known_rows(_dask_matrix(X)), _with_known_rows(y)
        if estimator is not None:
            validate_data(estimator, X, y, skip_check_array=True)
        if y.ndim not in (1, 2) or len(y) != len(X) or not len(X):
            raise ValueError(f"X and y must have the same rows; got {X.shape} and {y.shape}.")
        if y.ndim == 2 and not multi_output:
            y = y[:, 0] if y.shape[1] == 1 else column_or_1d(np.empty((0, y.shape[1])))
    elif estimator is None:
        X, y = check_X_y(X, y, multi_output=multi_output, y_numeric=True, **_IN_PLACE)
    else:
        X, y = validate_data(
            estimator, X, y, multi_output=multi_output, y_numeric=True, **_IN_PLACE
        )
    return X, y if is_dask(y) else check_array(y, ensure_2d=False, input_name="y", **_IN_PLACE)


def _unboxed(X: Any) -> Any:
    """A frame of mixed types can come through scikit-learn's checks as Python objects."""
    return X.astype(np.float64) if X.dtype == object else X


def _weights(sample_weight: Any, n: int) -> Any:
    weights = _with_known_rows(unmasked(sample_weight))
    if weights.ndim == 0:
        weights = np.broadcast_to(weights, n)
    if weights.shape != (n,):
        raise ValueError(
            f"sample_weight must have the shape ({n},), one value a row; got {weights.shape}."
        )
    return weights


def _dask_matrix(X: Any) -> Any:
    if X.ndim != 2 or X.dtype.kind not in "fiub":
        raise ValueError(f"X must be a 2D array of real numbers; got {X.ndim}D, of {X.dtype}.")
    return X


def _with_known_rows(array: Any) -> Any:
    if not is_dask(array):
        return np.asarray(array)
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def input_names(estimator: BaseEstimator, fitted: Fitted) -> list[str]:
    """The user's columns, by position if they had no names."""
    if fitted.preparation is not None:
        return list(fitted.preparation.names)
    return list(getattr(estimator, "feature_names_in_", map(str, range(estimator.n_features_in_))))
