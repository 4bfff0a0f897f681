"""Error bars: a posterior's shape, at the size of the held-out errors."""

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

_WIDEST = 1.25  # error bars in a gap, over the spread of the targets
_TINY = 1e-100


class ErrorBars(Factorised):
    """The variance of a new measurement, and how the fit's errors at several points go together.

    `latent`, `covariance` and `draws` are of the fit's error at scaled rows, before calibration.
    """

    @property
    def size(self) -> int:
        """The floats that it works with for each row."""
        raise NotImplementedError

    @property
    def factor_floats(self) -> int:
        return 0

    @property
    def floats_per_draw(self) -> int:
        return 2 * self.size

    @property
    def noise_variance(self) -> Array | None:
        """For each target: the part that is noise, at a row of average weight, if that is known."""
        raise NotImplementedError

    @property
    def has_covariance(self) -> bool:
        return True

    def ready(self) -> None:
        """Factorise now, and not in each of the threads that will need it."""

    def latent(self, X: Array) -> Array:
        raise NotImplementedError

    def total(self, X: Array, latent: Array) -> Array:
        """(rows, targets): calibrated, and with the noise."""
        raise NotImplementedError

    def covariance(self, X: Array) -> Array:
        raise NotImplementedError

    def draws(self, X: Array, count: int, rng: np.random.Generator, resources: Resources) -> Array:
        """(rows, count)"""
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
    """The variances that error bars expect of a validation's residuals."""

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
    """s² (the posterior variance + the noise), where s² fits the held-out errors."""

    posterior: Uncertain
    noise: float  # the ridge of a new row of average weight
    scale: Array  # s², for each target
    # s² is measured near the rows. An approximate posterior says little of a gap, so there the
    # variance goes to this mean square of each target.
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
        """Cells that are blended have no joint one."""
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
    posterior: Uncertain
    noise: float
    scale: Array
    spread: Array | None = None

    @classmethod
    def of(
        cls, posterior: Uncertain, validation: Validation, alpha: float, *, is_exact: bool
    ) -> tuple["KernelBars", Expected]:
        """s² makes the held-out errors, divided by their expected variances, average 1."""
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
    """What is expected is the variance of a mean over copies. One copy is noisier."""
    variances = expected + (copies - 1) * noise
    return np.asarray(np.average(squares / variances[:, None], axis=0, weights=copies))


def extrapolation_variance(X: Array, extent: Array) -> Array:
    """A least variance: 0 within the rows' range, and the target's own at half a range beyond it.

    Validation never leaves that range, so it can favour a kernel that is far too sure outside it.
    """
    low, high = extent
    beyond = np.maximum(low - X, X - high) / np.where(high > low, high - low, np.inf)
    return np.asarray(np.clip(2 * beyond.max(axis=1, keepdims=True), 0, 1) ** 4)
