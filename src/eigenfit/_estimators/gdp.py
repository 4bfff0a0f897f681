"""The paper's network, trained by Gradient Descent with Projection, and its rule for the degree."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np
from sklearn.utils import check_X_y

from eigenfit._arguments import finite, fixed_seed, integer, is_auto, number
from eigenfit._backend.arrays import is_dask
from eigenfit._backend.basis import Moments
from eigenfit._backend.resources import Resources
from eigenfit._choices import Choice, chosen
from eigenfit._data.geometry import warn_if_one_sided
from eigenfit._data.training_set import TrainingSet
from eigenfit._estimators.base import Regressor, fitted_of, set_fitted
from eigenfit._estimators.fitted import Evidence, Filtering, Fitted
from eigenfit._estimators.inputs import Inputs, prediction_rows
from eigenfit._estimators.outcome import Outcome, geometry_choice
from eigenfit._gdp.descent import Trained
from eigenfit._gdp.design import Settings, resolve_settings, with_scaled_target
from eigenfit._gdp.methods import prepare_training
from eigenfit._gdp.network import Network, NetworkFunction
from eigenfit._gdp.projection import Projection
from eigenfit._gdp.sphere_data import SphereData
from eigenfit._gdp.threshold import ThresholdSearch, search_by_threshold
from eigenfit._harmonics.degree import (
    DegreeSelection,
    find_degree,
    harmonic_moments,
    require_rows,
    warn_if_saturated,
)
from eigenfit._harmonics.dense import fit_harmonics
from eigenfit._kernels.transforms import transformed
from eigenfit._likelihoods.gaussian import Gaussian
from eigenfit._likelihoods.likelihood import Process
from eigenfit._likelihoods.predictor import Predictor
from eigenfit._messages import warn
from eigenfit._solvers.solution import Composed, Expansion, Solution
from eigenfit._solvers.spectrum import GradientDescent
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array, Missing, Seed
from eigenfit._validation.scores import Scores


class HarmonicRegression:
    """The degree test and the harmonic fit for one training set, each run at most once."""

    def __init__(self, data: TrainingSet) -> None:
        self.data = data
        self.selection: DegreeSelection | None = None
        self._sums: Moments | None = None
        self._fits: dict[int, tuple[Solution, float]] = {}

    @cached_property
    def degree(self) -> int:
        self.selection, sums = find_degree(self.data, None)
        warn_if_saturated(self.selection, self.data, "degree")
        self._sums = sums.subset(slice(Harmonics(self.data.d, self.selection.degree).size))
        return self.selection.degree

    def require_rows(self, needed: int, setting: str) -> None:
        require_rows(self.data, needed, setting)

    def coefficients(self, degree: int) -> Array:
        return cast(Expansion, self.fit(self.data, degree)[0].function).coefficients[:, 0]

    def fit(self, data: TrainingSet, degree: int) -> tuple[Solution, float]:
        if degree not in self._fits:
            self._fits[degree] = _fit(self.data, degree, self._sums, None)
        if data is self.data:
            return self._fits[degree]
        return _fit(data, degree, None, self._fits[degree][0].filter.setting)


def _fit(
    data: TrainingSet, degree: int, sums: Moments | None, alpha: float | None
) -> tuple[Solution, float]:
    sums = sums or harmonic_moments(data, degree, setting="degree")
    fit = fit_harmonics(data, Harmonics(data.d, degree), sums, alpha)
    return fit.solution, fit.noise_variance


def description_of(settings: Settings) -> str:
    """Return the sentence that describes the model in summaries and reports."""
    method = "Gradient Descent with Projection"
    if settings.projection is None:
        method = "gradient descent, stopped early"
    elif settings.projection == "population":
        method = "gradient descent with the population projection"
    return f"A two-layer ReLU network, trained by {method}."


def choices_of(
    data: TrainingSet, given: Settings, used: Settings, trained: Trained
) -> dict[str, Choice]:
    """Return each setting that the fit used, with the reason for it."""
    is_sphere, has_rank = data.scaling.geometry.is_sphere, given.rank is not None
    tested = "The highest degree that an F-test tells from noise"
    is_tested = is_sphere and used.degree is not None
    degree = chosen(used.degree, given.degree, tested if is_tested else "Follows from the rank")
    rank = Choice(used.rank, "The number of harmonics up to that degree")
    if isinstance(given.projection, Projection) or has_rank:
        degree, rank = Choice(used.degree, "Follows from the rank"), Choice(used.rank)
    elif used.degree is None:
        rank = chosen(used.rank, None)
    if used.projection is None:
        rank = Choice(data.count, "Without a projection, every direction is trained")
    width = trained.function.width if isinstance(trained.function, Network) else "infinite"
    narrowest = "The narrowest that adds little to the noise's error, or else the widest allowed"
    reason = narrowest if is_sphere else "The default for a table"
    return {
        "geometry": geometry_choice(data),
        "degree": degree,
        "rank": rank,
        "width": Choice(width, reason) if given.width == "auto" else Choice(width),
        "n_steps": _steps_choice(given, trained),
    }


def _steps_choice(given: Settings, trained: Trained) -> Choice:
    if trained.is_partial:
        return Choice(trained.n_steps, "Stopped by the monitor")
    if given.n_steps == "paper":
        return Choice(trained.n_steps, "The paper's count: n / d to the power of the degree")
    if given.n_steps != "auto":
        return Choice(trained.n_steps)
    if given.projection is None:
        return chosen(trained.n_steps, None)
    return Choice(trained.n_steps, "Trained until it stopped improving")


_NO_ROWS = np.empty((0, 1))
_UNVALIDATED = Scores(
    math.nan, "none, since training goes on", None, _NO_ROWS, _NO_ROWS, np.empty(0)
)


class GDPRegressor(Regressor):
    """A two-layer ReLU network whose gradient steps are projected onto the low degrees.

    The defaults choose the degree, the projection and the width, and train to convergence. For
    the paper's Algorithm 1 to the letter, call

        GDPRegressor(degree, width=m, projection="ntk", precondition=False, normalize_y=False,
                     n_steps=T, learning_rate=η)

    Parameters
    ----------
    degree : int or "auto"
        "auto" uses `select_degree` on the sphere. On a table, or on a small region of the sphere,
        it picks a rank by prediction error.
    rank : int or None
        The dimension of the projection. It overrides `degree`.
    width : even int, "auto", or None for the infinite-width limit
        On the sphere, "auto" is the narrowest that adds little to the minimax risk, up to 2²⁰ or
        several seconds of training. On a table it is 8,192.
    projection : "auto", "ntk", "harmonic", "population", a `spectral_projection`, or None
        "ntk" is the paper's. "population" extends it, on the sphere: the network is trained
        towards the harmonic fit, by steps that never read the rows. "auto" is "population" for
        sites over much of a sphere, and otherwise "ntk", from landmarks if the rows are many. None
        is plain gradient descent, stopped early and never preconditioned.
    precondition : bool
    n_steps : int, "auto" (to convergence) or "paper" (n / d^degree)
    learning_rate : float or "auto"
        "auto" shortens the step when it overshoots. A given rate that diverges is an error.
    init_scale : float
        κ, the standard deviation of the initial weights.
    augmented : bool
        Whether the network has the paper's augmented feature.
    normalize_y : bool
        Train on the centred and scaled target.
    geometry : "sphere", "table" or "auto"
    dtype : "float64" or "float32"
        Of the network's passes. Solves are always in float64.
    missing : a list of codes, or None
        Values that mean a blank, beside the usual codes such as −999. () says that there are none.
    max_memory : bytes, a size such as "2GB", or None for half of the machine's
    random_state : int, generator or None
    verbose : bool
        Show progress and the time remaining on standard error.

    Attributes
    ----------
    degree_ : int, or None where the projection is not that of a degree
    rank_, width_, n_steps_, geometry_ : what was used
    loss_curve_ : half the mean squared training error after each step, in y's units. With the
        population projection it is that of the network's harmonics up to the degree
    network_ : at finite width, with initial_weights, weights, signs, augmented_weights, and
        kernel(X, Y=None), the empirical NTK at those weights
    target_centre_, target_scale_ : with `network_`, whose outputs f give the predictions
        target_centre_ + target_scale_ · f(to_sphere(X))
    cv_rmse_, cv_method_ : the validation error, and how it was obtained
    """

    __metadata_request__fit: ClassVar = {"groups": False, "monitor": False}
    _published = ("geometry", "degree", "rank", "n_steps")

    def __init__(
        self,
        degree: int | Literal["auto"] = "auto",
        *,
        rank: int | None = None,
        width: int | Literal["auto"] | None = "auto",
        projection: str | Projection | None = "auto",
        precondition: bool = True,
        n_steps: int | Literal["auto", "paper"] = "auto",
        learning_rate: float | Literal["auto"] = "auto",
        init_scale: float = 1.0,
        augmented: bool = True,
        normalize_y: bool = True,
        geometry: str = "auto",
        dtype: str = "float64",
        max_memory: int | str | None = None,
        random_state: Seed = None,
        verbose: bool = False,
        missing: Missing = None,
    ) -> None:
        self.degree = degree
        self.rank = rank
        self.width = width
        self.projection = projection
        self.precondition = precondition
        self.n_steps = n_steps
        self.learning_rate = learning_rate
        self.init_scale = init_scale
        self.augmented = augmented
        self.normalize_y = normalize_y
        self.geometry = geometry
        self.dtype = dtype
        self.max_memory = max_memory
        self.random_state = random_state
        self.verbose = verbose
        self.missing = missing

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        monitor: Callable[[int, Self], object] | None = None,
    ) -> Self:
        """Choose the projection, and train the network.

        Rows with the same label in `groups` are left out together, both to choose the rank and in
        `cv_rmse_`. `monitor(step, model)` runs at step 0 and after each step, with a snapshot that
        predicts but is not validated. Training stops if it returns True.
        """
        if monitor is not None and not callable(monitor):
            raise ValueError(f"monitor must be a function of (step, model); got {monitor!r}.")
        if is_dask(X):
            raise ValueError(
                "GDPRegressor trains on one machine. Pass X.compute() or a memory-mapped array, "
                "or use HarmonicRegressor, which takes Dask arrays."
            )
        fitted = fitted_of(self._fit(X, y, sample_weight, groups, monitor=monitor))
        if self.projection is None:
            method = f"{fitted.scores.method} of the infinite-width limit"
            set_fitted(self, replace(fitted, scores=replace(fitted.scores, method=method)))
        return self

    def predict(self, X: Any) -> Any:
        """Predict. On a Dask array the result is lazy."""
        return self._predict(X)

    def to_sphere(self, X: Any) -> Array:
        """Return the unit rows that the network sees.

        A table is standardised, its categories become indicators, and it gains one coordinate.
        """
        fitted = fitted_of(self)
        rows = np.asarray(prediction_rows(self, X, fitted), dtype=np.float64)
        lift = cast(Composed, fitted.predictor.function).transforms
        return transformed(fitted.predictor.scaling.inputs(rows), lift)

    def _check_settings(self) -> None:
        Settings.checked(self.get_params())

    def _prepare(self, inputs: Inputs, resources: Resources) -> TrainingSet:
        options = {"sample_size": self.rank or 0, "centre_y": self.normalize_y}
        data = inputs.prepared(resources, self.geometry, self.random_state, **options)
        if data.scaling.geometry.is_sphere:
            warn_if_one_sided(data.sample.X)
        return data

    def _solve_function(self, inputs: Inputs, **options: Any) -> Callable[[TrainingSet], Outcome]:
        def watch(fitted: Fitted) -> bool:
            snapshot = copy.copy(self)
            set_fitted(
                snapshot, replace(fitted, target=inputs.target, preparation=inputs.preparation)
            )
            del snapshot.cv_rmse_, snapshot.cv_method_
            verdict = options["monitor"](snapshot.n_steps_, snapshot)
            return isinstance(verdict, bool | np.bool_) and bool(verdict)

        return partial(self._solve, watch=None if options["monitor"] is None else watch)

    def _solve(self, data: TrainingSet, watch: Callable[[Fitted], bool] | None = None) -> Outcome:
        given, harmonics = Settings.checked(self.get_params()), HarmonicRegression(data)
        sphere = SphereData.of(data, normalize_y=given.normalize_y)
        settings = resolve_settings(sphere, given, harmonics)
        sphere = with_scaled_target(sphere, settings, harmonics)
        method, start = prepare_training(sphere, settings, harmonics, self.random_state)

        def record(trained: Trained) -> Fitted:
            losses = trained.losses * (data.scaling.y_scale / sphere.target_spread) ** 2
            return Fitted(
                description_of(settings),
                Predictor(data.scaling, sphere.function_of(trained.function)),
                _UNVALIDATED,
                choices_of(data, given, settings, trained),
                Evidence(degree_test=harmonics.selection, losses=losses),
            )

        run = method.run(start, None if watch is None else lambda so_far: watch(record(so_far)))
        fitted = record(run.trained)

        def validated(rows: TrainingSet) -> Solution:
            """Validate the trained network under other groups. Groups do not change training."""
            steps = GradientDescent(run.trained.n_steps)
            return Solution(fitted.predictor.function, run.validate(rows), steps)

        evidence = replace(fitted.evidence, filtering=Filtering(run.eigenvalues, run.passed))
        return Outcome(
            fitted.description,
            Gaussian.of(data),
            Process(validated(data)),
            fitted.choices,
            validated,
            evidence=evidence,
        )

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        attributes = super()._attributes(fitted) | {"loss_curve_": fitted.evidence.losses}
        scaling = fitted.predictor.scaling
        function = cast(Composed, fitted.predictor.function).function
        if not isinstance(function, NetworkFunction):
            return attributes | {"width_": None}
        return attributes | {
            "width_": function.network.width,
            "network_": function.network,
            "target_centre_": scaling.y_centre.item(),
            "target_scale_": scaling.y_scale.item() / function.target_spread,
        }


@dataclass(frozen=True)
class ThresholdSelection(ThresholdSearch):
    """What Algorithm 2 found, and `model`, the network trained at that degree, or None."""

    model: GDPRegressor | None


def select_degree_by_threshold(
    X: Any,
    y: Any,
    *,
    max_degree: int,
    beta0: float,
    noise_std: float | None = None,
    target: Callable[[Array], Any] | None = None,
    width: int | Literal["auto"] | None = "auto",
    learning_rate: float = 0.9,
    random_state: Seed = None,
    n_steps: int | Literal["auto", "paper"] = "paper",
) -> ThresholdSelection:
    """Find the degree by Algorithm 2 of the paper. For real data, prefer `select_degree`.

    It needs `beta0`, a lower bound on |coefficient| / √μ_l, and its loss needs either the
    noise-free `target`, a function of unit rows, or `noise_std`, from which it is estimated.
    Each degree l trains for `n_steps`: "paper" is n / d^l, and "auto" is until convergence.
    At width="auto" the degrees are compared at infinite width, and only the one found gets a
    finite network. With a given width, every degree starts from the same weights.

    The result has `.degree` and `.model`, which are None, with a warning, if no degree passes.
    `.losses` and `.ratios` map each degree tried to E_l and to E_l / μ_(l+1), and `.thresholds`
    holds β₀²/8 and β₀²/4, with which the ratios were compared.
    """
    max_degree, beta0 = integer("max_degree", max_degree, 0), number("beta0", beta0)
    if target is None and noise_std is None:
        raise ValueError(
            "Algorithm 2 measures its loss against the noise-free target. Give target, or "
            "noise_std (HarmonicRegressor estimates it), or use select_degree, which needs neither."
        )
    noise = 0.0 if noise_std is None else number("noise_std", noise_std, zero=True) ** 2
    rows, truth = check_X_y(X, y, dtype=np.float64, y_numeric=True)
    if target is not None:
        truth, noise = finite("target(X)", np.asarray(target(rows), dtype=np.float64)), 0.0
        if truth.shape != (len(rows),):
            raise ValueError(f"target(X) must give one value a row; got the shape {truth.shape}.")
    seed = fixed_seed(random_state)
    models: dict[int, GDPRegressor] = {}

    def trained(degree: int, width: int | Literal["auto"] | None) -> GDPRegressor:
        return GDPRegressor(
            degree,
            width=width,
            projection="ntk",
            precondition=False,
            n_steps=n_steps,
            learning_rate=learning_rate,
            normalize_y=False,
            geometry="sphere",
            random_state=seed,
        ).fit(X, y)

    def loss_at(degree: int) -> float:
        model = models[degree] = trained(degree, None if is_auto(width) else width)
        # Stein's unbiased estimate, in which Σg counts the degrees of freedom.
        filtering = fitted_of(model).evidence.filtering
        freedom = filtering.passed.sum() if filtering else 0.0
        return float(
            np.mean((model.predict(X) - truth) ** 2) - noise * (1 - 2 * freedom / len(rows))
        )

    search = search_by_threshold(loss_at, rows.shape[1], max_degree, beta0)
    if search.degree is None:
        _warn_of_no_degree(search)
        return ThresholdSelection(**vars(search), model=None)
    model = trained(search.degree, width) if is_auto(width) else models[search.degree]
    return ThresholdSelection(**vars(search), model=model)


def _warn_of_no_degree(search: ThresholdSearch) -> None:
    ratios = ", ".join(f"{ratio:.3g} at degree {k}" for k, ratio in sorted(search.ratios.items()))
    low, high = search.thresholds
    warn(
        f"Algorithm 2 found no degree. It needs a ratio of loss to μ of at most {low:.3g}, and one "
        f"of at least {high:.3g} at the degree below; the ratios were {ratios}.",
        "train for longer with n_steps",
        "raise max_degree",
        "check beta0",
        "use select_degree",
    )
