"""Error bars: the posterior variance, rescaled to match the held-out errors."""

from dataclasses import dataclass
from typing import Protocol, cast

import numpy as np

from eigenfit._backend.resources import Resources
from eigenfit._data.sample import Sample
from eigenfit._data.training_set import is_replicated
from eigenfit._kernels.kernel import Kernel
from eigenfit._kernels.trend import Trended
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.posterior import Factorised, Posterior
from eigenfit._types import Array

_WIDEST = 1.25  # the cap on an approximate error bar, over the spread of the targets
_TINY = 1e-100


class ErrorBars(Factorised):
    """The variance of a new measurement, and the covariance of the fit's errors.

    `latent`, `covariance` and `draws` take scaled rows. They describe the error of the fitted
    function, before calibration and without noise.
    """

    @property
    def size(self) -> int:
        """The number of floats that it needs for each row that it is asked about."""
        raise NotImplementedError

    @property
    def factor_floats(self) -> int:
        """The number of floats in the factor that `ready` computes and keeps."""
        return 0

    @property
    def floats_per_draw(self) -> int:
        return 2 * self.size

    @property
    def noise_variance(self) -> Array | None:
        """Each target's noise variance at a row of average weight, or None if it is unknown."""
        raise NotImplementedError

    @property
    def has_covariance(self) -> bool:
        return True

    def ready(self) -> None:
        """Factorise now, and not in each of the threads that will need it."""

    def latent(self, X: Array) -> Array:
        """Return the posterior variance at each row."""
        raise NotImplementedError

    def total(self, X: Array, latent: Array) -> Array:
        """Return the calibrated variance of a new measurement, as (rows, targets)."""
        raise NotImplementedError

    def covariance(self, X: Array) -> Array:
        raise NotImplementedError

    def draws(self, X: Array, count: int, rng: np.random.Generator, resources: Resources) -> Array:
        """Return `count` joint draws of the fit's error, as (rows, count)."""
        raise NotImplementedError

    def __call__(self, X: Array) -> Array:
        return self.total(X, self.latent(X))


class Uncertain(Protocol):
    """The posterior of any route, before calibration."""

    @property
    def kernel(self) -> Kernel: ...

    @property
    def floats_per_row(self) -> int: ...

    @property
    def floats_per_draw(self) -> int: ...

    @property
    def factor_floats(self) -> int: ...

    def ready(self) -> None: ...

    def variance(self, X: Array) -> Array: ...

    def draws(
        self, X: Array, count: int, rng: np.random.Generator, resources: Resources
    ) -> Array: ...


@dataclass(frozen=True)
class Expected:
    """The variances that the error bars predict for a validation's held-out residuals."""

    inputs: Sample
    latent: Array  # (inputs, targets): of the fit that left the input out
    noise: Array  # (targets): of a row of average weight

    def of_rows(self, rows: Sample) -> Array:
        """Return the variance of each unmerged row's residual.

        A replicate is left out alone, so the others at its input still help to predict it.
        """
        index, unit = self.inputs.index_of(rows), self.noise * rows.weights.mean() + _TINY
        has_others = rows.groups is None and is_replicated(self.inputs)[index]
        others = (has_others * np.maximum(self.inputs.weights[index] - rows.weights, 0))[:, None]
        latent = self.latent[index]
        return np.asarray(latent * unit / (unit + latent * others) + unit / rows.weights[:, None])


class ScaledPosterior(ErrorBars):
    """Error bars of s² × (posterior variance + noise), with s² fitted to held-out errors."""

    posterior: Uncertain
    noise: float  # the ridge of a new row of average weight
    scale: Array  # s², for each target
    # Each target's mean square, given only for an approximate posterior. That says little far from
    # the rows, so there the variance is raised towards this value.
    spread: Array | None = None

    @property
    def size(self) -> int:
        return self.posterior.floats_per_row

    @property
    def factor_floats(self) -> int:
        return self.posterior.factor_floats

    @property
    def noise_variance(self) -> Array:
        return self.noise * self.scale

    @property
    def floats_per_draw(self) -> int:
        return self.posterior.floats_per_draw

    @property
    def has_covariance(self) -> bool:
        """Whether it has a joint covariance, which the local route's blended cells do not."""
        return isinstance(self.posterior, Posterior)

    def ready(self) -> None:
        self.posterior.ready()

    def latent(self, X: Array) -> Array:
        return self.posterior.variance(X)

    def covariance(self, X: Array) -> Array:
        return cast(Posterior, self.posterior).covariance(X)

    def draws(self, X: Array, count: int, rng: np.random.Generator, resources: Resources) -> Array:
        return self.posterior.draws(X, count, rng, resources)

    def total(self, X: Array, latent: Array) -> Array:
        kernel, variance = self.posterior.kernel, np.outer(latent + self.noise, self.scale)
        if self.spread is None:
            return variance
        prior = kernel.diagonal(X)
        unexplained = np.divide(latent, prior, out=np.zeros(len(X)), where=prior > 0)
        # The error of a slope has no bound.
        most = np.inf if isinstance(kernel, Trended) else _WIDEST**2 * self.spread
        return np.asarray(variance.clip(np.outer(unexplained**4, self.spread), most))


@dataclass(frozen=True)
class KernelBars(ScaledPosterior):
    """The error bars of a kernel model, on any route."""

    posterior: Uncertain
    noise: float
    scale: Array
    spread: Array | None = None

    @classmethod
    def of(
        cls, posterior: Uncertain, validation: Validation, alpha: float, *, is_exact: bool
    ) -> tuple["KernelBars", Expected]:
        """Return the error bars, and the variances that they predict for the held-out residuals.

        s² is set so that the squared residuals, divided by those variances, average 1.
        """
        known = np.asarray(validation.variances) > 0
        sample, residuals = validation.sample[known], validation.residuals[known]
        squares = residuals**2 + sample.scatter / sample.weights[:, None]
        expected = np.asarray(validation.variances)[known]
        scale = variance_scale(squares, expected, sample.copies, alpha / sample.weights)
        scored = sample if is_exact else validation.sample
        noise = alpha * float(scored.copies.sum() / scored.weights.sum())
        spread = np.maximum(scored.mean_square(scored.y), validation.mean_square)
        bars, inputs = cls(posterior, noise, scale, None if is_exact else spread), validation.sample
        latent = np.maximum(expected - alpha / sample.weights, 0)
        everywhere = np.full(len(inputs), np.median(latent))
        everywhere[known] = latent
        total = bars.total(inputs.X, everywhere)
        return bars, Expected(inputs, np.maximum(total - noise * scale, 0), noise * scale)


def variance_scale(squares: Array, expected: Array, copies: Array, noise: Array) -> Array:
    """Return s² for each target: the mean ratio of squared errors to expected variances.

    `expected` is the variance of the mean of an input's copies. A single copy has more noise.
    """
    variances = expected + (copies - 1) * noise
    return np.asarray(np.average(squares / variances[:, None], axis=0, weights=copies))


def extrapolation_variance(X: Array, extent: Array) -> Array:
    """Return a floor on the variance, for rows outside the range of the training rows.

    It is 0 inside, and reaches the target's own variance half a range outside. Validation never
    leaves that range, so it can favour a kernel that is far too sure beyond it.
    """
    low, high = extent
    beyond = np.maximum(low - X, X - high) / np.where(high > low, high - low, np.inf)
    return np.asarray(np.clip(2 * beyond.max(axis=1, keepdims=True), 0, 1) ** 4)
