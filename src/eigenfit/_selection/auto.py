"""All that "auto" decides of a kernel model: its likelihood, its kernel and its trend."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from eigenfit._data.training_set import TrainingSet
from eigenfit._kernels.named import ARD, LEARNABLE, LEARNED, ChosenForLog, KernelName, LearnedKernel
from eigenfit._kernels.profiles import AUTOMATIC
from eigenfit._kernels.trend import CONSTANT, NO_TREND, Trend
from eigenfit._messages import GIVEN, holding_warnings
from eigenfit._selection.ard import slope_basis
from eigenfit._selection.comparison import preferred
from eigenfit._selection.learning import CrossFit, Finished, Learner, cross_fit, learning_rows
from eigenfit._selection.links import Links, described, links_to_try, screen_links
from eigenfit._selection.probit_learning import ProbitLearner
from eigenfit._selection.search import Tried, candidates, search
from eigenfit._selection.series import time_basis
from eigenfit._solvers.exact import DualProblem, ExactSolver
from eigenfit._solvers.held_out import Losses, Validation
from eigenfit._solvers.likelihoods import Gaussian
from eigenfit._solvers.probit import Probit
from eigenfit._solvers.solution import Solution
from eigenfit._solvers.spectrum import exact_rows_within
from eigenfit._solvers.tuning import FilterChoice

TRENDS = ("auto", "constant", "linear")
_QUIET = 1e-4  # a squared error, over the target's variance
_SLOPE_ROWS = 400
_SLOPE_SIZES = np.geomspace(1e-2, 1e4, 25)  # variances, over the kernel's


@dataclass(frozen=True)
class Request:
    """The user's settings."""

    kernel: KernelName
    target_transform: str | None = "auto"
    trend: str = "auto"
    fit_intercept: bool = True
    is_open: bool = True  # a given scale or smoothing binds "auto" to the named kernels
    likelihood: Probit | None = None  # a classifier's


@dataclass(frozen=True)
class Model:
    """What a solver is to fit."""

    likelihood: Gaussian
    kernels: Sequence[KernelName]  # one, or the named ones to search among
    trend: Trend
    reasons: dict[str, str]  # by setting
    learned: Finished | None = None
    others: list[dict[str, Any]] = field(default_factory=list)  # that were tried, for `cv_results_`

    @property
    def noise(self) -> float | None:
        return None if self.learned is None else self.learned.learned.noise

    def discounted(self, validation: Validation) -> Validation:
        """With the optimism of a learned kernel taken out, as any fit that is given it can do."""
        if not isinstance(kernel := self.kernels[0], LearnedKernel):
            return validation
        return validation.with_residuals(kernel.optimism * validation.residuals)

    def honest(self, validation: Validation) -> Validation:
        """Where it can be had, of rows that did not teach the kernel at all."""
        cross_fitted = self.learned and self.learned.cross_fitted(validation)
        return cross_fitted or self.discounted(validation)

    def results(
        self, tried: Sequence[Tried], best: Solution, reported: Validation, setting: str
    ) -> dict[str, list[Any]]:
        """`cv_results_`. A solver's errors are restated at the ratio that holds for the best."""
        likelihood, rmse = self.likelihood, self.likelihood.data.scaling.rmse
        error = rmse(likelihood.validated(reported).mean_square)
        own = rmse(best.validation.mean_square) or 1
        rows = self.others + [
            {
                "kernel": "callable" if callable(name := each.candidate.family.name) else str(name),
                "target_transform": likelihood.link.name,
                "length_scale": each.candidate.length_scale,
                setting: each.filter.setting,
                "rows": each.rows,
                "cv_rmse": rmse(each.mean_square) / own * error,
            }
            for each in tried
        ]
        return {name: [row.get(name) for row in rows] for name in rows[-1]}


def select_model(data: TrainingSet, request: Request) -> Model:
    """
    | Decision   | Candidates, from the one that is kept in a tie                            |
    |------------|---------------------------------------------------------------------------|
    | Likelihood | The target, and its log where `links.py` finds cause                      |
    | Kernel     | "learned" and "ard"; on a short or noise-free table, the other way round. |
    |            | On a few rows only "ard", and on a large map with noise only "learned".   |
    |            | With a given scale or smoothing, or on another sphere, the named kernels  |
    | Trend      | Linear with "ard" and on a map; otherwise a constant, and a line in time  |
    """
    families = _families(data, request)
    if request.likelihood:
        links = Links([request.likelihood], GIVEN)
    else:
        links = links_to_try(data, request.target_transform, request.kernel, bool(families))
    if not families:
        return _named_model(*links, request)

    def pilots_of(family: str, likelihoods: list[Gaussian]) -> list[CrossFit]:
        return cross_fit([_learner(family, each, request) for each in likelihoods])

    quickest, *others = families
    links, pilots = screen_links(links, partial(pilots_of, quickest))
    for family in others:
        pilots += pilots_of(family, links.likelihoods)
    finalists = _finalists(pilots, links, data)
    name, reason = preferred({name: each.losses for name, each in finalists.items()})
    winner, reason = finalists[name], f"It is {name}. {reason}"
    finished, likelihood = winner.finish(), winner.learner.likelihood

    reasons = {
        "kernel": reason if others or request.kernel == "auto" else GIVEN,
        "target_transform": links.reason or reason,
        "trend": _trend_reason(request),
    }
    losers = [_row_of(each) for each in pilots if each is not winner]
    return Model(likelihood, [finished.name], finished.learned.trend, reasons, finished, losers)


