"""Huber's likelihood: Gaussian noise, with less weight on the rows that lie far from the fit.

A row whose residual is z robust standard deviations keeps the share 1 of its weight up to z = c,
then c/|z| as Huber has it, and in the far tail a share that falls as 1/|z|³. There its weighted
square falls to zero, so outliers cannot inflate the noise against which a degree, a ridge and the
error bars are judged.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from eigenfit._choices import Choice
from eigenfit._likelihoods.gaussian import Gaussian
from eigenfit._likelihoods.likelihood import Calibrated, Process
from eigenfit._messages import Remedy, warn
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.solution import Solution
from eigenfit._types import Array
from eigenfit._validation.outliers import every_residual, piles, standardised

_HUBER = 2.0  # c, which is 99% efficient on Gaussian noise
_TAIL = 6.0  # where the far tail begins, and a row counts as an outlier
_MANY = 0.15  # the share of rows that are outliers, above which the user is warned


@dataclass(frozen=True)
class Huber(Gaussian):
    """The weights in `original` and `data` have been multiplied by the factors."""

    factors: Array = field(kw_only=True)  # on the weight of each of the user's rows

    @property
    def name(self) -> str:
        return "huber"

    def updated(self, solution: Solution, *, is_precise: bool = False) -> Self:
        """Reweight the rows by their residuals. A log target's are taken about their median."""
        offset = (self.link.name is not None) * np.median(solution.validation.residuals, axis=0)
        undiscounted = self.data.reweighted(1 / self.factors)
        positions, _, residuals, is_piled = every_residual(undiscounted, solution, offset, 0.5)
        z = np.maximum(standardised(residuals, is_piled), _HUBER)
        factors = np.ones_like(self.factors)
        factors[positions] = _HUBER / z * np.minimum(1, _TAIL / z) ** 2
        return replace(self, factors=factors).on(self.original.reweighted(factors / self.factors))

    def calibrated(self, process: Process) -> Calibrated:
        count = int(np.count_nonzero(_is_outlier(self.factors)))
        self._warn_if_unsuitable(count)
        calibrated = super().calibrated(process)
        is_outlier = _is_outlier(self.factors[calibrated.scores.rows])
        scores = calibrated.scores.without_outliers(is_outlier)
        reason = f"Set by the caller. It found {count:,} of the rows to be outliers"
        choices = calibrated.choices | {"loss": Choice(self.name, reason)}
        return replace(calibrated, scores=scores, choices=choices)

    def _after_outliers(
        self, process: Process, latent_rows: Validation, sizes: Array, validation: Validation
    ) -> Validation:
        """Return the validation under the user's own weights, without the factors."""
        factors, residuals = self.factors[validation.sample.positions], validation.residuals
        rows = replace(validation.sample, weights=validation.sample.weights / factors)
        return replace(validation, sample=rows, mean_square=rows.mean_square(residuals))

    def _warn_if_unsuitable(self, count: int) -> None:
        data = self.original
        if len(pile := piles(data, 0.5)):
            value = data.scaling.outputs(pile)[0, 0].round(9) + 0
            warn(
                f"Most of the targets are exactly {value:g}, so the Huber loss has no scatter by "
                "which to tell outliers from the other rows. It judged those against each other.",
                Remedy("leave out {}", "loss='huber'"),
            )
        elif count > _MANY * data.count:
            warn(
                f"The Huber loss discounted {count / data.count:.0%} of the rows as outliers, and "
                "the validation RMSE leaves them out. So many are more likely part of the signal.",
                Remedy("leave out {}", "loss='huber'"),
            )


def _is_outlier(factors: Array) -> Array:
    return np.asarray(factors < _HUBER / _TAIL)
