"""Which likelihoods a regressor tries, and how the candidates are narrowed down.

| The target is                                  | Candidates, from the one that is kept in a tie |
|------------------------------------------------|------------------------------------------------|
| Never negative, with zeros or an exposure      | Tweedie; Gaussian. By held-out deviance        |
| Skewed, and never negative                     | Gaussian on the log; on the target             |
| Positive, with errors that grow with its level | Gaussian on the target; on the log             |
| Positive, with a trend in time                 | The log; the target. By marginal likelihood    |

Without an intercept, "auto" tries no transform, link or bound.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from eigenfit._arguments import is_auto
from eigenfit._data.targets import TargetSummary, is_skewed, recurs
from eigenfit._data.training_set import TrainingSet
from eigenfit._kernels.named import ADDITIVE, KernelName, LearnedKernel, is_to_learn
from eigenfit._likelihoods.gaussian import Gaussian
from eigenfit._likelihoods.likelihood import Likelihood
from eigenfit._likelihoods.limits import Limits
from eigenfit._likelihoods.links import Exponential
from eigenfit._likelihoods.tweedie import LEAST_RATE, Rates, Tweedie
from eigenfit._messages import GIVEN, InputError, Remedy
from eigenfit._selection.additive import AdditiveModel
from eigenfit._selection.bounds import Bounds, checked_bounds, piled_bounds
from eigenfit._selection.comparison import preferred
from eigenfit._selection.learning import CrossFit, TrainedKernel
from eigenfit._selection.series import is_trending, time_basis
from eigenfit._solvers.held_out import Loss
from eigenfit._solvers.posterior import Posterior
from eigenfit._types import Array

LOSSES = ("auto", "squared", "huber", "poisson", "tweedie")
TARGET_TRANSFORMS = ("auto", "log", None)
_ZERO_SHARE, _ZERO_INPUTS = 0.01, 3  # with less of the weight or at fewer inputs, zeros are strays
_COUNT_POWERS, _AMOUNT_POWERS = (1.0, 1.5), (1.5, 1.2, 1.8)  # from the one that is kept in a tie
# A target leans to a ceiling if its median passes the first share of its maximum, or if the second
# share of the weight is at the maximum.
_HIGH_MEDIAN, _CEILING_SHARE = 0.6, 0.1
_ROUNDING = 1e-9  # of the target's spread
_ODDS = 10  # in favour of the log, for a positive target with a trend


@dataclass(frozen=True)
class TargetSettings:
    """The user's settings that bear on the likelihood."""

    kernel: KernelName
    loss: str = "squared"
    target_transform: str | None = "auto"
    bounds: Bounds = None
    fit_intercept: bool = True


@dataclass(frozen=True)
class LikelihoodOptions:
    """The likelihoods that may be chosen, starting with the one that is kept in a tie."""

    likelihoods: list[Likelihood]
    reason: str = ""  # why there is only one
    # Makes the likelihood of the log, which is tried only if the residuals grow with the target.
    log_fallback: Callable[[], Likelihood] | None = None
    additive: tuple[Tweedie, AdditiveModel] | None = None  # a likelihood, and its starting fit
    piles: Array | None = None  # (2, targets): the bounds that were found, or infinity
    scoring_power: float = 0.0  # of the deviance, if the target is a count or an amount

    def only(self, likelihood: Likelihood, reason: str = "") -> "LikelihoodOptions":
        return replace(self, likelihoods=[likelihood], reason=reason or self.reason)


def likelihoods_to_try(data: TrainingSet, settings: TargetSettings) -> LikelihoodOptions:
    """Return the likelihoods that suit the target and the settings, by the table above."""
    if is_to_learn(settings.kernel, ADDITIVE):
        settings = _for_additive_kernel(settings)
    summary, is_tweedie = TargetSummary.of(data), settings.loss in ("poisson", "tweedie")
    bounds, piles = checked_bounds(settings.bounds, summary), None
    if is_tweedie:
        _require_counts(summary, settings)
    seeks_bounds = is_auto(settings.bounds) and settings.fit_intercept
    if seeks_bounds:
        bounds = piles = piled_bounds(data, summary)
    if not is_tweedie and not _is_count_or_amount(data, summary, settings):
        limits = Limits.hard(bounds) if np.isfinite(bounds).any() else None
        limits = _with_floor(data, summary, limits) if seeks_bounds else limits
        return replace(_gaussians(data, summary, settings, limits), piles=piles)
    rates = Rates.of(data, is_count=bool(summary.is_whole.all()))
    margin = LEAST_RATE * rates.unit * data.scaling.y_scale.item()
    positive = Limits.hard(bounds.clip(0), margin)
    limits = positive if seeks_bounds else Limits.hard(bounds)
    found = LikelihoodOptions([], GIVEN, piles=piles, scoring_power=rates.scoring_power)
    powers = _powers(settings, rates) if is_tweedie or _suits_log_link(data, summary) else ()
    if powers:
        model = AdditiveModel.of(data, rates, powers)
        limits_of_rate = replace(positive, margin=1e-6 * positive.margin)
        tweedie = Tweedie.of(
            data, model.power, rates, limits_of_rate, model, has_constant=settings.fit_intercept
        )
        found = replace(found, likelihoods=[tweedie], additive=(tweedie, model))
        if is_tweedie:
            return found
        if isinstance(settings.kernel, LearnedKernel):
            return replace(found, reason="The kernel was learned under this loss")
    settings = replace(settings, target_transform=None) if powers else settings
    others = _gaussians(data, summary, settings, limits, rates.loss)
    reason = "" if powers else others.reason
    return replace(found, likelihoods=[*found.likelihoods, *others.likelihoods], reason=reason)


