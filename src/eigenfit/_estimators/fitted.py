"""The one record of a fit. Attributes, reports, summaries and model files are all made from it."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from eigenfit._data.scaling import Scaling
from eigenfit._harmonics.degree import DegreeSelection
from eigenfit._messages import GIVEN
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

    @property
    def n_targets(self) -> int:
        return len(self.scaling.y_scale)

    def __call__(self, X: Array, first_row: int, *, with_std: bool) -> Array:
        """A column for each target, and then, if asked, one for each standard deviation."""
        X = self.scaling.inputs(X, first_row)
        mean, variance = self.link(self.function(X)), None
        if with_std and self.variance is not None:
            variance = self.link.variance(mean, self.variance(X))
        if variance is not None and self.extent is not None:
            variance = np.maximum(variance, extrapolation_variance(X, self.extent))
        if self.known is not None:
            rows, inputs = self.known.find(X)
            mean[rows] = self.known.means[inputs]
            if variance is not None:
                variance[rows] = self.known.variances[inputs]
        if variance is None:
            return self.scaling.outputs(mean)
        return np.hstack([self.scaling.outputs(mean), np.sqrt(variance) * self.scaling.y_scale])

    def noise_std(self, typical: Array) -> Array:
        """In a row whose targets are about these."""
        assert self.variance is not None
        variance = self.link.variance(self.scaling.targets(typical), self.variance.noise_variance)
        return np.asarray(np.sqrt(variance) * self.scaling.y_scale)

    def floats_per_row(self, *, with_std: bool) -> int:
        spread = self.variance.size if with_std and self.variance is not None else 0
        return max(self.function.size, spread) + 3 * (len(self.scaling.columns) + self.n_targets)


@dataclass(frozen=True)
class Scores:
    """The validation, in the user's units."""

    rmse: float
    method: str
    rows: Array | None  # the positions of the rows scored, which version 1 files do not hold
    truth: Array  # (rows, targets)
    held_out: Array  # the prediction for each row, made without it
    weights: Array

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

    @cached_property
    def explanation(self) -> Explanation | None:
        if (examples := self.evidence.examples) is None:
            return None
        preparation, predictor = self.preparation, self.predictor
        input_index = np.arange(examples.shape[1]) if preparation is None else preparation.owners
        predict = partial(predictor, first_row=0, with_std=False)
        return Explanation(predict, examples, input_index, predictor.scaling.geometry)
