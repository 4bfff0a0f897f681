"""A bounded sample of the rows that a report was given, and the model's predictions for it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eigenfit._arguments import unmasked
from eigenfit._compute.arrays import is_dask
from eigenfit._estimators.base import Regressor, fitted_of, predict_rows
from eigenfit._estimators.inputs import prediction_rows
from eigenfit._types import Array

MAX_ROWS = 5000


@dataclass(frozen=True)
class Sample:
    X: Array
    truth: Array  # (rows, targets)
    predicted: Array
    drawn_from: int
    is_training: bool  # as far as the targets of the validated rows can tell

    @classmethod
    def of(cls, model: Regressor, X: Any, y: Any) -> "Sample":
        X, y = _indexable(X), _indexable(y)
        n = X.shape[0]
        if n != y.shape[0] or not n:
            raise ValueError(
                f"X and y must have the same rows, and at least one; got {n:,} and {y.shape[0]:,}."
            )
        # Evenly spaced rows could fall in step with a grid, and show one line of it.
        rows = np.sort(np.random.default_rng(0).choice(n, min(n, MAX_ROWS), replace=False))
        truth = np.asarray(unmasked(_take(y, rows)), np.float64).reshape(len(rows), -1)
        X = prediction_rows(model, _take(X, rows), fitted_of(model))
        predicted = predict_rows(model, X).reshape(len(rows), -1)
        if truth.shape != predicted.shape:
            raise ValueError(
                f"y must have as many columns as the model has targets, {predicted.shape[1]}; "
                f"got {truth.shape[1]}."
            )
        if not np.isfinite(truth).all():
            raise ValueError("y contains NaN or infinity. Leave those rows out of the report.")
        return cls(np.asarray(X, np.float64), truth, predicted, n, _is_training(model, y))


def _is_training(model: Regressor, y: Any) -> bool:
    scores = fitted_of(model).scores
    if scores.rows is None or scores.rows.max() >= y.shape[0]:
        return False
    given = np.asarray(_take(y, scores.rows), np.float64).reshape(scores.truth.shape)
    return bool(np.abs(given - scores.truth).max() <= 1e-6 * np.abs(scores.truth).max())


def _indexable(table: Any) -> Any:
    if is_dask(table) and np.isnan(table.shape).any():
        return table.copy().compute_chunk_sizes()
    return table if hasattr(table, "shape") else np.asarray(table)


def _take(table: Any, rows: Array) -> Any:
    """Some rows, in a frame if they came in one, since the model checks the columns' names."""
    taken = getattr(table, "iloc", table)[rows]
    return taken.compute() if is_dask(taken) else taken