def _for_additive_kernel(settings: TargetSettings) -> TargetSettings:
    """Return the settings with a Tweedie loss, under which alone that kernel is learned."""
    if settings.loss in ("squared", "huber"):
        raise InputError(
            f"The kernel 'additive' is for counts and amounts, and not the loss {settings.loss!r}.",
            Remedy("leave {} at 'auto'", "loss"),
            Remedy("leave {} at 'auto'", "kernel"),
        )
    return replace(settings, loss="tweedie") if settings.loss == "auto" else settings


def _require_counts(summary: TargetSummary, settings: TargetSettings) -> None:
    setting = "kernel" if is_to_learn(settings.kernel, ADDITIVE) else "loss"
    (low, high), loss = summary.extremes, Remedy("leave {} at 'auto'", setting)
    if len(low) > 1:
        raise InputError(f"The loss {settings.loss!r} takes one target at a time.", loss)
    if low[0] < 0:
        raise InputError(
            f"The target is negative in {{rows}}, but the loss {settings.loss!r} is for counts and "
            "amounts.",
            "correct that row",
            loss,
            rows=[int(summary.positions[0, 0])],
        )
    if high[0] == 0:
        raise InputError("The target is zero in every row, so it has no rate to fit.", "add rows")
    if settings.target_transform == "log":
        raise InputError(
            f"The loss {settings.loss!r} has a log link already, so it takes no log target.",
            Remedy("leave {} at 'auto'", "target_transform"),
        )


def _is_count_or_amount(
    data: TrainingSet, summary: TargetSummary, settings: TargetSettings
) -> bool:
    """Return whether one target is never negative, and has an exposure or more than stray zeros."""
    low, high = summary.extremes
    if len(low) > 1 or low[0] < 0 or low[0] == high[0] or not settings.fit_intercept:
        return False
    has_zeros = low[0] == 0 and summary.shares[0, 0] >= _ZERO_SHARE
    return data.exposure is not None or (has_zeros and recurs(data, 0, 0, _ZERO_INPUTS))


def _suits_log_link(data: TrainingSet, summary: TargetSummary) -> bool:
    """Return whether the target leans towards zero, as a count does, and not towards a ceiling."""
    median = np.quantile(
        data.sample.y, 0.5, weights=data.sample.weights, axis=0, method="inverted_cdf"
    )
    is_low = data.scaling.outputs(median)[0] < summary.extremes[1, 0] * _HIGH_MEDIAN
    return data.exposure is not None or bool(is_low and summary.shares[1, 0] < _CEILING_SHARE)


def _powers(settings: TargetSettings, rates: Rates) -> tuple[float, ...]:
    """Return the powers of the Tweedie likelihoods to try, if any."""
    if settings.loss == "poisson":
        return (1.0,)
    if settings.loss != "tweedie" and (
        settings.loss != "auto" or settings.target_transform == "log"
    ):
        return ()
    kernel = settings.kernel
    if isinstance(kernel, LearnedKernel) and (kernel.power or settings.loss == "auto"):
        return (kernel.power,) if kernel.power else ()
    return _COUNT_POWERS if rates.is_count else _AMOUNT_POWERS


def _with_floor(data: TrainingSet, summary: TargetSummary, limits: Limits | None) -> Limits | None:
    """Give a dated target that was never negative a floor at zero, which a trend would cross."""
    is_floored = summary.extremes[0] >= 0
    if time_basis(data) is None or not is_floored.any():
        return limits
    floors = np.array([np.where(is_floored, 0, -np.inf), np.full(len(is_floored), np.inf)])
    if limits is None:
        return Limits.hard(floors, is_assumed=True)
    return replace(limits, bounds=limits.bounds.clip(*floors))


