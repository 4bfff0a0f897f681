"""Random features: as a transformer, as a regressor, and a plan of how many are needed."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from eigenfit._arguments import (
    choice,
    fixed_seed,
    generator,
    integer,
    number,
    number_or_auto,
    unmasked,
)
from eigenfit._backend.arrays import map_rows
from eigenfit._backend.basis import evaluate
from eigenfit._backend.resources import Resources
from eigenfit._choices import Choice, chosen
from eigenfit._data.training_set import TrainingSet
from eigenfit._estimators.base import Regressor
from eigenfit._estimators.fitted import Evidence
from eigenfit._estimators.inputs import Inputs, training_inputs
from eigenfit._estimators.outcome import (
    Outcome,
    filtering_of,
    geometry_choice,
    scale_choice,
)
from eigenfit._kernels.feature_map import FeatureMap
from eigenfit._kernels.named import LEARNABLE, LearnedKernel, named_family
from eigenfit._kernels.profiles import NAMES
from eigenfit._likelihoods.likelihood import Process
from eigenfit._messages import Remedy, warn
from eigenfit._random_features.feature_solver import FeatureSolver
from eigenfit._random_features.planner import error_model
from eigenfit._selection.auto import KernelSettings, Model, select_model
from eigenfit._selection.likelihoods import TargetSettings, likelihoods_to_try
from eigenfit._selection.search import candidates, is_settled, search
from eigenfit._solvers.exact import ExactSolver
from eigenfit._solvers.spectrum import exact_rows_within, require_basis
from eigenfit._solvers.tuning import FilterChoice
from eigenfit._types import Array, Missing, Seed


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
        kernel = named_family(self.kernel).with_trend(number("length_scale", self.length_scale))
        count = integer("n_components", self.n_components, 1)
        d = named_family(self.kernel).checked_width(self._numbers(X, reset=True).shape[1])
        Resources.of(None).require(4 * count * d, f"{count:,} features", "lower n_components")
        adopt_features(self, kernel.features(d, count, generator(self.random_state, "features")))
        return self

    def transform(self, X: Any) -> Array:
        """Return the features at each row, scaled by 1/√n_components."""
        features, resources = features_of(self), Resources.of(None)
        X = self._numbers(X, reset=False)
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

    def _numbers(self, X: Any, *, reset: bool) -> Array:
        try:
            return np.asarray(validate_data(self, unmasked(X), reset=reset, dtype=np.float64))
        except TypeError as error:
            raise TypeError(
                "RandomFeatures takes rows of numbers as they are. Encode any dates and text "
                f"first, or use RandomFeatureRidge, which does. ({error})"
            ) from None


def features_of(transformer: RandomFeatures) -> FeatureMap:
    check_is_fitted(transformer)
    return transformer._features


def adopt_features(transformer: RandomFeatures, features: FeatureMap) -> None:
    """Make `transformer` a fitted one, with these features."""
    transformer._features, transformer._n_features_out = features, features.size


class RandomFeatureRidge(Regressor):
    """Ridge regression on random features of a kernel, with the ridge tuned by leave-one-out.

    Parameters
    ----------
    kernel : "rbf", "matern52", "laplace", "laplace_l1", "relu", "ntk", "ard" or "learned"
        Or a `SpectralRegressor`'s learned `kernel_`, which brings its log target, if it has one.
    length_scale : float or "auto"
        In standard deviations if the table is standardised.
    n_components : int
        The features in each draw. `plan_random_features` says how many are needed.
    alpha : float or "auto"
        The ridge, on features scaled by 1/√n_components.
    n_estimators : int
        The number of independent draws whose predictions are averaged.
    geometry : as for `SpectralRegressor`
    standardize, fit_intercept : bool
    missing : a list of codes, or None
        Values that mean a blank, beside the usual codes such as −999. () says that there are none.
    max_memory : bytes, a size such as "2GB", or None for half of the machine's
    random_state : int, generator or None
    verbose : bool
        Show progress and the time remaining on standard error.

    Attributes
    ----------
    length_scale_, alpha_, geometry_ : what was chosen
    effective_alpha_ : the ridge of the kernel regression that this model equals on average
    cv_rmse_, cv_method_ : the validation error, and how it was obtained
    cv_predictions_, cv_rows_ : the held-out predictions, and the positions of their rows
    cv_results_ : dict of lists, with an entry for each fit tried
    """

    _published = ("geometry", "length_scale", "alpha", "effective_alpha")

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        length_scale: float | Literal["auto"] = "auto",
        n_components: int = 1000,
        alpha: float | Literal["auto"] = "auto",
        n_estimators: int = 1,
        geometry: str = "auto",
        standardize: bool = True,
        fit_intercept: bool = True,
        max_memory: int | str | None = None,
        random_state: Seed = None,
        verbose: bool = False,
        missing: Missing = None,
    ) -> None:
        self.kernel = kernel
        self.length_scale = length_scale
        self.n_components = n_components
        self.alpha = alpha
        self.n_estimators = n_estimators
        self.geometry = geometry
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.max_memory = max_memory
        self.random_state = random_state
        self.verbose = verbose
        self.missing = missing

    def predict(self, X: Any) -> Any:
        """Predict. On a Dask array the result is lazy."""
        return self._predict(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _check_settings(self) -> None:
        _check_kernel(self.kernel)
        number_or_auto("length_scale", self.length_scale)
        number_or_auto("alpha", self.alpha, zero=True)
        integer("n_components", self.n_components, 1)
        integer("n_estimators", self.n_estimators, 1)

    def _prepare(self, inputs: Inputs, resources: Resources) -> TrainingSet:
        (n, d), P, fewer = inputs.rows.shape, self.n_components, Remedy("lower {}", "n_components")
        require_basis(resources, min(n, P), "features" if n > P else "rows", fewer)
        drawn = int(self.n_estimators) * int(P)
        resources.require(4 * drawn * (d + 2), f"Drawing {drawn:,} features", fewer)
        scaling = {"standardize": self.standardize, "centre_y": self.fit_intercept}
        return inputs.prepared(
            resources, self.geometry, self.random_state, sample_size=min(n, P), **scaling
        )

    def _solve(self, data: TrainingSet) -> Outcome:
        length_scale = number_or_auto("length_scale", self.length_scale)
        ridge = FilterChoice("ridge", number_or_auto("alpha", self.alpha, zero=True))
        P, n_draws = int(self.n_components), int(self.n_estimators)
        seed = fixed_seed(self.random_state)
        model = _selected(data, self.kernel, self.fit_intercept)
        solver = FeatureSolver(model.likelihood.data, ridge, model.trend, P, n_draws, seed)
        (best, solution), tried = search(solver, candidates(model.kernels, length_scale, data))
        # Cross-fitted residuals are those of the exact kernel, so only their optimism is used here.
        process = Process(
            solution, is_tuned=ridge.setting is None, optimism=model.process(solution).optimism
        )
        kernel = best.kernel
        solver.warn_near_peak(solution)
        choices = {
            "geometry": geometry_choice(data),
            "kernel": Choice(model.kernels[0]),
            "length_scale": scale_choice(best, length_scale),
            "n_components": Choice(P),
            "n_estimators": Choice(n_draws),
            "alpha": chosen(solution.filter.setting, ridge.setting),
            "effective_alpha": Choice(
                solver.effective_alpha(kernel, solution),
                "On average, the model equals kernel regression with this ridge",
            ),
        }
        if (transform := model.likelihood.link.name) is not None:
            choices["target_transform"] = Choice(transform, model.reasons["likelihood"])
        results = model.results(tried, process, "alpha")
        return Outcome(
            "Ridge regression on random features of a kernel.",
            model.likelihood,
            process,
            choices,
            refit=lambda rows: solver.fixed(solution.filter, rows).solve(kernel),
            evidence=Evidence(filtering_of(solution), results),
        )


def _selected(data: TrainingSet, kernel: str, fit_intercept: bool = True) -> Model:
    """Learn the kernel if it is not given. Only a learned one tries the log of the target."""
    transform = "auto" if kernel in LEARNABLE else None
    target = TargetSettings(kernel, target_transform=transform, fit_intercept=fit_intercept)
    settings = KernelSettings(kernel, "auto", fit_intercept)
    return select_model(likelihoods_to_try(data, target), settings)


_CURVE_POINTS = 60  # the numbers of features at which a plan's curve is predicted
_MOST_FEATURES = 200_000  # that a plan may ask for


@dataclass(frozen=True)
class RandomFeaturePlan:
    """A number of features, the ridge to use with them, and the predicted curve.

    Attributes
    ----------
    n_components, alpha, kernel, length_scale : the settings that `estimator` uses
    tolerance, reached : what was asked, and whether a practical number of features achieves it
    predicted_mse : the predicted mean squared error at these settings
    kernel_mse : the leave-one-out mean squared error of the best kernel ridge
    curve_components, curve_mse, curve_alpha : the least error, and its ridge, for each count
    planned_rows : the rows that the plan was made from; fewer than were given, if it is a sample
    """

    n_components: int
    alpha: float
    kernel: str
    length_scale: float
    tolerance: float
    reached: bool
    predicted_mse: float
    kernel_mse: float
    planned_rows: int
    curve_components: Array = field(repr=False)
    curve_mse: Array = field(repr=False)
    curve_alpha: Array = field(repr=False)
    _settings: dict[str, Any] = field(repr=False)

    def estimator(self) -> RandomFeatureRidge:
        """Return an unfitted model with the planned settings."""
        return RandomFeatureRidge(
            self.kernel,
            length_scale=self.length_scale,
            n_components=self.n_components,
            alpha=self.alpha,
            **self._settings,
        )


def plan_random_features(
    X: Any,
    y: Any,
    *,
    kernel: str = "rbf",
    length_scale: float | Literal["auto"] = "auto",
    tolerance: float = 0.05,
    geometry: str = "auto",
    standardize: bool = True,
    random_state: Seed = None,
) -> RandomFeaturePlan:
    """Plan the fewest random features whose error is within `tolerance` of kernel ridge's best.

    The error is the mean squared error on new rows, averaged over draws of the features. Past
    5,000 different rows the plan is made from a sample, and a warning says what that changes.
    `kernel` may be "ard", "learned" or a `SpectralRegressor`'s `kernel_`, to shrink that model.
    """
    _check_kernel(kernel)
    scale, tolerance = number_or_auto("length_scale", length_scale), number("tolerance", tolerance)
    inputs = training_inputs(None, X, y, kernel=kernel)
    resources = Resources.of(None)
    everything = inputs.prepared(resources, geometry, random_state, standardize=standardize)
    selected = _selected(everything, kernel)
    name, likelihood = cast(str, selected.kernels[0]), selected.likelihood
    data = likelihood.data.head(exact_rows_within(resources))
    if data.count < everything.count:
        warn(
            f"The plan was made from {data.count:,} of the {everything.count:,} rows, so it "
            "promises the accuracy of kernel ridge on that many. Fitting all the rows will do "
            "better than that, but matching kernel ridge on all of them may take more features."
        )
    solver = ExactSolver(data, FilterChoice("ridge"), selected.trend)
    (candidate,) = candidates([name], scale, data)
    if not is_settled([candidate]):
        candidate = search(solver, [candidate])[0].candidate
    problem = solver.decompose(candidate.kernel)
    covariance = selected.trend.added_to(candidate.kernel)
    model = error_model(problem, covariance, tolerance, generator(data.sampler.seed, "pilots"))

    units, best = data.scaling.y_scale.item() ** 2, float(model.kernel_error[-1])
    if likelihood.link.name is not None:
        latent = solver.choice.tune(problem)[1]
        units *= likelihood.validated(latent).score / (latent.score or 1)
    if isinstance(name, LearnedKernel):
        units *= name.optimism**2
    needed = float(model.features_needed((1 + tolerance) * best).min()) if best > 0 else 1
    P = max(1, math.ceil(min(needed, _MOST_FEATURES)))
    error, alpha = model.best(P)
    if needed > P:
        warn(
            f"No practical number of features comes within {tolerance:.0%} of kernel ridge: "
            f"{P:,} are predicted to lose {error / best - 1:.0%}.",
            Remedy("loosen {}", "tolerance"),
            Remedy("try another {}", "kernel"),
            Remedy("use {}", "SpectralRegressor"),
        )
    counts = np.union1d(np.geomspace(1, 16 * P, _CURVE_POINTS).astype(int), [P])
    errors, alphas = np.transpose([model.best(count) for count in counts])
    return RandomFeaturePlan(
        n_components=P,
        alpha=alpha,
        kernel=name,
        length_scale=candidate.length_scale,
        tolerance=tolerance,
        reached=needed <= P,
        predicted_mse=units * error,
        kernel_mse=units * best,
        planned_rows=data.count,
        curve_components=counts,
        curve_mse=units * errors,
        curve_alpha=alphas,
        _settings={
            "geometry": data.scaling.geometry.name,
            "standardize": standardize,
            "random_state": random_state,
        },
    )


def _check_kernel(kernel: object) -> None:
    if not isinstance(kernel, LearnedKernel):
        choice("kernel", kernel, (*LEARNABLE, *NAMES))
