"""The first two moments of the random-feature predictor, and real draws of it.

With a = (K + α̃)⁻¹y and b = (K + α̃)⁻¹k(x), the mean is k(x)ᵀa, E‖θ‖² is α̃′ aᵀKa, and the variance
is E‖θ‖²/P times K(x, x) − 2bᵀk(x) + bᵀKb.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eigenfit._backend.arrays import map_rows
from eigenfit._backend.basis import combine, evaluate
from eigenfit._backend.progress import task
from eigenfit._backend.resources import Resources
from eigenfit._backend.threads import thread_map
from eigenfit._kernels.kernel import Kernel, KernelColumns
from eigenfit._random_features.effective_ridge import effective_ridge, effective_ridge_derivative
from eigenfit._solvers.spectrum import WORKSPACE, Ridge, Spectrum
from eigenfit._types import Array


@dataclass(frozen=True)
class KernelData:
    """The training rows, with their kernel matrix decomposed."""

    kernel: Kernel
    X: Array
    y: Array
    spectrum: Spectrum

    @classmethod
    def of(cls, kernel: Kernel, X: Array, y: Array) -> "KernelData":
        return cls(kernel, X, y, Spectrum.of(kernel.gram(X), len(X)))

    def sample(
        self,
        X: Array,
        P: int,
        alpha: float,
        rngs: Sequence[np.random.Generator],
        resources: Resources,
        *,
        gaussian: bool,
    ) -> Array:
        """Return the predictions at X of one fit to P new features for each generator."""
        n, rows = len(self.X), np.vstack([self.X, X])
        floats = 3 * P * len(rows) + WORKSPACE * (len(rows) if gaussian else min(n, P)) ** 2
        resources.require(
            floats, f"Drawing {P:,} features on {len(rows):,} rows", "use fewer of either"
        )
        if gaussian:
            joint = Spectrum.of(self.kernel.gram(rows), len(rows))
            root = (joint.eigenvectors * np.sqrt(joint.eigenvalues / P))[:, : joint.rank]

        def predict(rng: np.random.Generator) -> Array:
            if gaussian:
                features = root @ rng.standard_normal((root.shape[1], P))
            else:
                features = evaluate(self.kernel.features(X.shape[1], P, rng), rows).T
            theta = _ridge_coefficients(features[:n], self.y, alpha)
            advance(1)
            return np.asarray(features[n:] @ theta)

        with task("Drawing predictors", len(rngs)) as advance:
            return np.array(list(thread_map(predict, rngs, workers=resources.workers(floats))))


class Prediction:
    """The predictor's mean and variance, at arrays of feature counts P and ridges α.

    P and α have one shape, which comes first in the shape of every result.
    """

    def __init__(self, data: KernelData, P: Array, alpha: Array, resources: Resources) -> None:
        self.data, self.P, self.resources = data, P, resources
        self.columns = KernelColumns(data.kernel, data.X)
        self.e, self.U = data.spectrum.eigenvalues, data.spectrum.eigenvectors
        gains = [data.spectrum.gain(Ridge(r)) for r in np.ravel(effective_ridge(self.e, alpha, P))]
        self.gain = np.reshape(gains, (*P.shape, len(self.e)))
        self.a = self.gain * (data.y @ self.U)  # in the eigenvectors' coordinates
        derivative = effective_ridge_derivative(self.e, alpha, P)
        self.squared_norm = _product(self.a**2 @ self.e, derivative)

    def mean(self, X: Array) -> Array:
        coefficients = self.U @ self.a.reshape(-1, len(self.e)).T
        return self._by_setting(combine(self.columns, coefficients, X, self.resources))

    def variance(self, X: Array) -> Array:
        return self._scaled_residual(X, self.gain * (2 - self.e * self.gain))

    def variance_lower_bound(self, X: Array) -> Array:
        gain = self.data.spectrum.gain(Ridge(0.0))
        return self._scaled_residual(X, np.broadcast_to(gain, self.gain.shape))

    def hat_matrix(self) -> Array:
        self.resources.require(
            2 * self.P.size * self.U.size, "A hat matrix for each setting", "ask for fewer at once"
        )
        return np.asarray((self.U * (self.e * self.gain)[..., None, :]) @ self.U.T)

    def _scaled_residual(self, X: Array, weights: Array) -> Array:
        """Return E‖θ‖²/P times K(x, x) − k(x)ᵀ U diag(weights) Uᵀ k(x)."""
        weights = weights.reshape(-1, len(self.e))

        def residual(block: Array, _: int) -> Array:
            explained = (evaluate(self.columns, block).T @ self.U) ** 2 @ weights.T
            prior = self.data.kernel.diagonal(block)[:, None]
            return np.where(prior - explained > 1e-14 * prior, prior - explained, 0.0)

        block_rows = self.resources.block_rows(len(self.e) + len(weights))
        left = map_rows(residual, X, columns=len(weights), block_rows=block_rows, label="Variance")
        return _product(self._by_setting(left), (self.squared_norm / self.P)[..., None])

    def _by_setting(self, columns: Array) -> Array:
        return columns.T.reshape(*self.P.shape, len(columns))


def _product(values: Array, factor: Array) -> Array:
    """Return values × factor, with 0 × ∞ = 0.

    Even at the variance peak, where the factor is infinite, all draws agree on the training rows.
    """
    return np.asarray(values * np.where(values > 0, factor, 0.0))


def _ridge_coefficients(features: Array, y: Array, alpha: float) -> Array:
    n, P = features.shape
    if not alpha:  # a Gram matrix would square a condition number that is already at its worst
        return np.asarray(np.linalg.lstsq(features, y)[0])
    spectrum = Spectrum.of(features @ features.T if n < P else features.T @ features, n)
    V, gain = spectrum.eigenvectors, spectrum.gain(Ridge(alpha))
    return np.asarray(
        (V @ (gain * (y @ V))) @ features if n < P else V @ (gain * (y @ features @ V))
    )
