"""Nyström landmarks: the basis L⁻¹ k(landmarks, x), where L Lᵀ is the landmarks' own kernel.

Whitening every block by L⁻¹ doubles the cost of a pass. Summing raw kernel columns and whitening
once at the end is free, but squares the condition number. In between, the first few landmarks are
eliminated from each block, which removes the kernel's largest directions at little cost, and the
rest is whitened at the end. `lead` counts those few.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.linalg

from eigenfit._compute.basis import Basis, Moments
from eigenfit._compute.blas import solve_lower, subtract_product
from eigenfit._compute.tolerances import CHOLESKY_PIVOT, EPSILON
from eigenfit._kernels.kernel import Kernel, KernelColumns
from eigenfit._solve.spectrum import clipped
from eigenfit._types import Array

_MARGIN = 1e-4  # how far below the ridge the rounding error must stay


@dataclass(frozen=True)
class Landmarks(Basis):
    columns: KernelColumns
    factor: Array  # L
    lead: int

    @classmethod
    def of(cls, kernel: Kernel, candidates: Array) -> "Landmarks":
        """Order the candidates by pivoting, drop those that add nothing, and whiten fully."""
        gram = kernel.gram(candidates)
        if not kernel.is_positive:  # pivoting would hide a kernel that is not one
            eigenvalues = np.linalg.eigvalsh(gram[:500, :500])
            clipped(eigenvalues, np.abs(eigenvalues).max())
        tolerance = CHOLESKY_PIVOT * gram.diagonal().max()
        upper, pivots, rank, _ = scipy.linalg.lapack.dpstrf(gram.T, tol=tolerance, overwrite_a=True)
        if not rank:
            raise ValueError("The kernel is zero on these rows. Check it, or its length scale.")
        factor = np.ascontiguousarray(np.tril(upper.T[:rank, :rank]))
        return cls(KernelColumns(kernel, candidates[pivots[:rank] - 1]), factor, rank)

    @property
    def size(self) -> int:
        return len(self.factor)

    def cheapest(self, weight: float, alpha: float) -> "Landmarks":
        """The least elimination that is accurate for this ridge, on rows of this total weight."""
        leads = [0, *(self.size >> shift for shift in (5, 4, 3, 2, 1))]
        options = (replace(self, lead=lead) for lead in leads)
        return next((option for option in options if option.is_accurate(weight, alpha)), self)

    def is_accurate(self, weight: float, alpha: float) -> bool:
        if self.lead == self.size:
            return True
        # What is left after elimination has a kernel S. Its summed columns have a norm of about
        # (n/M) ‖S‖², their rounding errors are independent, and whitening divides by min eig(S).
        rest = self.factor[self.lead :, self.lead :]
        vector = np.cos(np.arange(len(rest)))
        for _ in range(5):
            vector = rest @ (vector / np.linalg.norm(vector) @ rest)
        norm = weight / self.size * (vector @ vector)
        error = EPSILON * norm / np.sqrt(len(rest)) / rest[-1, -1] ** 2
        return bool(error <= _MARGIN * alpha)

    def fill(self, X: Array, out: Array) -> None:
        self.columns.fill(X, out)
        if self.lead:
            corner, below = self._leading_columns
            solve_lower(corner, out[: self.lead])
            subtract_product(out[self.lead :], below, out[: self.lead])

    def finish(self, sums: Moments) -> Moments:
        """Whiten, in place, what `fill` left."""
        if self.lead < self.size:
            rest = slice(self.lead, self.size)
            factor = np.ascontiguousarray(self.factor[rest, rest])
            solve_lower(factor, sums.matrix[rest])
            sums.matrix[:] = sums.matrix.T.copy()
            solve_lower(factor, sums.matrix[rest])
        return sums

    def unwhiten(self, coefficients: Array) -> Array:
        """Coefficients of the raw kernel columns, from those of the whitened basis."""
        return np.asarray(scipy.linalg.solve_triangular(self.factor.T, coefficients))

    @cached_property
    def _leading_columns(self) -> tuple[Array, Array]:
        columns = np.ascontiguousarray(self.factor[:, : self.lead])
        return columns[: self.lead], columns[self.lead :]
