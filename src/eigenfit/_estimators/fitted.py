"""The one record of a fit. Attributes, reports, summaries and model files are all made from it."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from eigenfit._data.locations import Locations
from eigenfit._data.scaling import Scaling
from eigenfit._harmonics.degree import DegreeSelection
from eigenfit._messages import GIVEN
from eigenfit._selection.noise import NoiseModel
from eigenfit._solvers.error_bars import ErrorBars, extrapolation_variance
from eigenfit._solvers.held_out import Losses
from eigenfit._solvers.likelihoods import Link
from eigenfit._solvers.probit import log_losses
from eigenfit._solvers.solution import Function
from eigenfit._tables.preparation import Preparation
from eigenfit._types import Array
from eigenfit._validation.explanation import Explanation
from eigenfit._validation.replicates import KnownInputs


@dataclass(frozen=True)
class Choice:
    """The value of a setting, and why it has it."""

    value: Any
    reason: str = GIVEN


class Moments(NamedTuple):
    """Of the scaled targets, for each row."""

    mean: Array
    variance: Array  # of a new measurement
    noise_free: Array
    raw: Array  # one column: the posterior's own variance, before calibration


@dataclass(frozen=True)
class Predictor:
    """A fitted function, in the user's units."""

    scaling: Scaling
    function: Function
    variance: ErrorBars | None = None
    is_flat: bool = True  # y had one dimension
    known: KnownInputs | None = None
    extent: Array | None = None  # (2, columns): the scaled rows' range, past which the bars widen
    link: Link = field(default_factory=Link)  # from the function and its variance to the target
    noise: NoiseModel | None = None  # None where the smoothing was given, so none was sought

    @property
    def n_targets(self) -> int:
        return len(self.scaling.y_scale)

    @property
    def knows_noise(self) -> bool:
        """Whether it can tell the noise from the rest of its variance."""
        is_known = self.known is None or self.known.noise is not None
        return is_known and self.variance is not None and self.variance.noise_variance is not None

    def __call__(
        self, X: Array, first_row: int, *, with_std: bool, include_noise: bool = True
    ) -> Array:
        """A column for each target, and then, if asked, one for each standard deviation."""
        X = self.scaling.inputs(X, first_row)
        if not with_std:
            return self.outputs(self._mean(X)[0])
        mean, variance, noise_free, _ = self.moments(X)
        std = np.sqrt(variance if include_noise else noise_free) * self.scaling.y_scale
        return np.hstack([self.outputs(mean), std])

    def outputs(self, mean: Array) -> Array:
        return np.asarray(np.maximum(self.scaling.outputs(mean), self.link.least))

    def _mean(self, X: Array) -> tuple[Array, Array]:
        """Of the targets, and of the process."""
        z, noise = self.function(X), self.noise
        mean = self.link(z + noise.lift * noise(X, z) if noise and noise.lift.any() else z)
        if self.known is not None:
            rows, inputs = self.known.find(X)
            mean = mean.copy()
            mean[rows] = self.known.means[inputs]
        return mean, z

    def moments(self, X: Array) -> Moments:
        """At scaled rows."""
        assert self.variance is not None
        bars, (mean, z) = self.variance, self._mean(X)
        factors = np.ones_like(z) if self.noise is None else self.noise(X, z)
        total = bars.total(X, raw := bars.latent(X))
        noise = 0 if bars.noise_variance is None else bars.noise_variance
        parts = total, np.maximum(total - noise, 0)
        gap = 0 if self.noise is None else self.noise.restored(factors, total)
        variance, noise_free = (self.link.variance(mean, factors * part + gap) for part in parts)
        if self.extent is not None:
            floor = np.maximum(variance, extrapolation_variance(X, self.extent))
            variance, noise_free = floor, noise_free + (floor - variance)
        if (known := self.known) is not None:
            rows, inputs = known.find(X)
            variance[rows] = factors[rows] * known.variances[inputs]
            noise = 0 if known.noise is None else known.noise
            noise_free[rows] = factors[rows] * np.maximum(known.variances[inputs] - noise, 0)
        return Moments(mean, variance, noise_free, raw[:, None])

    def noise_std(self, typical: Array) -> Array:
        """In a row whose targets are about these."""
        assert self.variance is not None
        noise = np.asarray(self.variance.noise_variance)
        variance = self.link.variance(self.scaling.targets(typical), noise)
        return np.asarray(np.sqrt(variance) * self.scaling.y_scale)

    def floats_per_row(self, *, with_std: bool) -> int:
        spread = self.variance.size if with_std and self.variance is not None else 0
        columns = len(self.scaling.columns) + (1 + 2 * with_std) * self.n_targets
        return max(self.function.size, spread) + 3 * columns


@dataclass(frozen=True)
class Scores:
    """The validation, in the user's units."""

    rmse: float
    method: str
    rows: Array | None  # the positions of the rows scored, which version 1 files do not hold
    truth: Array  # (rows, targets)
    held_out: Array  # the prediction for each row, made without it
    weights: Array
    stds: Array | None = None  # that error bars gave the held-out predictions, from format 3 on

    @property
    def losses(self) -> Losses:
        """In units of the targets' variance."""
        squares = ((self.truth - self.held_out) ** 2).mean(axis=1) / (self.truth.var() or 1)
        return Losses(np.asarray(self.rows), self.weights / self.weights.mean() * squares)

    @property
    def log_loss(self) -> float:
        """This and the accuracy are a classifier's, whose targets are 1 in a row's class."""
        return float(np.average(log_losses(self.truth, self.held_out), weights=self.weights))

    @property
    def accuracy(self) -> float:
        is_right = self.truth.argmax(axis=1) == self.held_out.argmax(axis=1)
        return float(np.average(is_right, weights=self.weights))


@dataclass(frozen=True)
class Filtering:
    """What the fit kept of each eigenvector."""

    eigenvalues: Array  # of K/n
    passed: Array  # the filter g on each


@dataclass(frozen=True)
class Evidence:
    """What a method has to show for its choices. Each has only some of these."""

    filtering: Filtering | None = None
    trials: dict[str, list[Any]] | None = None  # `cv_results_`
    degree_test: DegreeSelection | None = None
    losses: Array | None = None  # after each training step, in the user's units
    examples: Array | None = None  # some training rows, on which the inputs' effects are measured


@dataclass(frozen=True)
class Fitted:
    description: str  # of the kind of model, in one sentence
    predictor: Predictor
    scores: Scores
    choices: dict[str, Choice]  # by the name of the setting
    evidence: Evidence = field(default_factory=Evidence)
    target: str | None = None  # its name, if it had one
    preparation: Preparation | None = None  # how the columns of a frame or file became numbers
    warnings: tuple[str, ...] = ()  # those that the fit gave
    classes: Array | None = None  # a classifier's, whose targets are their probabilities
    locations: Locations | None = None  # of a map's training rows, from format 3 on

    @cached_property
    def explanation(self) -> Explanation | None:
        if (examples := self.evidence.examples) is None:
            return None
        preparation, predictor = self.preparation, self.predictor
        index = np.arange(examples.shape[1]) if preparation is None else preparation.input_index
        predict = partial(predictor, first_row=0, with_std=False)
        return Explanation(predict, examples, index, predictor.scaling.geometry)
