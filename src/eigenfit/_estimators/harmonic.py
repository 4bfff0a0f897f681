"""Spherical harmonics: the transformer, the regressor, and the test for their degree."""

from typing import Any, Literal, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from eigenfit._arguments import integer, integer_or_auto, number, number_or_auto, sampling_seed
from eigenfit._compute.arrays import map_rows
from eigenfit._compute.basis import evaluate
from eigenfit._compute.resources import Resources
from eigenfit._data.geometry import on_sphere
from eigenfit._data.training import TrainingSet, prepare
from eigenfit._estimators.base import Regressor
from eigenfit._estimators.fitted import Choice, Evidence, Fitted
from eigenfit._estimators.inputs import Inputs, training_inputs
from eigenfit._estimators.outcome import Outcome, chosen, filtering_of
from eigenfit._harmonics.degree import (
    SIGNIFICANCE,
    DegreeSelection,
    find_degree,
    harmonic_moments,
    warn_if_saturated,
)
from eigenfit._harmonics.dense import fit_harmonics
from eigenfit._solve.solution import Expansion, Solution
from eigenfit._sphere.degrees import column_degrees, harmonic_dimension
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array


class SphericalHarmonics(TransformerMixin, BaseEstimator):
    """Real harmonics at unit rows, orthonormal under the uniform probability measure.

    Columns are in order of degree. At d = 3, degree l starts at column l², and its orders run
    0, cos 1, sin 1, cos 2, sin 2, and so on.
    """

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
        d = self.n_features_in_ if input_features is None else len(input_features)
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
        least = 2 if reset or not hasattr(self, "n_features_in_") else 1
        return on_sphere(
            validate_data(self, X, reset=reset, dtype=np.float64, ensure_min_features=least)
        )


class HarmonicRegressor(Regressor):
    """Spherical harmonics fitted to scattered sites, damped so that gaps stay sane.

    This is ridge regression with the kernel of equation 6, which weights degree l by the NTK's
    eigenvalue μ_l. Degree 0 is not penalised.

    Parameters
    ----------
    degree : int or "auto"
        "auto" uses `select_degree`.
    alpha : float or "auto"
        0 is least squares. "auto" maximises the marginal likelihood.
    max_degree : int or None
        The highest degree that "auto" tries.
    loss : "squared" or "huber"
        "huber" discounts outliers, in choosing the settings too, and leaves them out of `cv_rmse_`.
    max_memory : bytes, a size such as "2GB", or None for half of the machine's
    verbose : bool
        Show progress and the time remaining on standard error.

    Attributes
    ----------
    degree_, alpha_ : what was chosen
    coef_ : the coefficients, in the column order of `SphericalHarmonics`
    power_spectrum_ : the sum of each degree's squared coefficients
    noise_std_ : the estimated noise of a row of average weight
    cv_rmse_, cv_method_ : the validation error, and how it was obtained
    cv_predictions_, cv_rows_ : the held-out predictions, and the positions of their rows
    """

    _published = ("geometry", "degree", "alpha", "noise_std")

    def __init__(
        self,
        degree: int | Literal["auto"] = "auto",
        *,
        alpha: float | Literal["auto"] = "auto",
        max_degree: int | None = None,
        loss: Literal["squared", "huber"] = "squared",
        max_memory: int | str | None = None,
        verbose: bool = False,
    ) -> None:
        self.degree = degree
        self.alpha = alpha
        self.max_degree = max_degree
        self.loss = loss
        self.max_memory = max_memory
        self.verbose = verbose

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict. `return_std` adds a new measurement's standard deviation, noise included."""
        return self._predict(X, return_std=return_std)

    def _check_settings(self) -> None:
        integer_or_auto("degree", self.degree, 0)
        number_or_auto("alpha", self.alpha, zero=True)
        _checked_max_degree(self.max_degree)

    def _prepare(self, inputs: Inputs, resources: Resources) -> TrainingSet:
        return _on_the_sphere(inputs, resources)

    def _solve(self, data: TrainingSet) -> Outcome:
        given = integer_or_auto("degree", self.degree, 0)
        alpha = number_or_auto("alpha", self.alpha, zero=True)
        if given is None:
            selection, sums = find_degree(data, self.max_degree)
            warn_if_saturated(selection)
            degree = selection.degree
        else:
            selection, sums, degree = None, harmonic_moments(data, given, setting="degree"), given
        basis = Harmonics(data.d, degree)
        fit = fit_harmonics(data, basis, sums, alpha)
        ridge = fit.solution.filter.setting

        def refit(rows: TrainingSet) -> Solution:
            sums = harmonic_moments(rows, degree, setting="degree")
            return fit_harmonics(rows, basis, sums, ridge).solution

        noise = float(data.scaling.y_scale.item() * np.sqrt(fit.noise_variance))
        choices = {
            "geometry": Choice("sphere", "Harmonics are functions on a sphere"),
            "degree": chosen(degree, given, "The highest degree that an F-test tells from noise"),
            "alpha": chosen(ridge, alpha, "Highest marginal likelihood"),
            "noise_std": Choice(noise, "A standard deviation, from the residuals"),
        }
        return Outcome(
            "Spherical harmonics, with the higher degrees damped by a ridge.",
            data,
            fit.solution,
            choices,
            refit,
            fit.variance,
            Evidence(filtering_of(fit.solution), degree_test=selection),
        )

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        scaling, function = fitted.predictor.scaling, cast(Expansion, fitted.predictor.function)
        coefficients = scaling.y_scale.item() * function.coefficients[:, 0]
        coefficients[0] += scaling.y_centre.item()
        degrees = column_degrees(len(scaling.columns), fitted.choices["degree"].value)
        power = np.bincount(degrees, coefficients**2)
        return super()._attributes(fitted) | {"coef_": coefficients, "power_spectrum_": power}


def select_degree(
    X: Any,
    y: Any,
    *,
    max_degree: int | None = None,
    significance: float = SIGNIFICANCE,
    sample_weight: Any = None,
) -> DegreeSelection:
    """The highest degree that measurements at unit rows show, by an F-test on each degree.

    `significance` bounds the chance of reporting too high a degree. The sites need not be
    uniform. The result has `.degree`, `.saturated`, and each degree's `.f_statistics` and
    `.p_values`, with the `.threshold` that these were held to.
    """
    if number("significance", significance) >= 1:
        raise ValueError(f"significance is a probability, and must be below 1; got {significance}.")
    max_degree = _checked_max_degree(max_degree)
    data = _on_the_sphere(training_inputs(None, X, y, sample_weight), Resources.of(None))
    return find_degree(data, max_degree, significance)[0]


def _checked_max_degree(max_degree: int | None) -> int | None:
    return None if max_degree is None else integer("max_degree", max_degree, 0, also=", or None")


def _on_the_sphere(inputs: Inputs, resources: Resources) -> TrainingSet:
    seed = sampling_seed(None)
    return prepare(inputs.rows, resources, geometry="sphere", seed=seed, groups=inputs.groups)
