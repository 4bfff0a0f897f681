"""From whatever a user passes to arrays of the right shape."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_array, check_X_y, column_or_1d, get_tags
from sklearn.utils.validation import validate_data

from eigenfit._arguments import finite, sampling_seed, unmasked
from eigenfit._backend.arrays import is_dask, rows_of
from eigenfit._backend.resources import Resources
from eigenfit._backend.rows import Rows
from eigenfit._data.training_set import TrainingSet, group_codes, prepare
from eigenfit._estimators.fitted import Fitted
from eigenfit._estimators.reading import Reading, missing_codes
from eigenfit._messages import InputError, Remedy, listed, quoted
from eigenfit._tables.arrays import (
    encoded_array,
)
from eigenfit._tables.frames import (
    columns_of,
    encode,
    is_dicts,
    is_frame,
    names_of,
)
from eigenfit._tables.preparation import CategoryInput, Input, NumberInput, Preparation, named_codes
from eigenfit._tables.table import spaced
from eigenfit._types import Array, Seed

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
    """The arguments of `fit`, checked and encoded, and not yet scaled."""

    rows: Rows
    groups: Array | None
    is_flat: bool  # y had one dimension
    target: str | None  # its name
    preparation: Preparation | None = None  # of a frame or a file
    exposure: int | None = None  # the column of the rows that holds the exposure
    target_names: tuple[str, ...] = ()  # of all the targets, if they have names

    def prepared(self, resources: Resources, geometry: str, seed: Seed, **rest: Any) -> TrainingSet:
        """Return the training set: these rows, scaled and sampled."""
        if self.preparation is not None:
            rest["feature_index"] = self.preparation.feature_index
            rest["labels"] = self.preparation.labels
        rest |= {"geometry": geometry, "seed": sampling_seed(seed), "groups": self.groups}
        return prepare(self.rows, resources, **rest)


@_explaining_text()
def training_inputs(
    estimator: BaseEstimator | None,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    kernel: object = None,
) -> Inputs:
    """Return the arguments of `fit`, checked and encoded.

    `estimator` supplies the settings, and keeps the names of the columns. Without one there is a
    single target, and `kernel` is the one that the rows are for.
    """
    X, y, preparation = _accepted(X), _quantities(unmasked(y)), None
    may_be_blank = getattr(estimator, "_takes_blank_targets", False) and _has_several_columns(y)
    names = _checked_names(y, "The target", may_be_blank=may_be_blank)
    if is_prepared := isinstance(X, Prepared):
        X, preparation, names = X.X, X.preparation, list(X.preparation.targets)
    reading = Reading.of(estimator, kernel, names)
    checker = estimator
    if estimator is not None:
        vars(estimator).pop("_array_columns", None)
    if is_frame(X):
        _take_names(estimator, X, y)
        weights = None if sample_weight is None else _weights(sample_weight, len(X))
        preparation = reading.of_frame(X, None if weights is None else np.asarray(weights, float))
        checker = None  # The encoded matrix has neither the frame's names nor its width.
        X = encode(X, preparation, reading.geometry, is_training=True)

    multi_output = estimator is not None and get_tags(estimator).target_tags.multi_output
    if may_be_blank:
        y = _with_blanks(y, names)
        X, _ = _checked(checker, X, np.broadcast_to(0.0, y.shape), multi_output=True)
    else:
        X, y = _checked(checker, X, y, multi_output=multi_output)
    weights = None if sample_weight is None else _weights(sample_weight, len(X))
    rows = rows_of(_unboxed(X), y[:, None] if y.ndim == 1 else y, weights)

    if not (is_prepared or (estimator is not None and is_classifier(estimator))):
        rows = reading.with_real_targets(rows, may_be_blank=may_be_blank)
    if preparation is None:
        rows, preparation = reading.of_array(rows, is_single=X.dtype == np.float32)
    return Inputs(
        rows,
        None if groups is None else group_codes(groups, len(X)),
        is_flat=y.ndim == 1,
        target=names[0] if len(names) == 1 else None,
        preparation=preparation,
        exposure=preparation.exposure_column if preparation else reading.exposure(X.shape[1]),
        target_names=tuple(names),
    )


def _take_names(estimator: BaseEstimator | None, frame: Any, y: Any) -> None:
    """Give the estimator the number and the names of a training frame's columns."""
    if estimator is not None:
        validate_data(estimator, frame, y, skip_check_array=True)
        if _has_text_names(frame):  # scikit-learn before 1.9 does not see those of Polars.
            estimator.feature_names_in_ = np.array(frame.columns, dtype=object)


def _has_several_columns(y: Any) -> bool:
    shape = getattr(y, "shape", None) or np.asarray(y).shape
    return len(shape) == 2 and shape[1] > 1


def _with_blanks(y: Any, names: Sequence[str]) -> Any:
    """Return several targets as an array in which NaN is a blank. Each must have some value."""
    y = _with_known_rows(y) if is_dask(y) else _unboxed(check_array(y, input_name="y", **_IN_PLACE))
    if (empty := np.flatnonzero(np.asarray(np.isnan(y).all(axis=0)))).size:
        name = quoted(names[empty[0]]) if names else f"in column {empty[0]} of y"
        raise ValueError(f"The target {name} has no value in any row. Leave it out.")
    return y


