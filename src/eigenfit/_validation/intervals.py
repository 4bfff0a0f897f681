"""Quantiles and intervals from the quantiles of held-out residuals, as in conformal prediction.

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

SIZE_ROWS = 80  # the fewest rows in a window that measures the size of the errors
_QUANTILE_ROWS = 500  # the fewest in a window that measures their quantiles
_MOST_WINDOWS = 25
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, whatever the order of the rows
_TAIL_FREEDOM = 4  # of the Student's t that extends quantiles past the most extreme residual
_VALIDATED = 0.95  # the quantile of the held-out standard deviations that `validated` holds
_TINY = 1e-150


@dataclass(frozen=True)
class Calibration:
    """The quantiles of one target, as multiples of the standard deviation, at some predictions."""

    levels: Array
    knots: Array  # the predictions between which the multiples are interpolated
    multiples: Array  # (levels, knots): counted from the prediction towards the level's own tail
    validated: Array  # at each knot, the largest standard deviation that held-out rows often had
    origin: float | None  # from which a log target is measured

    @classmethod
    def of(
        cls,
        truth: Array,
        held_out: Array,
        stds: Array,
        levels: Array,
        *,
        origin: float | None = None,
        has_noise_model: bool = True,
    ) -> "Calibration":
        """Return the calibration of these levels, from held-out predictions and error bars.

        Without a noise model, shorter windows find how the size of the errors follows the
        prediction.
        """
        centres, stds = _in_logs(held_out, stds, origin)
        errors = (truth if origin is None else np.log(np.maximum(truth - origin, _TINY))) - centres
        predicted = dithered(held_out if origin is None else np.log(held_out - origin), errors)
        order = np.argsort(predicted, kind="stable")
        predicted, stds, z = predicted[order], stds[order], (errors / stds.clip(_TINY))[order]
        knots, sizes = running_sizes(predicted, z, _QUANTILE_ROWS if has_noise_model else SIZE_ROWS)
        z = z / np.interp(predicted, knots, sizes)
        running = partial(at_knots, knots, predicted)
        share = math.sqrt(min(len(z) / _QUANTILE_ROWS, 1))  # Fewer rows pool their tails in part.

        def multiple(sign: float, tail: float) -> Array:
            own = running(sign * z, partial(quantile, level=tail))
            pooled = running(np.abs(z), partial(quantile, level=2 * tail - 1))
            return np.asarray(sizes * (pooled + share * (own - pooled)))

        validated = running(stds, lambda part: np.quantile(part, _VALIDATED))
        return cls(levels, knots, np.array([*map(multiple, *tails(levels))]), validated, origin)

    def __call__(self, mean: Array, std: Array) -> Array:
        """Return the (rows, levels) quantiles of rows with these means and standard deviations.

        Variance beyond what the held-out rows had, as in a gap, is taken to be Gaussian.
        """
        origin, (centre, std) = self.origin, _in_logs(mean, std, self.origin)
        at, (signs, tail) = mean if origin is None else np.log(mean - origin), tails(self.levels)
        usual = np.minimum(std, np.interp(at, self.knots, self.validated))
        excess = np.outer(np.sqrt(std**2 - usual**2), scipy.special.ndtri(tail))
        offsets = np.transpose([usual * np.interp(at, self.knots, each) for each in self.multiples])
        offsets = np.hypot(offsets.clip(0), excess) + offsets.clip(None, 0)
        quantiles = centre[:, None] + signs * offsets
        return np.asarray(quantiles if origin is None else origin + np.exp(quantiles.clip(max=700)))


def tails(levels: Array) -> tuple[Array, Array]:
    """Return each level's side of the median, as ±1, and its mirror image in the upper half."""
    return np.where(levels < 0.5, -1.0, 1.0), np.maximum(levels, 1 - levels)


def _in_logs(mean: Array, std: Array, origin: float | None) -> tuple[Array, Array]:
    """Return the mean and standard deviation of a log target's log. Others pass unchanged."""
    if origin is None:
        return mean, std
    variance = np.log1p((std / (mean - origin)) ** 2)
    return np.log(mean - origin) - variance / 2, np.sqrt(variance)


def dithered(held_out: Array, residuals: Array) -> Array:
    """Return held-out predictions with a little jitter, so that rows can be sorted by them.

    Among similar rows, a held-out prediction falls as the row's own residual rises. Without the
    jitter, sorting by prediction would sort them by residual.
    """
    dither = np.arange(len(residuals)) * _GOLDEN % 1 - 0.5
    return np.asarray(held_out + dither * np.median(np.abs(residuals)))


def running_sizes(predicted: Array, residuals: Array, rows: int) -> tuple[Array, Array]:
    """Return some predictions, and the mean absolute residual in a window around each."""
    knots, sizes = _running(predicted, np.abs(residuals), rows, np.mean)
    return knots, np.maximum(sizes, np.finfo(float).tiny + 1e-9 * sizes.max())


def at_knots(knots: Array, x: Array, values: Array, statistic: Callable[[Array], float]) -> Array:
    """Return a running statistic of the values, which are in order of x, at each knot."""
    return np.asarray(np.interp(knots, *_running(x, values, _QUANTILE_ROWS, statistic)))


def _running(
    x: Array, values: Array, fewest: int, statistic: Callable[[Array], float]
) -> tuple[Array, Array]:
    """Return the middle x and the statistic of each window. The windows overlap by half."""
    size = min(max(fewest, 2 * len(x) // _MOST_WINDOWS), len(x))
    starts = np.linspace(0, len(x) - size, 2 * len(x) // size - 1).astype(int)
    return x[starts + size // 2], np.array([statistic(values[i : i + size]) for i in starts])


def quantile(values: Array, level: float) -> float:
    """Return the value that a new draw stays below with the chance `level`.

    A new draw falls below the k-th smallest of m with the chance k / (m + 1). Past the largest, the
    tail is extended as Student's t.
    """
    reach = len(values) / (len(values) + 1)
    if level <= reach:
        return float(np.quantile(values, level, method="weibull"))
    wanted, reached = scipy.special.stdtrit(_TAIL_FREEDOM, [level, max(reach, 0.6)])
    return float(max(values.max(), np.abs(values).mean()) * wanted / reached)
