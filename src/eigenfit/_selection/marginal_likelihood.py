"""A Gaussian process's negative log marginal likelihood on one batch, and its gradient.

    K = Σ_t a_t k_t(Z_t) + 1 + b ΦΦᵀ + g · [same group] + s² diag(1 / weights)

The loss is (log det K + yᵀK⁻¹y) / 2, averaged over targets. A change dK moves it by Σ G ∘ dK / 2,
where G = K⁻¹ − K⁻¹yyᵀK⁻¹ (Rasmussen and Williams, equations 5.8 and 5.9).
"""

import numpy as np

from eigenfit._backend.distances import squared_euclidean
from eigenfit._backend.jit import compiled, compiled_sum
from eigenfit._backend.linalg import (
    factorise,
    invert_factor,
    mirror_lower,
    square_factor,
    subtract_product,
)
from eigenfit._selection.families import Examples, Family, Parameters
from eigenfit._types import Array

# This share of K's diagonal is added to it, so that G keeps a few digits when there is no noise.
JITTER = 1e-11


class MarginalLikelihood:
    """It owns its work arrays, so each thread needs its own."""

    def __init__(self, family: Family, size: int) -> None:
        self.family = family
        self._values, self._slopes = np.empty((2, len(family.start.profiles), size, size))
        self._matrix = np.zeros((size, size))

    def __call__(self, parameters: Parameters, batch: Examples) -> tuple[float, Array]:
        """The loss, and its gradient in `parameters.vector`."""
        embedded, pullback = self.family.embed(parameters.theta, batch.X)
        amplitudes, variances, G = parameters.amplitudes, parameters.variances, self._matrix
        terms = list(zip(parameters.profiles, embedded, self._values, self._slopes, strict=True))
        for profile, Z, values, slopes in terms:
            _distances(Z, values, profile.norm)
            assert profile.with_slope is not None
            profile.with_slope(values.reshape(-1), slopes.reshape(-1))
        jitter = JITTER * (1 + variances[:-1].sum())
        _assemble(self._values, amplitudes, parameters.noise / batch.weights + jitter, G)
        if batch.basis is not None:
            subtract_product(G, -parameters.slope_variance * batch.basis, batch.basis.T.copy())
        same_group = None if batch.groups is None else batch.groups[:, None] == batch.groups
        if same_group is not None:
            np.add(G, parameters.group_variance, out=G, where=same_group)
        loss = self._differentiate(G, batch)

        in_rows, in_variances = [], np.zeros(len(variances))
        for t, (profile, Z, values, slopes) in enumerate(terms):
            in_variances[t] = _weigh(G.reshape(-1), values.reshape(-1), slopes.reshape(-1))
            in_rows.append(amplitudes[t] / 2 * _distance_gradient(Z, slopes, profile.norm))
        if batch.basis is not None:
            in_variances[-3] = np.vdot(batch.basis, G @ batch.basis)
        if same_group is not None:
            in_variances[-2] = G.sum(where=same_group)
        in_variances[:-1] += JITTER * G.trace()
        in_variances[-1] = G.diagonal() @ (1 / batch.weights)
        return loss, np.append(pullback(in_rows), variances * in_variances / 2)

    def _differentiate(self, matrix: Array, batch: Examples) -> float:
        """Turn K, given by its upper triangle, into G, and return the loss."""
        y = batch.y
        factorise(matrix.T)
        half_log_det = np.log(matrix.diagonal()).sum()
        invert_factor(matrix.T)
        square_factor(matrix.T)
        mirror_lower(matrix.T)
        dual = matrix @ y
        subtract_product(matrix, dual / y.shape[1], np.ascontiguousarray(dual.T))
        return float(half_log_det + np.vdot(y, dual) / (2 * y.shape[1]))


@compiled
def _assemble(values: Array, amplitudes: Array, diagonal: Array, out: Array) -> None:
    for i in range(len(out)):
        row = out[i, i:]
        for j in range(row.size):
            row[j] = 1.0
        for t in range(len(amplitudes)):
            amplitude, term = amplitudes[t], values[t, i, i:]
            for j in range(row.size):
                row[j] += amplitude * term[j]
        row[0] += diagonal[i]


@compiled_sum
def _weigh(G: Array, values: Array, slopes: Array) -> float:
    """slopes ← G ∘ slopes. Returns Σ G ∘ values."""
    total = 0.0
    for i in range(G.size):
        total += G[i] * values[i]
        slopes[i] *= G[i]
    return total


def _distances(Z: Array, out: Array, norm: int) -> None:
    """out[i, j] = ‖Z[i] − Z[j]‖₁, or ‖Z[i] − Z[j]‖₂².

    The L1 loops skip zero cells. Warps send each column's median to zero, so a row costs one
    comparison for each category, however many levels it has.
    """
    columns = np.ascontiguousarray(Z.T)
    if norm == 1:
        _manhattan(Z, columns, np.abs(Z).sum(axis=1), out)
    else:
        squared_euclidean(Z, columns, out)


def _distance_gradient(Z: Array, weights: Array, norm: int) -> Array:
    """The gradient in Z of Σ weights ∘ distances, for symmetric weights.

    With the L1 distance, cells of Z that are zero are taken as fixed.
    """
    if norm == 1:
        return _signed_sums(Z, np.ascontiguousarray(Z.T), weights)
    return np.asarray(4 * (weights.sum(axis=1)[:, None] * Z - weights @ Z))


@compiled
def _manhattan(Z: Array, columns: Array, norms: Array, out: Array) -> None:
    for i in range(len(Z)):
        total = out[i]
        for j in range(total.size):
            total[j] = norms[j]
        for c in range(Z.shape[1]):
            z = Z[i, c]
            if z != 0:
                column = columns[c]
                for j in range(total.size):
                    total[j] += abs(z - column[j]) - abs(column[j])


@compiled_sum
def _signed_sums(Z: Array, columns: Array, weights: Array) -> Array:
    gradient = np.zeros(Z.shape)
    for i in range(len(Z)):
        row = weights[i]
        for c in range(Z.shape[1]):
            z = Z[i, c]
            if z != 0:
                column, total = columns[c], 0.0
                for j in range(row.size):
                    total += (row[j] if z > column[j] else 0.0) - (row[j] if z < column[j] else 0.0)
                gradient[i, c] = 2 * total
    return gradient
