"""Standard deviations, samples, quantiles and intervals, for the regressors with error bars."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eigenfit._arguments import finite, number, unmasked
from eigenfit._backend.arrays import map_rows
from eigenfit._backend.resources import Resources
from eigenfit._estimators.base import (
    Estimator,
    Regressor,
    fitted_of,
    model_rows,
    predict_rows,
    prepare_error_bars,
)
from eigenfit._estimators.fitted import Fitted
from eigenfit._estimators.joint import covariance_at, samples_at
from eigenfit._likelihoods.links import Exponential
from eigenfit._likelihoods.predictor import NewRows, Predictor
from eigenfit._messages import warn
from eigenfit._types import Array, Seed
from eigenfit._validation.scores import QuantileRule

_ROUNDING = 1e-9  # of the targets' spread: a quantile this near to a bound is on it


class IntervalRegressor(Regressor):
    """A regressor that says how far a new measurement may lie from its prediction.

    In each method, `sample_weight` holds the new rows' weights, in the unit of the training
    weights. A heavier row has less noise. Without them, each row has the mean training weight.
    """

    def predict(
        self,
        X: Any,
        return_std: bool = False,
        *,
        return_cov: bool = False,
        include_noise: bool = True,
        sample_weight: Any = None,
    ) -> Any:
        """Predict, and if asked add each row's standard deviation, or the rows' covariance.

        Those are of new measurements, or with `include_noise=False` of their noise-free values.
        """
        if return_std and return_cov:
            raise ValueError(
                "Ask for at most one of return_std and return_cov. The standard deviations are the "
                "roots of the covariance's diagonal."
            )
        with self._progress():
            X = model_rows(self, X)
            options: Any = {"include_noise": include_noise, "weights": _weights(sample_weight, X)}
            if return_cov:
                return covariance_at(self, X, **options)
            return predict_rows(self, X, return_std=return_std, **options)

    def sample_y(
        self,
        X: Any,
        n_samples: int = 1,
        *,
        random_state: Seed = None,
        include_noise: bool = True,
        sample_weight: Any = None,
    ) -> Array:
        """Return joint draws: (rows, n_samples), or (rows, targets, n_samples)."""
        with self._progress():
            X = model_rows(self, X)
            options: Any = {"include_noise": include_noise, "weights": _weights(sample_weight, X)}
            return samples_at(self, X, n_samples, random_state=random_state, **options)

    def predict_quantiles(self, X: Any, quantiles: ArrayLike, *, sample_weight: Any = None) -> Any:
        """Return quantiles of a new measurement: (rows, quantiles), or (rows, targets, quantiles).

        They come from the same distribution as the intervals, and never cross.
        """
        return self._quantiles(
            X, Quantiles(self, checked_levels("quantiles", quantiles)), sample_weight
        )

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, sample_weight: Any = None
    ) -> tuple[Any, Any]:
        """Return the low and high ends of a range that holds a new measurement with this chance.

        It is calibrated on held-out rows. It follows noise that is skewed or varies with the
        inputs, and widens in gaps and for rows that are unlike the training rows.
        """
        ends = self._quantiles(X, Quantiles(self, coverage=coverage), sample_weight)
        return ends[..., 0], ends[..., 1]

    def _quantiles(self, X: Any, quantiles: "Quantiles", sample_weight: Any) -> Any:
        with self._progress():
            X = model_rows(self, X)
            columns = quantiles(X, _weights(sample_weight, X))
        count = quantiles.predictor.n_targets
        columns = columns[:, 2 * count :]
        if quantiles.predictor.is_flat:
            return columns
        return columns.reshape(len(columns), len(quantiles.levels), count).swapaxes(1, 2)


def _weights(sample_weight: Any, X: Any) -> Array | None:
    if sample_weight is None:
        return None
    weights = finite("sample_weight", np.asarray(unmasked(sample_weight), dtype=np.float64))
    if weights.shape not in ((), X.shape[:1]):
        raise ValueError(
            f"sample_weight must have one value a row, {X.shape[:1]}; got {weights.shape}."
        )
    if (weights <= 0).any():
        raise ValueError(
            f"sample_weight is not positive in row {np.argmin(weights)}, so a measurement there "
            "would have infinite noise. Give it a positive weight, or leave the row out."
        )
    return np.broadcast_to(weights, X.shape[:1])


def checked_coverage(name: str, value: Any) -> float:
    if (coverage := number(name, value)) >= 1:
        raise ValueError(f"{name} must lie between 0 and 1, such as 0.9; got {value!r}.")
    return coverage


def checked_levels(name: str, values: Any) -> list[float]:
    if not np.size(values) or np.ndim(values) > 1:
        raise ValueError(f"{name} must be a list of levels, such as 0.1, 0.5, 0.9; got {values!r}.")
    return [checked_coverage(f"Each of {name}", value) for value in np.ravel(values).tolist()]


class Quantiles:
    """Takes a matrix of rows to blocks of columns, each with a column for every target.

    The blocks are the means, the standard deviations, the ends of the interval if a coverage is
    given, and the quantile at each level.
    """

    def __init__(
        self, model: Estimator, levels: Sequence[float] = (), *, coverage: float | None = None
    ) -> None:
        fitted, self.has_interval = fitted_of(model), coverage is not None
        if coverage is not None:
            tail = (1 - checked_coverage("coverage", coverage)) / 2
            levels = [tail, 1 - tail, *levels]
        self.predictor, self.resources = fitted.predictor, Resources.of(model.max_memory)
        prepare_error_bars(model, self.predictor, self.resources)
        self.levels = np.array(levels)
        scored = min(len(part.calibration.truth) for part in fitted.parts)
        if (scored + 1) * (1 - (widest := np.abs(2 * self.levels - 1).max())) < 1 - 1e-9:
            warn(
                f"{scored:,} held-out rows are too few to vouch for a coverage of {widest:g}, so "
                "the intervals rest on an assumed tail.",
                "add rows",
                f"ask for at most {math.floor(1000 * scored / (scored + 1)) / 1000:g}",
            )
        self.rules = [
            [] if part.predictor.distribution else quantile_rules(part, self.levels)
            for part in fitted.parts
        ]

    def __call__(self, X: Any, weights: Array | None = None) -> Any:
        columns = (2 + len(self.levels)) * self.predictor.n_targets
        floats = self.predictor.floats_per_row(with_std=True) + 4 * columns
        return map_rows(
            partial(self._of_block, weights),
            X,
            columns=columns,
            block_rows=self.resources.block_rows(2 * floats),
            label="Predicting",
        )

    def _of_block(self, weights: Array | None, X: Array, first_row: int) -> Array:
        each = [
            _quantiles_at(
                part, part.new_rows(X, first_row, weights), rules, self.levels, self.has_interval
            )
            for part, rules in zip(self.predictor.parts, self.rules, strict=True)
        ]
        blocks = [columns.reshape(len(X), 2 + len(self.levels), -1) for columns in each]
        return self.predictor.joined(blocks).reshape(len(X), -1)


def quantile_rules(fitted: Fitted, levels: Array, rows: Array | bool = True) -> list[QuantileRule]:
    """Calibrate each target's quantiles on the held-out rows, or on those that `rows` marks."""
    predictor, link = fitted.predictor, fitted.predictor.link
    origins = predictor.scaling.outputs(link.origin) if isinstance(link, Exponential) else None
    return [
        fitted.calibration.quantile_rule(
            target,
            levels,
            rows,
            origin=None if origins is None else origins[target],
            has_noise_model=predictor.noise is not None,
        )
        for target in range(predictor.n_targets)
    ]


