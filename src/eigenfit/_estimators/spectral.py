"""Kernel regression that tunes itself."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal

import numpy as np
from sklearn.utils import Tags

from eigenfit._arguments import choice, integer_or_auto, is_auto, number_or_auto
from eigenfit._backend.resources import Resources
from eigenfit._choices import Choice, chosen
from eigenfit._data.training_set import TrainingSet
from eigenfit._estimators.base import fitted_of
from eigenfit._estimators.borrowing import Lender, borrowed, with_lenders_errors
from eigenfit._estimators.explaining import ExplainingMixin
from eigenfit._estimators.fitted import Fitted
from eigenfit._estimators.inputs import Inputs
from eigenfit._estimators.intervals import IntervalRegressor
from eigenfit._estimators.joined_fit import for_each_target, one_kernel
from eigenfit._estimators.kernel_model import FILTER_SETTINGS, check_kernel, kernel_outcome
from eigenfit._estimators.lengths import length_scales
from eigenfit._estimators.outcome import Outcome, calibrate_and_score
from eigenfit._estimators.several_targets import fit_targets, for_targets
from eigenfit._kernels.named import ADDITIVE, LEARNABLE, KernelName, is_to_learn
from eigenfit._kernels.profiles import NAMES
from eigenfit._likelihoods.predictor import Predictor
from eigenfit._messages import GIVEN, InputError, Remedy, warn
from eigenfit._selection.auto import TRENDS, KernelSettings
from eigenfit._selection.bounds import Bounds, given_bounds
from eigenfit._selection.fit import FitSettings
from eigenfit._selection.learning import target_transform
from eigenfit._selection.likelihoods import (
    LOSSES,
    TARGET_TRANSFORMS,
    LikelihoodOptions,
    TargetSettings,
    likelihoods_to_try,
)
from eigenfit._selection.routes import RouteRequest
from eigenfit._solvers.tuning import FilterChoice
from eigenfit._types import Array, Missing, Seed

_SMOOTHING = {
    "ridge": "a ridge",
    "gradient_descent": "stopping gradient descent early",
    "cutoff": "keeping only the top eigenvalues",
}


class SpectralRegressor(ExplainingMixin, IntervalRegressor):
    """Gaussian process regression that learns or chooses its kernel, and tunes itself.

    y may have several columns, in which NaN is a blank. Each target is then fitted on the rows that
    have it, with its own kernel, loss and noise, and one with few rows may borrow from the others.
    The attributes that can differ between targets are lists, and those settings take lists too.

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
        "auto" tries the log of a target that is skewed, or whose spread grows with its level.
        Predictions are means in the target's own units either way.
    length_scale : float or "auto"
        In standard deviations if the table is standardised.
    filter : "ridge", "gradient_descent" or "cutoff"
        How eigenvalues are damped. These are set by `alpha`, `n_steps` and `rank` in turn.
    alpha, n_steps, rank : number or "auto"
    n_landmarks : int, None or "auto"
        A number takes that many rows as landmarks. None is an exact solve.
    route : "exact", "landmarks", "local" or "auto"
        "auto" is exact up to 5,000 different rows. Beyond, held-out error chooses between
        landmarks (Nyström) and exact solves on overlapping neighbourhoods (local kriging).
    geometry : "sphere", "globe", "plane", "table" or "auto"
        "globe" takes the three columns of `from_lat_lon`, and "plane" takes x and y in one unit.
        Any other inputs come after them.
    standardize, fit_intercept : bool
    loss : "auto", "squared", "huber", "poisson" or "tweedie"
        "huber" discounts outliers, in choosing the settings too, and leaves them out of `cv_rmse_`.
        "poisson" and "tweedie" have a log link. "auto" tries them, beside "squared", on a target
        that is never negative and has zeros or an exposure.
    exposure : the name or position of a column of X, or None
        The target is proportional to it, as claims are to years insured. It is not an input.
    bounds : "auto", (low, high) or None
        Predictions, intervals and samples stay inside them. Either end may be None. "auto" finds
        the limits at which the target piles up. With an exposure, they bound the rate.
    horizon : "auto", or a duration such as "28D" or a timedelta
        How far ahead the backtest scores forecasts. "auto" is a tenth of the span of the dates.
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
    kernels_ : with several targets, each one's kernel. `kernel_` is the first, and carries the rest
    feature_importances_ : each input's share of the total effects, worked out on first use
    baseline_ : the mean prediction of the rows against which `explain` measures
    length_scales_ : with "ard", one for each of X's columns, in its unit; NaN for text
    noise_std_ : the noise of a typical row of average weight, in the target's unit
    target_transform_ : "log" or None
    loss_, bounds_ : what was chosen
    power_ : the variance is proportional to this power of the mean; 0 unless the loss is Tweedie's
    route_ : "exact", "landmarks" or "local"
    n_landmarks_ : int or None
    cv_rmse_, cv_method_ : the validation error, and how it was obtained
    cv_scores_, cv_kind_ : the error for each kind of new row, and the key of `cv_rmse_` among them
    cv_predictions_, cv_rows_ : the held-out predictions, and the positions of their rows
    cv_results_ : dict of lists, with an entry for each fit tried
    """

    _takes_blank_targets = True
    _published = (
        "geometry",
        "kernel",
        "length_scale",
        *FILTER_SETTINGS.values(),
        "route",
        "n_landmarks",
        "target_transform",
        "loss",
        "power",
        "cycles",
        "shifts",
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
        loss: Literal["auto", "squared", "huber", "poisson", "tweedie"] = "auto",
        max_memory: int | str | None = None,
        random_state: Seed = None,
        verbose: bool = False,
        route: str = "auto",
        target_transform: Literal["auto", "log"] | None = "auto",
        trend: Literal["auto", "constant", "linear"] = "auto",
        missing: Missing = None,
        horizon: str | timedelta = "auto",
        exposure: str | int | None = None,
        bounds: Bounds = "auto",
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
        self.horizon = horizon
        self.exposure = exposure
        self.bounds = bounds
        self.route = route
        self.target_transform = target_transform
        self.trend = trend

    @property
    def length_scales_(self) -> Array:
        fitted = fitted_of(self)
        with_lengths = [part for part in fitted.parts if "length_scales" in part.choices]
        first = length_scales((with_lengths or fitted.parts)[0])
        if "targets" not in fitted.choices:
            return first

        def lengths(part: Fitted) -> Array:
            return length_scales(part) if "length_scales" in part.choices else np.nan * first

        return np.array(for_each_target(fitted, lengths))

    @property
    def noise_std_(self) -> Any:
        fitted, each = fitted_of(self), []
        for part in fitted.parts:
            typical = np.mean if part.predictor.distribution else np.median
            each.append(part.predictor.noise_std(typical(part.scores.truth, axis=0)))
        stds = fitted.predictor.joined(each)
        return float(stds[0]) if fitted.predictor.is_flat else stds

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _check_settings(self) -> None:
        for each in for_targets(self):
            each._check_single_settings()

    def _check_single_settings(self) -> None:
        check_kernel(self.kernel, ADDITIVE)
        choice("loss", self.loss, LOSSES)
        given_bounds(self.bounds)
        choice("target_transform", self.target_transform, TARGET_TRANSFORMS)
        choice("trend", self.trend, TRENDS)
        if self.trend != "auto" and not self.fit_intercept:
            raise InputError(
                f"fit_intercept=False means no trend, but the trend is {self.trend!r}.",
                Remedy("leave {} at 'auto'", "trend"),
                Remedy("leave out {}", "fit_intercept"),
            )
        number_or_auto("length_scale", self.length_scale)
        choice("filter", self.filter, FILTER_SETTINGS)
        for kind, value in self._filter_settings().items():
            if value is not None and kind != self.filter:
                # No error: a search over filters, like scikit-learn's checks, sets alpha anyway.
                name = FILTER_SETTINGS[kind]
                warn(
                    f"{name} is ignored: it sets filter={kind!r}, but the filter is "
                    f"{self.filter!r}. Change the filter, or leave {name} at 'auto'."
                )

    def _filter_settings(self) -> dict[str, float | None]:
        return {
            "ridge": number_or_auto("alpha", self.alpha, zero=True),
            "gradient_descent": integer_or_auto("n_steps", self.n_steps, 1),
            "cutoff": integer_or_auto("rank", self.rank, 1),
        }

    def _fit_inputs(self, inputs: Inputs, resources: Resources, **options: Any) -> Fitted:
        estimators = for_targets(self, inputs.rows.n_targets)
        if len(estimators) > 1:
            return fit_targets(estimators, inputs, resources)
        return calibrate_and_score(estimators[0]._outcome(inputs, resources), inputs)

    @property
    def _may_share(self) -> bool:
        """Whether one fit under its loss can serve several targets."""
        return self.loss not in ("poisson", "tweedie") and not is_to_learn(self.kernel, ADDITIVE)

    @property
    def _learns(self) -> bool:
        """Whether the fit may learn its kernel."""
        return is_to_learn(self.kernel, "auto", *LEARNABLE, ADDITIVE)

    @property
    def _is_fixed(self) -> bool:
        """Whether the kernel is named, and neither its scale nor the smoothing is left open."""
        is_named = callable(self.kernel) or self.kernel in NAMES
        is_open = is_auto(self.length_scale) or self._filter_settings()[self.filter] is None
        return is_named and not is_open

    def _outcome(
        self, inputs: Inputs, resources: Resources, lenders: Sequence[Lender] = ()
    ) -> Outcome:
        """Return the fit to these inputs, which may borrow from the lenders."""
        data = self._prepare(inputs, resources)
        alone = self._solve_with_loss(self._solve, data)
        if not (lenders and self._learns and self.fit_intercept and self.trend != "constant"):
            return alone

        def solve(kernel: KernelName) -> Outcome:
            return self._solve_with_loss(copy.copy(self).set_params(kernel=kernel)._solve, data)

        return borrowed(alone, lenders, self._candidates, solve)

    def _prepare(self, inputs: Inputs, resources: Resources) -> TrainingSet:
        rows = self._route_request.kept_rows(inputs.rows.shape[0], resources)
        scaling = {"standardize": self.standardize, "centre_y": self.fit_intercept}
        return inputs.prepared(
            resources,
            self.geometry,
            self.random_state,
            sample_size=rows,
            exposure=inputs.exposure,
            **scaling,
        )

    def _candidates(self, data: TrainingSet) -> LikelihoodOptions:
        settings = TargetSettings(
            self.kernel, self.loss, self.target_transform, self.bounds, self.fit_intercept
        )
        return likelihoods_to_try(data, settings)

    def _solve(self, data: TrainingSet) -> Outcome:
        options = self._candidates(data)
        settings = FitSettings(
            KernelSettings(self.kernel, self.trend, self.fit_intercept),
            self._route_request,
            number_or_auto("length_scale", self.length_scale),
            FilterChoice(self.filter, self._filter_settings()[self.filter]),
            self.horizon,
        )
        description = f"Kernel regression, smoothed by {_SMOOTHING[self.filter]}."
        outcome = with_lenders_errors(kernel_outcome(description, options, settings))
        return replace(outcome, choices=outcome.choices | self._target_choices(outcome, options))

    def _target_choices(self, outcome: Outcome, options: LikelihoodOptions) -> dict[str, Choice]:
        """Return the choices of the loss, the transform and the bounds. Piles get a notice."""
        assert outcome.kernel_fit is not None
        likelihood, reason = outcome.likelihood, outcome.kernel_fit.model.reasons["likelihood"]
        why_loss = reason if options.additive else "The target is not a count or an amount"
        choices = {
            "loss": chosen(likelihood.name, None if self.loss == "auto" else self.loss, why_loss),
            "target_transform": Choice(target_transform(likelihood), reason),
        }
        if likelihood.power:
            given = self.loss if self.loss == "poisson" else None
            choices["power"] = chosen(likelihood.power, given, "Lowest held-out deviance")
        piles = () if options.piles is None else options.piles[np.isfinite(options.piles)]
        if ends := [f"{end:g}" for end in piles if end or not likelihood.power]:
            warn(
                f"The target piles up at {' and at '.join(ends)}, so predictions, intervals and "
                f"samples will not pass {'those bounds' if len(ends) > 1 else 'that bound'}.",
                Remedy("to let them, fit with {}", "bounds=None"),
            )
        if len(piles) or not (is_auto(self.bounds) or self.bounds is None):
            ends_of = options.piles if len(piles) else given_bounds(self.bounds)
            why = "The target piles up there" if len(piles) else GIVEN
            choices["bounds"] = Choice(_pairs(np.asarray(ends_of)), why)
        return choices

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        common = super()._attributes
        usual = {"loss_": "squared", "power_": 0.0, "cycles_": (), "shifts_": ()}
        ends = _pairs(fitted.predictor.joined([_bounds(part) for part in fitted.predictor.parts]))
        attributes: dict[str, Any] = usual | common(fitted) | {"bounds_": ends}
        if "targets" not in fitted.choices:  # It has one target, or is from a file before format 4.
            return attributes
        each = for_each_target(fitted, lambda part: usual | common(part))
        for name in (f"{name}_" for name in self._published if name != "geometry"):
            if name in each[0]:
                attributes[name] = [own[name] for own in each]
        kernels = attributes["kernel_"]
        return attributes | {"kernel_": one_kernel(kernels), "kernels_": kernels}

    @property
    def _route_request(self) -> RouteRequest:
        return RouteRequest.of(self.route, self.n_landmarks)


def _bounds(predictor: Predictor) -> Array:
    open_ends = np.repeat([[-np.inf], [np.inf]], predictor.n_targets, axis=1)
    return open_ends if predictor.limits is None else predictor.limits.bounds


def _pairs(bounds: Array) -> Any:
    """Return (low, high) with None at an open end, or for several targets a list of those."""
    pairs = [
        tuple(end if math.isfinite(end) else None for end in ends) for ends in bounds.T.tolist()
    ]
    return pairs[0] if len(pairs) == 1 else pairs
