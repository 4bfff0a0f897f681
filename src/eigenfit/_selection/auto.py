"""All that "auto" decides of a kernel model: its likelihood, its kernel and its trend."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from eigenfit._data.training_set import TrainingSet
from eigenfit._kernels.named import ARD, LEARNABLE, LEARNED, ChosenForLog, KernelName, LearnedKernel
from eigenfit._kernels.profiles import AUTOMATIC
from eigenfit._kernels.trend import CONSTANT, NO_TREND, Trend
from eigenfit._messages import GIVEN, InputError, Remedy, holding_warnings
from eigenfit._selection.ard import slope_basis
from eigenfit._selection.comparison import preferred
from eigenfit._selection.learning import CrossFit, Finished, Learner, cross_fit, learning_rows
from eigenfit._selection.probit_learning import ProbitLearner
from eigenfit._selection.search import Tried, candidates, search
from eigenfit._selection.series import is_trending, time_basis
from eigenfit._selection.spread import is_positive, likelier, spread_grows
from eigenfit._solvers.exact import DualProblem, ExactSolver
from eigenfit._solvers.held_out import Losses, Validation
from eigenfit._solvers.likelihoods import Exponential, Gaussian, Rectified, is_skewed
from eigenfit._solvers.probit import Probit
from eigenfit._solvers.solution import Solution
from eigenfit._solvers.spectrum import exact_rows_within
from eigenfit._solvers.tuning import FilterChoice

TARGET_TRANSFORMS = ("auto", "log", None)
TRENDS = ("auto", "constant", "linear")
_QUIET = 1e-4  # a squared error, over the target's variance
_NO_TAIL = "The target has no long upper tail, and no spread that grows with its level"
_GROWTH = 10  # a trend raises the ceiling of a log target by this factor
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
    | Decision   | Candidates, from the one that is kept in a tie                                 |
    |------------|--------------------------------------------------------------------------------|
    | Likelihood | The log of the target, if that is skewed and never negative; the target itself |
    |            | For a target that piles up at zero, the other way round, and kept above zero   |
    |            | So too for a positive one whose spread grows with its level. But if it has a   |
    |            | trend in time, the log comes first, and marginal likelihood decides            |
    | Kernel     | "learned" and "ard"; on a short or noise-free table, the other way round.      |
    |            | On a large map that has noise, "learned" alone.                                |
    |            | With a given scale or smoothing, or on another sphere, the named kernels       |
    | Trend      | Linear with "ard" and on a map, and otherwise a constant and a line in time    |
    """
    likelihoods, why_likelihood = _likelihoods(data, request)
    families = _families(data, request)
    if not families:
        return _named_model(likelihoods, why_likelihood, request)

    # The quick family goes first. The target as it is drops out if that does not prefer it.
    quick, *others = families
    pilots = cross_fit([_learner(quick, each, request) for each in likelihoods])
    if why_likelihood == _NO_TAIL and spread_grows(pilots[0]) and (link := Exponential.of(data)):
        likelihoods, why_likelihood = [*likelihoods, Gaussian.of(data, link)], ""
        pilots += cross_fit([_learner(quick, likelihoods[-1], request)])
    if len(pilots) > 1 and _is_growth(data, request):
        kept, why_likelihood = likelier(*pilots)
        likelihoods = [kept.learner.likelihood]
    elif _best(pilots)[0] is pilots[0]:
        likelihoods = likelihoods[:1]
    for family in others:
        pilots += cross_fit([_learner(family, each, request) for each in likelihoods])
    finalists = [p for p in pilots if any(p.learner.likelihood is each for each in likelihoods)]
    winner, reason = _best(_by_preference(finalists, data))
    finished, likelihood = winner.finish(), winner.learner.likelihood

    reasons = {
        "kernel": reason if others else GIVEN,
        "target_transform": why_likelihood or reason,
        "trend": _trend_reason(request),
    }
    losers = [_row_of(each) for each in pilots if each is not winner]
    return Model(likelihood, [finished.name], finished.learned.trend, reasons, finished, losers)


def _best(pilots: list[CrossFit]) -> tuple[CrossFit, str]:
    named = {f"{p.learner.name!r} on {_described(p.learner.likelihood)}": p for p in pilots}
    name, reason = preferred({name: each.losses for name, each in named.items()})
    return named[name], f"It is {name}. {reason}"


