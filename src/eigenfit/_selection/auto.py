"""All that "auto" decides of a kernel model: its likelihood, its kernel and its trend."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from eigenfit._backend.threads import serial_blas
from eigenfit._data.training_set import TrainingSet
from eigenfit._kernels.named import (
    ADDITIVE,
    ARD,
    LEARNABLE,
    LEARNED,
    KernelName,
    LearnedKernel,
    is_to_learn,
)
from eigenfit._kernels.profiles import AUTOMATIC
from eigenfit._kernels.trend import CONSTANT, NO_TREND, Trend
from eigenfit._likelihoods.likelihood import Likelihood, Process, settled
from eigenfit._messages import GIVEN, holding_warnings
from eigenfit._selection.ard import slope_basis
from eigenfit._selection.comparison import preferred
from eigenfit._selection.families import Combined, Family, Parameters
from eigenfit._selection.learning import (
    CrossFit,
    FinalKernel,
    Learner,
    TrainedKernel,
    best_fit,
    cross_fit,
    target_transform,
)
from eigenfit._selection.likelihoods import LikelihoodOptions, described, narrowed
from eigenfit._selection.optimisers import lbfgs
from eigenfit._selection.search import Tried, candidates, search
from eigenfit._selection.series import is_coarse_series, time_basis, trend_in_time
from eigenfit._selection.time_search import cycles_and_shifts
from eigenfit._solvers.exact import DualProblem, ExactSolver
from eigenfit._solvers.held_out import Losses
from eigenfit._solvers.solution import Solution
from eigenfit._solvers.spectrum import exact_rows_within
from eigenfit._solvers.tuning import FilterChoice
from eigenfit._types import Array

TRENDS = ("auto", "constant", "linear")
_NOISE_FREE = 1e-4  # a held-out squared error below this share of the variance shows no noise
_FEWEST_EVENTS = 5  # in the sample. With fewer, whichever model predicts nearest to zero would win
_SLOPE_ROWS = 400
_SLOPE_SIZES = np.geomspace(1e-2, 1e4, 25)  # variances, over the kernel's


@dataclass(frozen=True)
class KernelSettings:
    """The user's settings of the kernel and the trend."""

    kernel: KernelName
    trend: str = "auto"
    fit_intercept: bool = True
    found_terms: Sequence[Family] = ()  # cycles and shifts, which the search adds to each family


@dataclass(frozen=True)
class Model:
    """What a solver is to fit, and why each part was chosen."""

    likelihood: Likelihood
    kernels: Sequence[KernelName]  # one, or the named ones to search among
    trend: Trend
    reasons: dict[str, str]  # for "likelihood", "kernel" and "trend"
    final: FinalKernel | None = None  # if the kernel was learned in this fit
    losers: list[dict[str, Any]] = field(default_factory=list)  # as rows of `cv_results_`

    def process(self, solution: Solution) -> Process:
        """Return a solution with the correction for its kernel having been learned on its rows."""
        kernel, own = self.kernels[0], solution.validation
        optimism = kernel.optimism if isinstance(kernel, LearnedKernel) else 1.0
        correction = None if self.final is None else self.final.correction
        if correction is None or len(correction) != len(own.sample):
            return Process(solution, optimism=optimism)
        return Process(
            solution, optimism=optimism, cross_fitted=own.with_residuals(own.residuals + correction)
        )

    def results(
        self, tried: Sequence[Tried], process: Process, setting: str
    ) -> dict[str, list[Any]]:
        """Return `cv_results_`. One ratio puts the process's errors in the target's units."""
        likelihood, rmse = self.likelihood, self.likelihood.data.scaling.rmse
        error = rmse(likelihood.validated(process.corrected).mean_square)
        own = rmse(process.solution.validation.mean_square) or 1
        rows = self.losers + [
            {
                "kernel": "callable" if callable(name := each.candidate.family.name) else str(name),
                "target_transform": target_transform(likelihood),
                "length_scale": each.candidate.length_scale,
                setting: each.filter.setting,
                "rows": each.rows,
                "cv_rmse": rmse(each.mean_square) / own * error,
            }
            for each in tried
        ]
        return {name: [row.get(name) for row in rows] for name in rows[-1]}


