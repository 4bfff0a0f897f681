"""Whether a target with few rows borrows from others, and its fit if it does.

`_selection/shared_fields.py` has the model. A lender is tried if the marginal likelihood clearly
favours it. The new fit is kept only if it also predicts held-out rows better.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from eigenfit._backend.threads import spans
from eigenfit._choices import Choice
from eigenfit._data.scaling import Scaling
from eigenfit._data.training_set import TrainingSet
from eigenfit._estimators.outcome import Outcome
from eigenfit._kernels.named import LEARNED, LearnedKernel
from eigenfit._kernels.transforms import Affine, transformed
from eigenfit._likelihoods.likelihood import Likelihood
from eigenfit._selection.borrowed_kernel import BorrowingGrid
from eigenfit._selection.comparison import preferred
from eigenfit._selection.fit import KernelFit
from eigenfit._selection.likelihoods import LikelihoodOptions, described
from eigenfit._selection.series import time_basis
from eigenfit._selection.shared_fields import BorrowingBars, Drift, SharedField
from eigenfit._solvers.error_bars import KernelBars
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.solution import Expansion, Function
from eigenfit._validation.replicates import KnownInputs

_FEWEST_ROWS, _AVERAGED_ROWS = 4, 200
_ODDS = 8  # by which the marginal likelihood must favour a lender, times the number of lenders
_LEAST_GAIN = 0.99  # of the held-out loss alone


@dataclass(frozen=True)
class Lender:
    """What others may borrow from a fitted target."""

    name: str
    kernel: LearnedKernel
    scaling: Scaling
    function: Function
    bars: KernelBars
    measured: KnownInputs
    is_log: bool

    @classmethod
    def of(cls, name: str, outcome: Outcome) -> "Lender | None":
        """Return None unless it has a learned kernel, which a borrower starts from."""
        if not isinstance(kernel := outcome.choices["kernel"].value, LearnedKernel):
            return None
        process, data = outcome.process, outcome.likelihood.data
        rows, function = process.corrected.sample, process.solution.function
        blocks = spans(len(rows), data.resources.block_rows(function.size))
        fitted = np.vstack([function(rows.X[block]) for block in blocks])
        residuals = np.hstack([rows.y - fitted, process.corrected.residuals])
        measured = KnownInputs(rows.X, residuals, np.zeros_like(residuals))
        is_log = outcome.likelihood.link.name is not None
        return cls(
            name, kernel, data.scaling, function, cast(KernelBars, process.bars), measured, is_log
        )

    def field_for(self, borrower: Scaling) -> SharedField:
        """Return its field. A column that is constant for the borrower stays at its own mean."""
        own = self.scaling
        places = np.searchsorted(borrower.columns, own.columns).clip(max=len(borrower.columns) - 1)
        varies = borrower.columns[places] == own.columns
        factors = varies * borrower.x_scale[places] / own.x_scale
        shifts = varies * (borrower.x_centre[places] - own.x_centre) / own.x_scale
        return SharedField(Affine(places, factors, shifts), self.function, self.bars, self.measured)


def borrowed(
    alone: Outcome,
    lenders: Sequence[Lender],
    candidates: Callable[[TrainingSet], LikelihoodOptions],
    solve: Callable[[LearnedKernel], Outcome],
) -> Outcome:
    """Return the fit that borrows from some of these lenders, unless that alone is as good."""
    fit, data = cast(KernelFit, alone.kernel_fit), alone.likelihood.original
    if not isinstance(own := fit.candidate.family.name, LearnedKernel):
        return alone
    # With a date, the lenders' later rows would leak into the backtest.
    if fit.solver.name != "exact" or len(data.sample) < _FEWEST_ROWS or time_basis(data):
        return alone
    options = candidates(data)
    likelihoods = list(options.likelihoods)
    if options.log_fallback and any(each.is_log for each in lenders):
        likelihoods.append(options.log_fallback())

    def grid(likelihood: Likelihood, some: Sequence[Lender]) -> BorrowingGrid:
        fields = [each.field_for(data.scaling) for each in some]
        return BorrowingGrid.of(likelihood, own.kernel, [each.kernel for each in some], fields)

    found, losses, least = {}, {}, math.log(_ODDS * len(lenders))
    for likelihood in sorted(
        likelihoods, key=lambda each: described(each) != described(alone.likelihood)
    ):
        if related := [each for each in lenders if grid(likelihood, [each]).log_odds() > least]:
            name, trained = described(likelihood), grid(likelihood, related).trained()
            found[name] = likelihood, trained, related
            losses[name] = likelihood.validated(trained.screened.validation).losses
    if not found:
        return alone
    likelihood, trained, related = found[preferred(losses)[0]]
    loss = _loss(likelihood, trained.screened.validation)
    screened = fit.model.final.trained.screened if fit.model.final else alone.process.solution
    if (ratio := loss / _loss(alone.likelihood, screened.validation)) > _LEAST_GAIN:
        return alone

    # That was with the lenders measured in the held-out rows. It must be no worse without them.
    outcome = solve(trained.named(LEARNED, likelihood, own.optimism))
    new, old = (
        each.likelihood.validated(each.process.corrected).losses for each in (outcome, alone)
    )
    if preferred({"borrowing": new, "alone": old})[0] != "borrowing":
        return alone
    choices = {
        name: replace(outcome.choices[name], reason="It was chosen with the borrowed fields")
        for name in ("kernel", "trend", "target_transform")
    }
    reason = f"Where they are measured, its held-out loss is {1 - ratio:.1%} lower"
    choices["borrows_from"] = Choice([each.name for each in related], reason)
    return replace(outcome, choices=outcome.choices | choices)


def _loss(likelihood: Likelihood, latent: Validation) -> float:
    return max(float(likelihood.validated(latent).losses.values.mean()), 1e-300)


def with_lenders_errors(outcome: Outcome) -> Outcome:
    """Add the errors of any borrowed fields to the error bars, and to the held-out residuals.

    Those residuals are then of new rows, at which no target has been measured.
    """
    fit, process = cast(KernelFit, outcome.kernel_fit), outcome.process
    slopes, expected = fit.model.trend.slopes, process.expected
    if not (slopes and isinstance(drift := slopes[-1], Drift) and fit.solver.name == "exact"):
        return outcome
    held_out, own = process.corrected, cast(KernelBars, process.bars)
    coefficients = cast(Expansion, process.solution.function).coefficients[:, 0]
    loadings = drift.factors * (coefficients @ transformed(held_out.sample.X, slopes))
    bars = BorrowingBars(
        *(own.posterior, own.noise, own.scale.clip(1e-100)),
        before=slopes[:-1],
        fields=drift.fields,
        loadings=loadings[-2 * len(drift.fields) :].reshape(-1, 2),
        absorbed=np.zeros(len(drift.fields)),
    ).trained_on(held_out.sample.X[:_AVERAGED_ROWS])
    lent = bars.lent(held_out.sample.X)[:, None]
    process = replace(
        process,
        bars=bars,
        expected=expected and replace(expected, latent=expected.latent + np.mean(lent**2)),
        cross_fitted=held_out.with_residuals(held_out.residuals + lent),
    )
    return replace(outcome, process=process)
