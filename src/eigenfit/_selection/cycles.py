"""Cycles of any length: the kernel's term for one, and the periodogram that proposes its period.

With P the inverse covariance of the model so far, and e = exp(iωt), the power |eᴴPy|² / eᴴPe is
exponential with mean 1 if nothing is missing at the frequency ω. So a trend, a wandering level and
the calendar's cycles raise no peak. Both sums come from Fourier transforms on a fine grid of times.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.fft

from eigenfit._kernels.profiles import PROFILES
from eigenfit._kernels.time import Cycle
from eigenfit._kernels.transforms import Affine, Transform
from eigenfit._selection.families import Parameters, Prior, Pullback
from eigenfit._types import Array

_FEWEST_TURNS = 3
_CELLS, _PADDING = 4, 8  # of the grid: cells to a step between dates, and its length over the span
_MOST_STEPS = 2**17
_HARMONICS, _FUNDAMENTAL = 6, 5.0  # a peak may be a harmonic of a longer cycle that has this power


@dataclass(frozen=True)
class CycleFamily:
    """A Matérn 3/2 in time and on a circle.

    theta holds the turns that are added over the span, the log radius and the log inverse length.
    """

    to_days: Affine
    period: float
    centre: float
    span: float

    @property
    def prior(self) -> Prior:
        return Prior.joined(
            Prior.block(1, 0, 0.3, rate=0.1), Prior.block(1, -1, 1), Prior.block(1, -1, 2)
        )

    @property
    def start(self) -> Parameters:
        return Parameters((PROFILES["matern32"],), self.prior.means, np.ones(1), noise=0.1)

    def embed(self, theta: Array, X: Array) -> tuple[list[Array], Pullback]:
        days = self.to_days(X)
        Z = self.cycle(theta)(days)

        def pullback(gradients: Sequence[Array]) -> Array:
            (G,), turning = gradients, 2 * np.pi * (days[:, 0] - self.centre) / self.span
            in_angles, in_logs = G[:, 2] * Z[:, 1] - G[:, 1] * Z[:, 2], (G * Z).sum(axis=0)
            return np.array([in_angles @ turning, in_logs[1:].sum(), in_logs[0]])

        return [Z], pullback

    def transforms(self, theta: Array) -> list[tuple[Transform, ...]]:
        return [(self.to_days, self.cycle(theta))]

    def cycle(self, theta: Array) -> Cycle:
        turns, radius, rate = theta.tolist()
        period = 1 / abs(1 / self.period + turns / self.span)
        return Cycle(period, math.exp(radius), self.span / math.exp(rate), self.centre)


def likeliest_cycle(days: Array, step: float, precision: Array, dual: Array) -> tuple[float, float]:
    """Return the log odds of the best cycle that the model lacks, and its period.

    `dual` is Py. The prior is even in the log of the period, from two steps to a third of the span.
    """
    span = np.ptp(days)
    step = max(step, span / _MOST_STEPS)
    cells = np.rint((days - days.min()) * _CELLS / step).astype(np.intp)
    size = scipy.fft.next_fast_len(_PADDING * int(cells.max()), real=True)
    turns = np.arange(size // (2 * _CELLS) + 1) * span * _CELLS / (size * step)
    if turns[-1] <= 2 * _FEWEST_TURNS:
        return -math.inf, span

    def transformed(places: Array, values: Array) -> Array:
        return np.asarray(scipy.fft.rfft(np.bincount(places, values), size)[: len(turns)])

    observed = np.mean([np.abs(transformed(cells, each)) ** 2 for each in dual.T[:8]], axis=0)
    expected = transformed(np.abs(cells[:, None] - cells).ravel(), precision.ravel()).real
    powers = observed / np.maximum(expected, 1e-9 * expected.max()) * (turns >= _FEWEST_TURNS)
    odds = powers - np.log(turns.clip(1) * math.log(turns[-1] / _FEWEST_TURNS))
    peak = int(np.argmax(np.where(turns >= _FEWEST_TURNS, odds, -np.inf)))
    multiple = max(
        m for m in range(1, _HARMONICS + 1) if m == 1 or powers[round(peak / m)] > _FUNDAMENTAL
    )
    return float(odds[peak]), float(multiple * span / turns[peak])
