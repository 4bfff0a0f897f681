"""Spherical harmonics as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, validate_data

from eigenfit._arguments import integer, unmasked
from eigenfit._compute.arrays import map_rows
from eigenfit._compute.basis import evaluate
from eigenfit._compute.resources import Resources
from eigenfit._data.geometry import on_sphere
from eigenfit._sphere.degrees import harmonic_dimension
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array


class SphericalHarmonics(TransformerMixin, BaseEstimator):
    """Real harmonics at unit rows, orthonormal under the uniform probability measure.

    Columns are in order of degree. At d = 3, degree l starts at column l², and its orders run
    0, cos 1, sin 1, cos 2, sin 2, and so on.
    """

    _unfitted_dimension: int | None = None  # `set_output` asks for names after any transform

    def __init__(self, degree: int) -> None:
        self.degree = degree

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the rows, and note their number of coordinates."""
        self._sites(X, reset=True)
        return self

    def transform(self, X: Any) -> Array:
        """The harmonics at each row. Nothing is learnt, so this needs no `fit`."""
        X, resources = self._sites(X, reset=False), Resources.of(None)
        basis = Harmonics(X.shape[1], self.degree)
        if not resources.fits(len(X) * basis.size):
            raise ValueError(
                f"{len(X):,} rows of {basis.size:,} harmonics would not fit in memory. Transform "
                "fewer rows at a time, lower the degree, or use HarmonicRegressor."
            )
        values: Array = map_rows(
            lambda block, _: evaluate(basis, block).T,
            X,
            columns=basis.size,
            block_rows=resources.block_rows(basis.size),
            label="Evaluating harmonics",
        )
        return values

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Y_l_j for the j-th harmonic of degree l, counting from 0."""
        d = self._named_dimension(input_features)
        degrees = range(self.degree + 1)
        return np.array(
            [f"Y_{k}_{j}" for k in degrees for j in range(harmonic_dimension(d, k))], object
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def _sites(self, X: Any, *, reset: bool) -> Array:
        integer("degree", self.degree, 0)
        X = unmasked(X)
        if reset or hasattr(self, "n_features_in_"):
            X = validate_data(self, X, reset=reset, dtype=float, ensure_min_features=1 + reset)
        else:
            X = check_array(X, dtype=float, ensure_min_features=2, estimator=self, input_name="X")
            self._unfitted_dimension = X.shape[1]
        return on_sphere(X)

    def _named_dimension(self, names: Any) -> int:
        """The errors begin with scikit-learn's own words, which its checks look for."""
        fitted: int | None = getattr(self, "n_features_in_", None)
        if names is None:
            if (d := fitted or self._unfitted_dimension) is None:
                raise NotFittedError("Call fit first, or give input_features.")
            return d
        if list(names) != list(getattr(self, "feature_names_in_", names)):
            raise ValueError("input_features is not equal to feature_names_in_. Leave it out.")
        if fitted not in (None, len(names)):
            raise ValueError(
                f"input_features should have length equal to number of features ({fitted}), got "
                f"{len(names)}. Leave it out."
            )
        return len(names)
