"""Kernel regression that tunes itself."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from sklearn.utils import Tags

from eigenfit._arguments import choice, integer_or_auto, number_or_auto
from eigenfit._backend.resources import Resources
from eigenfit._data.training_set import TrainingSet
from eigenfit._estimators.base import fitted_of
from eigenfit._estimators.explaining import ExplainingMixin
from eigenfit._estimators.fitted import Choice, Evidence
from eigenfit._estimators.inputs import Inputs
from eigenfit._estimators.intervals import IntervalRegressor
from eigenfit._estimators.lengths import length_choices, length_scales
from eigenfit._estimators.outcome import (
    Outcome,
    chosen,
    filtering_of,
    geometry_choice,
    scale_choice,
)
from eigenfit._kernels.named import LEARNABLE, KernelName, LearnedKernel
from eigenfit._kernels.profiles import NAMES
from eigenfit._messages import InputError, Remedy, warn
from eigenfit._selection.auto import TRENDS, Request, select_model
from eigenfit._selection.links import TARGET_TRANSFORMS
from eigenfit._selection.routes import RouteRequest
from eigenfit._selection.search import Trial, Tried, candidates, is_settled, search
from eigenfit._solvers.error_bars import KernelBars
from eigenfit._solvers.local import Neighbourhoods
from eigenfit._solvers.solution import Route, Solution
from eigenfit._solvers.tuning import FilterChoice
from eigenfit._types import Array, Missing, Seed
from eigenfit._validation.explanation import example_rows

_SETTINGS = {"ridge": "alpha", "gradient_descent": "n_steps", "cutoff": "rank"}
_FROM_NOISE = "From the noise that was learned with the kernel"
_SMOOTHING = {
    "ridge": "a ridge",
    "gradient_descent": "stopping gradient descent early",
    "cutoff": "keeping only the top eigenvalues",
}


class SpectralRegressor(ExplainingMixin, IntervalRegressor):
    """Gaussian process regression that learns or chooses its kernel, and tunes itself.

    Parameters
    ----------
    kernel : "auto", "ard", "learned", a name that `kernel_matrix` takes, or a function k(X, Y)
        "ard" is smooth, with a length for each input. "learned" also warps each input, and has
        rough terms. Both are fitted by marginal likelihood, and "auto" compares them on held-out
        rows. A function gets the scaled rows, and returns the matrix between them.
    trend : "auto", "constant" or "linear"
        What predictions return to, far from the data. "auto" is linear with the "ard" kernel, and
        in dates and the inputs beside a site.
    target_transform : "auto", "log" or None
        "auto" tries the log of a target that is skewed, or whose spread grows with its level, if
        the kernel is left to the data. Predictions are means in the target's own units either way.
    length_scale : float or "auto"
        In standard deviations if the table is standardised.
    filter : "ridge", "gradient_descent" or "cutoff"
        How eigenvalues are damped. These are set by `alpha`, `n_steps` and `rank` in turn.
    alpha, n_steps, rank : number or "auto"
    n_landmarks : int, None or "auto"
        A number takes that many random rows as landmarks. None is an exact solve.
    route : "exact", "landmarks", "local" or "auto"
        "auto" is exact up to 5,000 different rows. Beyond, held-out error chooses between
        landmarks (Nyström) and exact solves on overlapping neighbourhoods (local kriging).
    geometry : "sphere", "globe", "plane", "table" or "auto"
        "globe" takes the three columns of `from_lat_lon`, and "plane" takes x and y in one unit.
        Any other inputs come after them.
    standardize, fit_intercept : bool
    loss : "squared" or "huber"
        "huber" discounts outliers, in choosing the settings too, and leaves them out of `cv_rmse_`.
    missing : a list of codes, or None
        Values that mean a blank, beside the usual codes such as −999. () says that there are none.
    max_memory : bytes, a size such as "2GB", or None for half of the machine's
    random_state : int, generator or None
        Picks the rows for learning, screening and landmarks. None picks the same ones every time.
    verbose : bool
        Show progress and the time remaining on standard error.

    Attributes
    ----------
    kernel_, length_scale_, geometry_, and one of alpha_, n_steps_ and rank_ : what was chosen
    feature_importances_ : each input's share of the total effects, worked out on first use
    baseline_ : the mean prediction of the rows against which `explain` measures
    length_scales_ : with "ard", one for each of X's columns, in its unit; NaN for text
    noise_std_ : the noise of a typical row of average weight, in the target's unit
    target_transform_ : "log" or None
    route_ : "exact", "landmarks" or "local"
    n_landmarks_ : int or None
    cv_rmse_, cv_method_ : the validation error, and how it was obtained
    cv_predictions_, cv_rows_ : the held-out predictions, and the positions of their rows
    cv_results_ : dict of lists, with an entry for each fit tried
    """

    _published = (
        "geometry",
        "kernel",
        "length_scale",
        *_SETTINGS.values(),
        "route",
        "n_landmarks",
        "target_transform",
    )

    def __init__(
        self,
        kernel: KernelName = "auto",
        *,
        length_scale: float | Literal["auto"] = "auto",
        filter: str = "ridge",
        alpha: float | Literal["auto"] = "auto",
        n_steps: int | Literal["auto"] = "auto",
        rank: int | Literal["auto"] = "auto",
        n_landmarks: int | Literal["auto"] | None = "auto",
        geometry: str = "auto",
        standardize: bool = True,
        fit_intercept: bool = True,
        loss: Literal["squared", "huber"] = "squared",
        max_memory: int | str | None = None,
        random_state: Seed = None,
        verbose: bool = False,
        route: str = "auto",
        target_transform: Literal["auto", "log"] | None = "auto",
        trend: Literal["auto", "constant", "linear"] = "auto",
        missing: Missing = None,
        exposure: str | int | None = None,
    ) -> None:
        self.kernel = kernel
        self.length_scale = length_scale
        self.filter = filter
        self.alpha = alpha
        self.n_steps = n_steps
        self.rank = rank
        self.n_landmarks = n_landmarks
        self.geometry = geometry
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.loss = loss
        self.max_memory = max_memory
        self.random_state = random_state
        self.verbose = verbose
        self.missing = missing
        self.exposure = exposure
        self.route = route
        self.target_transform = target_transform
        self.trend = trend

    @property
    def length_scales_(self) -> Array:
        return length_scales(fitted_of(self))

    @property
    def noise_std_(self) -> Any:
        fitted = fitted_of(self)
        stds = fitted.predictor.noise_std(np.median(fitted.scores.truth, axis=0))
        return float(stds[0]) if fitted.predictor.is_flat else stds

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _check_settings(self) -> None:
        if not callable(self.kernel):
            choice("kernel", self.kernel, ("auto", *LEARNABLE, *NAMES))
        choice("target_transform", self.target_transform, TARGET_TRANSFORMS)
        choice("trend", self.trend, TRENDS)
        if self.trend != "auto" and not self.fit_intercept:
            raise InputError(
                f"fit_intercept=False means no trend, but the trend is {self.trend!r}.",
                Remedy("leave {} at 'auto'", "trend"),
                Remedy("leave out {}", "fit_intercept"),
            )
        number_or_auto("length_scale", self.length_scale)
        choice("filter", self.filter, _SETTINGS)
        for kind, value in self._filter_settings().items():
            if value is not None and kind != self.filter:
                # No error: a search over filters, like scikit-learn's checks, sets alpha anyway.
                warn(
                    f"{_SETTINGS[kind]} is ignored: it sets filter={kind!r}, but the filter is "
                    f"{self.filter!r}. Change the filter, or leave {_SETTINGS[kind]} at 'auto'."
                )

    def _filter_settings(self) -> dict[str, float | None]:
        return {
            "ridge": number_or_auto("alpha", self.alpha, zero=True),
            "gradient_descent": integer_or_auto("n_steps", self.n_steps, 1),
            "cutoff": integer_or_auto("rank", self.rank, 1),
        }

    def _prepare(self, inputs: Inputs, resources: Resources) -> TrainingSet:
        rows = self._request.kept_rows(inputs.rows.shape[0], resources)
        scaling = {"standardize": self.standardize, "centre_y": self.fit_intercept}
        return inputs.prepared(
            resources, self.geometry, self.random_state, sample_size=rows, **scaling
        )

    def _solve(self, data: TrainingSet) -> Outcome:
        """The whole of a kernel fit. docs/architecture.md has its decisions in one table."""
        length_scale = number_or_auto("length_scale", self.length_scale)
        smoothing = FilterChoice(self.filter, self._filter_settings()[self.filter])
        is_open = length_scale is None and smoothing.setting is None
        asked = Request(self.kernel, self.target_transform, self.trend, self.fit_intercept, is_open)

        # 1. The likelihood, the kernel and the trend. Kernels are learned and compared here.
        model = select_model(data, asked)
        data, noise = model.likelihood.data, model.noise if length_scale in (None, 1) else None
        routes = self._request.routes(data, smoothing, model.trend, noise)
        self._check_rank(smoothing, routes.first.size)

        # 2. For named kernels, the best of them and its length scale.
        options = candidates(model.kernels, length_scale, data)
        best, solved, tried = options[0], None, list[Tried]()
        if not is_settled(options):
            (best, solved), tried = search(routes.first, options)

        # 3. The posterior given all the rows, and error bars at the size of the held-out errors.
        solver, own, why_route = routes.solve(best.kernel, solved)
        reported = model.honest(own.validation)
        bars, expected = solver.error_bars(best.kernel, replace(own, validation=reported))

        setting = _SETTINGS[self.filter]
        if own is not solved:
            tried = [*tried, Trial(best, own).summary(data.count)]
        why_smoothing = _FROM_NOISE if solver.takes_noise else "Lowest held-out error"
        choices = {
            "geometry": geometry_choice(data),
            "kernel": Choice(best.family.name, model.reasons["kernel"]),
            "length_scale": scale_choice(best, length_scale),
            **length_choices(best, data),
            "trend": Choice(model.trend.name, model.reasons["trend"]),
            setting: chosen(own.filter.setting, smoothing.setting, why_smoothing),
            **self._route_choices(solver, own, bars, why_route),
            "target_transform": Choice(
                model.likelihood.link.name, model.reasons["target_transform"]
            ),
        }
        results, examples = model.results(tried, own, reported, setting), example_rows(data)
        return Outcome(
            f"Kernel regression, smoothed by {_SMOOTHING[self.filter]}.",
            model.likelihood,
            replace(own, validation=model.discounted(own.validation)),
            choices,
            refit=lambda rows: solver.fixed(own.filter, rows).solve(best.kernel),
            bars=bars,
            evidence=Evidence(filtering_of(own), results, examples=examples),
            replicates="nugget" if smoothing.setting is None else "together",
            reported=reported,
            expected=expected,
            seeks_noise=smoothing.setting is None or isinstance(best.family.name, LearnedKernel),
        )

    def _check_rank(self, smoothing: FilterChoice, size: int) -> None:
        if smoothing.kind == "cutoff" and (smoothing.setting or 0) > size:
            raise ValueError(
                f"rank={self.rank} is more than the {size:,} different rows or landmarks that the "
                "fit has. Lower the rank."
            )

    def _route_choices(
        self, solver: Route, solution: Solution, bars: KernelBars, reason: str
    ) -> dict[str, Choice]:
        choices = {
            "route": Choice(solver.name, reason),
            "n_landmarks": Choice(None, "Every row is kept"),
        }
        if solver.name == "landmarks":
            why = "As many as is quick, with some in rare regions"
            choices["n_landmarks"] = chosen(solution.function.size, self._request.landmarks, why)
        if isinstance(bars.posterior, Neighbourhoods):
            why = "Larger neighbourhoods would gain little, or take too much time or memory"
            choices["neighbourhood_rows"] = Choice(bars.posterior.largest, why)
        return choices

    @property
    def _request(self) -> RouteRequest:
        return RouteRequest.of(self.route, self.n_landmarks)
