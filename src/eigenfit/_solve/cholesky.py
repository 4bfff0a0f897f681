"""Kernel ridge at a known ridge, from one Cholesky factor: a tenth of an eigendecomposition's cost.

Let P be the inverse of K + α diag(1 / w). An unpenalised intercept subtracts P11ᵀP / 1ᵀP1 from it.
The coefficients are then Py, and the residuals of rows g that are left out are P_gg⁻¹ (Py)_g.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from eigenfit._compute.lapack import factorise, invert_factor
from eigenfit._compute.threads import spans
from eigenfit._data.sample import Sample
from eigenfit._data.training import TrainingSet
from eigenfit._kernels.kernel import Kernel, KernelColumns
from eigenfit._solve.filters import Filter, Ridge
from eigenfit._solve.solution import Expansion, Solution
from eigenfit._solve.validation import Validation, group_members, leave_out
from eigenfit._types import Array

STRIP = 256
# Past this many rows, and with ridges this large beside K's diagonal, the factor is inverted in
# float32. That halves its time, and leaves three digits or more in each held-out residual.
_SINGLE_ROWS, _SINGLE_RIDGE = 2000, 1e-5


@dataclass(frozen=True)
class CholeskySolver:
    data: TrainingSet
    alpha: float
    intercept: bool

    @property
    def size(self) -> int:
        return len(self.data.sample)

    def shrunk(self, size: int) -> "CholeskySolver":
        return replace(self, data=self.data.head(size))

    def fixed(self, filter: Filter, data: TrainingSet) -> "CholeskySolver":
        return replace(self, data=data, alpha=filter.setting)

    def solve(self, kernel: Kernel, pilot: Filter | None = None) -> Solution:
        sample, diagonal = self.data.sample, kernel.diagonal(self.data.sample.X)
        # The floor is the factorisation's rounding error, which only a huge weight falls below.
        ridges = np.maximum(self.alpha / sample.weights, self.size * np.spacing(diagonal))
        factor = upper_gram(kernel, sample.X).T
        factor[np.diag_indices(self.size)] += ridges
        factorise(factor)
        right = np.column_stack([sample.y, np.ones(self.size)])
        solved = scipy.linalg.cho_solve((factor, True), right, check_finite=False)
        coefficients, ones = solved[:, :-1], solved[:, -1] * self.intercept
        total = ones.sum() or 1.0
        intercept = ones @ sample.y / total
        coefficients = coefficients - np.outer(ones, intercept)

        is_well_conditioned = sample.groups is None and (ridges / diagonal).min() > _SINGLE_RIDGE
        if self.size > _SINGLE_ROWS and is_well_conditioned:
            factor = factor.astype(np.float32)
        invert_factor(factor)
        validation = _validation(sample, factor.T, ones / np.sqrt(total), coefficients, ridges)
        function = Expansion(KernelColumns(kernel, sample.X), coefficients, intercept)
        return Solution(function, validation, Ridge(self.alpha))


def upper_gram(kernel: Kernel, X: Array) -> Array:
    gram = np.zeros((len(X), len(X)))
    for rows in spans(len(X), STRIP):
        gram[rows, rows.start :] = kernel(X[rows], X[rows.start :])
        gram[rows, rows] = np.triu(gram[rows, rows])
    return gram


def _validation(
    sample: Sample, root: Array, lost: Array, coefficients: Array, ridges: Array
) -> Validation:
    """P = root rootᵀ − lost lostᵀ."""
    if sample.groups is None:
        diagonal = np.einsum("ij,ij->i", root, root, dtype=np.float64) - lost**2
        residuals = coefficients / diagonal[:, None]
        return Validation(sample, residuals, sample.mean_square(residuals), 1 - ridges * diagonal)
    residuals = np.empty_like(coefficients)
    for rows in group_members(sample.groups):
        part, outer = root[rows], lost[rows][:, :, None] * lost[rows][:, None]
        residuals[rows] = leave_out(part @ part.swapaxes(1, 2) - outer, coefficients[rows])
    return Validation(sample, residuals, sample.mean_square(residuals))
