"""The Huber loss for any method, by iteratively reweighted least squares."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from eigenfit._data.training_set import TrainingSet
from eigenfit._estimators.fitted import Choice
from eigenfit._estimators.outcome import Outcome
from eigenfit._messages import Remedy, holding_warnings, issue, warn
from eigenfit._solvers.held_out import Validation
from eigenfit._types import Array
from eigenfit._validation.outliers import huber_weights, is_in_tail

_MANY = 0.15  # of the rows
_SETTLED = 0.1  # the fall in held-out squared error under which a round counts as the last


def solve_robustly(
    solve: Callable[[TrainingSet], Outcome], data: TrainingSet
) -> tuple[Outcome, Array]:
    """The last outcome, and the factors on its weights. Each round chooses every setting anew."""
    effort = data.resources.effort
    with holding_warnings():
        outcome = solve(data)
    factors = np.ones(data.rows.shape[0])
    for _ in range(effort.huber_rounds):
        before = outcome.solution.validation.score
        rows = outcome.data.reweighted(1 / factors)  # the user's weights, in the solution's units
        with holding_warnings():
            factors = huber_weights(rows, outcome.solution)
            for _ in range(effort.huber_refits):
                factors = huber_weights(rows, outcome.refit(rows.reweighted(factors)))
        with holding_warnings() as warnings:
            outcome = solve(data.reweighted(factors))
        if outcome.solution.validation.score > (1 - _SETTLED) * before:
            break
    for warning in warnings:
        issue(warning)
    count = np.count_nonzero(is_in_tail(factors))
    if count > _MANY * data.count:
        warn(
            f"The Huber loss discounted {count / data.count:.0%} of the rows as outliers, and the "
            "validation RMSE leaves them out. So many are more likely a part of the signal.",
            Remedy("leave out {}", "loss='huber'"),
        )
    loss = Choice("huber", f"Set by the caller. It found {count:,} of the rows to be outliers")
    return replace(outcome, choices=outcome.choices | {"loss": loss}), factors


def without_outliers(
    outcome: Outcome, validation: Validation, factors: Array
) -> tuple[Validation, str]:
    """The validation of all but the outliers, under the user's own weights; and what it omits."""
    factors = factors[validation.sample.positions]
    rows = replace(validation.sample, weights=validation.sample.weights / factors)
    whole = replace(validation, sample=rows, mean_square=rows.mean_square(validation.residuals))
    kept = ~is_in_tail(factors)
    if kept.all():
        return whole, ""
    count = int(np.sum(~kept))
    # New rows will have outliers of their own, so their error is stated too.
    caveat = f", less {count:,} outlier{'s' * (count > 1)} ({outcome.rmse(whole):g} with every row)"
    return replace(whole, mean_square=rows[kept].mean_square(validation.residuals[kept])), caveat
