"""A Gaussian process's negative log marginal likelihood on one batch, and its gradient.

    K = Σ_t a_t k_t(Z_t) + 1 + b ΦΦᵀ + g · [same group] + s² diag(1 / weights)

The loss is (log det K + yᵀK⁻¹y) / 2, averaged over targets. A change dK moves it by Σ G ∘ dK / 2,
where G = K⁻¹ − K⁻¹yyᵀK⁻¹ (Rasmussen and Williams, equations 5.8 and 5.9).
"""

import numpy as np

from eigenfit._backend.jit import compiled, compiled_sum
from eigenfit._backend.linalg import (
    factorise,
    invert_factor,
    mirror_lower,
    square_factor,
    subtract_product,
)
from eigenfit._kernels.profiles import Profile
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
            profile.distances(Z, np.ascontiguousarray(Z.T), values)
            assert profile.with_slope is not None
            profile.with_slope(values.reshape(-1), slopes.reshape(-1))
        jitter = JITTER * (1 + variances[:-1].sum())
        noise = (parameters.noise + batch.pure_error) / batch.weights
        _assemble(self._values, amplitudes, noise + jitter, G)
        if batch.basis is not None:
            subtract_product(G, -parameters.slope_variance * batch.basis, batch.basis.T.copy())
        same_group = None if batch.groups is None else batch.groups[:, None] == batch.groups
        if same_group is not None:
            np.add(G, parameters.group_variance, out=G, where=same_group)
        loss = self._differentiate(G, batch)

        in_rows, in_variances = [], np.zeros(len(variances))
        for t, (profile, Z, values, slopes) in enumerate(terms):
            in_variances[t] = _weigh(G.reshape(-1), values.reshape(-1), slopes.reshape(-1))
            in_rows.append(amplitudes[t] / 2 * _distance_gradient(Z, slopes, profile))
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


def _distance_gradient(Z: Array, weights: Array, profile: Profile) -> Array:
    """The gradient in Z of Σ weights ∘ distances, for symmetric weights.

    Codes are fixed. So are numbers that are zero, with the L1 distance: warps send each column's
    median there, and most of a one-hot column is skipped.
    """
    numbers, codes, gaps = profile.split(Z)
    in_numbers, in_gaps = np.zeros_like(numbers), np.zeros_like(gaps)
    if profile.norm == 1:
        _signed_sums(numbers, np.ascontiguousarray(numbers.T), weights, in_numbers)
    else:
        in_numbers = 4 * (weights.sum(axis=1)[:, None] * numbers - weights @ numbers)
    if not profile.categories:
        return in_numbers
    _mismatched_sums(np.ascontiguousarray(codes.T), weights, in_gaps)
    in_gaps *= profile.norm * gaps ** (profile.norm - 1)
    return np.hstack([in_numbers, np.zeros_like(codes), in_gaps])


@compiled_sum
def _signed_sums(Z: Array, columns: Array, weights: Array, out: Array) -> None:
    for i in range(len(Z)):
        for c in range(Z.shape[1]):
            z, total = Z[i, c], 0.0
            if z != 0:
                for j in range(len(Z)):
                    w, other = weights[i, j], columns[c, j]
                    total += (w if z > other else 0.0) - (w if z < other else 0.0)
                out[i, c] = 2 * total


@compiled_sum
def _mismatched_sums(columns: Array, weights: Array, out: Array) -> None:
    for i in range(len(out)):
        for c in range(len(columns)):
            code, total = columns[c, i], 0.0
            for j in range(len(out)):
                total += weights[i, j] if columns[c, j] != code else 0.0
            out[i, c] = total
