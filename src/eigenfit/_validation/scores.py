"""A model's held-out predictions in the user's units, and the scores that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self, TypeAlias

import numpy as np

from eigenfit._data.training_set import TrainingSet
from eigenfit._solvers.held_out import Losses, Validation
from eigenfit._types import Array
from eigenfit._validation.intervals import Calibration

# From the means and the standard deviations of some rows to their (rows, levels) quantiles.
QuantileRule: TypeAlias = Callable[[Array, Array], Array]

_LEAST_PROBABILITY = 1e-12  # keeps a log loss finite


@dataclass(frozen=True)
class Scores:
    """The validation of a regressor."""

    rmse: float
    method: str  # how the rows were held out, as a phrase
    rows: Array | None  # the positions of the rows scored, which version 1 files do not hold
    truth: Array  # (rows, targets)
    held_out: Array  # the prediction for each row, made without it
    weights: Array
    stds: Array | None = None  # that the error bars gave the held-out predictions
    exposures: Array | None = None  # of the rows. The other arrays hold totals, and not rates

    metric: ClassVar = "RMSE"
    guess: ClassVar = "the mean"  # what the baseline predicts

    @classmethod
    def of(
        cls,
        data: TrainingSet,
        validation: Validation,
        variances: Array | None = None,
        *,
        bounds: Array | None = None,
    ) -> Self:
        """Put a validation of scaled targets into the user's units and order."""
        order, scaling = np.argsort(validation.sample.positions), data.scaling
        sample, rmse = validation.sample[order], scaling.rmse(validation.mean_square)
        truth, held_out = scaling.outputs(sample.y), scaling.outputs(validation.predictions[order])
        if bounds is not None:  # Scaling has rounded the values that lay on them.
            truth, held_out = truth.clip(*bounds), held_out.clip(*bounds)
        stds = None if variances is None else np.sqrt(variances[order]) * scaling.y_scale
        method, weights = _method(data, validation), sample.weights
        if data.exposure is None:
            return cls(rmse, method, sample.positions, truth, held_out, weights, stds)
        exposures = data.exposure.at(sample.positions)
        column, weights = exposures[:, None], weights / exposures
        truth, held_out = column * truth, column * held_out
        rmse, stds = _rmse(truth - held_out, weights), None if stds is None else column * stds
        return cls(rmse, method, sample.positions, truth, held_out, weights, stds, exposures)

    def without_outliers(self, is_outlier: Array) -> Self:
        """Return the scores with these rows left out of the RMSE, and a method that says so."""
        if not (count := int(is_outlier.sum())):
            return self
        rmse = _rmse((self.truth - self.held_out)[~is_outlier], self.weights[~is_outlier])
        # New rows will have outliers of their own, so the error with them is stated too.
        caveat = f", less {count:,} outlier{'s' * (count > 1)} ({self.rmse:g} with every row)"
        return replace(self, rmse=rmse, method=self.method + caveat)

    @property
    def error(self) -> float:
        """The score that is reported, in the unit that `metric` names."""
        return self.rmse

    @property
    def baseline(self) -> float:
        """The error of predicting the mean, or with an exposure the mean rate."""
        return _rmse(self.truth - self.constant, self.weights)

    def error_at(self, loss_ratio: float) -> float:
        """Return the value of `error` if the mean loss were this many times as large."""
        return float(self.rmse * np.sqrt(loss_ratio))

    @property
    def constant(self) -> Array:
        """The baseline's prediction for each row."""
        exposures = np.ones(len(self.truth)) if self.exposures is None else self.exposures
        return np.outer(exposures, self.weights @ self.truth / (self.weights @ exposures))

    @property
    def losses(self) -> Losses:
        """Each row's squared error, in units of the targets' variance."""
        squares = ((self.truth - self.held_out) ** 2).mean(axis=1) / (self.truth.var() or 1)
        return Losses(np.asarray(self.rows), self.weights / self.weights.mean() * squares)

    def quantile_rule(
        self,
        target: int,
        levels: Array,
        rows: Array | bool,
        *,
        origin: float | None,
        has_noise_model: bool,
    ) -> QuantileRule:
        """Calibrate the quantiles of a target, or of its rate, on the rows that `rows` marks."""
        assert self.stds is not None
        kept = np.isfinite(self.held_out[:, target]) & rows
        unit = 1 if self.exposures is None else self.exposures[kept]
        truth, held_out, stds = (
            each[kept, target] / unit for each in (self.truth, self.held_out, self.stds)
        )
        return Calibration.of(
            truth, held_out, stds, levels, origin=origin, has_noise_model=has_noise_model
        )


class ClassScores(Scores):
    """The validation of a classifier. A row's targets are 1 in its class, and otherwise 0."""

    metric: ClassVar = "log loss"
    guess: ClassVar = "the shares of the classes"

    @property
    def error(self) -> float:
        return float(np.average(log_losses(self.truth, self.held_out), weights=self.weights))

    @property
    def baseline(self) -> float:
        return float(np.average(log_losses(self.truth, self.constant), weights=self.weights))

    def error_at(self, loss_ratio: float) -> float:
        return self.error * loss_ratio

    @property
    def accuracy(self) -> float:
        is_right = self.truth.argmax(axis=1) == self.held_out.argmax(axis=1)
        return float(np.average(is_right, weights=self.weights))


def log_losses(truth: Array, probabilities: Array) -> Array:
    """Return each row's log loss, from its shares of the classes and their probabilities."""
    return np.asarray(-(truth * np.log(np.maximum(probabilities, _LEAST_PROBABILITY))).sum(axis=1))


def _rmse(errors: Array, weights: Array) -> float:
    return float(np.sqrt(np.average((errors**2).mean(axis=1), weights=weights)))


def _method(data: TrainingSet, validation: Validation) -> str:
    """Return the phrase that says how the rows were held out."""
    sample = validation.sample
    name = "leave-one-out" if sample.groups is None else "leave-one-group-out"
    if validation.folds is not None:
        kind = "rows" if sample.groups is None else "rows of whole groups"
        folds = "one fold" if validation.folds == 1 else f"{validation.folds} folds"
        return f"{len(sample):,} {kind} held out in {folds}"
    if sample.copies.sum() < data.count:
        return f"{name} estimated from {len(sample):,} sampled rows"
    return f"{'exact' if validation.is_exact else 'approximate'} {name}"