def select_model(options: LikelihoodOptions, settings: KernelSettings) -> Model:
    """Choose the likelihood, the kernel and the trend, and learn the kernel if it is not given.

    | Decision   | Candidates, from the one that is kept in a tie                             |
    |------------|----------------------------------------------------------------------------|
    | Likelihood | Those that `likelihoods.py` lists for this target                          |
    | Kernel     | "learned" and "ard"; on a short or noise-free table, the other way round.  |
    |            | On a few rows only "ard". On dense rows, `best_fit` compares on patches.   |
    |            | On a lone series of months or longer steps, only "ard".                    |
    |            | Before all those, "additive" for counts and amounts with no site or date.  |
    |            | On a sphere of another dimension, the named kernels                        |
    | Trend      | Linear with "ard" and on a map; otherwise a constant, and a line in time   |
    | Time       | No further term; then each cycle or shift that `time_search.py` confirms   |
    """
    data = options.likelihoods[0].original
    families, (tweedie, additive) = _families(data, settings.kernel), _additive(options, settings)
    is_one_row = options.additive and options.additive[1].rests_on_one_row
    if additive and (settings.kernel == ADDITIVE or is_one_row or _lacks_events(data)):
        kernel = additive.named(ADDITIVE, tweedie)
        cause = "One row holds too much of the total" if is_one_row else "Events are too rare"
        reason = GIVEN if settings.kernel == ADDITIVE else f"{cause} to compare kernels"
        reasons = {"likelihood": reason, "kernel": reason, "trend": _trend_reason(settings)}
        return Model(tweedie, [kernel], additive.trend, reasons, FinalKernel(kernel, additive))
    if not families:
        return _with_given_kernel(options, settings)

    # Tweedie is tried first with the additive kernel alone, and with another only if that loses.
    if additive and len(options.likelihoods) > 1:
        options = replace(options, likelihoods=options.likelihoods[1:])
    every, (options, fits) = options, narrowed(options, partial(_cross_fits, settings, families[0]))
    leader = next(fit for fit in fits if fit.likelihood is options.likelihoods[0])
    if terms := cycles_and_shifts(leader):  # They may change which likelihood suits.
        settings = replace(settings, found_terms=terms)
        options, fits = narrowed(every, partial(_cross_fits, settings, families[0]))
    for family in families[1:]:
        fits += _cross_fits(settings, family, options.likelihoods)
    named = {_phrase(fit.learner.name, fit.likelihood): fit for fit in fits}
    phrases = (_phrase(f, each) for f in _family_order(fits) for each in options.likelihoods)
    name, reason = best_fit({name: named[name] for name in phrases if name in named})

    if additive:  # Rare events need many rows, so these comparisons take the whole sample.
        best, own = named[name], _phrase(ADDITIVE, tweedie)
        rival = {name: best.pilots[0].losses_on_sample(best.likelihood)}
        name, reason = preferred({own: additive.losses_on_sample(tweedie)} | rival)
        if name != own and best.likelihood is not tweedie:
            own = _phrase(best.learner.name, tweedie)
            (named[own],) = _cross_fits(settings, best.learner.name, [tweedie])
            name, reason = preferred({own: named[own].pilots[0].losses_on_sample(tweedie)} | rival)

    if additive and name not in named:
        likelihood, final = tweedie, FinalKernel(additive.named(ADDITIVE, tweedie), additive)
    else:
        likelihood, final = named[name].likelihood, named[name].finish()
    reason = f"It is {name}. {reason}"
    reasons = {
        "likelihood": options.reason or reason,
        "kernel": reason if settings.kernel == "auto" else GIVEN,
        "trend": _trend_reason(settings),
    }
    losers = [_result_of(fit) for each, fit in named.items() if each != name]
    return Model(likelihood, [final.name], final.trained.trend, reasons, final, losers)


def _lacks_events(data: TrainingSet) -> bool:
    """Return whether a long table's sample has too few targets above zero to judge a model."""
    events = int((data.sample.y > data.scaling.zero).sum())
    return not data.is_all_sampled and events < _FEWEST_EVENTS


def _cross_fits(
    settings: KernelSettings, family: str, likelihoods: list[Likelihood]
) -> list[CrossFit]:
    return cross_fit([_learner(family, each, settings) for each in likelihoods])


def _family_order(fits: list[CrossFit]) -> tuple[str, ...]:
    """Return the families that may be chosen, starting with the one that is kept in a tie."""
    data = fits[0].likelihood.data
    is_noise_free = min(fit.squared_errors.values.mean() for fit in fits) < _NOISE_FREE
    if is_noise_free or len(data.sample) <= data.resources.effort.short_rows:
        return ARD, LEARNED
    return LEARNED, ARD


def _phrase(family: str, likelihood: Likelihood) -> str:
    return f"{family!r} {described(likelihood)}"


def _families(data: TrainingSet, kernel: KernelName) -> tuple[str, ...]:
    """Return the families to learn, quickest first. On a sphere no coordinate may be special."""
    geometry = data.scaling.geometry
    if is_to_learn(kernel, *LEARNABLE):
        return (str(kernel),)
    if kernel != "auto" or (geometry.is_sphere and not geometry.is_map) or not data.sample.y.any():
        return ()
    # A few rows are too few to learn warps from, and would still prefer them by chance.
    # A monthly series has no holidays for warps to find, and a warp of time forecasts badly.
    is_plain = len(data.sample) < data.resources.effort.warped_rows or is_coarse_series(data)
    return (ARD,) if is_plain else (ARD, LEARNED)


