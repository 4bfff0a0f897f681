"""Warnings that the reported error may not be the one that the user will meet."""

import numpy as np

from eigenfit._backend.rows import ArrayRows, Rows
from eigenfit._estimators.outcome import Outcome
from eigenfit._messages import Remedy, holding_warnings, warn
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.log_link import Exponentiated
from eigenfit._validation.dependence import find_structures
from eigenfit._validation.outliers import (
    every_residual,
    gross_rows,
    huber_weights,
    is_in_tail,
    weighted,
)

_MUCH_LARGER = 1.5
_MATERIAL = 0.05  # of the target's spread
_NAMED_ROWS = 5


def warn_if_dependent(rows: Rows, outcome: Outcome, validation: Validation) -> None:
    """Where the rows look dependent, fit the same model again with whole groups left out."""
    data = outcome.data
    if data.groups is not None or not isinstance(rows, ArrayRows):
        return
    for structure in find_structures(rows.X, data.resources):
        if not np.ptp(structure.groups[data.sample.positions]):
            continue
        with holding_warnings():
            grouped = outcome.refit(data.regrouped(structure.groups)).validation
        if _typical_score(grouped) > max(_MUCH_LARGER**2 * validation.score, _MATERIAL**2):
            warn(
                f"The rows {structure.description}, so a row that is left out still has its "
                f"neighbours. The validation RMSE of {outcome.rmse(validation):.3g} holds only "
                f"among them: with whole {structure.unit} left out, it is "
                f"{outcome.rmse(grouped):.3g}.",
                Remedy("give {} to choose and score the model for new ones", "groups"),
            )
            return


def _typical_score(validation: Validation) -> float:
    """That of the median group, since the first and last of any series are extrapolated."""
    sample, codes = validation.sample, np.asarray(validation.sample.groups)
    weights = np.bincount(codes, sample.weights)
    squares = (sample.weights[:, None] * validation.residuals**2 + sample.scatter).mean(axis=1)
    return float(np.median(np.bincount(codes, squares)[weights > 0] / weights[weights > 0]))


def warn_of_outliers(outcome: Outcome, validation: Validation, *, has_huber: bool) -> None:
    sample = validation.sample
    positions, predictions = sample.positions, sample.y - validation.residuals
    # Studentised, since a row far from the others is hard to predict without being wrong.
    precision = sample.weights * (1 if validation.leverage is None else 1 - validation.leverage)
    residuals = weighted(validation.residuals, precision)
    if validation.score > _MUCH_LARGER * sample.mean_square(validation.residuals).mean():
        # The error of all the rows is far above the sample's, so the culprits are elsewhere.
        positions, predictions, residuals = every_residual(outcome.data, outcome.solution)
    gross = positions[gross_rows(predictions, residuals)]
    if len(gross) and isinstance(outcome.solution.function, Exponentiated):
        # Under multiplicative noise, the largest targets have large errors without being wrong.
        gross = gross[is_in_tail(huber_weights(outcome.data, outcome.solution)[gross])]
    if not len(gross):
        return
    robust = "loss='huber'" if has_huber else "SpectralRegressor(loss='huber')"
    count = "one row" if len(gross) == 1 else f"{len(gross):,} rows, worst"
    warn(
        f"The held-out error is gross in {count} at {{rows}}. Outliers distort the fit and its "
        "validation.",
        "check those values",
        Remedy("use {} to discount them", robust),
        rows=gross[:_NAMED_ROWS].tolist(),
    )
