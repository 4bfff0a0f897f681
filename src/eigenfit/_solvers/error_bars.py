"""Error bars: a posterior's shape, at the size of the held-out errors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from eigenfit._kernels.kernel import Kernel
from eigenfit._kernels.trend import Trended
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.posterior import Factorised, Posterior
from eigenfit._types import Array

_WIDEST = 1.25  # error bars in a gap, over the spread of the targets


class ErrorBars(Factorised):
    """The variance of a new measurement."""

    @property
    def size(self) -> int:
        """The floats that it works with for each row."""
        raise NotImplementedError

    @property
    def factor_floats(self) -> int:
        return 0

    @property
    def noise_variance(self) -> Array:
        """For each target: the part that is noise, at a row of average weight."""
        raise NotImplementedError

    def ready(self) -> None:
        """Factorise now, and not in each of the threads that will need it."""

    def __call__(self, X: Array) -> Array:
        """From scaled rows to (rows, targets)."""
        raise NotImplementedError


class Uncertain(Protocol):
    """The posterior of any route, before calibration."""

    @property
    def kernel(self) -> Kernel: ...

    @property
    def floats_per_row(self) -> int: ...

    @property
    def factor_floats(self) -> int: ...

    def ready(self) -> None: ...

    def variance(self, X: Array) -> Array: ...


@dataclass(frozen=True)
class KernelBars(ErrorBars):
    """s² (the posterior variance + the noise), where s² fits the held-out errors."""

    posterior: Uncertain
    noise: float  # the ridge of a new row of average weight
    scale: Array  # s², for each target
    # s² is measured near the rows. An approximate posterior says little of a gap, so there the
    # variance goes to this mean square of each target.
    spread: Array | None = None

    @classmethod
    def of(
        cls, posterior: Uncertain, validation: Validation, alpha: float, *, is_exact: bool
    ) -> "KernelBars":
        """s² makes the held-out errors, divided by their expected variances, average 1."""
        known = np.asarray(validation.variances) > 0
        sample, residuals = validation.sample[known], validation.residuals[known]
        squares = residuals**2 + sample.scatter / sample.weights[:, None]
        expected = np.asarray(validation.variances)[known]
        scale = _scale(squares, expected, sample.copies, alpha / sample.weights)
        scored = sample if is_exact else validation.sample
        noise = alpha * float(scored.copies.sum() / scored.weights.sum())
        spread = np.maximum(scored.mean_square(scored.y), validation.mean_square)
        return cls(posterior, noise, scale, None if is_exact else spread)

    @property
    def size(self) -> int:
        return self.posterior.floats_per_row + 2 * len(self.scale)

    @property
    def factor_floats(self) -> int:
        return self.posterior.factor_floats

    @property
    def noise_variance(self) -> Array:
        return self.noise * self.scale

    def ready(self) -> None:
        self.posterior.ready()

    def __call__(self, X: Array) -> Array:
        latent, kernel = self.posterior.variance(X), self.posterior.kernel
        variance = np.outer(latent + self.noise, self.scale)
        if self.spread is None:
            return variance
        prior = kernel.diagonal(X)
        unexplained = np.divide(latent, prior, out=np.zeros(len(X)), where=prior > 0)
        # The error of a slope has no bound.
        most = np.inf if isinstance(kernel, Trended) else _WIDEST**2 * self.spread
        return np.asarray(variance.clip(np.outer(unexplained**4, self.spread), most))


@dataclass(frozen=True)
class DeferredBars(ErrorBars):
    """`KernelBars` as formats 1 and 2 hold them, with s² still to be worked out."""

    posterior: Posterior
    noise: float
    copies: Array
    squared_errors: Array  # (rows, targets): held out, and averaged over a row's copies
    groups: Array | None

    @cached_property
    def calibrated(self) -> KernelBars:
        squares, posterior = self.squared_errors, self.posterior
        expected = posterior.condition(squares, self.groups, has_constant=False).left_out.variances
        scale = _scale(squares, expected, self.copies, posterior.noise)
        return KernelBars(posterior, self.noise, scale)

    @property
    def size(self) -> int:
        return self.posterior.floats_per_row

    @property
    def factor_floats(self) -> int:
        return self.posterior.factor_floats

    @property
    def noise_variance(self) -> Array:
        return self.calibrated.noise_variance

    def ready(self) -> None:
        self.calibrated.ready()

    def __call__(self, X: Array) -> Array:
        return self.calibrated(X)


def _scale(squares: Array, expected: Array, copies: Array, noise: Array) -> Array:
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
