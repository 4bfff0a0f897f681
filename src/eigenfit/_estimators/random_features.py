"""Random features as a transformer, for any linear model."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from eigenfit._arguments import generator, integer, number, unmasked
from eigenfit._compute.arrays import map_rows
from eigenfit._compute.basis import evaluate
from eigenfit._compute.resources import Resources
from eigenfit._kernels.features import FeatureMap
from eigenfit._kernels.named import named_family
from eigenfit._types import Array, Seed


class RandomFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Independent random features: transform(X) @ transform(Y).T tends to kernel_matrix(X, Y).

    Rows are taken as they are, with no scaling. "ntk" and "relu" take unit rows.

    Parameters
    ----------
    kernel : a name that `kernel_matrix` takes
    length_scale : float
    n_components : int
    random_state : int, generator or None
    """

    _features: FeatureMap

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        length_scale: float = 1.0,
        n_components: int = 1000,
        random_state: Seed = None,
    ) -> None:
        self.kernel = kernel
        self.length_scale = length_scale
        self.n_components = n_components
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Draw the features. Of X, only the number of columns matters."""
        kernel = named_family(self.kernel).at(number("length_scale", self.length_scale))
        count = integer("n_components", self.n_components, 1)
        d = validate_data(self, unmasked(X)).shape[1]
        Resources.of(None).require(4 * count * d, f"{count:,} features", "lower n_components")
        adopt_features(self, kernel.features(d, count, generator(self.random_state, "features")))
        return self

    def transform(self, X: Any) -> Array:
        """The features at each row, scaled by 1/√n_components."""
        features, resources = features_of(self), Resources.of(None)
        X = validate_data(self, unmasked(X), reset=False, dtype=np.float64)
        resources.require(
            len(X) * features.size,
            f"An array of {len(X):,} rows and {features.size:,} features",
            "transform fewer rows at a time",
            "use RandomFeatureRidge, which never stores it",
        )
        values: Array = map_rows(
            lambda block, _: evaluate(features, block).T,
            named_family(self.kernel).checked_rows("X", X),
            columns=features.size,
            block_rows=resources.block_rows(features.size),
            label="Evaluating features",
        )
        return values

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_features")


def features_of(transformer: RandomFeatures) -> FeatureMap:
    check_is_fitted(transformer)
    return transformer._features


def adopt_features(transformer: RandomFeatures, features: FeatureMap) -> None:
    transformer._features, transformer._n_features_out = features, features.size