def _learner(family: str, likelihood: Gaussian, request: Request) -> Learner:
    has_slopes = family == ARD or likelihood.data.scaling.geometry.is_map
    is_linear = request.trend == "linear" or (request.trend == "auto" and has_slopes)
    basis = slope_basis(likelihood.data) if is_linear and request.fit_intercept else None
    if request.trend == "auto" and request.fit_intercept:
        basis = basis or time_basis(likelihood.data)
    rows = learning_rows(likelihood.data)
    kind = ProbitLearner if request.likelihood else Learner
    return kind.of(family, likelihood, rows, request.fit_intercept, basis)


def _families(data: TrainingSet, request: Request) -> tuple[str, ...]:
    """The kernels to learn, quickest first. On a sphere, no coordinate should be special."""
    kernel, geometry = request.kernel, data.scaling.geometry
    if kernel in LEARNABLE and not isinstance(kernel, LearnedKernel):
        return (str(kernel),)
    has_inputs = geometry.is_map or not geometry.is_sphere
    if kernel != "auto" or not request.is_open or not has_inputs or not data.sample.y.any():
        return ()
    # A few rows cannot teach warps, and would still prefer them by chance.
    return (ARD, LEARNED) if len(data.sample) >= data.resources.effort.warped_rows else (ARD,)


def _finalists(pilots: list[CrossFit], links: Links, data: TrainingSet) -> dict[str, CrossFit]:
    """After its pilot, the flexible kernel gains most from many rows, unless they have no noise."""
    named = {f"{p.learner.name!r} on {described(p.learner.likelihood)}": p for p in pilots}
    is_short = len(data.sample) <= data.resources.effort.short_rows
    is_quiet = min(each.losses.values.mean() for each in pilots) < _QUIET
    families: Sequence[str] = (ARD, LEARNED) if is_short or is_quiet else (LEARNED, ARD)
    is_large_map = data.scaling.geometry.is_map and not data.is_all_sampled
    if is_large_map and not is_quiet and any(p.learner.name == LEARNED for p in pilots):
        families = (LEARNED,)  # Pilots' rows are too sparse to show the scales that will decide it.
    order = (f"{name!r} on {described(each)}" for name in families for each in links.likelihoods)
    return {name: named[name] for name in order if name in named}


def _named_model(likelihoods: list[Gaussian], reason: str, request: Request) -> Model:
    """Of a kernel that is given, or is to be searched for among the named ones."""
    likelihood, kernels = likelihoods[0], [request.kernel]
    if len(likelihoods) > 1:
        options = {described(each): each for each in likelihoods}
        name, reason = preferred({name: _screened(each, request) for name, each in options.items()})
        likelihood = options[name]
    reasons = {"kernel": GIVEN, "target_transform": reason, "trend": _trend_reason(request)}
    if request.kernel == "auto":
        kernels = list(map(ChosenForLog if likelihood.link.name else str, AUTOMATIC))
        reasons["kernel"] = "Lowest held-out error"
    return Model(likelihood, kernels, _named_trend(likelihood.data, request), reasons)


def _screened(likelihood: Gaussian, request: Request) -> Losses:
    data = likelihood.data
    screen = data.head(
        min(data.resources.effort.first_screen_rows, exact_rows_within(data.resources))
    )
    solver = ExactSolver(screen, FilterChoice("ridge"), _named_trend(data, request))
    with holding_warnings():
        best, _ = search(solver, candidates(AUTOMATIC, None, screen))
    return likelihood.validated(best.solution.validation).losses


def _named_trend(data: TrainingSet, request: Request) -> Trend:
    """A learned kernel brings its slopes. Others' get the size that a linear model finds."""
    if not request.fit_intercept:
        return NO_TREND
    kernel = request.kernel
    if request.trend != "constant" and isinstance(kernel, LearnedKernel) and kernel.slopes:
        return Trend(True, kernel.rescaled(data.scaling, data.width, data.labels).slopes)
    if request.trend != "linear" or (basis := slope_basis(data)) is None:
        return CONSTANT
    sample = data.sample[: min(_SLOPE_ROWS, exact_rows_within(data.resources))]
    values = basis(sample.X) * math.sqrt(1 / np.median(sample.weights))
    problem = DualProblem.of(values @ values.T, sample, intercept=True)
    variances = 1 + np.outer(_SLOPE_SIZES, problem.spectrum.eigenvalues)
    misfits = np.maximum((1 / variances) @ (problem.projected**2).mean(axis=1), 1e-300)
    size = _SLOPE_SIZES[np.argmin(np.log(misfits) + np.log(variances).mean(axis=1))]
    return Trend(True, (basis.times(math.sqrt(size)),))


def _trend_reason(request: Request) -> str:
    is_given = request.trend != "auto" or not request.fit_intercept
    return GIVEN if is_given else "Dates get slopes, and so do inputs with 'ard' or beside a site"


def _row_of(pilots: CrossFit) -> dict[str, Any]:
    likelihood, losses = pilots.learner.likelihood, pilots.losses
    return {
        "kernel": pilots.learner.name,
        "target_transform": likelihood.link.name,
        "length_scale": 1.0,
        "rows": len(losses.values),
        "cv_rmse": likelihood.data.scaling.rmse(losses.values.mean()),
    }
