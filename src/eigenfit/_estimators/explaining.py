"""`explain`, `baseline_` and `feature_importances_`, for the models that keep example rows."""

from functools import partial
from typing import Any

from eigenfit._backend.arrays import map_rows
from eigenfit._backend.resources import Resources
from eigenfit._data.scaling import Scaling
from eigenfit._estimators.base import fitted_of
from eigenfit._estimators.inputs import prediction_rows
from eigenfit._messages import InputError, Remedy
from eigenfit._types import Array
from eigenfit._validation.explanation import Explanation

_BLOCK_ROWS = 64  # since a row takes hundreds of predictions


class ExplainingMixin:
    def explain(self: Any, X: Any) -> Any:
        """What each of X's columns adds to each prediction, as Shapley values.

        A row's values add up to its prediction less `baseline_`. The shape is (rows, columns), with
        a last axis for several targets, or for a classifier's probability of each class.
        """
        fitted = fitted_of(self)
        with self._progress():
            effects = explain_rows(self, prediction_rows(self, X, fitted))
        return effects[:, :, 0] if fitted.predictor.is_flat else effects

    @property
    def baseline_(self: Any) -> Any:
        baseline = _kept(self, "baseline").baseline
        return float(baseline[0]) if fitted_of(self).predictor.is_flat else baseline.copy()

    @property
    def feature_importances_(self) -> Array:
        return _kept(self, "importances").importances.copy()


def _kept(model: Any, noun: str) -> Explanation:
    if (explanation := fitted_of(model).explanation) is None:
        raise AttributeError(f"A model from a version 1 file has no {noun}. Fit it again.")
    return explanation


def explanation_of(model: Any) -> Explanation:
    if (explanation := fitted_of(model).explanation) is not None:
        return explanation
    if isinstance(model, ExplainingMixin):
        raise ValueError("A model from a version 1 file cannot be explained. Fit it again.")
    raise InputError(
        f"A {type(model).__name__} keeps no rows to explain its predictions against.",
        Remedy("fit with {}", "SpectralRegressor"),
    )


def explain_rows(model: Any, X: Any) -> Any:
    """(rows, inputs, outputs), from a matrix whose columns are known to be the right ones."""
    explanation, predictor = explanation_of(model), fitted_of(model).predictor
    shape, resources = (
        (explanation.n_inputs, len(explanation.baseline)),
        Resources.of(model.max_memory),
    )
    at_once = resources.block_rows(2 * predictor.floats_per_row(with_std=False))
    columns = map_rows(
        partial(_explained, explanation, predictor.scaling, at_once),
        X,
        columns=shape[0] * shape[1],
        block_rows=_BLOCK_ROWS,
        label="Explaining",
    )
    return columns.reshape(-1, *shape)


def _explained(
    explanation: Explanation, scaling: Scaling, at_once: int, X: Array, first_row: int
) -> Array:
    scaling.inputs(X, first_row)  # A bad row is refused by its own position.
    return explanation.contributions(X, at_once).reshape(len(X), -1)
