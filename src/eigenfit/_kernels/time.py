"""Transforms of a date in days, which give a kernel a cycle or a shift in level."""

from dataclasses import dataclass

import numpy as np

from eigenfit._types import Array

_SIDE = 3.0  # Rows at −3 and at 3 are unrelated under a Gaussian profile.


@dataclass(frozen=True)
class Cycle:
    """Maps a date to a helix, so that rows are near if they are near in time and in phase."""

    period: float
    radius: float  # the larger, the sharper the shape of the cycle may be
    length: float  # the days over which that shape changes
    centre: float

    def __call__(self, X: Array) -> Array:
        times = X[:, :1] - self.centre
        angles = 2 * np.pi / self.period * times
        return np.hstack(
            [times / self.length, self.radius * np.cos(angles), self.radius * np.sin(angles)]
        )


@dataclass(frozen=True)
class Shift:
    """Maps the dates before a shift in level to one point, and those after it to a distant one."""

    before: float  # the last date at the old level
    after: float  # the first at the new one

    def __call__(self, X: Array) -> Array:
        return np.where(X[:, :1] > (self.before + self.after) / 2, _SIDE, -_SIDE)