class _SeriesLearner(Learner):
    """A quicker learner for a short series. It tries one starting point and one smoothness."""

    def learn(
        self, rows: Array | slice, purpose: str, pilot: Parameters | None = None
    ) -> Parameters:
        resources, start = self.likelihood.data.resources, pilot or self.family.start
        most = min(resources.effort.short_rows, exact_rows_within(resources) // 2)
        if self.approximation or len(self.examples) > most:
            return super().learn(rows, purpose, pilot)
        with serial_blas():
            return lbfgs(self.family, [self.examples[rows]], [start], [start.profiles])


def _learner(family: str, likelihood: Likelihood, settings: KernelSettings) -> Learner:
    is_quick = family == ARD and is_coarse_series(likelihood.data)
    has_slopes = (family == ARD and not is_quick) or likelihood.data.scaling.geometry.is_map
    is_linear = settings.trend == "linear" or (settings.trend == "auto" and has_slopes)
    basis = slope_basis(likelihood.data) if is_linear and settings.fit_intercept else None
    if settings.trend == "auto" and settings.fit_intercept:
        basis = basis or trend_in_time(likelihood.data)
    learner = (_SeriesLearner if is_quick else Learner).of(
        family, likelihood, settings.fit_intercept, basis
    )
    return replace(learner, family=reduce(Combined, settings.found_terms, learner.family))


def _additive(
    options: LikelihoodOptions, settings: KernelSettings
) -> tuple[Likelihood, TrainedKernel | None]:
    """Return the additive kernel, if it is named or is a candidate.

    It is none on a map, where sums of x and y give stripes, or with a date, where it has no trend.
    """
    likelihood, model = options.additive or (options.likelihoods[0], None)
    data, is_open = likelihood.data, settings.kernel == "auto" and settings.trend != "constant"
    is_open = is_open and not data.scaling.geometry.is_map and not time_basis(data)
    if not (model and (is_open or is_to_learn(settings.kernel, ADDITIVE))):
        return likelihood, None
    kernel, slopes, noise = model.as_kernel()
    trend = Trend(settings.fit_intercept, slopes)
    return likelihood, TrainedKernel.of(likelihood, kernel, trend, noise, is_final=True)


def _with_given_kernel(options: LikelihoodOptions, settings: KernelSettings) -> Model:
    """Return the model of a kernel that is given, or is to be sought among the named ones."""
    kernels = AUTOMATIC if settings.kernel == "auto" else [settings.kernel]
    likelihood, reason = options.likelihoods[0], options.reason
    if len(options.likelihoods) > 1:
        named = {f"the fit {described(each)}": each for each in options.likelihoods}
        name, reason = preferred(
            {n: _screened(each, kernels, settings) for n, each in named.items()}
        )
        likelihood = named[name]
    reasons = {
        "likelihood": reason,
        "kernel": "Lowest held-out error" if len(kernels) > 1 else GIVEN,
        "trend": _trend_reason(settings),
    }
    return Model(likelihood, kernels, _given_trend(likelihood.data, settings), reasons)


def _screened(
    likelihood: Likelihood, kernels: Sequence[KernelName], settings: KernelSettings
) -> Losses:
    """Return the held-out losses of the best of these kernels on a few rows."""
    resources, trend = likelihood.data.resources, _given_trend(likelihood.data, settings)
    likelihood = likelihood.head(
        min(resources.effort.first_screen_rows, exact_rows_within(resources))
    )
    solver = likelihood.solver(ExactSolver(likelihood.data, FilterChoice("ridge"), trend))
    with holding_warnings():
        (best, solution), _ = search(solver, candidates(kernels, None, likelihood.data))
    return likelihood.validated(
        settled(likelihood, solver, best.kernel, solution)[2].validation
    ).losses


def _given_trend(data: TrainingSet, settings: KernelSettings) -> Trend:
    """Return the trend of a given kernel.

    A learned kernel brings its slopes. Any other's get the prior size that suits a linear model.
    """
    if not settings.fit_intercept:
        return NO_TREND
    kernel = settings.kernel
    if settings.trend != "constant" and isinstance(kernel, LearnedKernel) and kernel.slopes:
        return Trend(True, kernel.rescaled(data.scaling, data.width, data.labels).slopes)
    if settings.trend != "linear" or (basis := slope_basis(data)) is None:
        return CONSTANT
    sample = data.sample[: min(_SLOPE_ROWS, exact_rows_within(data.resources))]
    values = basis(sample.X) * math.sqrt(1 / np.median(sample.weights))
    problem = DualProblem.of(values @ values.T, sample, intercept=True)
    variances = 1 + np.outer(_SLOPE_SIZES, problem.spectrum.eigenvalues)
    misfits = np.maximum((1 / variances) @ (problem.projected**2).mean(axis=1), 1e-300)
    size = _SLOPE_SIZES[np.argmin(np.log(misfits) + np.log(variances).mean(axis=1))]
    return Trend(True, (basis.times(math.sqrt(size)),))


def _trend_reason(settings: KernelSettings) -> str:
    is_given = settings.trend != "auto" or not settings.fit_intercept
    return (
        GIVEN
        if is_given
        else "Dates get slopes, and so do inputs with 'ard' or 'additive', or beside a site"
    )


def _result_of(fit: CrossFit) -> dict[str, Any]:
    squares = fit.squared_errors.values
    return {
        "kernel": fit.learner.name,
        "target_transform": target_transform(fit.likelihood),
        "length_scale": 1.0,
        "rows": len(squares),
        "cv_rmse": fit.likelihood.data.scaling.rmse(squares.mean()),
    }