def held_out_coverage(fitted: Fitted, coverage: float) -> float | None:
    """Return the share of the held-out rows that lie inside their intervals, if it can be told."""
    each = [_are_covered(part, coverage) for part in fitted.parts]
    known = [inside for inside in each if inside is not None]
    return float(np.concatenate(known).mean()) if known else None


def _are_covered(fitted: Fitted, coverage: float) -> Array | None:
    """Return whether each held-out value of one fit lies inside its interval.

    Intervals always cover the rows that calibrated them, so each half is scored on the other's.
    """
    scores, predictor = fitted.calibration, fitted.predictor
    levels, is_odd = (
        np.array([1 - coverage, 1 + coverage]) / 2,
        np.arange(len(scores.truth)) % 2 == 1,
    )
    exposures = np.ones((len(is_odd), 1)) if scores.exposures is None else scores.exposures[:, None]
    truth, rates = scores.truth / exposures, scores.held_out / exposures
    if predictor.distribution is not None:  # It has too few parameters to fit its own rows.
        weights, rates = scores.weights[:, None] / predictor.mean_weight, rates.clip(1e-150)
        ends = predictor.distribution.quantiles(levels, rates, 0 * rates, exposures, weights)
        return np.ravel((ends[:, :1] <= scores.truth) & (scores.truth <= ends[:, 1:]))
    stds, inside = (0 * truth if scores.stds is None else scores.stds) / exposures, []
    for half in (is_odd, ~is_odd):
        if not np.isfinite(rates[~half]).any(axis=0).all():
            return None
        for i, rule in enumerate(quantile_rules(fitted, levels, ~half)):
            (low, high), y = rule(rates[half, i], stds[half, i]).T, truth[half, i]
            inside.append(((low <= y) & (y <= high))[~np.isnan(y)])
    return np.concatenate(inside)


def _quantiles_at(
    predictor: Predictor,
    rows: NewRows,
    rules: Sequence[QuantileRule],
    levels: Array,
    has_interval: bool,
) -> Array:
    """Return the columns that `Quantiles` describes, for the targets of one fit."""
    moments = predictor.moments(rows)
    mean, std, (low, high) = moments.mean, predictor.std(moments.variance), predictor.bounds
    if predictor.distribution is not None:
        totals = predictor.total_quantiles(rows, moments, levels)
        return np.hstack([rows.exposures * mean, rows.exposures * std, totals])
    quantiles = np.stack(
        [rule(m, s) for rule, m, s in zip(rules, mean.T, std.T, strict=True)], axis=2
    )
    if has_interval:  # An interval always holds the prediction.
        quantiles[:, 0], quantiles[:, 1] = (
            np.minimum(quantiles[:, 0], mean),
            np.maximum(quantiles[:, 1], mean),
        )
    is_low = quantiles <= low + _ROUNDING * predictor.scaling.y_scale
    quantiles = np.where(is_low, low, np.minimum(quantiles, high)).reshape(len(mean), -1)
    return np.asarray(rows.exposures * np.hstack([mean, std, quantiles]))
