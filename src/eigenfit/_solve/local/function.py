"""The fitted function of the local route, and its posterior variance."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eigenfit._compute.threads import spans
from eigenfit._kernels.kernel import Kernel
from eigenfit._solve.local.blending import Blending
from eigenfit._solve.local.kriging import Sites
from eigenfit._types import Array

_BLOCK_ROWS = 256  # of one cell's points, so that their columns are smaller than its matrix


@dataclass(frozen=True)
class LocalFunction:
    """f(x) = Σ_cells w_cell(x) Σ_members coefficient · k(member, x)."""

    sites: Sites
    blending: Blending
    members: Array  # the rows of each neighbourhood, end to end
    starts: Array  # where each neighbourhood begins, and where the last ends
    coefficients: Array  # (members, targets)

    def __call__(self, X: Array) -> Array:
        def predict(span: slice, X: Array) -> Array:
            centres, coefficients = self.sites.X[self.members[span]], self.coefficients[span]
            blocks = spans(len(X), _BLOCK_ROWS)
            return np.vstack([self.kernel(X[rows], centres) @ coefficients for rows in blocks])

        return self._blend(predict, X, self.coefficients.shape[1])

    def posterior_variance(self, X: Array) -> Array:
        """Each cell is factorised again: keeping the factors would take far more than the model."""

        def explained(span: slice, X: Array) -> Array:
            members = self.members[span]
            factor, blocks = self.sites.factor(members), spans(len(X), _BLOCK_ROWS)
            parts = (self.sites.whitened(factor, members, X[rows]) for rows in blocks)
            return np.concatenate([np.einsum("ij,ij->j", part, part) for part in parts])[:, None]

        return np.asarray(
            np.maximum(self.kernel.diagonal(X) - self._blend(explained, X, 1)[:, 0], 0)
        )

    @property
    def kernel(self) -> Kernel:
        return self.sites.kernel

    def _blend(self, of_cell: Callable[[slice, Array], Array], X: Array, columns: int) -> Array:
        total = np.zeros((len(X), columns))
        for cell, rows, weights in self.blending.shares(self.kernel.embed(X)):
            span = slice(self.starts[cell], self.starts[cell + 1])
            total[rows] += weights[:, None] * of_cell(span, X[rows])
        return total
