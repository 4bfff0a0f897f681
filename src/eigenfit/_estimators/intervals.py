"""`predict_interval`, for the regressors that have error bars."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from eigenfit._arguments import number
from eigenfit._backend.arrays import map_rows
from eigenfit._backend.resources import Resources
from eigenfit._estimators.base import Regressor, fitted_of, ready_variance
from eigenfit._estimators.fitted import Predictor
from eigenfit._estimators.inputs import prediction_rows
from eigenfit._types import Array
from eigenfit._validation.intervals import Calibration


class IntervalRegressor(Regressor):
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict. `return_std` adds a new measurement's standard deviation, noise included."""
        return self._predict(X, return_std=return_std)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Any, Any]:
        """The low and high ends of a range that holds a new measurement with this probability.

        It is calibrated on the held-out residuals of rows with similar predictions, so it follows
        noise that is skewed or grows with the target. It widens far from the training rows.
        """
        fitted, bounds = fitted_of(self), Bounds(self, coverage)
        with self._progress():
            columns = bounds(prediction_rows(self, X, fitted))
        targets = fitted.predictor.n_targets
        low, high = columns[:, 2 * targets : 3 * targets], columns[:, 3 * targets :]
        return (low[:, 0], high[:, 0]) if fitted.predictor.is_flat else (low, high)


def checked_coverage(name: str, value: Any) -> float:
    if (coverage := number(name, value)) >= 1:
        raise ValueError(f"{name} must lie between 0 and 1, such as 0.9; got {value!r}.")
    return coverage


class Bounds:
    """From a matrix of rows to columns: the targets' means, deviations, low ends and high ends."""

    def __init__(self, model: Regressor, coverage: float) -> None:
        coverage, fitted = checked_coverage("coverage", coverage), fitted_of(model)
        self.predictor, self.resources = fitted.predictor, Resources.of(model.max_memory)
        ready_variance(model, self.predictor, self.resources)
        scores, is_log = fitted.scores, self.predictor.link.name == "log"
        self.calibrations = [
            Calibration.of(truth, held_out, scores.weights, coverage, is_log=is_log)
            for truth, held_out in zip(scores.truth.T, scores.held_out.T, strict=True)
        ]

    def __call__(self, X: Any) -> Any:
        floats = self.predictor.floats_per_row(with_std=True) + 4 * len(self.calibrations)
        return map_rows(
            partial(_with_bounds, self.predictor, self.calibrations),
            X,
            columns=4 * len(self.calibrations),
            block_rows=self.resources.block_rows(2 * floats),
            label="Predicting",
        )


def _with_bounds(
    predictor: Predictor, calibrations: Sequence[Calibration], X: Array, first_row: int
) -> Array:
    columns = predictor(X, first_row, with_std=True)
    targets = zip(calibrations, *np.split(columns.T, 2), strict=True)
    lows, highs = zip(*(calibration(mean, std) for calibration, mean, std in targets), strict=True)
    return np.column_stack([columns, *lows, *highs])
