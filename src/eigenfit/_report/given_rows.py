"""A bounded sample of the rows that a report was given, and the model's predictions for it."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from eigenfit._backend.arrays import is_dask
from eigenfit._estimators.base import Estimator, fitted_of, predict_rows, set_fitted
from eigenfit._estimators.inputs import prediction_rows, scored_targets
from eigenfit._estimators.joined_fit import JoinedFit, target_places
from eigenfit._report.privacy import once_each
from eigenfit._types import Array

MAX_ROWS, _RARE_ROWS = 5000, 200

E = TypeVar("E", bound=Estimator)

ReadTargets: TypeAlias = Callable[[Any], Array]  # from some rows of y to (rows, targets)


@dataclass(frozen=True)
class GivenRows:
    X: Array
    truth: Array  # (rows, targets), with NaN for a blank
    predicted: Array
    drawn_from: int  # how many rows were given
    validated_X: Array | None  # the model's scored rows, once each, if these are its training rows

    @property
    def is_training(self) -> bool:
        return self.validated_X is not None

    @classmethod
    def of(cls, model: Estimator, X: Any, y: Any, read: ReadTargets | None = None) -> "GivenRows":
        X, y, read = _indexable(X), _indexable(y), read or partial(scored_targets, model)
        n = X.shape[0]
        if n != y.shape[0] or not n:
            raise ValueError(
                f"X and y must have the same rows, and at least one; got {n:,} and {y.shape[0]:,}."
            )
        # Evenly spaced rows could fall in step with a grid, and show one line of it.
        rows = np.sort(np.random.default_rng(0).choice(n, min(n, MAX_ROWS), replace=False))
        if n > MAX_ROWS and len(fitted_of(model).parts) > 1:  # A sample could miss a rare target.
            scores = (part.scores for part in fitted_of(model).parts)
            rare = [
                np.asarray(each.rows)[:_RARE_ROWS] for each in scores if len(each.truth) < MAX_ROWS
            ]
            rows = np.unique(np.concatenate([rows, *(each[each < n] for each in rare)]))
        truth = read(_take(y, rows))
        sampled = _matrix(model, X, rows)
        predicted = predict_rows(model, sampled).reshape(len(rows), -1)
        if truth.shape != predicted.shape:
            raise ValueError(
                f"y must have as many columns as the model has targets, {predicted.shape[1]}; "
                f"got {truth.shape[1]}."
            )
        if np.isinf(truth).any() or np.isnan(truth).all(axis=0).any():
            raise ValueError(
                "y contains infinity, or a target that is NaN in every row. Give the report rows "
                "whose targets were measured."
            )
        return cls(sampled, truth, predicted, n, _validated_rows(model, X, y, read))


def separate_fits(model: E, sample: GivenRows) -> Iterator[tuple[E, GivenRows, list[int]]]:
    """Yield each of a model's fits as a model of its own, with its rows and its targets' places."""
    fitted = fitted_of(model)
    if not isinstance(fitted, JoinedFit):
        yield model, sample, list(range(fitted.predictor.n_targets))
        return
    places = target_places(fitted.parts, fitted.predictor.order)
    for part, targets in zip(fitted.parts, places, strict=True):
        set_fitted(own := copy.copy(model), part)
        rows, validated = ~np.isnan(sample.truth[:, targets]).all(axis=1), sample.validated_X
        if validated is not None:
            scored = [np.unique(np.asarray(each.scores.rows)) for each in (fitted, part)]
            validated = validated[np.searchsorted(scored[0], scored[1])]
        truth, predicted = (each[rows][:, targets] for each in (sample.truth, sample.predicted))
        drawn_from = round(sample.drawn_from * rows.mean())
        yield own, GivenRows(sample.X[rows], truth, predicted, drawn_from, validated), targets


def _validated_rows(model: Estimator, X: Any, y: Any, read: ReadTargets) -> Array | None:
    """Return the rows of X that the fit validated on, or None if y is not the training target."""
    scores = once_each(fitted_of(model).scores)
    if scores.rows is None or scores.rows.max() >= y.shape[0]:
        return None
    rounding = 1e-6 * np.nanmax(np.abs(scores.truth))
    given = np.where(np.isnan(scores.truth), np.nan, read(_take(y, scores.rows)))
    is_same = np.allclose(given, scores.truth, 0, rounding, equal_nan=True)
    return _matrix(model, X, scores.rows) if is_same else None


def _matrix(model: Estimator, X: Any, rows: Array) -> Array:
    return np.asarray(prediction_rows(model, _take(X, rows), fitted_of(model)), np.float64)


def _indexable(table: Any) -> Any:
    if is_dask(table) and np.isnan(table.shape).any():
        return table.copy().compute_chunk_sizes()
    return table if hasattr(table, "shape") else np.asarray(table)


def _take(table: Any, rows: Array) -> Any:
    """Return some rows, in a frame if they came in one, since the model checks columns' names."""
    taken = getattr(table, "iloc", table)[rows]
    return taken.compute() if is_dask(taken) else taken