def scored_targets(estimator: BaseEstimator, y: Any) -> Array:
    """Return (rows, targets), with NaN for each blank, and for each code that `missing` names."""
    y = _unboxed(check_array(unmasked(y), ensure_2d=False, input_name="y", **_IN_PLACE))
    codes = missing_codes(getattr(estimator, "missing", None)) or ()
    is_code = np.isin(y, named_codes(codes, is_single=y.dtype == np.float32))
    return np.where(is_code, np.nan, y.astype(np.float64)).reshape(len(y), -1)


@_explaining_text()
def prediction_rows(estimator: BaseEstimator, X: Any, fitted: Fitted) -> Any:
    """Return X as the matrix that the fit's predictor takes."""
    X, preparation = _accepted(X), fitted.preparation
    geometry = fitted.predictor.scaling.geometry.name
    if preparation is not None and preparation.from_frame:
        if is_frame(X):
            _check_columns(estimator, X, preparation)
        elif not is_dicts(X):
            if not all(map(_is_of_numbers, preparation.inputs)):
                raise ValueError(
                    "This model was fitted on columns of text or dates, so X must be a pandas or "
                    "Polars data frame with the same columns, a dict or a list of dicts; got "
                    f"{type(X).__name__}."
                )
            if preparation.is_numeric:
                return encoded_array(_checked_rows(estimator, X), preparation, geometry)
            X = np.asarray(_checked_rows(estimator, X))
        return encode(X, preparation, geometry)
    if is_dicts(X):
        raise ValueError(
            "This model was not fitted on a data frame, so it has no names to match with a dict's "
            "keys. Give X as an array, or fit on a frame."
        )
    if is_frame(X):
        _checked_names(X, "Column")
    X, columns = _checked_rows(estimator, X), getattr(estimator, "_array_columns", None)
    return X if columns is None else encoded_array(X, columns, geometry)


def _is_of_numbers(column: Input) -> bool:
    """Return whether an input can come in an array: a number, or a category such as a postcode."""
    if isinstance(column, CategoryInput):
        return not _first_word(np.array([*filter(None, column.levels)]))
    return isinstance(column, NumberInput)


def _checked_rows(estimator: BaseEstimator, X: Any) -> Any:
    if is_dask(X):
        return validate_data(estimator, _dask_matrix(X), reset=False, skip_check_array=True)
    return _unboxed(validate_data(estimator, X, reset=False, **_IN_PLACE))


def _has_text_names(frame: Any) -> bool:
    return all(isinstance(name, str) for name in getattr(frame, "columns", [None]))


def _check_columns(estimator: BaseEstimator, frame: Any, preparation: Preparation) -> None:
    """Refuse a frame whose columns differ from training's, even by names that are not text."""
    given, trained = [*map(spaced, names_of(frame))], [*map(spaced, preparation.names)]
    if given == trained:
        return
    validate_data(estimator, frame, reset=False, skip_check_array=True)
    if _has_text_names(frame) and hasattr(estimator, "feature_names_in_"):
        differs = list(frame.columns) != list(estimator.feature_names_in_)
    else:  # Without a name in common, the columns go by position, as an array's do.
        differs = hasattr(frame, "columns") and not set(given).isdisjoint(trained)
    if differs:
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            f"Feature names must be in the same order as they were in fit: {listed(trained)}."
        )


def _quantities(y: Any) -> Any:
    """Return the target, refusing words, and also times, whose numbers depend on their unit."""
    if hasattr(y, "__dask_graph__") or y is None:
        return y
    if hasattr(y, "cast"):  # NumPy has no type for some of Polars' numbers.
        types = y.dtypes if is_frame(y) else [y.dtype]
        y = y.cast(float) if all(dtype.is_numeric() for dtype in types) else y
    values = np.asarray(y)
    if word := _first_word(values):
        name = getattr(y, "name", None)
        target = f"target {name!r}" if name and isinstance(name, str) else "target"
        raise InputError(
            f"The {target} must hold numbers, but it holds the text {quoted(word)}.",
            "correct that cell",
            Remedy("fit classes with {}", "SpectralClassifier"),
        )
    if values.dtype.kind in "mM" or (
        values.dtype == object and any(isinstance(v, date | timedelta) for v in values.flat)
    ):
        raise ValueError(
            "The target holds durations or dates. Convert it to numbers in a unit of your choice, "
            "as y / np.timedelta64(1, 'h') does for durations."
        )
    return y


def _first_word(values: Array) -> str | None:
    for value in values.flat if values.dtype.kind in "OUT" else ():
        if isinstance(value, str):
            try:
                float(value)
            except ValueError:
                return str(value)
    return None


def _checked_names(data: Any, noun: str, *, may_be_blank: bool = False) -> list[str]:
    """Return the names of a series or a frame's columns, if it has any.

    A bad value is refused by name.
    """
    columns = columns_of(data) if is_frame(data) else [data]
    names = [getattr(column, "name", None) for column in columns]
    if not all(isinstance(name, str) and name for name in names) or hasattr(data, "__dask_graph__"):
        return []
    for name, column in zip(names, columns, strict=True):
        try:
            values = np.asarray(column, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{noun} {name!r} must hold numbers: {error}.") from None
        finite(f"{noun} {name!r}", np.where(may_be_blank & np.isnan(values), 0, values))
    return [str(name) for name in names]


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
    """Return X as floats if scikit-learn's checks have made Python objects of a mixed frame."""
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
    """Return the user's columns, by position if they had no names."""
    if fitted.preparation is not None:
        return list(fitted.preparation.names)
    return list(getattr(estimator, "feature_names_in_", map(str, range(estimator.n_features_in_))))
