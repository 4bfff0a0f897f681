"""From a classifier's held-out processes to its calibration, and to probabilities that are honest.

Three things have seen a row that the solver left out. Its replicates may stay, since a new row
would have them too. The kernel has learned a little of its label, which is taken back out. The
softmax is fitted again without the row's fold.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy.optimize

from eigenfit._backend.threads import thread_map
from eigenfit._data.sample import Sample
from eigenfit._solvers.probit import ClassValidation, Probit, Softmax, tallied
from eigenfit._solvers.probit_routes import Processes
from eigenfit._solvers.propagation import Normal, matched
from eigenfit._types import Array
from eigenfit._validation.replicates import members

_FOLDS = 5
_FARTHEST = 20.0  # standard deviations, that a process is moved at most


def calibrated(
    likelihood: Probit, fit: Processes, optimism: float, class_weights: Array
) -> tuple[Softmax, ClassValidation]:
    """The validation is of the user's own rows, and weighs each class as the whole table does."""
    rows, held_out = _by_row(likelihood, fit)
    held_out = _discounted(held_out, rows, optimism)
    totals, wanted = rows.weights @ rows.y, class_weights * likelihood.shares
    factors = np.divide(wanted, totals, out=np.zeros(len(totals)), where=totals > 0)
    weights = rows.weights * (rows.y @ factors)
    rows = replace(rows, weights=weights * totals.sum() / weights.sum())
    counts = rows.weights[:, None] * rows.y

    folds = (rows.keys[:, 0] if rows.groups is None else rows.groups) % _FOLDS
    held = [folds == fold for fold in np.unique(folds)]
    kept = [counts, *(counts * ~is_held[:, None] for is_held in held)]
    whole, *links = thread_map(partial(Softmax.of, held_out), kept)
    probabilities = np.empty(counts.shape)
    for is_held, link in zip(held, links, strict=True):
        probabilities[is_held] = link(held_out.means[is_held])
    return whole, replace(ClassValidation.of(rows, probabilities), folds=fit.folds)


def _by_row(likelihood: Probit, fit: Processes) -> tuple[Sample, Normal]:
    inputs = fit.sample
    if (inputs.copies == 1).all():
        return inputs, fit.held_out
    rows, index = members(likelihood.data, inputs)
    means, variances = fit.held_out.at(index)
    if likelihood.are_replicates and rows.groups is None:
        counts = (inputs.weights[:, None] * inputs.y)[index] - likelihood.record(rows)
        for process, others in enumerate(tallied(counts.clip(0))):
            cavities = Normal(means[:, process], variances[:, process])
            means[:, process] = cavities.times(matched(cavities, others)).means
    return rows, Normal(means, variances)


def _discounted(held_out: Normal, rows: Sample, optimism: float) -> Normal:
    """Learning moves a process along a row's residual. Move it back until those grow this much."""
    if optimism <= 1:
        return held_out
    link = Softmax.of(held_out, rows.weights[:, None] * rows.y)
    step = link.spread * (link(held_out.means) - rows.y)[:, -held_out.means.shape[1] :]

    def error(size: float) -> float:
        return float(rows.weights @ np.abs(rows.y - link(held_out.means + size * step)).sum(axis=1))

    wanted, size = optimism * error(0), _FARTHEST
    if error(size) > wanted:
        size = scipy.optimize.brentq(lambda size: error(size) - wanted, 0, size)
    return Normal(held_out.means + size * step, held_out.variances)
