"""Wider error bars for rows unlike the training rows.

Error bars are scaled to the residuals of single rows that were left out. Where rows depend on each
other, as one person's do, that scale is too small for a new person. Such a row has a larger
posterior variance than the training rows had. So the scale is made to depend on that variance: the
single rows set it where the variance is low, and whole groups or blocks set it where it is high.
"""

from dataclasses import dataclass

import numpy as np

from eigenfit._solvers.held_out import Validation
from eigenfit._types import Array

_LEVEL = 0.9  # the quantile of the standardised residuals that is matched, and of usual variances
_FEWEST_ROWS = 20
_ALLOWANCES = np.linspace(1, 2, 6)


@dataclass(frozen=True)
class Widening:
    """A factor on the variance, which rises from 1 between two posterior variances."""

    knots: Array
    factor: float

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
        needed = (np.quantile(unlike_z[is_unlike], _LEVEL) / max(narrow, 1e-100)) ** 2
        # Some new rows look like training rows, and are missed. The others partly make up for them.
        for factor in needed * _ALLOWANCES:
            widened = np.sqrt(np.interp(unlike, knots, [1, factor]))
            if np.mean(unlike_z <= narrow * widened) >= _LEVEL:
                break
        return cls(knots, float(factor)) if factor > 1 and narrow > 0 else None

    def __call__(self, X: Array, latent: Array) -> Array:
        """Return the factor as a column, for scaled rows with these posterior variances."""
        return np.interp(latent, self.knots, [1, self.factor])[:, None]


def _parts(validation: Validation, ridge: float, scored: Array | None) -> tuple[Array, Array]:
    """Return each row's posterior variance without its noise, and its standardised residual."""
    variances = np.asarray(validation.variances)
    known = (variances > 0) & (scored is None or np.isin(validation.sample.positions, scored))
    sizes = np.sqrt((validation.residuals[known] ** 2).mean(axis=1) / variances[known])
    return variances[known] - ridge / validation.sample.weights[known], sizes
