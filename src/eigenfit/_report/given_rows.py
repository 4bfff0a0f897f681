"""A bounded sample of the rows that a report was given, and the model's predictions for it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eigenfit._arguments import unmasked
from eigenfit._backend.arrays import is_dask
from eigenfit._data.training_set import blanks_among
from eigenfit._estimators.base import Estimator, fitted_of, predict_rows
from eigenfit._estimators.inputs import prediction_rows
from eigenfit._messages import listed, quoted
from eigenfit._types import Array

MAX_ROWS = 5000


@dataclass(frozen=True)
class GivenRows:
    X: Array
    truth: Array  # (rows, targets)
    predicted: Array
    drawn_from: int
    validated_X: Array | None  # the rows of the model's `Scores`, if these are its training rows

    @property
    def is_training(self) -> bool:
        return self.validated_X is not None

    @classmethod
    def of(cls, model: Estimator, X: Any, y: Any) -> "GivenRows":
        X, y = _indexable(X), _indexable(y)
        n = X.shape[0]
        if n != y.shape[0] or not n:
            raise ValueError(
                f"X and y must have the same rows, and at least one; got {n:,} and {y.shape[0]:,}."
            )
        # Evenly spaced rows could fall in step with a grid, and show one line of it.
        rows = np.sort(np.random.default_rng(0).choice(n, min(n, MAX_ROWS), replace=False))
        truth = _targets(model, y, rows)
        sampled = _matrix(model, X, rows)
        predicted = predict_rows(model, sampled).reshape(len(rows), -1)
        if truth.shape != predicted.shape:
            raise ValueError(
                f"y must have as many columns as the model has targets, {predicted.shape[1]}; "
                f"got {truth.shape[1]}."
            )
        if not np.isfinite(truth).all():
            raise ValueError("y contains NaN or infinity. Leave those rows out of the report.")
        return cls(sampled, truth, predicted, n, _validated_rows(model, X, y))


def _validated_rows(model: Estimator, X: Any, y: Any) -> Array | None:
    """None unless the targets of those rows are the ones that the model was trained on."""
    scores = fitted_of(model).scores
    if scores.rows is None or scores.rows.max() >= y.shape[0]:
        return None
    given = _targets(model, y, scores.rows)
    is_same = np.abs(given - scores.truth).max() <= 1e-6 * np.abs(scores.truth).max()
    return _matrix(model, X, scores.rows) if is_same else None


def _targets(model: Estimator, y: Any, rows: Array) -> Array:
    """(rows, targets). A classifier's are 1 in the row's class."""
    classes = fitted_of(model).classes
    if classes is None:
        return np.asarray(unmasked(_take(y, rows)), np.float64).reshape(len(rows), -1)
    labels = np.asarray(_take(y, rows)).reshape(len(rows))
    is_blank = blanks_among(labels, labels)
    truth = np.zeros((len(rows), len(classes)))
    truth[~is_blank] = labels[~is_blank, None].astype(object) == classes.astype(object)
    if len(odd := labels[~truth.any(axis=1)]):
        raise ValueError(
            f"y holds {quoted(str(odd[0]))}, which is none of the model's classes, "
            f"{listed([*map(str, classes)])}. Leave those rows out of the report."
        )
    return truth


def _matrix(model: Estimator, X: Any, rows: Array) -> Array:
    return np.asarray(prediction_rows(model, _take(X, rows), fitted_of(model)), np.float64)


def _indexable(table: Any) -> Any:
    if is_dask(table) and np.isnan(table.shape).any():
        return table.copy().compute_chunk_sizes()
    return table if hasattr(table, "shape") else np.asarray(table)


def _take(table: Any, rows: Array) -> Any:
    """Some rows, in a frame if they came in one, since the model checks the columns' names."""
    taken = getattr(table, "iloc", table)[rows]
    return taken.compute() if is_dask(taken) else taken
