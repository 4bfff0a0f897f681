"""Likelihoods: what a Gaussian process is fitted to, and the way back to the user's target.

Everything here is in scaled units, where the user's zero lies at `Scaling.zero`.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.optimize

from eigenfit._backend.rows import Block, MappedRows
from eigenfit._data.training_set import TrainingSet
from eigenfit._solvers.held_out import Validation
from eigenfit._types import Array

_SKEWED = 1.0
_ZERO = 1e-11  # of the mean: scaling has rounded smaller targets beyond telling from zero
_PILED = 0.05  # the share of the rows at zero from which no prediction may go below it
_SHIFT = 0.05  # of the mean, added to targets that reach zero
_CEILING = 1.5  # of the largest target: an error in the log would otherwise grow without bound


@dataclass(frozen=True)
class Link:
    """From the process to the target. This one is the identity."""

    @property
    def name(self) -> str | None:
        return None

    @property
    def least(self) -> Array | float:
        """In the user's units: zero for a target that is never negative."""
        return -np.inf

    def __call__(self, z: Array) -> Array:
        return z

    def inverse(self, y: Array) -> Array:
        return y

    def variance(self, mean: Array, latent: Array) -> Array:
        """The target's, from its mean and the variance of the process."""
        return latent

    def process_variance(self, mean: Array, variance: Array) -> Array:
        """The inverse of `variance`."""
        return variance

    def covariance(self, mean: Array, latent: Array, target: int) -> Array:
        """One target's between rows, from its mean at each and the covariance of the process."""
        return latent

    def sample(self, mean: Array, variance: Array, deviations: Array) -> Array:
        """Targets of this mean, from deviations of the process that have this variance."""
        return mean + deviations

    def unbiased(self, held_out: Array, truth: Array, weights: Array) -> "Link":
        """The link whose values at these held-out predictions have the targets' sum."""
        return self


@dataclass(frozen=True)
class Rectified(Link):
    """z ↦ max(z − shift, floor), for targets that are often zero and never less."""

    floor: Array  # for each target: zero less its rounding, or −∞
    shift: Array

    @classmethod
    def of(cls, data: TrainingSet) -> "Rectified | None":
        sample, zero = data.sample, data.scaling.zero
        zeros = sample.copies @ (np.abs(sample.y - zero) <= _ZERO)
        is_piled = zeros >= max(_PILED * sample.copies.sum(), 3)
        if not is_piled.any() or not (is_piled := is_piled & (_extremes(data)[0] >= zero)).any():
            return None
        return cls(np.where(is_piled, zero - _ZERO, -np.inf), np.zeros(len(zero)))

    @property
    def least(self) -> Array:
        return np.where(np.isfinite(self.floor), 0, -np.inf)

    def __call__(self, z: Array) -> Array:
        return np.asarray(np.maximum(z - self.shift, self.floor))

    def unbiased(self, held_out: Array, truth: Array, weights: Array) -> "Rectified":
        """What the floor adds to the predictions is taken evenly from those above it."""

        def shift(z: Array, y: Array, floor: float) -> float:
            def gained(shift: float) -> float:
                return float(weights @ (np.maximum(z - shift, floor) - y))

            most = z.max() - floor
            is_needed = np.isfinite(floor) and gained(0) > 0 > gained(most)
            return scipy.optimize.brentq(gained, 0, most) if is_needed else 0.0

        return replace(self, shift=np.array([*map(shift, held_out.T, truth.T, self.floor)]))


