"""From a method's outcome to the record of its fit, by way of the validation that all share."""

from collections.abc import Callable

import numpy as np

from eigenfit._data.training_set import TrainingSet
from eigenfit._estimators.cautions import warn_if_dependent, warn_of_outliers
from eigenfit._estimators.fitted import Choice, Fitted, Predictor
from eigenfit._estimators.inputs import Inputs
from eigenfit._estimators.outcome import Outcome, scores_of
from eigenfit._estimators.robust import solve_robustly, without_outliers
from eigenfit._validation.replicates import by_row


def fit_and_validate(
    solve: Callable[[TrainingSet], Outcome], data: TrainingSet, inputs: Inputs, loss: str | None
) -> Fitted:
    """`loss` is None for a method that has no such setting."""
    outcome, factors = solve_robustly(solve, data) if loss == "huber" else (solve(data), None)
    data, solution, choices = outcome.data, outcome.solution, outcome.choices
    validation, known = by_row(data, solution.validation, outcome.replicates)
    warn_if_dependent(inputs.rows, outcome, validation)
    caveat = ""
    if factors is None:
        warn_of_outliers(outcome, validation, has_huber=loss is not None)
    else:
        validation, caveat = without_outliers(outcome, validation, factors)
    if known is not None:
        reason = "Their own means are kept, since they differ from the smooth fit beyond the noise"
        choices = choices | {"repeated_inputs": Choice(len(known.X), reason)}
    # A fit whose smoothing was given keeps the error bars of its formula.
    is_tuned = outcome.replicates == "nugget" and outcome.variance is not None
    extent = np.array([data.sample.X.min(axis=0), data.sample.X.max(axis=0)]) if is_tuned else None
    return Fitted(
        outcome.description,
        Predictor(data.scaling, solution.function, outcome.variance, inputs.is_flat, known, extent),
        scores_of(data, validation, caveat),
        choices,
        outcome.evidence,
        inputs.target,
        inputs.preparation,
    )
