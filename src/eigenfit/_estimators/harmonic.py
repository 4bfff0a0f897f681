"""Spherical harmonics: the regressor, the transformer, and the test for their degree."""

from typing import Any, Literal, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, validate_data

from eigenfit._arguments import (
    choice,
    integer,
    integer_or_auto,
    number,
    number_or_auto,
    unmasked,
)
from eigenfit._backend.arrays import map_rows
from eigenfit._backend.basis import evaluate
from eigenfit._backend.resources import Resources
from eigenfit._choices import Choice, chosen
from eigenfit._data.geometry import on_sphere, warn_if_one_sided
from eigenfit._data.training_set import TrainingSet
from eigenfit._estimators.base import fitted_of, prepare_error_bars
from eigenfit._estimators.fitted import Evidence, Fitted
from eigenfit._estimators.inputs import Inputs, training_inputs
from eigenfit._estimators.intervals import IntervalRegressor
from eigenfit._estimators.outcome import Outcome, filtering_of
from eigenfit._harmonics.degree import SIGNIFICANCE, DegreeSelection, find_degree
from eigenfit._harmonics.dense import (
    NORMALIZATIONS,
    HarmonicFit,
    Normalization,
    by_degree_and_order,
    coefficient_variances,
)
from eigenfit._harmonics.fitting import fit_any_degree, fit_given_degree, refit
from eigenfit._harmonics.synthesis import Field
from eigenfit._likelihoods.gaussian import Gaussian
from eigenfit._likelihoods.likelihood import Process
from eigenfit._solvers.solution import Expansion
from eigenfit._sphere.degrees import column_degrees, harmonic_dimension
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array, Missing


