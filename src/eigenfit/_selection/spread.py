"""Whether a positive target's spread grows with its level, which calls for its log."""

import math

import numpy as np

from eigenfit._data.training_set import TrainingSet
from eigenfit._selection.comparison import preferred
from eigenfit._selection.learning import CrossFit, Learned
from eigenfit._solvers.likelihoods import Exponential
from eigenfit._solvers.posterior import Posterior
from eigenfit._types import Array

_ROUNDING = 1e-9  # of the target's spread
_ODDS = 10  # on the log, for a positive target with a trend


def is_positive(data: TrainingSet) -> bool:
    """Whether the sampled targets are all above zero."""
    return bool((data.sample.y - _zero(data) > _ROUNDING).all())


def spread_grows(plain: CrossFit) -> bool:
    """Whether the residuals are clearly smaller over their levels, scaled as Box and Cox do."""
    data, even = plain.learner.likelihood.original, plain.validation
    if not is_positive(data):
        return False
    truth = even.sample.y - _zero(data)
    levels = truth - np.minimum(even.residuals, truth) / 2  # halfway to the prediction
    typical = np.exp(np.average(np.log(levels), axis=0, weights=even.sample.weights))
    growing = even.with_residuals(even.residuals * typical / levels)
    return preferred({"even": even.losses, "growing": growing.losses})[0] == "growing"


def likelier(log: CrossFit, plain: CrossFit) -> tuple[CrossFit, str]:
    """For a forecast: the two predict alike between neighbours in time, and part further on."""
    for_log, for_plain = (np.mean([_evidence(f, p) for p in f.pilots]) for f in (log, plain))
    if for_plain < for_log + math.log(_ODDS):
        return log, "The target has a trend, which the marginal likelihood allows to be a rate"
    return plain, "The target has a trend, and the marginal likelihood is higher without the log"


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


def _zero(data: TrainingSet) -> Array:
    return -data.scaling.y_centre / data.scaling.y_scale
