"""The distribution of a count or an amount about its predicted mean.

A Tweedie fit gives only the mean. The shape is fitted afterwards, by maximum likelihood on held-out
predictions. The logs of its parameters are linear in those of the predicted rate and the exposure.

Arrays are (rows, 1). `uncertainty` is the variance of the predicted rate over its square.
`weights` are relative to the training rows': a row of weight 2 is the mean of two measurements.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.optimize
from scipy.special import betaln, gammaincinv, gammaln

from eigenfit._backend.threads import serial_blas
from eigenfit._types import Array

_LOG_LIMIT = 25.0  # on the log of a parameter, past which it makes no difference
_MOST_UNCERTAINTY = (
    3.0  # the cap on `uncertainty`, past which every quantile would fall towards zero
)


@dataclass(frozen=True)
class Distribution:
    """The base class of the distributions, which holds their fitted parameters."""

    parameters: Array
    centres: Array  # the mean logs of the rate and of the exposure, over the held-out rows

    def quantiles(
        self, levels: Array, rates: Array, uncertainty: Array, exposures: Array, weights: Array
    ) -> Array:
        """Return the quantiles of each row's total, which is its rate times its exposure."""
        raise NotImplementedError

    def relative_variance(
        self, rates: Array, uncertainty: Array, exposures: Array, weights: Array
    ) -> Array:
        """Return the variance of each row's total, over the square of its mean."""
        raise NotImplementedError

    def _log_linear(self, first: int, rates: Array, exposures: Array) -> Array:
        """Return the quantity whose intercept and two slopes start at this parameter."""
        (level, *slopes), (rate, exposure) = self.parameters[first : first + 3], self.centres
        logs = slopes[0] * (np.log(rates) - rate) + slopes[1] * (np.log(exposures) - exposure)
        return np.asarray(np.exp(np.clip(level + logs, -_LOG_LIMIT, _LOG_LIMIT)))

    @classmethod
    def _most_probable(
        cls, prior: list[tuple[float, float]], logs: Array, log_density: Callable[[Self], Array]
    ) -> Self:
        """Return the distribution with the most probable parameters.

        `prior` has each parameter's normal mean and standard deviation. `logs` has the logs of each
        held-out row's rate and exposure.
        """
        means, deviations = np.transpose(prior)
        centres, scale = logs.mean(axis=0), float(len(logs) ** -0.5)

        def loss(point: Array) -> float:
            return scale * float(
                np.sum((point / deviations) ** 2) / 2
                - log_density(cls(means + point, centres)).sum()
            )

        with serial_blas():
            bounds = [(-4 * each, 4 * each) for each in deviations]
            # A smaller step would measure only the rounding in the log density of large counts.
            found = scipy.optimize.minimize(
                loss, 0 * means, method="L-BFGS-B", bounds=bounds, options={"eps": 1e-4}
            )
        return cls(means + found.x.round(4), centres)


class NegativeBinomial(Distribution):
    """The distribution of a count: Poisson, about a mean that is a gamma variable.

    Three parameters give that variation. The fourth is the share by which the counts' variance
    falls short of Poisson's, as that of successes among trials does. Where the variance is then
    under the mean, the distribution is the binomial, which continues the same family (Katz's).
    """

    @classmethod
    def of(
        cls, counts: Array, rates: Array, uncertainty: Array, exposures: Array, weights: Array
    ) -> Self:
        def log_density(self: NegativeBinomial) -> Array:
            size, means = 1 / self._dispersion(rates, uncertainty, exposures), rates * exposures
            terms = -betaln(size, counts + 1) - np.log(size + counts)
            terms -= size * np.log1p(means / size) + counts * np.log1p(size / means)
            return np.asarray(weights * terms)

        # For the log dispersion: its level, and its slopes in the log rate and the log exposure.
        prior = [(-2.0, 3.0), (-0.3, 0.5), (-0.3, 0.5)]
        found = cls._most_probable(prior, np.log(np.hstack([rates, exposures])), log_density)
        shortfall = _shortfall(counts, rates * exposures, weights)
        return cls(np.append(found.parameters, shortfall), found.centres)

    def quantiles(
        self, levels: Array, rates: Array, uncertainty: Array, exposures: Array, weights: Array
    ) -> Array:
        from scipy.stats import binom, nbinom

        means = rates * exposures * weights
        excess = self.relative_variance(rates, uncertainty, exposures, weights) - 1 / means
        size = 1 / np.abs(excess).clip(1e-12)
        counts = nbinom.ppf(levels, size, np.minimum(size / (size + means), 1 - 1e-15))
        if (excess < 0).any():
            trials = np.maximum(np.rint(size), np.ceil(means))
            counts = np.where(excess < 0, binom.ppf(levels, trials, means / trials), counts)
        return np.asarray(counts / weights)

    def relative_variance(
        self, rates: Array, uncertainty: Array, exposures: Array, weights: Array
    ) -> Array:
        dispersion = self._dispersion(rates, uncertainty, exposures, weights)
        return np.asarray((1 - self.parameters[3]) / (rates * exposures * weights) + dispersion)

    def _dispersion(
        self, rates: Array, uncertainty: Array, exposures: Array, weights: Array | float = 1.0
    ) -> Array:
        """Return k, where the variance of a count with the mean μ is μ + k μ²."""
        own = self._log_linear(0, rates, exposures) / weights
        return np.asarray(own + uncertainty.clip(1e-7, _MOST_UNCERTAINTY))


