"""The backtest: forecasts from many cut-offs in the past, all from one Cholesky factor.

Put the rows in order of time, and let L Lᵀ = K + diag(noise) and z = L⁻¹y. The factor of the first
c rows is the top left corner of L. So their forecast of a later row j has the mean L[j, :c]·z[:c]
and the variance Σ L[j, c:]², which is what a refit with the same kernel would give.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from eigenfit._solvers.posterior import Posterior
from eigenfit._types import Array
from eigenfit._validation.scores import Scores

_HORIZONS, _STEPS, _ROWS = 4, 24, 400  # The tested window has this many of each, if there is room.
_SHARE = 0.1  # of the span: the most that is tested only for the sake of more rows
_MOST_CUTOFFS, _MOST_FORECASTS = 48, 20_000
_SLACK = 0.25  # of a step, so that a horizon of 12 months holds 12 of any length


def usual_step(days: Array) -> float:
    """Return the median time between successive dates."""
    return float(np.median(np.diff(np.unique(days))))


def tested_days(span: float, horizon: float, step: float, rows: int) -> float:
    """Return how long before the last date the first cut-off lies."""
    return min(max(_HORIZONS * horizon, _STEPS * step, min(_ROWS / rows, _SHARE) * span), span / 2)


@dataclass(frozen=True)
class Cutoffs:
    """The dates from which to forecast. Each has a whole horizon of data after it."""

    days: Array  # the last date that each forecast knows
    reach: float  # the horizon, with a little slack

    @classmethod
    def of(cls, days: Array, window: float, horizon: float, step: float) -> "Cutoffs":
        """Choose among the sorted dates of some rows, within `window` days of the last."""
        dates, slack = np.unique(days), _SLACK * step
        latest = max(np.searchsorted(dates, dates[-1] - horizon + slack, "right") - 1, 0)
        first = min(np.searchsorted(dates, dates[-1] - window - slack), latest)
        candidates = dates[first : min(latest + 1, len(dates) - 1)]
        counts = np.subtract(
            *np.searchsorted(days, [candidates + horizon + slack, candidates], "right")
        )
        candidates = candidates[counts > 0]  # One just before a gap has nothing to forecast.
        count = min(len(candidates), _MOST_CUTOFFS, _MOST_FORECASTS // counts.max(initial=1) + 1)
        chosen = np.linspace(len(candidates) - 1, 0, count).round().astype(int)[::-1]
        return cls(candidates[chosen], horizon + slack)

    def ahead(self, days: Array) -> list[slice]:
        """Return for each cut-off the rows that it forecasts, among rows with sorted dates."""
        ends = np.searchsorted(days, [self.days, self.days + self.reach], "right")
        return [slice(*each) for each in ends.T.tolist()]


class Forecasts(NamedTuple):
    """The forecasts from the first cut-off, then those from the second, and so on."""

    means: Array  # (forecasts, targets)
    variances: Array  # of the process, without the noise


def forecasts(
    posterior: Posterior, y: Array, ahead: list[slice], *, has_constant: bool
) -> Forecasts:
    """Forecast each slice of the rows from all the rows before it.

    A constant with a flat prior is estimated from those rows too, by generalised least squares.
    """
    factor, values = posterior.factor, np.column_stack([y, np.ones(len(y))])
    whitened = scipy.linalg.solve_triangular(factor, values, lower=True, check_finite=False)
    means, variances = [], []
    for rows in ahead:
        known, unknown = whitened[: rows.start], factor[rows, rows]
        predicted, ones = factor[rows, : rows.start] @ known, known[:, -1]
        constant = has_constant * ones @ known[:, :-1] / (ones @ ones)
        means.append(predicted[:, :-1] + np.outer(1 - predicted[:, -1], constant))
        variances.append(np.einsum("ij,ij->i", unknown, unknown) - posterior.noise[rows])
    return Forecasts(np.vstack(means), np.concatenate(variances).clip(0))


def means_by_lead(leads: Array, values: Array, weights: Array, bands: int) -> Array:
    """Return the mean lead and the mean value, as (2, bands), in bands of about equal size."""
    order = np.argsort(leads, kind="stable")
    leads, pairs, weights = leads[order], np.array([leads, values])[:, order], weights[order]
    starts = np.searchsorted(leads, leads[len(leads) * np.arange(bands) // bands])
    edges = pairwise([*np.unique(starts), len(leads)])
    return np.transpose([np.average(pairs[:, a:b], 1, weights[a:b]) for a, b in edges])


def taken(scores: Scores, index: Array) -> Scores:
    """Return the scores with only these of their rows, in this order."""
    arrays: dict[str, Any] = {
        name: part[index] for name, part in vars(scores).items() if isinstance(part, np.ndarray)
    }
    return replace(scores, **arrays)