@dataclass(frozen=True)
class Exponential(Link):
    """z ↦ origin + exp(intercept + slope · z), for each target, kept between low and high."""

    origin: Array
    intercept: Array
    slope: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, data: TrainingSet) -> "Exponential | None":
        """None unless every target is at least zero, and some are above it."""
        sample, zero = data.sample, data.scaling.zero
        least, most = _extremes(data)
        mean = np.average(sample.y, axis=0, weights=sample.weights) - zero
        mean = np.maximum(mean, 1e-6 * (most - zero))  # if weights all but leave only zeros
        if (mean <= 0).any() or (least - zero < -_ZERO * mean).any():
            return None
        origin = zero - np.where(least - zero > _ZERO * mean, 0, _SHIFT * mean)
        logs = np.log(sample.y - origin)
        centre = np.average(logs, axis=0, weights=sample.weights)
        spread = np.sqrt(np.average((logs - centre) ** 2, axis=0, weights=sample.weights))
        low, high = zero + _ZERO * mean / 2, zero + _CEILING * (most - zero)
        return cls(origin, centre, np.where(spread > _ZERO, spread, 1), low, high)

    @property
    def name(self) -> str:
        return "log"

    @property
    def least(self) -> float:
        return 0.0

    def __call__(self, z: Array) -> Array:
        logs = np.minimum(self.intercept + self.slope * z, np.log(self.high - self.origin))
        return np.asarray(np.maximum(self.origin + np.exp(logs), self.low))

    def inverse(self, y: Array) -> Array:
        return np.asarray((np.log(y - self.origin) - self.intercept) / self.slope)

    def variance(self, mean: Array, latent: Array) -> Array:
        """mean² (exp(σ²) − 1), where σ² is the variance of the log."""
        relative = np.expm1(np.minimum(self.slope**2 * latent, 100))
        variance = (mean - self.origin) ** 2 * relative
        return np.asarray(np.minimum(variance, (self.high - self.low) ** 2))

    def process_variance(self, mean: Array, variance: Array) -> Array:
        return np.asarray(np.log1p(variance / (mean - self.origin) ** 2) / self.slope**2)

    def covariance(self, mean: Array, latent: Array, target: int) -> Array:
        above = mean - self.origin[target]
        return np.asarray(np.outer(above, above) * np.expm1(self.slope[target] ** 2 * latent))

    def sample(self, mean: Array, variance: Array, deviations: Array) -> Array:
        logs = self.slope * deviations - self.slope**2 * variance / 2
        return np.asarray(self.origin + (mean - self.origin) * np.exp(logs))

    def unbiased(self, held_out: Array, truth: Array, weights: Array) -> "Exponential":
        """The exponential of a mean log is too low. This is Duan's smearing, by sums."""
        wanted, predicted = (weights @ (y - self.origin) for y in (truth, self(held_out)))
        return replace(self, intercept=self.intercept + np.log(wanted / predicted))


@dataclass(frozen=True)
class Gaussian:
    """Gaussian noise on the target, or on its log."""

    original: TrainingSet
    data: TrainingSet  # the same rows in the same order, with the targets that the process sees
    link: Link

    @classmethod
    def of(cls, data: TrainingSet, link: Link | None = None) -> "Gaussian":
        if link is None or link.name is None:
            return cls(data, data, link or Link())
        rows = MappedRows(data.rows, partial(_inverted, link), data.d)
        return cls(data, replace(data, rows=rows, sample=data.sampler.draw(rows)), link)

    def on(self, data: TrainingSet) -> "Gaussian":
        """For the same rows, with other weights or groups."""
        return self.of(data, self.link)

    def unbiased_link(self, validation: Validation) -> Link:
        """The one that gives the target's mean."""
        linked = self.validated(validation, Link())
        held_out = linked.sample.y - linked.residuals
        return self.link.unbiased(held_out, linked.sample.y, linked.sample.weights)

    def validated(self, latent: Validation, link: Link | None = None) -> Validation:
        """From the validation of the process to that of the target."""
        if type(self.link) is Link:
            return latent
        link, rows = link or self.unbiased_link(latent), np.arange(len(latent.sample))
        if self.data is self.original:
            y = latent.sample.y
            return latent.with_residuals(y - link(y - latent.residuals))
        if (latent.sample.copies == 1).all():
            sample = replace(latent.sample, y=self.link(latent.sample.y))
        else:  # the mean of merged rows does not follow from their mean log
            own, positions = self.original.sample, latent.sample.positions
            rows, order = rows[np.isin(positions, own.positions)], np.argsort(own.positions)
            sample = own[order[np.searchsorted(own.positions[order], positions[rows])]]
        residuals = sample.y - link((latent.sample.y - latent.residuals)[rows])
        leverage = None if latent.leverage is None else latent.leverage[rows]
        errors = sample.mean_square(residuals)
        return Validation(sample, residuals, errors, leverage, latent.is_exact)


def is_skewed(data: TrainingSet) -> bool:
    """Whether the targets have a long upper tail."""
    y, weights = data.sample.y, data.sample.weights
    centred = y - np.average(y, axis=0, weights=weights)
    variance, third = (np.average(centred**power, axis=0, weights=weights) for power in (2, 3))
    return bool(np.mean(third / np.maximum(variance, 1e-100) ** 1.5) > _SKEWED)


def _inverted(link: Link, block: Block) -> Block:
    return block._replace(y=link.inverse(block.y))


def _extremes(data: TrainingSet) -> Array:
    """The least and the greatest of each target."""

    def merge(*parts: Array) -> Array:
        y = np.vstack(parts)
        return np.array([y.min(axis=0), y.max(axis=0)])

    def add_block(total: Array | None, block: Block) -> Array:
        return merge(block.y, first if total is None else total)

    first = data.sample.y[:1]  # since a block may be empty
    return data.rows.fold(add_block, merge, label="Checking", block_rows=data.sampler.block_rows)