def _gaussians(
    data: TrainingSet,
    summary: TargetSummary,
    settings: TargetSettings,
    limits: Limits | None,
    loss: Loss | None = None,
) -> LikelihoodOptions:
    """Return the Gaussian likelihoods to try: on the target, on its log, or both."""
    plain = Gaussian.of(data, None, limits, loss)
    setting, kernel = settings.target_transform, settings.kernel
    low, high = summary.extremes
    has_log = bool((low >= 0).all() and (high > 0).all())

    def log() -> Likelihood:
        return Gaussian.of(
            data, Exponential.of(data, data.scaling.targets(high), low == 0), limits, loss
        )

    if setting == "log" and not has_log:
        raise InputError(
            "A log target must be zero or more in every row, and above zero in some.",
            Remedy("leave {} at 'auto'", "target_transform"),
        )
    if setting != "auto":
        return LikelihoodOptions([log() if setting else plain], GIVEN)
    if not has_log:
        return LikelihoodOptions([plain], "The target is not positive, so it has no log")
    if isinstance(kernel, LearnedKernel):
        reason = f"The kernel was learned for the {'log' if kernel.target_transform else 'target'}"
        return LikelihoodOptions([log() if kernel.target_transform else plain], reason)
    if not settings.fit_intercept:
        return LikelihoodOptions([plain], "Without an intercept, the target is fitted as it is")
    if _is_growth(data) or is_skewed(data):
        has_pile = ((low == 0) & (summary.shares[0] >= _ZERO_SHARE)).any()
        return LikelihoodOptions([plain, log()] if has_pile else [log(), plain])
    reason = "The target has no long upper tail, and no spread that grows with its level"
    return LikelihoodOptions([plain], reason, log_fallback=log if _is_positive(data) else None)


def narrowed(
    candidates: LikelihoodOptions, cross_fit: Callable[[list[Likelihood]], list[CrossFit]]
) -> tuple[LikelihoodOptions, list[CrossFit]]:
    """Return the likelihoods that are still candidates after trying the first kernel on each.

    The cross-fits of that kernel come second.
    """
    fits, first = cross_fit(candidates.likelihoods), candidates.likelihoods[0]
    if candidates.log_fallback and _spread_grows(fits[0]):
        candidates = replace(candidates, likelihoods=[first, candidates.log_fallback()], reason="")
        fits += cross_fit(candidates.likelihoods[1:])
    elif len(fits) > 1 and candidates.additive is None and _is_growth(first.original):
        return candidates.only(*_likelier(*fits)), fits
    # Any other choice needs the other kernels to confirm it.
    is_settled = preferred({described(f.likelihood): f.losses for f in fits})[0] == described(first)
    return candidates.only(first) if is_settled else candidates, fits


def described(likelihood: Likelihood) -> str:
    """Return the likelihood as a phrase that follows the name of a kernel."""
    if likelihood.power:
        return f"with the {likelihood.name} loss"
    return "on the log" if likelihood.link.name else "on the target"


def _is_positive(data: TrainingSet) -> bool:
    return bool((data.sample.y - data.scaling.zero > _ROUNDING).all())


def _is_growth(data: TrainingSet) -> bool:
    return _is_positive(data) and is_trending(data)


def _spread_grows(plain: CrossFit) -> bool:
    """Return whether residuals are clearly smaller once divided by their level (Box and Cox)."""
    data, even = plain.likelihood.original, plain.validation
    truth = even.sample.y - data.scaling.zero
    levels = truth - np.minimum(even.residuals, truth) / 2  # halfway to the prediction
    typical = np.exp(np.average(np.log(levels), axis=0, weights=even.sample.weights))
    growing = even.with_residuals(even.residuals * typical / levels)
    return preferred({"even": even.losses, "growing": growing.losses})[0] == "growing"


def _likelier(log: CrossFit, plain: CrossFit) -> tuple[Likelihood, str]:
    """Choose between the log and the target by marginal likelihood, and give the reason.

    Held-out rows cannot: the two predict alike between known dates, and differ only in forecasts.
    """
    for_log, for_plain = (np.mean([_evidence(f, p) for p in f.pilots]) for f in (log, plain))
    if for_plain < for_log + math.log(_ODDS):
        reason = "The target has a trend, which the marginal likelihood allows to be a rate"
        return log.likelihood, reason
    reason = "The target has a trend, and the marginal likelihood is higher without the log"
    return plain.likelihood, reason


def _evidence(fit: CrossFit, pilot: TrainedKernel) -> float:
    """Return the log density of the screening rows' targets, up to a constant."""
    rows, link = pilot.screened.validation.sample, fit.likelihood.link
    kernel, noise = pilot.trend.added_to(pilot.kernel), pilot.screened.alpha / rows.weights
    posterior = Posterior(kernel, rows.X, noise)
    dual = posterior.condition(rows.y, None, has_constant=pilot.trend.has_constant).coefficients
    amplitudes = np.maximum(np.mean(dual * rows.y, axis=0), _ROUNDING**2)
    losses = len(rows) / 2 * np.log(amplitudes) + np.log(posterior.factor.diagonal()).sum()
    if isinstance(link, Exponential):  # its Jacobian
        losses += (np.log(link.slope) + link.intercept + link.slope * rows.y).sum(axis=0)
    return -float(losses.sum())
