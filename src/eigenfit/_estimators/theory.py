"""The mean and variance of random-feature regression, predicted from the kernel alone."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from eigenfit._arguments import choice, finite, fixed_seed, generator, integer, number, unmasked
from eigenfit._backend.resources import Resources
from eigenfit._kernels.named import KernelName, named_family
from eigenfit._random_features.moments import KernelData, Prediction
from eigenfit._solvers.spectrum import require_exact
from eigenfit._types import Array, Seed


class RandomFeatureTheory(BaseEstimator):
    """The mean and variance of the random-feature predictor, with no model trained.

    X and y are taken as given: no scaling and no intercept. Every method takes the keywords
    `n_components` and `alpha`, which broadcast: their common shape comes first in the result. The
    formulas assume Gaussian features; `sample` draws real predictors to hold them against. At the
    variance peak, the variance is infinite.

    Parameters
    ----------
    kernel : a name that `kernel_matrix` takes, or a function k(X, Y)
    length_scale : float

    Attributes
    ----------
    eigenvalues_ : those of K, in descending order, as `effective_ridge` takes them
    """

    _data: KernelData

    def __init__(self, kernel: KernelName = "rbf", *, length_scale: float = 1.0) -> None:
        self.kernel = kernel
        self.length_scale = length_scale

    def fit(self, X: Any, y: Any) -> Self:
        """Decompose the kernel matrix of X."""
        family = named_family(self.kernel)
        kernel = family.with_trend(number("length_scale", self.length_scale))
        X, y = validate_data(
            self, unmasked(X), unmasked(y), dtype=np.float64, y_numeric=True, copy=True
        )
        require_exact(Resources.of(None), len(X), "use a sample of the rows")
        adopt_data(self, KernelData.of(kernel, family.checked_rows("X", X), y.astype(np.float64)))
        return self

    def mean(self, X: Any, *, n_components: ArrayLike, alpha: ArrayLike) -> Array:
        """Return the mean prediction at each row, which is kernel ridge at the effective ridge."""
        return self._at(n_components, alpha).mean(self._rows(X))

    def variance(self, X: Any, *, n_components: ArrayLike, alpha: ArrayLike) -> Array:
        """Return the variance of the prediction at each row, over draws of the features."""
        return self._at(n_components, alpha).variance(self._rows(X))

    def variance_lower_bound(self, X: Any, *, n_components: ArrayLike, alpha: ArrayLike) -> Array:
        """Return the variance that remains once the features are fixed on the training rows."""
        return self._at(n_components, alpha).variance_lower_bound(self._rows(X))

    def squared_bias(self, X: Any, y: Any, *, n_components: ArrayLike, alpha: ArrayLike) -> Any:
        """Return the mean squared error of the mean predictor."""
        mean = self.mean(X, n_components=n_components, alpha=alpha)
        y = np.asarray(y, dtype=np.float64)
        if y.shape != (rows := mean.shape[-1:]):
            raise ValueError(f"y must have the shape {rows}, one value a row; got {y.shape}.")
        return _plain(np.mean((mean - finite("y", y)) ** 2, axis=-1))

    def risk(self, X: Any, y: Any, *, n_components: ArrayLike, alpha: ArrayLike) -> Any:
        """Return the expected mean squared error: the squared bias plus the mean variance."""
        bias = self.squared_bias(X, y, n_components=n_components, alpha=alpha)
        return _plain(bias + self.variance(X, n_components=n_components, alpha=alpha).mean(axis=-1))

    def squared_norm(self, *, n_components: ArrayLike, alpha: ArrayLike) -> Any:
        """Return E‖θ‖², for features scaled by 1/√n_components."""
        return _plain(self._at(n_components, alpha).squared_norm)

    def hat_matrix(self, *, n_components: ArrayLike, alpha: ArrayLike) -> Array:
        """Return the expected matrix that maps y to the predictions on the training rows."""
        return self._at(n_components, alpha).hat_matrix()

    def sample(
        self,
        X: Any,
        *,
        n_components: ArrayLike,
        alpha: ArrayLike,
        n_draws: int = 100,
        features: str = "gaussian",
        random_state: Seed = None,
    ) -> Array:
        """Train `n_draws` real predictors, and return their predictions: (n_draws, rows).

        `features` is "gaussian", for draws of a Gaussian process on the training and new rows
        together, or "estimator", for the features of `RandomFeatureRidge`.
        """
        X = self._rows(X)
        choice("features", features, ("gaussian", "estimator"))
        if features == "estimator" and callable(self.kernel):
            raise ValueError("Only a named kernel has a feature map. Use features='gaussian'.")
        n_draws, seed = integer("n_draws", n_draws, 1), fixed_seed(random_state)
        counts, ridges = _settings(n_components, alpha)
        draws, resources = np.empty((*counts.shape, n_draws, len(X))), Resources.of(None)
        for i in np.ndindex(counts.shape):
            rngs = generator(seed, "draws").spawn(n_draws)
            draws[i] = self._data.sample(
                X,
                int(counts[i]),
                float(ridges[i]),
                rngs,
                resources,
                gaussian=features == "gaussian",
            )
        return draws

    def _rows(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, unmasked(X), reset=False)
        return named_family(self.kernel).checked_rows("X", X)

    def _at(self, n_components: ArrayLike, alpha: ArrayLike) -> Prediction:
        check_is_fitted(self)
        return Prediction(self._data, *_settings(n_components, alpha), Resources.of(None))


def data_of(theory: RandomFeatureTheory) -> KernelData:
    """Return what a fitted theory holds, for a model file to save."""
    check_is_fitted(theory)
    return theory._data


def adopt_data(theory: RandomFeatureTheory, data: KernelData) -> None:
    """Make `theory` the fitted estimator that holds `data`."""
    theory._data, theory.eigenvalues_ = data, data.spectrum.eigenvalues


def _settings(n_components: ArrayLike, alpha: ArrayLike) -> tuple[Array, Array]:
    """Return the numbers of features and the ridges, checked and broadcast to one shape."""
    for count in np.ravel(n_components).tolist():
        integer("n_components", count, 1)
    for ridge in np.ravel(alpha).tolist():
        number("alpha", ridge, zero=True)
    counts, ridges = np.asarray(n_components, float), np.asarray(alpha, float)
    try:
        counts, ridges = np.broadcast_arrays(counts, ridges)
    except ValueError:
        raise ValueError(
            f"n_components and alpha have the shapes {counts.shape} and {ridges.shape}, which do "
            "not broadcast. For every pair of them, make one a column, with [:, None]."
        ) from None
    return counts, ridges


def _plain(result: Array) -> Any:
    """Return a float for one setting, and an array for several."""
    return result if result.ndim else float(result)
