"""Prediction intervals from the quantiles of held-out residuals, as in conformal prediction.

Each residual is divided by the standard deviation that the error bars gave its row, and an interval
is their quantiles times that of the new row. The quantiles run with the prediction, in windows, so
that they follow noise that is skewed in places. A log target's are taken in logs.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.special

from eigenfit._types import Array

_SIZE_ROWS, _QUANTILE_ROWS, _MOST_WINDOWS = 80, 500, 25
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, whatever the order of the rows
_TAIL_FREEDOM = 4  # of the Student's t that extends quantiles past the most extreme residual
_MET = 0.95  # the quantile of the held-out standard deviations up to which validation vouches
_ZERO = 1e-9  # of the mean: a low end under this is rounding
_TINY = 1e-150


@dataclass(frozen=True)
class Calibration:
    """For one target: multiples of the standard deviation, interpolated between knots."""

    knots: Array
    multiples: Array  # (2, knots): to the low end, and to the high end
    met: Array  # at each knot, the largest standard deviation that validation often met
    normal_quantile: float
    origin: float | None  # from which a log target is measured
    zero: float | None  # for a target that is never negative, the most that counts as zero

    @classmethod
    def of(
        cls,
        truth: Array,
        held_out: Array,
        stds: Array,
        coverage: float,
        *,
        origin: float | None = None,
        has_floor: bool = False,
        has_noise_model: bool = True,
    ) -> "Calibration":
        """Without a noise model, a short window finds how the size varies with the prediction."""
        centres, stds = _in_logs(held_out, stds, origin)
        errors = (truth if origin is None else np.log(np.maximum(truth - origin, _TINY))) - centres
        predicted = dithered(held_out if origin is None else np.log(held_out - origin), errors)
        order = np.argsort(predicted, kind="stable")
        predicted, stds, z = (
            predicted[order],
            stds[order],
            (errors / np.maximum(stds, _TINY))[order],
        )
        knots, sizes = _sizes(predicted, z, _QUANTILE_ROWS if has_noise_model else _SIZE_ROWS)
        z, tail = z / np.interp(predicted, knots, sizes), (1 + coverage) / 2
        running = partial(_at_knots, knots, predicted)
        ends = [running(sign * z, partial(_quantile, level=tail)) for sign in (-1, 1)]
        both = running(np.abs(z), partial(_quantile, level=coverage))
        share = math.sqrt(min(len(z) / _QUANTILE_ROWS, 1))  # Fewer rows pool their tails in part.
        multiples = sizes * (both + share * (np.array(ends) - both))
        met = running(stds, lambda part: np.quantile(part, _MET))
        zero = _ZERO * float(truth.mean()) if has_floor else None
        return cls(knots, multiples, met, float(scipy.special.ndtri(tail)), origin, zero)

    def __call__(self, mean: Array, std: Array) -> tuple[Array, Array]:
        """Variance beyond any that validation met, as in a gap, is taken to be Gaussian."""
        origin, (centre, std) = self.origin, _in_logs(mean, std, self.origin)
        at = mean if origin is None else np.log(mean - origin)
        met = np.minimum(std, np.interp(at, self.knots, self.met))
        excess = self.normal_quantile * np.sqrt(std**2 - met**2)
        below, above = (met * np.interp(at, self.knots, each).clip(0) for each in self.multiples)
        low, high = centre - np.hypot(below, excess), centre + np.hypot(above, excess)
        if origin is not None:
            low, high = origin + np.exp(low), origin + np.exp(high)
        low, high = np.minimum(low, mean), np.maximum(high, mean)
        return low if self.zero is None else np.where(low > self.zero, low, 0), high


def _in_logs(mean: Array, std: Array, origin: float | None) -> tuple[Array, Array]:
    """For a log target, the mean and the deviation of the log of a lognormal."""
    if origin is None:
        return mean, std
    variance = np.log1p((std / (mean - origin)) ** 2)
    return np.log(mean - origin) - variance / 2, np.sqrt(variance)


_SHIFT = 0.05  # of the mean prediction, so that predictions of nearly zero still get some room
_USUAL = 2  # a standard deviation up to this many held-out errors is one that validation has met


@dataclass(frozen=True)
class PlainCalibration:
    """For files of formats 1 and 2, which hold no standard deviations of their held-out rows."""

    knots: Array
    offsets: Array  # (3, knots): to the low end, to the high end, and the typical residual
    rmse: float
    normal_quantile: float
    shift: float | None  # for a log target, offsets are shares of the prediction plus this

    @classmethod
    def of(
        cls, truth: Array, held_out: Array, weights: Array, coverage: float, *, is_log: bool
    ) -> "PlainCalibration":
        errors = (truth - held_out) * np.sqrt(weights)
        shift = _SHIFT * float(held_out.mean()) if is_log else None
        unit = 1 if shift is None else held_out + shift
        predicted = held_out + unit * dithered(np.zeros(len(errors)), errors / unit)
        order = np.argsort(predicted, kind="stable")
        predicted, residuals = predicted[order], (errors / unit)[order]
        knots, sizes = _sizes(predicted, residuals, _SIZE_ROWS)
        ratios, tail = residuals / np.interp(predicted, knots, sizes), (1 + coverage) / 2
        quantile = partial(_quantile, level=tail)
        ends = (_at_knots(knots, predicted, sign * ratios, quantile).clip(0) for sign in (-1, 1))
        rmse = float(np.sqrt(np.mean(errors**2)))
        offsets = np.array([*ends, np.ones(len(knots))]) * sizes
        return cls(knots, offsets, rmse, float(scipy.special.ndtri(tail)), shift)

    def __call__(self, mean: Array, std: Array) -> tuple[Array, Array]:
        unit = 1 if self.shift is None else mean + self.shift
        below, above, size = (unit * np.interp(mean, self.knots, each) for each in self.offsets)
        usual = _USUAL * np.maximum(size, self.rmse)
        excess = self.normal_quantile * np.sqrt(np.maximum(std**2 - usual**2, 0))
        low, high = mean - np.hypot(below, excess), mean + np.hypot(above, excess)
        return low if self.shift is None else np.maximum(low, 0), high


def dithered(held_out: Array, residuals: Array) -> Array:
    """Among like rows, a held-out prediction falls as the row's own residual rises.

    Without a dither, sorting them by prediction would sort them by residual.
    """
    dither = np.arange(len(residuals)) * _GOLDEN % 1 - 0.5
    return np.asarray(held_out + dither * np.median(np.abs(residuals)))


def _sizes(predicted: Array, residuals: Array, rows: int) -> tuple[Array, Array]:
    knots, sizes = _running(predicted, np.abs(residuals), rows, np.mean)
    return knots, np.maximum(sizes, np.finfo(float).tiny + 1e-9 * sizes.max())


def _at_knots(knots: Array, x: Array, values: Array, statistic: Callable[[Array], float]) -> Array:
    return np.asarray(np.interp(knots, *_running(x, values, _QUANTILE_ROWS, statistic)))


def _running(
    x: Array, values: Array, fewest: int, statistic: Callable[[Array], float]
) -> tuple[Array, Array]:
    """The middle x and the statistic of windows that overlap by half."""
    size = min(max(fewest, 2 * len(x) // _MOST_WINDOWS), len(x))
    starts = np.linspace(0, len(x) - size, 2 * len(x) // size - 1).astype(int)
    return x[starts + size // 2], np.array([statistic(values[i : i + size]) for i in starts])


def _quantile(values: Array, level: float) -> float:
    """A new value falls below the k-th smallest of m with the chance k / (m + 1)."""
    reach = len(values) / (len(values) + 1)
    if level <= reach:
        return float(np.quantile(values, level, method="weibull"))
    wanted, reached = scipy.special.stdtrit(_TAIL_FREEDOM, [level, max(reach, 0.6)])
    return float(max(values.max(), np.abs(values).mean()) * wanted / reached)