def _learner(family: str, likelihood: Gaussian, request: Request) -> Learner:
    has_slopes = family == ARD or likelihood.data.scaling.geometry.is_map
    is_linear = request.trend == "linear" or (request.trend == "auto" and has_slopes)
    basis = slope_basis(likelihood.data) if is_linear and request.fit_intercept else None
    if request.trend == "auto" and request.fit_intercept:
        basis = basis or time_basis(likelihood.data)
    rows = learning_rows(likelihood.data)
    kind = ProbitLearner if request.likelihood else Learner
    return kind.of(family, likelihood, rows, request.fit_intercept, basis)


def _described(likelihood: Gaussian) -> str:
    return "the log" if likelihood.link.name else "the target"


def _likelihoods(data: TrainingSet, request: Request) -> tuple[list[Gaussian], str]:
    """Those to try, and if there is only one, why."""
    if request.likelihood:
        return [request.likelihood], GIVEN
    setting, kernel, plain = request.target_transform, request.kernel, Gaussian.of(data)
    is_inherited = isinstance(kernel, LearnedKernel | ChosenForLog)
    if setting is None:
        return [plain], GIVEN
    if isinstance(kernel, LearnedKernel) or _families(data, request):
        plain = Gaussian.of(data, Rectified.of(data))
    if setting == "auto" and isinstance(kernel, LearnedKernel) and not kernel.target_transform:
        return [plain], "The kernel was learned for the target as it is"
    if setting == "auto" and not is_inherited:
        if kernel not in ("auto", *LEARNABLE):
            return [plain], "Only an automatic or learned kernel tries the log"
        if not (is_skewed(data) or _is_growth(data, request)):
            return [plain], _NO_TAIL
    if (link := Exponential.of(data)) is None:
        if setting == "log":
            raise InputError(
                "A log target must be zero or more in every row, and above zero in some.",
                Remedy("leave {} at 'auto'", "target_transform"),
            )
        return [plain], "The target has negative values, so no log"
    if _is_growth(data, request):
        link = replace(link, high=link.low + _GROWTH * (link.high - link.low))
    log = Gaussian.of(data, link)
    if setting == "log" or is_inherited:
        return [log], GIVEN if setting == "log" else "The kernel was found for the log"
    return [plain, log] if isinstance(plain.link, Rectified) else [log, plain], ""


def _is_growth(data: TrainingSet, request: Request) -> bool:
    """Whether a learned kernel is to forecast a positive target that rises or falls."""
    is_learned = isinstance(request.kernel, LearnedKernel) or bool(_families(data, request))
    return is_learned and is_trending(data) and is_positive(data)


def _families(data: TrainingSet, request: Request) -> tuple[str, ...]:
    """The kernels to learn, quickest first. On a sphere, no coordinate should be special."""
    kernel, geometry = request.kernel, data.scaling.geometry
    if kernel in LEARNABLE and not isinstance(kernel, LearnedKernel):
        return (str(kernel),)
    has_inputs = geometry.is_map or not geometry.is_sphere
    if kernel != "auto" or not request.is_open or not has_inputs or not data.sample.y.any():
        return ()
    return ARD, LEARNED


def _by_preference(pilots: list[CrossFit], data: TrainingSet) -> list[CrossFit]:
    """After its pilot, the flexible kernel gains most from many rows, unless they have no noise."""
    is_short = len(data.sample) <= data.resources.effort.short_rows
    is_quiet = min(each.losses.values.mean() for each in pilots) < _QUIET
    first = ARD if is_short or is_quiet else LEARNED
    ordered = sorted(pilots, key=lambda each: each.learner.name != first)
    if first == LEARNED and data.scaling.geometry.is_map and not data.is_all_sampled:
        # Pilots are judged on rows too sparse to show the fine scales, which will decide this map.
        return [each for each in ordered if each.learner.name == ordered[0].learner.name]
    return ordered


def _named_model(likelihoods: list[Gaussian], reason: str, request: Request) -> Model:
    """Of a kernel that is given, or is to be searched for among the named ones."""
    likelihood, kernels = likelihoods[0], [request.kernel]
    if len(likelihoods) > 1:
        options = {_described(each): each for each in likelihoods}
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
