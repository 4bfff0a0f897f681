"""Shifts in level: the kernel's term for one, and the scan that proposes its date.

With P the inverse covariance of the model so far, a step s raises the log likelihood by up to
(sᵀPy)² / 2sᵀPs. With the rows in order of time, cumulative sums give that for every date at once.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eigenfit._kernels.profiles import PROFILES
from eigenfit._kernels.time import Shift
from eigenfit._kernels.transforms import Affine, Transform
from eigenfit._selection.families import Parameters, Prior, Pullback
from eigenfit._types import Array

_FEWEST_DATES = 4  # at a level. Fewer are outliers


@dataclass(frozen=True)
class ShiftFamily:
    """An offset for each side of one date: a step with a Gaussian prior. It has no theta."""

    to_days: Affine
    shift: Shift

    @property
    def prior(self) -> Prior:
        return Prior.block(0, 0, 1)

    @property
    def start(self) -> Parameters:
        return Parameters((PROFILES["rbf"],), np.empty(0), np.ones(1), noise=0.1)

    def embed(self, theta: Array, X: Array) -> tuple[list[Array], Pullback]:
        def pullback(gradients: Sequence[Array]) -> Array:
            return np.empty(0)

        return [self.shift(self.to_days(X))], pullback

    def transforms(self, theta: Array) -> list[tuple[Transform, ...]]:
        return [(self.to_days, self.shift)]


def likeliest_shift(
    days: Array, precision: Array, dual: Array, known: Sequence[Shift] = ()
) -> tuple[float, Shift]:
    """Return the log odds of the best shift that the model lacks, and that shift.

    `days` are sorted, and `dual` is Py. A step counts only if it explains more than an outlier on
    either side of it would.
    """
    dates, firsts = np.unique(days, return_index=True)
    dual = np.add.reduceat(dual, firsts)
    precision = np.add.reduceat(np.add.reduceat(precision, firsts), firsts, axis=1)

    def gains(sums: Array, variances: Array) -> Array:
        return np.asarray((sums**2).mean(axis=1) / (2 * variances.clip(1e-12 * variances.max())))

    # Entry i is for a step just after date i.
    steps = gains(dual.cumsum(axis=0), precision.cumsum(axis=0).cumsum(axis=1).diagonal())[:-1]
    outliers = gains(dual, precision.diagonal())
    ends = np.searchsorted(dates, [-np.inf, np.inf, *(shift.after for shift in known)])
    is_clear = np.abs(np.arange(1, len(dates))[:, None] - ends).min(axis=1) >= _FEWEST_DATES
    steps = np.where(is_clear & (steps > np.maximum(outliers[:-1], outliers[1:])), steps, -np.inf)
    best = int(steps.argmax())
    return float(steps[best]) - math.log(len(dates)), Shift(*dates[best : best + 2].tolist())
