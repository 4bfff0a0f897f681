"""Error bars for kernel models: a Gaussian process's shape, at the size of the held-out errors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from eigenfit._compute.basis import evaluate
from eigenfit._compute.blas import multiply_lower
from eigenfit._data.sample import Sample
from eigenfit._kernels.kernel import KernelColumns
from eigenfit._solve.filters import GradientDescent, Ridge
from eigenfit._solve.tuning import Fit
from eigenfit._types import Array


@dataclass(frozen=True)
class KernelVariance:
    """The variance of a new measurement: s² (the posterior variance + the ridge).

    s² makes the leave-one-out errors, divided by their own such variance, average 1. The n × n
    factor is worked out on first use, so that a model which is only saved or asked for
    predictions stays small.
    """

    columns: KernelColumns
    ridges: Array  # α over each row's weight
    noise: float  # the same for a new row of average weight
    copies: Array
    squared_errors: Array  # (rows, targets): held out, and averaged over a row's copies

    @classmethod
    def of(cls, fit: Fit, sample: Sample) -> "KernelVariance":
        sample = sample[: len(fit.tuned.residuals)]
        # The floor keeps the factorisation possible when the fit interpolates.
        alpha = max(_equivalent_ridge(fit), 100 * fit.spectrum.rounding)
        weights = sample.weights[:, None]
        return cls(
            KernelColumns(fit.kernel, sample.X),
            alpha / sample.weights,
            alpha * float(sample.copies.sum() / sample.weights.sum()),
            sample.copies,
            fit.tuned.residuals[: len(sample)] ** 2 + sample.scatter / weights,
        )

    @property
    def size(self) -> int:
        return self.columns.size

    def __call__(self, X: Array) -> Array:
        inverse_factor, scale = self.factorised
        whitened = evaluate(self.columns, X)
        multiply_lower(inverse_factor, whitened)
        posterior = self.columns.kernel.diagonal(X) - np.einsum("ij,ij->j", whitened, whitened)
        return np.outer(np.maximum(posterior, 0) + self.noise, scale)

    @cached_property
    def factorised(self) -> tuple[Array, Array]:
        """L⁻¹, where L Lᵀ = K + ridges, and s²."""
        gram = self.columns.kernel.gram(self.columns.centres)
        gram.flat[:: len(gram) + 1] += self.ridges
        upper = scipy.linalg.cholesky(gram.T, overwrite_a=True)
        inverse = scipy.linalg.lapack.dtrtri(upper, overwrite_c=True)[0].T
        # Left out, a row's mean has the variance 1 / [(K + ridges)⁻¹]_ii. One copy is noisier.
        variance = 1 / np.einsum("ij,ij->j", inverse, inverse) + (self.copies - 1) * self.ridges
        scale = np.average(self.squared_errors / variance[:, None], axis=0, weights=self.copies)
        return np.ascontiguousarray(inverse), scale


def _equivalent_ridge(fit: Fit) -> float:
    """The ridge that smooths about as much as the fit's filter."""
    filter, spectrum = fit.tuned.filter, fit.spectrum
    if isinstance(filter, Ridge):
        return filter.alpha
    if isinstance(filter, GradientDescent):
        return spectrum.n / (filter.learning_rate * filter.n_steps)
    return float(spectrum.eigenvalues[: filter.rank][-1])
