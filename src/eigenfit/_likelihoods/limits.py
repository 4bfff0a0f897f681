"""Bounds on the target, and the soft clip that keeps its predicted mean inside them.

The process is fitted without the bounds. Near one, the mean of the clipped target lies a little
inside it, so the clip has a rounded corner, as a softplus has. A shift undoes the clip's bias.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.optimize
import scipy.special

from eigenfit._types import Array

# The widths of corner to try, in units of the held-out RMSE. The widest suits Gaussian noise.
_SOFTNESSES = (0, 0.03, 0.1, 0.2, 0.35, 0.55)
_NEWTON_STEPS = 30


@dataclass(frozen=True)
class Limits:
    """The bounds of the targets, and the soft clip to them.

    Each array has an entry for each target, in the user's units.
    """

    bounds: Array  # (2, targets), infinite at an open end
    softness: Array  # the width of the rounded corners
    shift: Array  # taken from a mean before the clip, so that the clip adds no bias
    margin: Array  # by which a mean stays above the lower bound, as that of a count must
    is_assumed: bool = False  # the only bound is a floor at zero, which no training row has reached

    @classmethod
    def hard(cls, bounds: Array, margin: float = 0.0, *, is_assumed: bool = False) -> "Limits":
        """Return the limits that clip at the bounds, with sharp corners and no shift."""
        zeros = np.zeros(bounds.shape[1])
        return cls(bounds, zeros, zeros, zeros + margin, is_assumed)

    def __call__(self, mean: Array) -> Array:
        """Return the mean of the bounded target, from that of the unbounded one."""
        (low, high), mean, width = self.bounds, mean - self.shift, self.softness.clip(1e-150)
        lift, drop = (np.log1p(np.exp(-np.abs(mean - end) / width)) for end in (low, high))
        soft = mean.clip(low, high) + self.softness * (lift - drop)
        return np.asarray(soft.clip(np.minimum(low + self.margin, high), high))

    def fitted(
        self, held_out: Array, truth: Array, weights: Array, loss: Callable[[Array], float]
    ) -> "Limits":
        """Return the limits whose softness gives these held-out predictions the least loss."""
        if self.is_assumed:
            return self
        errors = np.sqrt(np.average((truth - held_out) ** 2, axis=0, weights=weights))
        options = (self._unbiased(share * errors, held_out, weights) for share in _SOFTNESSES)
        return min(options, key=lambda limits: loss(limits(held_out)))

    def _unbiased(self, softness: Array, held_out: Array, weights: Array) -> "Limits":
        """Return the limits of this softness that leave the sum of the predictions as it is."""

        def shift(target: int) -> float:
            means, own = held_out[:, [target]], [target]
            one = Limits(self.bounds[:, own], softness[own], np.zeros(1), self.margin[own])

            def gain(shift: float) -> float:
                return float(weights @ (one(means - shift) - means)[:, 0])

            reach = float(np.sign(gain(0)) * (np.ptp(means) + 10 * softness[target]))
            has_root = np.sign(gain(0)) * gain(reach) < 0
            return scipy.optimize.brentq(gain, 0, reach, xtol=1e-12 * abs(reach)) if has_root else 0

        shifts = np.array([shift(target) for target in range(len(softness))], float)
        return replace(self, softness=softness, shift=shifts)

    def centres(self, mean: Array, std: Array) -> Array:
        """Return the centres of the normal distributions that have this mean once clipped."""
        std = np.maximum(std, 1e-150)
        low, high = (np.clip((end - mean) / std, -40, 40) for end in self.bounds)
        centre = np.zeros(mean.shape)  # in standard deviations from the mean
        for _ in range(_NEWTON_STEPS):
            excess = low + _ramp(centre - low) - _ramp(centre - high)
            inside = scipy.special.ndtr(centre - low) - scipy.special.ndtr(centre - high)
            centre -= np.clip(excess / np.maximum(inside, 1e-12), -1, 1)
        return np.asarray(mean + std * centre)


def _ramp(z: Array) -> Array:
    """Return the mean of max(z + ε, 0), where ε is standard normal."""
    return np.asarray(z * scipy.special.ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
