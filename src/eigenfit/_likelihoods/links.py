"""Links: the maps from the process to the mean of the target, and their effect on its variance.

Everything here is in scaled units, where the user's zero lies at `Scaling.zero`.
"""

from dataclasses import dataclass, replace

import numpy as np

from eigenfit._data.training_set import TrainingSet
from eigenfit._types import Array

_ZERO = 1e-11  # times the mean: after scaling, a smaller target cannot be told from zero
_SHIFT = 0.05  # times the mean: added before the log, if some targets are zero
_HEADROOM = 1.5  # times the largest target: up to there, a prediction is never held back
_DOUBTFUL = 0.25  # the variance of the log at which a prediction's excess over that is halved


@dataclass(frozen=True)
class Link:
    """The identity, and the base class of the other links."""

    @property
    def name(self) -> str | None:
        return None

    @property
    def least(self) -> float:
        """The lowest value that it gives, in the user's units."""
        return -np.inf

    def __call__(self, z: Array, variance: Array | None = None) -> Array:
        """Return the target's mean. The process's variance matters only where `needs_variance`."""
        return z

    def needs_variance(self, z: Array) -> Array:
        """Return which rows have a mean that depends on the variance of the process."""
        return np.zeros(len(z), bool)

    def inverse(self, y: Array) -> Array:
        """Return the values of the process that give these targets."""
        return y

    def variance(self, mean: Array, latent: Array) -> Array:
        """Return the target's variance, from its mean and the variance of the process."""
        return latent

    def process_variance(self, mean: Array, variance: Array) -> Array:
        """Return the variance of the process that gives the target this variance."""
        return variance

    def covariance(self, mean: Array, latent: Array, target: int) -> Array:
        """Return one target's covariance between rows, from its means and that of the process."""
        return latent

    def sample(self, mean: Array, variance: Array, deviations: Array) -> Array:
        """Return targets of this mean, from deviations of the process that have this variance."""
        return np.asarray(mean + deviations)

    def unbiased(self, latent: Array, truth: Array, weights: Array) -> "Link":
        """Return the link whose values at these values of the process add up to the targets'."""
        return self


@dataclass(frozen=True)
class Exponential(Link):
    """z ↦ origin + exp(intercept + slope · z), for each target, and never below `low`.

    An error in the log grows without bound in the target. So the part of the log that passes
    `high` is shrunk by its uncertainty, and is dropped where that is not known.
    """

    origin: Array
    intercept: Array
    slope: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, data: TrainingSet, largest: Array, has_zeros: Array) -> "Exponential":
        """Return the link that standardises the log of targets that are never negative."""
        sample, zero = data.sample, data.scaling.zero
        mean = np.average(sample.y, axis=0, weights=sample.weights) - zero
        mean = np.maximum(mean, 1e-6 * (largest - zero))  # if weights all but leave only zeros
        has_zeros = has_zeros | (sample.y.min(axis=0) - zero <= _ZERO * mean)
        origin = zero - _SHIFT * mean * has_zeros
        logs = np.log(sample.y - origin)
        centre = np.average(logs, axis=0, weights=sample.weights)
        spread = np.sqrt(np.average((logs - centre) ** 2, axis=0, weights=sample.weights))
        low, high = zero + _ZERO * mean / 2, zero + _HEADROOM * (largest - zero)
        return cls(origin, centre, np.where(spread > _ZERO, spread, 1), low, high)

    @property
    def name(self) -> str:
        return "log"

    @property
    def least(self) -> float:
        return 0.0

    def __call__(self, z: Array, variance: Array | None = None) -> Array:
        logs = np.minimum(self.intercept + self.slope * z, np.log(self.high - self.origin))
        if variance is not None:
            uncertainty = np.minimum(self.slope**2 * variance / _DOUBTFUL, 1e100)
            logs += np.minimum(self._excess(z) / (1 + uncertainty**2), 100)
        return np.asarray(np.maximum(self.origin + np.exp(logs), self.low))

    def needs_variance(self, z: Array) -> Array:
        return np.asarray(self._excess(z).any(axis=1))

    def inverse(self, y: Array) -> Array:
        logs = np.log(np.maximum(y, self.low) - self.origin)
        return np.asarray((logs - self.intercept) / self.slope)

    def variance(self, mean: Array, latent: Array) -> Array:
        """Return mean² (exp(σ²) − 1), where σ² is the variance of the log.

        The standard deviation is capped at the width of the targets' range.
        """
        relative = np.expm1(np.minimum(self.slope**2 * latent, 100))
        variance = (mean - self.origin) ** 2 * relative
        return np.asarray(np.minimum(variance, (np.maximum(self.high, mean) - self.low) ** 2))

    def process_variance(self, mean: Array, variance: Array) -> Array:
        return np.asarray(np.log1p(variance / (mean - self.origin) ** 2) / self.slope**2)

    def covariance(self, mean: Array, latent: Array, target: int) -> Array:
        above = mean - self.origin[target]
        return np.asarray(np.outer(above, above) * np.expm1(self.slope[target] ** 2 * latent))

    def sample(self, mean: Array, variance: Array, deviations: Array) -> Array:
        logs = self.slope * deviations - self.slope**2 * variance / 2
        return np.asarray(self.origin + (mean - self.origin) * np.exp(logs))

    def unbiased(self, latent: Array, truth: Array, weights: Array) -> "Exponential":
        """Return the link rescaled so that its predictions add up to the targets.

        The exponential of a mean log is too low. This is a form of Duan's smearing correction.
        """
        wanted, predicted = (weights @ (y - self.origin) for y in (truth, self(latent)))
        return replace(self, intercept=self.intercept + np.log(wanted / predicted))

    def _excess(self, z: Array) -> Array:
        """Return how far the log of each prediction lies above the log of `high`, or 0."""
        top = np.log(self.high - self.origin)
        return np.asarray(np.maximum(self.intercept + self.slope * z - top, 0))
