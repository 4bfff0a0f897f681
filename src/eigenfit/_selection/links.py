"""Whether the process is fitted to the target, or to its log.

| The target is                                  | Candidates, from the one that is kept in a tie |
|------------------------------------------------|------------------------------------------------|
| Skewed, and never negative                     | The log; the target                            |
| That, and often zero                           | The target, kept above zero; the log           |
| Positive, with errors that grow with its level | The target; the log                            |
| Positive, with a trend in time                 | The log; the target. By marginal likelihood    |
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eigenfit._data.training_set import TrainingSet
from eigenfit._kernels.named import ChosenForLog, KernelName, LearnedKernel
from eigenfit._messages import GIVEN, InputError, Remedy
from eigenfit._selection.comparison import preferred
from eigenfit._selection.learning import CrossFit, Learned
from eigenfit._selection.series import is_trending
from eigenfit._solvers.likelihoods import Exponential, Gaussian, Rectified, is_skewed
from eigenfit._solvers.posterior import Posterior

TARGET_TRANSFORMS = ("auto", "log", None)
_NO_TAIL = "The target has no long upper tail, and no spread that grows with its level"
_ROUNDING = 1e-9  # of the target's spread
_ODDS = 10  # on the log, for a positive target with a trend
_GROWTH = 10  # such a trend raises the ceiling of a log target by this factor


class Links(NamedTuple):
    likelihoods: list[Gaussian]
    reason: str = ""  # why there is only one


def links_to_try(data: TrainingSet, setting: str | None, kernel: KernelName, learns: bool) -> Links:
    if setting is None:
        return Links([Gaussian.of(data)], GIVEN)
    is_reused = isinstance(kernel, LearnedKernel)
    plain = Gaussian.of(data, Rectified.of(data) if learns or is_reused else None)
    is_growth = (learns or is_reused) and _is_growth(data)
    is_open = setting == "auto" and not isinstance(kernel, LearnedKernel | ChosenForLog)
    if setting == "auto" and isinstance(kernel, LearnedKernel) and not kernel.target_transform:
        return Links([plain], "The kernel was learned for the target as it is")
    if is_open and not learns and kernel != "auto":
        return Links([plain], "Only an automatic or learned kernel tries the log")
    if is_open and not (is_growth or is_skewed(data)):
        return Links([plain], _NO_TAIL)
    if (link := Exponential.of(data)) is None:
        if setting == "log":
            raise InputError(
                "A log target must be zero or more in every row, and above zero in some.",
                Remedy("leave {} at 'auto'", "target_transform"),
            )
        return Links([plain], "The target has negative values, so no log")
    if is_growth:
        link = replace(link, high=link.low + _GROWTH * (link.high - link.low))
    log = Gaussian.of(data, link)
    if not is_open:
        return Links([log], GIVEN if setting == "log" else "The kernel was found for the log")
    return Links([plain, log] if isinstance(plain.link, Rectified) else [log, plain])


def screen_links(
    links: Links, pilots_of: Callable[[list[Gaussian]], list[CrossFit]]
) -> tuple[Links, list[CrossFit]]:
    """Those still in question after one kernel's pilots, and all of those pilots."""
    pilots, data = pilots_of(links.likelihoods), links.likelihoods[0].original
    if links.reason == _NO_TAIL and _spread_grows(pilots[0]) and (link := Exponential.of(data)):
        links = Links([*links.likelihoods, Gaussian.of(data, link)])
        pilots += pilots_of(links.likelihoods[1:])
    elif len(pilots) > 1 and _is_growth(data):
        return _likelier(*pilots), pilots
    losses = {described(each.learner.likelihood): each.losses for each in pilots}
    # A second choice needs the other kernels to confirm it.
    is_settled = preferred(losses)[0] == described(links.likelihoods[0])
    return links._replace(likelihoods=links.likelihoods[:1]) if is_settled else links, pilots


def described(likelihood: Gaussian) -> str:
    return "the log" if likelihood.link.name else "the target"


def _is_positive(data: TrainingSet) -> bool:
    return bool((data.sample.y - data.scaling.zero > _ROUNDING).all())


def _is_growth(data: TrainingSet) -> bool:
    return _is_positive(data) and is_trending(data)


def _spread_grows(plain: CrossFit) -> bool:
    """Whether the residuals are clearly smaller over their levels, scaled as Box and Cox do."""
    data, even = plain.learner.likelihood.original, plain.validation
    if not _is_positive(data):
        return False
    truth = even.sample.y - data.scaling.zero
    levels = truth - np.minimum(even.residuals, truth) / 2  # halfway to the prediction
    typical = np.exp(np.average(np.log(levels), axis=0, weights=even.sample.weights))
    growing = even.with_residuals(even.residuals * typical / levels)
    return preferred({"even": even.losses, "growing": growing.losses})[0] == "growing"


def _likelier(log: CrossFit, plain: CrossFit) -> Links:
    """For a forecast: the two predict alike between neighbours in time, and part further on."""
    for_log, for_plain = (np.mean([_evidence(f, p) for p in f.pilots]) for f in (log, plain))
    if for_plain < for_log + math.log(_ODDS):
        reason = "The target has a trend, which the marginal likelihood allows to be a rate"
        return Links([log.learner.likelihood], reason)
    reason = "The target has a trend, and the marginal likelihood is higher without the log"
    return Links([plain.learner.likelihood], reason)


def _evidence(fit: CrossFit, pilot: Learned) -> float:
    """The log density of the screening rows' targets, up to a constant, at the best amplitude."""
    rows, link = fit.learner.screen.sample, fit.learner.likelihood.link
    kernel, noise = pilot.trend.added_to(pilot.kernel), pilot.screened.alpha / rows.weights
    posterior = Posterior(kernel, rows.X, noise)
    dual = posterior.condition(rows.y, None, has_constant=pilot.trend.has_constant).coefficients
    amplitudes = np.maximum(np.mean(dual * rows.y, axis=0), _ROUNDING**2)
    losses = len(rows) / 2 * np.log(amplitudes) + np.log(posterior.factor.diagonal()).sum()
    if isinstance(link, Exponential):  # its Jacobian
        losses += (np.log(link.slope) + link.intercept + link.slope * rows.y).sum(axis=0)
    return -float(losses.sum())
