"""`explain`, `baseline_` and `feature_importances_`, for the models that keep example rows."""

from functools import partial
from typing import Any

from eigenfit._backend.arrays import map_rows
from eigenfit._backend.resources import Resources
from eigenfit._data.scaling import Scaling
from eigenfit._estimators.base import fitted_of, model_rows
from eigenfit._messages import InputError, Remedy
from eigenfit._types import Array
from eigenfit._validation.explanation import Explanation

_BLOCK_ROWS = 64  # Blocks are small, since explaining a row takes hundreds of predictions.


class ExplainingMixin:
    def explain(self: Any, X: Any) -> Any:
        """Return what each of X's columns adds to each prediction, as Shapley values.

        A row's values add up to its prediction less `baseline_`. The shape is (rows, columns), with
        a last axis for several targets, or for a classifier's probability of each class.
        """
        fitted = fitted_of(self)
        with self._progress():
            effects = explain_rows(self, model_rows(self, X))
        return effects[:, :, 0] if fitted.predictor.is_flat else effects

    @property
    def baseline_(self: Any) -> Any:
        """The prediction that the values of `explain` start from."""
        baseline = _for_attribute(self, "baseline").baseline
        return float(baseline[0]) if fitted_of(self).predictor.is_flat else baseline.copy()

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the variation in the predictions. They add up to 1."""
        return _for_attribute(self, "importances").importances.copy()


def _for_attribute(model: Any, noun: str) -> Explanation:
    """Return the model's explanation, or raise AttributeError, so that `hasattr` works."""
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
    """Return Shapley values as (rows, inputs, outputs), for rows that are already encoded."""
    explanation, predictor = explanation_of(model), fitted_of(model).predictor
    shape, resources = (
        (explanation.n_inputs, len(explanation.baseline)),
        Resources.of(model.max_memory),
    )
    batch_rows = resources.block_rows(2 * predictor.floats_per_row(with_std=False))
    columns = map_rows(
        partial(_explain_block, explanation, predictor.scaling, batch_rows),
        X,
        columns=shape[0] * shape[1],
        block_rows=_BLOCK_ROWS,
        label="Explaining",
    )
    return columns.reshape(-1, *shape)


def _explain_block(
    explanation: Explanation, scaling: Scaling, batch_rows: int, X: Array, first_row: int
) -> Array:
    scaling.inputs(X, first_row)  # Checked first, so that an error names the user's row.
    return explanation.contributions(X, batch_rows).reshape(len(X), -1)
