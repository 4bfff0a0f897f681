"""The softmax that turns a classifier's processes into calibrated probabilities."""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.optimize
import scipy.special

from eigenfit._backend.threads import serial_blas
from eigenfit._likelihoods.links import Link
from eigenfit._likelihoods.propagation import Normal
from eigenfit._solvers.posterior import Posterior
from eigenfit._solvers.solution import Function
from eigenfit._types import Array

_LOGIT = 1.7  # Φ(z) is close to the logistic function of this times z
_BIAS = 2.0  # the prior standard deviation of a class's bias
_MIXING = 0.5  # and of the weight that a class gives to another's process
_LAPSE = 2e-3  # the prior median of the lapse rate
_FARTHEST = 5.0  # prior standard deviations: further, a slope may overflow or all labels lapse


@dataclass(frozen=True)
class Softmax(Link):
    """The map from the processes' means f to each class's probability.

    With z = f / spread, the logits are z · matrix + bias + tails · (the log odds of Φ(z)). So
    a class can learn from the others' processes, with tails between logistic and Gaussian ones.
    A small share of the labels ignore the inputs (the lapse rate), so no class is ever ruled out.
    """

    spread: float
    matrix: Array  # (processes, classes)
    bias: Array
    tails: float
    floors: Array  # the lapse rate, times each class's share

    @classmethod
    def of(cls, held_out: Normal, counts: Array) -> "Softmax":
        """Fit the most probable link to the held-out processes and each row's counts of labels."""
        spread = math.sqrt(1 + max(np.median(held_out.variances), 0))
        z, classes = held_out.means / spread, counts.shape[1]
        own, shares = np.eye(classes)[-z.shape[1] :], counts.sum(axis=0) + 0.5
        odds, linear, shares = _log_odds(z) @ own, _LOGIT * z @ own, shares / shares.sum()

        def unpacked(point: Array) -> "Softmax":
            (line, tails), bias = np.exp(point[:2]) / 2, _BIAS * point[3 : 3 + classes]
            mixing = _MIXING * point[3 + classes :].reshape(own.shape) * (classes > 2)
            lapse = scipy.special.expit(math.log(_LAPSE) + point[2])
            return cls(spread, _LOGIT * line * own + mixing, bias, tails, lapse * shares)

        def objective(point: Array) -> tuple[float, Array]:
            link = unpacked(point)
            chances = link._chances(z @ link.matrix + link.bias + link.tails * odds)
            lapse, informed = link.floors.sum(), chances - link.floors
            informed_counts = counts * informed / chances  # the labels that were no lapses
            informed_rows = informed_counts.sum(axis=1, keepdims=True)
            misses = informed_rows / (1 - lapse) * informed - informed_counts
            in_slopes = np.exp(point[:2]) / 2 * [np.vdot(misses, each) for each in (linear, odds)]
            in_lapse = informed_counts.sum() - (1 - lapse) * counts.sum()
            in_mixing = _MIXING * (classes > 2) * (z.T @ misses).ravel()
            gradient = np.r_[in_slopes, in_lapse, _BIAS * misses.sum(axis=0), in_mixing]
            return point @ point / 2 - np.vdot(counts, np.log(chances)), gradient + point

        start = np.zeros(3 + classes + own.size)
        bounds = [(None, _FARTHEST)] * 3 + [(None, None)] * (len(start) - 3)
        with serial_blas():  # NumPy's and SciPy's idle threads would spin against each other.
            options = {"maxiter": 100}
            found = scipy.optimize.minimize(
                objective, start, method="L-BFGS-B", jac=True, bounds=bounds, options=options
            )
        return unpacked(found.x)

    @property
    def name(self) -> str:
        return "softmax"

    def __call__(self, z: Array, variance: Array | None = None) -> Array:
        z = z / self.spread
        logits = z @ self.matrix + self.bias
        logits[:, -z.shape[1] :] += self.tails * _log_odds(z)
        return self._chances(logits)

    def without(self, is_excluded: Array) -> "Softmax":
        """Return the link that gives these classes a probability of zero."""
        return replace(self, bias=self.bias - 1e9 * is_excluded, floors=self.floors * ~is_excluded)

    def _chances(self, logits: Array) -> Array:
        informed = (1 - self.floors.sum()) * scipy.special.softmax(logits, axis=1)
        return np.asarray(self.floors + informed)


def _log_odds(z: Array) -> Array:
    return np.asarray(scipy.special.log_ndtr(z) - scipy.special.log_ndtr(-z))


@dataclass(frozen=True)
class Moderated:
    """The processes' means, shrunk towards zero at rows where they are unusually uncertain.

    A probit's probability is Φ(mean / √(1 + variance)). The softmax has allowed for the variance
    of a usual row, so only the excess counts here. It comes from a posterior on a few landmarks.
    Validation says nothing of a trend beyond the training rows' range, so the change in a mean
    beyond that range is added as a standard deviation too.
    """

    function: Function
    posterior: Posterior
    usual: float  # a high variance of that posterior among the training rows
    amplitude: float  # of the kernel, over the probit's noise
    spread: float  # the standard deviation that the softmax allows for
    extent: Array  # (2, columns): the range of the training rows

    @property
    def size(self) -> int:
        return max(self.function.size, 2 * self.posterior.floats_per_row)

    def __call__(self, X: Array) -> Array:
        means, inside = self.function(X), X.clip(*self.extent)
        excess = self.amplitude * np.maximum(self.posterior.variance(X) - self.usual, 0)
        variances = np.repeat(excess[:, None], means.shape[1], axis=1)
        if (is_beyond := (inside != X).any(axis=1)).any():
            variances[is_beyond] += (means[is_beyond] - self.function(inside[is_beyond])) ** 2
        return np.asarray(means / np.sqrt(1 + variances / self.spread**2))
