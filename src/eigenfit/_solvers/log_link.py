"""Fitting the log of a skewed target, and turning that fit back into one of the target itself.

Everything here is in scaled units, where the user's zero lies at −centre / scale.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eigenfit._backend.rows import Block, MappedRows
from eigenfit._data.training_set import TrainingSet
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.posterior import Factorised
from eigenfit._solvers.solution import Function, Solution
from eigenfit._types import Array

_SKEWED = 1.0
_ZERO = 1e-11  # of the mean: scaling has rounded smaller targets beyond telling from zero
_SHIFT = 0.05  # of the mean, added to targets that reach zero
_CEILING = 1.5  # of the largest target: an error in the log would otherwise grow without bound


@dataclass(frozen=True)
class Exponential:
    """z ↦ origin + exp(intercept + slope · z), for each target, kept between low and high."""

    origin: Array
    intercept: Array
    slope: Array
    low: Array
    high: Array

    def __call__(self, z: Array) -> Array:
        logs = np.minimum(self.intercept + self.slope * z, np.log(self.high - self.origin))
        return np.asarray(np.maximum(self.origin + np.exp(logs), self.low))

    def inverse(self, y: Array) -> Array:
        return np.asarray((np.log(y - self.origin) - self.intercept) / self.slope)


@dataclass(frozen=True)
class Exponentiated:
    function: Function
    link: Exponential

    @property
    def size(self) -> int:
        return self.function.size

    def __call__(self, X: Array) -> Array:
        return self.link(self.function(X))


@dataclass(frozen=True)
class LogNormalVariance(Factorised):
    """mean² (exp(σ²) − 1), where σ² is the variance of the log."""

    mean: Exponentiated
    variance: Function

    @property
    def size(self) -> int:
        return max(self.mean.size, self.variance.size)

    @property
    def factor_floats(self) -> int:
        return self.variance.factor_floats if isinstance(self.variance, Factorised) else 0

    @cached_property
    def factorised(self) -> object:
        return self.variance.factorised if isinstance(self.variance, Factorised) else None

    def __call__(self, X: Array) -> Array:
        link = self.mean.link
        relative = np.expm1(np.minimum(link.slope**2 * self.variance(X), 100))
        variance = (self.mean(X) - link.origin) ** 2 * relative
        return np.asarray(np.minimum(variance, (link.high - link.low) ** 2))


def is_skewed(data: TrainingSet) -> bool:
    """Whether the targets have a long upper tail."""
    y, weights = data.sample.y, data.sample.weights
    centred = y - np.average(y, axis=0, weights=weights)
    variance, third = (np.average(centred**power, axis=0, weights=weights) for power in (2, 3))
    return bool(np.mean(third / np.maximum(variance, 1e-100) ** 1.5) > _SKEWED)


@dataclass(frozen=True)
class LogTarget:
    link: Exponential

    @classmethod
    def of(cls, data: TrainingSet) -> "LogTarget | None":
        """None unless every target is at least zero, and some are above it."""
        sample, zero = data.sample, -data.scaling.y_centre / data.scaling.y_scale
        least, most = _extremes(data)
        mean = np.average(sample.y, axis=0, weights=sample.weights) - zero
        if (mean <= 0).any() or (least - zero < -_ZERO * mean).any():
            return None
        origin = zero - np.where(least - zero > _ZERO * mean, 0, _SHIFT * mean)
        logs = np.log(sample.y - origin)
        centre = np.average(logs, axis=0, weights=sample.weights)
        spread = np.sqrt(np.average((logs - centre) ** 2, axis=0, weights=sample.weights))
        low, high = zero + _ZERO * mean / 2, zero + _CEILING * (most - zero)
        return cls(Exponential(origin, centre, np.where(spread > _ZERO, spread, 1), low, high))

    def applied(self, data: TrainingSet) -> TrainingSet:
        """The same rows in the same order, with standardised logs for targets."""
        rows = MappedRows(data.rows, self._logged, data.d)
        return replace(data, rows=rows, sample=data.sampler.draw(rows))

    def restored(self, solution: Solution, data: TrainingSet) -> Solution:
        """From a solution for `applied(data)` to one for `data`."""
        link, validation = self.validated(solution.validation, data)
        mean = Exponentiated(solution.function, link)
        restored = replace(solution, function=mean, validation=validation, variance=None)
        if (logged := solution.every_row) is None:
            return restored
        rows = replace(logged.sample, y=self.link(logged.sample.y))
        residuals = rows.y - link(logged.sample.y - logged.residuals)
        return replace(restored, every_row=Validation(rows, residuals, rows.mean_square(residuals)))

    def validated(self, logged: Validation, data: TrainingSet) -> tuple[Exponential, Validation]:
        """The exponential of a mean log is too low. So make held-out predictions sum to y's sum."""
        link, rows = self.link, np.arange(len(logged.sample))
        if (logged.sample.copies == 1).all():
            sample = replace(logged.sample, y=link(logged.sample.y))
        else:  # the mean of merged rows does not follow from their mean log
            rows = rows[np.isin(logged.sample.positions, data.sample.positions)]
            order = np.argsort(data.sample.positions)
            places = np.searchsorted(data.sample.positions[order], logged.sample.positions[rows])
            sample = data.sample[order[places]]
        held_out = (logged.sample.y - logged.residuals)[rows]
        truth, predicted = (sample.weights @ (y - link.origin) for y in (sample.y, link(held_out)))
        link = replace(link, intercept=link.intercept + np.log(truth / predicted))
        residuals = sample.y - link(held_out)
        leverage = None if logged.leverage is None else logged.leverage[rows]
        errors = sample.mean_square(residuals)
        return link, Validation(sample, residuals, errors, leverage, logged.is_exact)

    def _logged(self, block: Block) -> Block:
        return block._replace(y=self.link.inverse(block.y))


def _extremes(data: TrainingSet) -> Array:
    """The least and the greatest of each target."""

    def merge(*parts: Array) -> Array:
        y = np.vstack(parts)
        return np.array([y.min(axis=0), y.max(axis=0)])

    def add_block(total: Array | None, block: Block) -> Array:
        return merge(block.y, first if total is None else total)

    first = data.sample.y[:1]  # since a block may be empty
    return data.rows.fold(add_block, merge, label="Checking", block_rows=data.sampler.block_rows)