class HarmonicRegressor(IntervalRegressor):
    """Spherical harmonics fitted to scattered sites, damped so that gaps stay sane.

    This is ridge regression with the kernel of the GDP paper's equation 6, which weights degree l
    by the neural tangent kernel's eigenvalue μ_l. Degree 0 is not penalised. Weights are inverse
    variances. On the ordinary sphere, the degree may run to hundreds, and a damped fit may have
    more coefficients than rows.

    Parameters
    ----------
    degree : int or "auto"
        "auto" uses `select_degree`, and at d = 3 goes higher while the data hold more.
    alpha : float or "auto"
        0 is least squares. "auto" maximises the marginal likelihood. At high degree it does so for
        each band of degrees, and `alpha_` is then the single ridge that comes nearest.
    max_degree : int or None
        The highest degree that "auto" tries. At d = 3, None is 720.
    loss : "squared" or "huber"
        "huber" discounts outliers, in choosing the settings too, and leaves them out of `cv_rmse_`.
    missing : a list of codes, or None
        Values that mean a blank, beside the usual codes such as −999. () says that there are none.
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
        missing: Missing = None,
    ) -> None:
        self.degree = degree
        self.alpha = alpha
        self.max_degree = max_degree
        self.loss = loss
        self.max_memory = max_memory
        self.verbose = verbose
        self.missing = missing

    def coefficients(self, normalization: Normalization = "4pi", return_std: bool = False) -> Any:
        """Return the coefficients at d = 3, as `pyshtools.SHCoeffs.from_array` takes them.

        Entry [0, l, m] multiplies the cosine, and [1, l, m] the sine. There is no Condon–Shortley
        phase. `return_std` adds an array of their standard errors.
        """
        choice("normalization", normalization, NORMALIZATIONS)
        if (d := len(fitted_of(self).predictor.scaling.columns)) != 3:
            raise ValueError(
                f"Degrees and orders are those of the ordinary sphere, but the sites have {d} "
                "coordinates. Use coef_."
            )
        table = by_degree_and_order(self.coef_, normalization)
        if not return_std:
            return table
        with self._progress():
            return table, by_degree_and_order(coefficient_errors(self), normalization)

    def _check_settings(self) -> None:
        integer_or_auto("degree", self.degree, 0)
        number_or_auto("alpha", self.alpha, zero=True)
        _checked_max_degree(self.max_degree)
        choice("loss", self.loss, ("squared", "huber"))

    def _prepare(self, inputs: Inputs, resources: Resources) -> TrainingSet:
        return _on_the_sphere(inputs, resources)

    def _solve(self, data: TrainingSet) -> Outcome:
        given = integer_or_auto("degree", self.degree, 0)
        alpha = number_or_auto("alpha", self.alpha, zero=True)
        if given is None:
            fit, selection = fit_any_degree(data, self.max_degree, alpha)
        else:
            fit, selection = fit_given_degree(data, given, alpha), None
        noise = float(data.scaling.y_scale.item() * np.sqrt(fit.noise_variance))
        degree_reason, alpha_reason = _reasons(data, fit, is_tested=selection is not None)
        choices = {
            "geometry": Choice("sphere", "Harmonics are functions on a sphere"),
            "degree": chosen(fit.degree, given, degree_reason),
            "alpha": chosen(fit.solution.filter.setting, alpha, alpha_reason),
            "noise_std": Choice(noise, "A standard deviation, from the residuals"),
        }
        return Outcome(
            "Spherical harmonics, with the higher degrees damped by a ridge.",
            Gaussian.of(data),
            Process(fit.solution, fit.variance, fit.expected),
            choices,
            lambda rows: refit(rows, fit),
            Evidence(filtering_of(fit.solution), degree_test=selection),
        )

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        scaling = fitted.predictor.scaling
        function = cast(Expansion | Field, fitted.predictor.function)
        coefficients = scaling.y_scale.item() * function.coefficients.ravel()
        coefficients[0] += scaling.y_centre.item()
        degrees = column_degrees(len(scaling.columns), fitted.choices["degree"].value)
        power = np.bincount(degrees, coefficients**2)
        return super()._attributes(fitted) | {"coef_": coefficients, "power_spectrum_": power}


def coefficient_errors(model: HarmonicRegressor) -> Array:
    """Return the standard error of each entry of `coef_`."""
    predictor = fitted_of(model).predictor
    prepare_error_bars(model, predictor, Resources.of(model.max_memory))
    scale = predictor.scaling.y_scale.item()
    variances = coefficient_variances(predictor.variance)
    return np.asarray(scale * np.sqrt(variances))


def select_degree(
    X: Any,
    y: Any,
    *,
    max_degree: int | None = None,
    significance: float = SIGNIFICANCE,
    sample_weight: Any = None,
    groups: Any = None,
) -> DegreeSelection:
    """Find the highest degree that measurements at unit rows show, by an F-test on each degree.

    `significance` bounds the chance of reporting too high a degree. The sites need not be
    uniform. The result has `.degree`, `.saturated`, and each degree's `.f_statistics` and
    `.p_values`, with the `.threshold` that these were held to. With `groups`, it is the lowest
    degree that predicts held-out groups about as well as any.
    """
    if number("significance", significance) >= 1:
        raise ValueError(f"significance is a probability, and must be below 1; got {significance}.")
    max_degree = _checked_max_degree(max_degree)
    inputs = training_inputs(None, X, y, sample_weight, groups)
    data = inputs.prepared(Resources.of(None), "sphere", None)
    return find_degree(data, max_degree, significance)[0]


def _reasons(data: TrainingSet, fit: HarmonicFit, *, is_tested: bool) -> tuple[str, str]:
    """Return the reasons for which "auto" chose the degree and the ridge."""
    if data.groups is not None:
        degree = "The lowest degree that predicts held-out groups about as well as any"
        alpha = "Lowest error on held-out groups"
    else:
        degree = "The highest degree that an F-test tells from noise"
        degree = degree if is_tested else "The highest degree at which the damped fit finds power"
        alpha = "Highest marginal likelihood"
    if fit.learned_penalties is not None:
        alpha += ". Each band of degrees has its own damping, and this ridge comes nearest"
    return degree, alpha


def _checked_max_degree(max_degree: int | None) -> int | None:
    return None if max_degree is None else integer("max_degree", max_degree, 0, also=", or None")


def _on_the_sphere(inputs: Inputs, resources: Resources) -> TrainingSet:
    data = inputs.prepared(resources, "sphere", None)
    warn_if_one_sided(data.sample.X)
    return data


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
        """Return the harmonics at each row. Nothing is learned, so this needs no `fit`."""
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
        """Return the columns' names: Y_l_j for the j-th harmonic of degree l, counting from 0."""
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
        """Return the number of coordinates, from the names of the inputs or from the fit.

        The errors begin with scikit-learn's own words, which its checks look for.
        """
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
