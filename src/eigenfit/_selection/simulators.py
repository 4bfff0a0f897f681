"""A check of the learned kernel on targets with almost no noise, such as a simulator's.

There, the marginal likelihood of a few hundred rows can be a poor guide to the error on thousands:
a few irregular rows decide it. A plain Gaussian kernel, tuned by leave-one-out, is sometimes
several times more accurate. So it is tried on ever more rows, and dropped once it is far behind.
"""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from eigenfit._data.sample import Sample
from eigenfit._kernels.kernel import Kernel
from eigenfit._kernels.trend import CONSTANT, NO_TREND
from eigenfit._selection.auto import Model
from eigenfit._selection.comparison import preferred
from eigenfit._selection.search import Candidate, candidates
from eigenfit._selection.series import time_basis
from eigenfit._solvers.held_out import Losses, Validation
from eigenfit._solvers.posterior import Posterior
from eigenfit._solvers.spectrum import exact_rows_within

_LITTLE_NOISE = 0.0025  # the most held-out squared error, as a share of the target's variance
_MOST_BEHIND = 10, 2  # the ratios of squared error at which the check ends, on few rows and on more
_RIDGES = np.geomspace(1e-11, 1e-3, 5)


def checked_against_gaussian(model: Model) -> Model:
    """Return the model, or one with the kernel "rbf" if that clearly predicts better."""
    likelihood, data = model.likelihood, model.likelihood.data
    effort, sample = data.resources.effort, data.sample[: exact_rows_within(data.resources)]
    if model.final is None or len(sample) <= effort.short_rows:
        return model
    trained, optimism = model.final.trained, model.final.name.optimism
    is_table = not data.scaling.geometry.is_map and time_basis(data) is None
    is_plain = is_table and likelihood.name == "squared"
    if not is_plain or trained.screened.validation.score > _LITTLE_NOISE:
        return model

    def learned(rows: Sample) -> Losses:
        losses = _losses(model.trend.added_to(trained.kernel), trained.screened.alpha, rows)
        return losses._replace(values=optimism**2 * losses.values)

    (gaussian,), ridge = candidates(["rbf"], None, data), 2
    sizes = effort.first_screen_rows, effort.screening_rows
    for size, most in zip(sizes, _MOST_BEHIND, strict=True):
        rows = sample[-size:]  # The kernel was learned mostly on the first rows.
        gaussian, ridge, loss = _tuned(gaussian, ridge, rows)
        if not loss < most * learned(rows).values.mean():
            return model
    rival = _losses(gaussian.kernel, _RIDGES[ridge] * np.median(sample.weights), sample)
    name, reason = preferred({"the learned kernel": learned(sample), "'rbf'": rival})
    if name != "'rbf'":
        return model
    reasons = model.reasons | {"kernel": reason, "trend": "A named kernel gets no slopes"}
    trend = CONSTANT if model.trend.has_constant else NO_TREND
    return replace(model, kernels=["rbf"], trend=trend, reasons=reasons, final=None)


def _tuned(start: Candidate, ridge: int, rows: Sample) -> tuple[Candidate, int, float]:
    """Return a better scale, index of the ridge and mean loss, by steps while they gain a tenth."""

    @cache
    def loss(octaves: int, ridge: int) -> float:
        alpha = _RIDGES[ridge] * np.median(rows.weights)
        with suppress(ValueError):  # The ridge may be too small for a factor.
            return float(_losses(start.moved(octaves).kernel, alpha, rows).values.mean())
        return math.inf

    octaves = 0
    for longer, larger in ((0, -1), (0, 1), (-2, 0), (2, 0)):
        while 0 <= ridge + larger < len(_RIDGES):
            if not loss(octaves + longer, ridge + larger) < 0.9 * loss(octaves, ridge):
                break
            octaves, ridge = octaves + longer, ridge + larger
    return start.moved(octaves), ridge, loss(octaves, ridge)


def _losses(kernel: Kernel, alpha: float, rows: Sample) -> Losses:
    """Return each row's squared error when it, or its group, is left out."""
    posterior = Posterior(kernel, rows.X, alpha / rows.weights)
    residuals = posterior.condition(rows.y, rows.groups, has_constant=True).left_out.residuals
    return Validation.of(rows, rows.y - residuals).losses
