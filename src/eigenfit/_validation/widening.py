"""Wider error bars for rows unlike the training rows.

Error bars are scaled to the residuals of single rows that were left out. Where rows depend on each
other, as one person's do, that scale is too small for a new person. Such a row has a larger
posterior variance than the training rows had. So the scale is made to depend on that variance: the
single rows set it where the variance is low, and whole groups or blocks set it where it is high.

Rows after the last date are widened likewise, by as much as the backtest's forecasts needed.
"""

from dataclasses import dataclass, field

import numpy as np

from eigenfit._kernels.transforms import Affine
from eigenfit._solvers.held_out import Validation
from eigenfit._types import Array
from eigenfit._validation.backtest import means_by_lead
from eigenfit._validation.scores import Scores

_LEVEL = 0.9  # the quantile of the standardised residuals that is matched, and of usual variances
_FEWEST_ROWS = 20
_ALLOWANCES = np.linspace(1, 2, 6)
_BANDS = 12  # of leads


@dataclass(frozen=True)
class ByLead:
    """What the backtest found at each lead, which is the days since a forecast's cut-off."""

    column: int  # of the date, among the scaled rows
    last: float  # the scaled date of the latest training row
    unit: float  # the days in one unit of a scaled date
    leads: Array
    errors: Array  # the RMSE at each lead, in the user's units
    factors: Array  # on the variance at each lead

    @classmethod
    def of(
        cls, to_days: Affine, last: float, leads: Array, scores: Scores, ratios: Array
    ) -> "ByLead":
        """`ratios` are the forecasts' squared errors over their variances.

        A few horizons are little evidence, so the factors lie on a line, and never fall below 1.
        """
        squares = ((scores.truth - scores.held_out) ** 2).mean(axis=1)
        knots, errors = means_by_lead(leads, squares, scores.weights, _BANDS)
        centred = leads - leads.mean()
        slope = max(centred @ ratios, 0) / (centred @ centred + 1e-9 * leads @ leads)
        factors = np.maximum(ratios.mean() + slope * (knots - leads.mean()), 1)
        column, unit, centre = (each.item() for each in vars(to_days).values())
        return cls(column, float(last - centre) / unit, unit, knots, np.sqrt(errors), factors)

    def __call__(self, X: Array) -> Array:
        """Return the factor as a column. It is 1 up to the last date."""
        leads = self.unit * (X[:, [self.column]] - self.last)
        return np.asarray(np.interp(leads, np.append(0, self.leads), np.append(1, self.factors)))


@dataclass(frozen=True)
class Widening:
    """A factor on the variance, which rises from 1 between two posterior variances, or in time."""

    knots: Array = field(default_factory=lambda: np.zeros(2))
    factor: float = 1.0
    by_lead: ByLead | None = None

    @classmethod
    def of(
        cls, rows: Validation, groups: Validation, ridge: float, scored: Array | None = None
    ) -> "Widening | None":
        """Compare a process's validation by single rows with one by groups. None if they agree."""
        if rows.variances is None or groups.variances is None:
            return None
        (like, like_z), (unlike, unlike_z) = (
            _parts(each, ridge, scored) for each in (rows, groups)
        )
        usual = np.quantile(like, _LEVEL)
        if np.count_nonzero(is_unlike := unlike > usual) < _FEWEST_ROWS:
            return None
        knots = np.array([usual, np.quantile(unlike[is_unlike], 0.1)])
        narrow = np.quantile(like_z, _LEVEL)
        covered = np.mean(unlike_z[is_unlike] <= narrow)
        standard_error = np.sqrt(_LEVEL * (1 - _LEVEL) * (1 / is_unlike.sum() + 1 / len(like)))
        if covered > _LEVEL - 2 * standard_error:
            return None
        needed = (np.quantile(unlike_z[is_unlike], _LEVEL) / max(narrow, 1e-100)) ** 2
        # Some new rows look like training rows, and are missed. The others partly make up for them.
        for factor in needed * _ALLOWANCES:
            widened = np.sqrt(np.interp(unlike, knots, [1, factor]))
            if np.mean(unlike_z <= narrow * widened) >= _LEVEL:
                break
        return cls(knots, float(factor)) if factor > 1 and narrow > 0 else None

    def __call__(self, X: Array, latent: Array) -> Array:
        """Return the factor as a column, for scaled rows with these posterior variances."""
        factors = np.interp(latent, self.knots, [1, self.factor])[:, None]
        return factors if self.by_lead is None else np.maximum(factors, self.by_lead(X))


def _parts(validation: Validation, ridge: float, scored: Array | None) -> tuple[Array, Array]:
    """Return each row's posterior variance without its noise, and its standardised residual."""
    variances = np.asarray(validation.variances)
    known = (variances > 0) & (scored is None or np.isin(validation.sample.positions, scored))
    sizes = np.sqrt((validation.residuals[known] ** 2).mean(axis=1) / variances[known])
    return variances[known] - ridge / validation.sample.weights[known], sizes