def _shortfall(counts: Array, means: Array, weights: Array) -> float:
    """Return the share by which the squared errors are surely under the means, or else 0."""
    squares, total = weights * (counts - means) ** 2, np.sum(weights * means)
    ratio = squares.sum() / total
    standard_error = np.linalg.norm(squares - ratio * weights * means) / total
    return max(1 - float(ratio + 2 * standard_error), 0.0)


class HurdleGamma(Distribution):
    """The distribution of an amount: zero with the chance exp(−λ), or else a gamma's power.

    That is Stacy's generalised gamma, whose tail runs from a gamma's to a lognormal's. The
    parameters are three for λ, three for the variance of the log, and the log of the power.
    """

    @classmethod
    def of(
        cls, totals: Array, rates: Array, uncertainty: Array, exposures: Array, weights: Array
    ) -> Self:
        sizes, is_positive = exposures * weights, totals[:, 0] > 0
        ratios = np.log((totals / (rates * exposures))[is_positive])

        def log_density(self: HurdleGamma) -> Array:
            densities = -self._log_linear(0, rates, sizes)
            rows = (each[is_positive] for each in (rates, uncertainty, sizes))
            chance, shape, log_scale = self._positive_part(*rows)
            logs = (ratios - log_scale) / self._power  # of the gamma variable
            gamma = shape * logs - np.exp(logs.clip(max=100)) - gammaln(shape)
            densities[is_positive] = np.log(chance / self._power) + gamma
            return densities

        share = (is_positive.sum() + 0.5) / (len(totals) + 1)
        spread = np.log(ratios.var() + 1e-12) if len(ratios) > 2 else 0.0
        events = [(np.log(-np.log1p(-share)), 2.0), (0.5, 0.5), (1.0, 0.3)]
        variances = [(spread, 2.0), (0.0, 0.5), (-share, 0.5)]
        logs = np.log(np.hstack([rates, sizes]))
        return cls._most_probable([*events, *variances, (0.5, 0.6)], logs, log_density)

    def quantiles(
        self, levels: Array, rates: Array, uncertainty: Array, exposures: Array, weights: Array
    ) -> Array:
        chance, shape, log_scale = self._positive_part(rates, uncertainty, exposures * weights)
        gamma = gammaincinv(shape, np.maximum(1 - (1 - levels) / chance, 0))
        with np.errstate(divide="ignore"):
            return np.asarray(rates * exposures * np.exp(log_scale + self._power * np.log(gamma)))

    def relative_variance(
        self, rates: Array, uncertainty: Array, exposures: Array, weights: Array
    ) -> Array:
        chance, shape, log_scale = self._positive_part(rates, uncertainty, exposures * weights)
        square = 2 * log_scale + gammaln(shape + 2 * self._power) - gammaln(shape)
        return np.asarray(np.maximum(chance * np.exp(square.clip(max=100)) - 1, uncertainty))

    @property
    def _power(self) -> float:
        return float(np.exp(self.parameters[6]))

    def _positive_part(
        self, rates: Array, uncertainty: Array, sizes: Array
    ) -> tuple[Array, Array, Array]:
        """Return the chance of a positive amount, and its gamma variable's shape and log scale.

        The scale gives the whole distribution, zeros included, a mean of 1.
        """
        chance = -np.expm1(-self._log_linear(0, rates, sizes))
        variance = self._log_linear(3, rates, sizes) + np.log1p(
            uncertainty.clip(1e-7, _MOST_UNCERTAINTY)
        )
        shape = self._power**2 / variance + 0.05
        return chance, shape, gammaln(shape) - gammaln(shape + self._power) - np.log(chance)
