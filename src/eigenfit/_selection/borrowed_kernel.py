"""The kernel of a target that borrows: that of δ in `shared_fields.py`, and the trend's prior.

A few rows cannot fix lengths, and the peak of their marginal likelihood is often a poor choice.
So δ is a mixture of kernels that are known already: the target's own, and each lender's, as it is
and stretched. Their shares, the noise and the sizes of the slopes are posterior means over a grid.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np
import scipy.special

from eigenfit._data.training_set import TrainingSet
from eigenfit._kernels.named import LearnedKernel
from eigenfit._kernels.sum import Sum
from eigenfit._kernels.transforms import Affine
from eigenfit._kernels.trend import Trend
from eigenfit._likelihoods.likelihood import Likelihood
from eigenfit._selection.ard import slope_basis
from eigenfit._selection.learning import TrainedKernel
from eigenfit._selection.shared_fields import Drift, SharedField
from eigenfit._solvers.exact import DualProblem
from eigenfit._types import Array

_ROWS = 200  # on which the grid is weighed
_STRETCHES = (1.0, 3.0)
# These are variances, over that of δ.
_LOADINGS, _NOISES = np.geomspace(0.3, 3e5, 7), np.geomspace(1e-8, 10, 19)
_SLOPE_RATIOS = np.array([1e-4, 1])  # the variance of the inputs' slopes, over that of a loading
_NOISE_WIDTH = 3  # of the Cauchy prior on the log of the noise, about that of the lenders
_LEAST_SHARE = 0.05


@dataclass(frozen=True)
class BorrowingGrid:
    """The models that one likelihood may have with some lenders."""

    likelihood: Likelihood
    kernels: Sequence[Sum]
    drift: Drift

    @classmethod
    def of(
        cls,
        likelihood: Likelihood,
        own: Sum,
        lent: Sequence[LearnedKernel],
        fields: Sequence[SharedField],
    ) -> "BorrowingGrid":
        data = likelihood.data
        rescaled = [kernel.rescaled(data.scaling, data.width, data.labels) for kernel in lent]
        kernels = [own, *(kernel.at(stretch) for kernel in rescaled for stretch in _STRETCHES)]
        return cls(likelihood, kernels, _drift(data, fields))

    def log_odds(self) -> float:
        """Return the log Bayes factor of the fields, against the same grid without them."""
        without = replace(self, drift=self.drift.times(self._is_slope))
        own, null = (scipy.special.logsumexp(each._log_posterior()) for each in (self, without))
        return float(own - null)

    def trained(self) -> TrainedKernel:
        """Return the kernel, the trend and the noise at their posterior means."""
        chances = scipy.special.softmax(self._log_posterior())
        shares, *marginals = (np.einsum(chances, range(4), [axis]) for axis in range(4))
        loading, ratio, noise = (
            float(np.exp(weights @ np.log(values)))
            for weights, values in zip(marginals, (_LOADINGS, self._ratios, _NOISES), strict=True)
        )
        shares[shares < min(_LEAST_SHARE, shares.max())] = 0
        terms = tuple(
            replace(term, amplitude=term.amplitude * float(share))
            for share, kernel in zip(shares / shares.sum(), self.kernels, strict=True)
            for term in (kernel.terms if share else ())
        )
        trend = Trend(True, (self.drift.times(np.sqrt(self._variances(loading, ratio))),))
        ridge = self._unit_weight * noise
        return TrainedKernel.of(self.likelihood, Sum(terms), trend, ridge, is_final=True)

    def _log_posterior(self) -> Array:
        """Return it as (kernels, loadings, ratios, noises), up to a constant."""
        rows, ridges = self.likelihood.data.sample[:_ROWS], self._unit_weight * _NOISES
        grams, basis = [kernel.gram(rows.X) for kernel in self.kernels], self.drift(rows.X)
        logs = np.empty((len(grams), len(_LOADINGS), len(self._ratios), len(ridges)))
        for k, i, j in np.ndindex(logs.shape[:3]):
            gram = (
                grams[k]
                + basis * self._variances(_LOADINGS.item(i), self._ratios.item(j)) @ basis.T
            )
            logs[k, i, j] = _evidence(DualProblem.of(gram, rows, intercept=True), ridges)
        noises = np.clip([field.bars.noise for field in self.drift.fields], *_NOISES[[0, -1]])
        distances = (np.log(_NOISES) - np.log(noises).mean()) / _NOISE_WIDTH
        # Far more noise than δ always fits alike, so that end of the grid must count for little.
        return np.asarray(logs - np.log1p(distances**2) - 2 * np.log1p(_NOISES))

    def _variances(self, loading: float, ratio: float) -> Array:
        return np.where(self._is_slope, ratio * loading, loading)

    @property
    def _is_slope(self) -> Array:
        """Which columns of the trend are inputs, and not fields."""
        return np.asarray(self.drift.columns < self.likelihood.data.d)

    @property
    def _ratios(self) -> Array:
        return _SLOPE_RATIOS if self._is_slope.any() else np.ones(1)

    @property
    def _unit_weight(self) -> float:
        return float(np.median(self.likelihood.data.sample.weights))


def _evidence(problem: DualProblem, ridges: Array) -> Array:
    """Return the log marginal likelihood at each ridge, with its scale integrated out."""
    variances = problem.spectrum.eigenvalues + ridges[:, None]
    misfits = np.maximum((1 / variances) @ problem.projected[:, 0] ** 2, 1e-300)
    return np.asarray(-(variances.shape[1] * np.log(misfits) + np.log(variances).sum(axis=1)) / 2)


def _drift(data: TrainingSet, fields: Sequence[SharedField]) -> Drift:
    """Return the trend's basis: the usual slopes, and then each field, standardised on the rows."""
    values = np.array([field(data.sample.X) for field in fields])
    factors = np.repeat(1 / values.sum(axis=2).std(axis=1).clip(1e-6), 2)
    shifts = -values.mean(axis=1).ravel() * factors
    parts = [slope_basis(data), Affine(data.d + np.arange(len(factors)), factors, shifts)]
    columns, factors, shifts = map(np.hstack, zip(*map(astuple, filter(None, parts)), strict=True))
    return Drift(columns, factors, shifts, tuple(fields))
