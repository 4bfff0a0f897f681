"""Prediction intervals from the quantiles of held-out residuals, as in conformal prediction.

Residuals are sorted by their prediction. A short running window gives their size, which follows
the noise, and a long one the quantiles of what is left, which need more rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.special

from eigenfit._types import Array

_SIZE_ROWS, _QUANTILE_ROWS, _MOST_WINDOWS = 80, 500, 25
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, whatever the order of the rows
_TAIL_FREEDOM = 4  # of the Student's t that extends quantiles past the most extreme residual
_SHIFT = 0.05  # of the mean prediction, so that predictions of nearly zero still get some room
_USUAL = 2  # a standard deviation up to this many held-out errors is one that validation has met


@dataclass(frozen=True)
class Calibration:
    """For one target: offsets from the prediction, interpolated between knots."""

    knots: Array
    offsets: Array  # (3, knots): to the low end, to the high end, and the typical residual
    rmse: float
    normal_quantile: float
    shift: float | None  # for a log target, offsets are shares of the prediction plus this

    @classmethod
    def of(
        cls, truth: Array, held_out: Array, weights: Array, coverage: float, *, is_log: bool
    ) -> "Calibration":
        """Weights are inverse variances, and the intervals are for a row of average weight."""
        is_scored = np.isfinite(held_out)
        errors = ((truth - held_out) * np.sqrt(weights / weights.mean()))[is_scored]
        held_out = held_out[is_scored]
        shift = _SHIFT * float(held_out.mean()) if is_log else None
        unit = 1 if shift is None else held_out + shift
        # Among like rows, a held-out prediction falls as the row's own residual rises. Without
        # this dither they would be sorted by residual, and the middle window would hold only zeros.
        dither = np.arange(len(errors)) * _GOLDEN % 1 - 0.5
        dithered = held_out + dither * unit * np.median(np.abs(errors / unit))
        order = np.argsort(dithered, kind="stable")
        predicted, residuals = dithered[order], (errors / unit)[order]
        knots, sizes = _running(predicted, np.abs(residuals), _SIZE_ROWS, np.mean)
        sizes = np.maximum(sizes, np.finfo(float).tiny + 1e-9 * sizes.max())
        ratios, tail = residuals / np.interp(predicted, knots, sizes), (1 + coverage) / 2

        def bound(signed: Array) -> Array:
            found = _running(predicted, signed, _QUANTILE_ROWS, lambda part: _quantile(part, tail))
            return np.asarray(np.maximum(np.interp(knots, *found), 0) * sizes)

        offsets = np.array([bound(-ratios), bound(ratios), sizes])
        rmse = float(np.sqrt(np.mean(errors**2)))
        return cls(knots, offsets, rmse, float(scipy.special.ndtri(tail)), shift)

    def __call__(self, mean: Array, std: Array) -> tuple[Array, Array]:
        """Far from the data, where `std` outgrows the held-out errors, its excess is added."""
        unit = 1 if self.shift is None else mean + self.shift
        below, above, size = (unit * np.interp(mean, self.knots, each) for each in self.offsets)
        usual = _USUAL * np.maximum(size, self.rmse)
        excess = self.normal_quantile * np.sqrt(np.maximum(std**2 - usual**2, 0))
        low, high = mean - np.hypot(below, excess), mean + np.hypot(above, excess)
        return low if self.shift is None else np.maximum(low, 0), high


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
