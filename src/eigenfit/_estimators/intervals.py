"""Standard deviations, covariances, samples and intervals, for the regressors with error bars."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from eigenfit._arguments import number
from eigenfit._backend.arrays import map_rows
from eigenfit._backend.resources import Resources
from eigenfit._estimators.base import Regressor, fitted_of, predict_rows, ready_variance
from eigenfit._estimators.fitted import Fitted, Predictor
from eigenfit._estimators.inputs import prediction_rows
from eigenfit._estimators.joint import covariance_at, samples_at
from eigenfit._messages import warn
from eigenfit._solvers.likelihoods import Exponential
from eigenfit._types import Array, Seed
from eigenfit._validation.intervals import Calibration, PlainCalibration

Ends: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]  # from a mean and a deviation


class IntervalRegressor(Regressor):
    def predict(
        self,
        X: Any,
        return_std: bool = False,
        *,
        return_cov: bool = False,
        include_noise: bool = True,
    ) -> Any:
        """Predict, and if asked add each row's standard deviation, or the rows' covariance.

        Those are of new measurements, or with `include_noise=False` of their noise-free values.
        """
        require_one_spread(return_std, return_cov)
        with self._progress():
            X = prediction_rows(self, X, fitted_of(self))
            if return_cov:
                return covariance_at(self, X, include_noise=include_noise)
            return predict_rows(self, X, return_std=return_std, include_noise=include_noise)

    def sample_y(
        self, X: Any, n_samples: int = 1, *, random_state: Seed = None, include_noise: bool = True
    ) -> Array:
        """Joint draws from the posterior: (rows, n_samples), or (rows, targets, n_samples)."""
        with self._progress():
            X = prediction_rows(self, X, fitted_of(self))
            return samples_at(
                self, X, n_samples, random_state=random_state, include_noise=include_noise
            )

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Any, Any]:
        """The low and high ends of a range that holds a new measurement with this probability.

        It is calibrated on held-out rows. It follows noise that is skewed or varies with the
        inputs, and widens in gaps and far from the training rows.
        """
        fitted, bounds = fitted_of(self), Bounds(self, coverage)
        with self._progress():
            columns = bounds(prediction_rows(self, X, fitted))
        targets = fitted.predictor.n_targets
        low, high = columns[:, 2 * targets : 3 * targets], columns[:, 3 * targets :]
        return (low[:, 0], high[:, 0]) if fitted.predictor.is_flat else (low, high)


def require_one_spread(return_std: bool, return_cov: bool) -> None:
    if return_std and return_cov:
        raise ValueError(
            "Ask for at most one of return_std and return_cov. The standard deviations are the "
            "roots of the covariance's diagonal."
        )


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
        scored = len(fitted.scores.truth)
        if (scored + 1) * (1 - coverage) < 1 - 1e-9:
            warn(
                f"{scored:,} held-out rows are too few to vouch for a coverage of {coverage:g}, so "
                "the intervals rest on an assumed tail.",
                "add rows",
                f"ask for at most {math.floor(1000 * scored / (scored + 1)) / 1000:g}",
            )
        self.calibrations = calibrations_of(fitted, coverage)

    def __call__(self, X: Any) -> Any:
        floats = self.predictor.floats_per_row(with_std=True) + 4 * len(self.calibrations)
        return map_rows(
            partial(_with_bounds, self.predictor, self.calibrations),
            X,
            columns=4 * len(self.calibrations),
            block_rows=self.resources.block_rows(2 * floats),
            label="Predicting",
        )


def calibrations_of(fitted: Fitted, coverage: float, rows: Array | bool = True) -> list[Ends]:
    """For each target, from the held-out rows, or from those of them that `rows` marks."""
    scores, predictor = fitted.scores, fitted.predictor
    link, weights = predictor.link, scores.weights / scores.weights.mean()
    origins = predictor.scaling.outputs(link.origin) if isinstance(link, Exponential) else None

    def of_target(target: int) -> Ends:
        kept = np.isfinite(scores.held_out[:, target]) & rows
        pairs = scores.truth[kept, target], scores.held_out[kept, target]
        if scores.stds is None:
            return PlainCalibration.of(*pairs, weights[kept], coverage, is_log=origins is not None)
        return Calibration.of(
            *(*pairs, scores.stds[kept, target], coverage),
            origin=None if origins is None else origins[target],
            has_floor=np.broadcast_to(link.least, predictor.n_targets)[target] == 0,
            has_noise_model=predictor.noise is not None,
        )

    return [of_target(target) for target in range(predictor.n_targets)]


def _with_bounds(
    predictor: Predictor, calibrations: Sequence[Ends], X: Array, first_row: int
) -> Array:
    columns = predictor(X, first_row, with_std=True)
    targets = zip(calibrations, *np.split(columns.T, 2), strict=True)
    lows, highs = zip(*(calibration(mean, std) for calibration, mean, std in targets), strict=True)
    return np.column_stack([columns, *lows, *highs])
