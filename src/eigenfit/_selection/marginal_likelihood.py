"""A Gaussian process's negative log marginal likelihood on one batch, and its gradient.

    K = Σ_t a_t k_t(Z_t) + 1 + b ΦΦᵀ + g · [same group] + s² diag(1 / weights)

The loss is (log det K + yᵀK⁻¹y) / 2, averaged over targets. A change dK moves it by Σ G ∘ dK / 2,
where G = K⁻¹ − K⁻¹yyᵀK⁻¹ (Rasmussen and Williams, equations 5.8 and 5.9).
"""

import numpy as np

from eigenfit._backend.distances import Triangle
from eigenfit._backend.jit import compiled
from eigenfit._backend.linalg import (
    add_outer,
    factorise,
    invert_factor,
    square_factor,
    symmetric_product,
)
from eigenfit._backend.simd import aligned
from eigenfit._selection.families import Examples, Family, Parameters
from eigenfit._types import Array

# This share of K's diagonal is added to it, so that G keeps a few digits when there is no noise.
JITTER = 1e-11


class MarginalLikelihood:
    """It owns its work arrays, so each thread needs its own."""

    def __init__(self, family: Family, size: int) -> None:
        self.family, self._pairs = family, Triangle(size)
        terms = len(family.start.profiles)
        self._values, self._slopes = aligned(2, terms, self._pairs.size)
        self._weights, self._matrix = aligned(self._pairs.size), np.zeros((size, size))

    def __call__(self, parameters: Parameters, batch: Examples) -> tuple[float, Array]:
        """The loss, and its gradient in `parameters.vector`."""
        embedded, pullback = self.family.embed(parameters.theta, batch.X)
        amplitudes, variances = parameters.amplitudes, parameters.variances
        pairs, weights, G = self._pairs, self._weights, self._matrix
        columns = [pairs.columns(Z) for Z in embedded]
        terms = list(zip(parameters.profiles, columns, self._values, self._slopes, strict=True))
        for Z, (profile, own, values, slopes) in zip(embedded, terms, strict=True):
            pairs.distances(Z, own, values, profile.norm, profile.categories)
            profile.formula(values, slopes)
        _copy_pairs(pairs.starts, amplitudes @ self._values + 1, G, True)
        noise = (parameters.noise + batch.pure_error) / batch.weights
        G.reshape(-1)[:: len(G) + 1] += noise + JITTER * (1 + variances[:-1].sum())
        if batch.basis is not None:
            add_outer(G.T, batch.basis, parameters.slope_variance)
        same_group = None if batch.groups is None else batch.groups[:, None] == batch.groups
        if same_group is not None:
            same_group = np.triu(same_group)
            np.add(G, parameters.group_variance, out=G, where=same_group)
        loss = self._differentiate(G, batch)

        # A pair stands for both its entries of G, and a row's pair with itself for one.
        _copy_pairs(pairs.starts, weights, G, False)
        in_rows, in_variances, trace = [], np.zeros(len(variances)), G.trace()
        for t, (profile, own, values, slopes) in enumerate(terms):
            in_variances[t] = 2 * (weights @ values) - trace
            slopes *= weights
            in_rows.append(
                amplitudes[t] * pairs.gradient(own, slopes, profile.norm, profile.categories)
            )
        if batch.basis is not None:
            in_variances[-3] = np.vdot(batch.basis, symmetric_product(G.T, batch.basis))
        if same_group is not None:
            in_variances[-2] = 2 * G.sum(where=same_group) - trace
        in_variances[:-1] += JITTER * trace
        in_variances[-1] = G.diagonal() @ (1 / batch.weights)
        return loss, np.append(pullback(in_rows), variances * in_variances / 2)

    def _differentiate(self, matrix: Array, batch: Examples) -> float:
        """Turn K into G, both given by their upper triangles, and return the loss."""
        y = batch.y
        factorise(matrix.T)
        half_log_det = np.log(matrix.diagonal()).sum()
        invert_factor(matrix.T)
        square_factor(matrix.T)
        dual = symmetric_product(matrix.T, y)
        add_outer(matrix.T, dual, -1 / y.shape[1])
        return float(half_log_det + np.vdot(y, dual) / (2 * y.shape[1]))


@compiled
def _copy_pairs(starts: Array, pairs: Array, matrix: Array, into_matrix: bool) -> None:
    """Between a `Triangle`'s flat array and a matrix's upper triangle, either way."""
    for i in range(len(matrix)):
        # Unsigned, since an index that may be negative stops a loop from vectorising.
        start = np.uintp(starts[i])
        for j in range(np.uintp(i), np.uintp(len(matrix))):
            if into_matrix:
                matrix[i, j] = pairs[start + j]
            else:
                pairs[start + j] = matrix[i, j]
