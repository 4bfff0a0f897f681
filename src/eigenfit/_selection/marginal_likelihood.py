"""A Gaussian process's negative log marginal likelihood on one batch, and its gradient.

    K = Σ_t a_t k_t(Z_t) + 1 + b ΦΦᵀ + g · [same group] + s² diag(1 / weights)

The loss is (log det K + yᵀK⁻¹y) / 2, averaged over targets. A change dK moves it by Σ G ∘ dK / 2,
where G = K⁻¹ − K⁻¹yyᵀK⁻¹ (Rasmussen and Williams, equations 5.8 and 5.9).
"""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from eigenfit._backend.distances import (
    VECTOR_BYTES,
    Triangle,
    add_distance_gradient,
    by_column,
    fill_distances,
)
from eigenfit._backend.jit import compiled
from eigenfit._backend.linalg import (
    add_outer,
    factorise,
    invert_factor,
    square_factor,
    symmetric_product,
)
from eigenfit._backend.simd import aligned, lane_count, lane_sum, load, store, zeros
from eigenfit._backend.threads import thread_each
from eigenfit._kernels.kernel import Precision
from eigenfit._kernels.radial import apply_term, term_table
from eigenfit._selection.families import Examples, Family, Parameters
from eigenfit._types import Array

# This share of K's diagonal is added to it, so that G keeps a few digits when there is no noise.
JITTER = 1e-11
# A batch is worked in float32 only with more noise than this share of K's diagonal, which is many
# times the norm of its rounding errors, and only if no coordinate is so large that it loses digits.
_FLOAT32_NOISE, _FLOAT32_COORDINATE = 5e-5, 1000
# Coordinates are first rounded to this, so that their last bits, which depend on the units of the
# data, almost never change a float32 result.
_GRID = 2.0**-18


class MarginalLikelihood:
    """The loss and its gradient, on batches of one size. Each thread needs its own instance.

    With `may_round`, a batch whose noise is large enough is worked in float32. That suits a
    stochastic optimiser, but not a line search.
    """

    own_noise = 0.0  # the least variance that a subclass's `_differentiate` adds to K's diagonal

    def __init__(self, family: Family, size: int, may_round: bool = False) -> None:
        self.family, self._may_round, self._matrix = family, may_round, np.zeros((size, size))
        self._pairs_in = cache(partial(_Pairs, size, len(family.start.profiles)))
        self._precision: Precision = "float64"

    def __call__(self, parameters: Parameters, batch: Examples) -> tuple[float, Array]:
        """Return the loss, and its gradient in `parameters.vector`."""
        return summed(parameters, [(self, batch)])

    def on_embedded(
        self, parameters: Parameters, batch: Examples, terms: Array, rows: Array
    ) -> tuple[float, Array, Array]:
        """Return the loss, and its gradients in the embedded rows and in the log variances."""
        variances = parameters.variances
        noise = (parameters.noise + batch.pure_error) / batch.weights
        is_noisy = noise.min() + self.own_noise > _FLOAT32_NOISE * (1 + variances[:-1].sum())
        self._precision = "float64"
        if self._may_round and is_noisy and np.abs(rows).max() < _FLOAT32_COORDINATE:
            self._precision, rows = "float32", np.rint(rows / _GRID) * _GRID
        G, pairs = self._matrix, self._pairs_in(self._precision)
        pairs.fill(terms, rows, G)
        G.reshape(-1)[:: len(G) + 1] += noise + JITTER * (1 + variances[:-1].sum())
        if batch.basis is not None:
            add_outer(G.T, batch.basis, parameters.slope_variance)
        same_group = None if batch.groups is None else batch.groups[:, None] == batch.groups
        if same_group is not None:
            same_group = np.triu(same_group)
            np.add(G, parameters.group_variance, out=G, where=same_group)
        loss = self._differentiate(G, batch)

        # A pair stands for both its entries of G, and a row's pair with itself for one.
        in_variances, trace = np.zeros(len(variances)), G.trace()
        in_rows, sums = pairs.pull_back(terms, G)
        in_variances[:-3] = 2 * sums - trace
        if batch.basis is not None:
            in_variances[-3] = np.vdot(batch.basis, symmetric_product(G.T, batch.basis))
        if same_group is not None:
            in_variances[-2] = 2 * G.sum(where=same_group) - trace
        in_variances[:-1] += JITTER * trace
        in_variances[-1] = G.diagonal() @ (1 / batch.weights)
        return loss, in_rows, variances * in_variances / 2

    def _differentiate(self, matrix: Array, batch: Examples) -> float:
        """Turn K into G, both given by their upper triangles, and return the loss."""
        y, inverse = batch.y, matrix.astype(self._precision, copy=False)
        factorise(inverse.T)
        half_log_det = np.log(inverse.diagonal(), dtype=float).sum()
        invert_factor(inverse.T)
        square_factor(inverse.T)
        matrix[:] = inverse
        dual = symmetric_product(matrix.T, y)
        add_outer(matrix.T, dual, -1 / y.shape[1])
        return float(half_log_det + np.vdot(y, dual) / (2 * y.shape[1]))


def summed(
    parameters: Parameters, work: Sequence[tuple[MarginalLikelihood, Examples]]
) -> tuple[float, Array]:
    """Return the total loss of independent batches, and its gradient in `parameters.vector`.

    Only the work on pairs of rows runs on threads. Embedding the rows and pulling the gradient back
    take many small steps, in which threads would wait for the GIL, so all batches share one pass.
    """
    X = np.concatenate([batch.X for _, batch in work])
    embedded, pullback = work[0][0].family.embed(parameters.theta, X)
    each = zip(parameters.profiles, parameters.amplitudes.tolist(), embedded, strict=True)
    terms = term_table([profile.term(amplitude, Z.shape[1]) for profile, amplitude, Z in each])
    rows, ends = np.concatenate(embedded, axis=1), np.cumsum([len(batch) for _, batch in work])
    losses, in_rows = np.empty(len(work)), np.empty_like(rows)
    in_variances = np.empty((len(work), len(parameters.variances)))

    def evaluate(k: int) -> None:
        likelihood, batch = work[k]
        own = slice(ends[k] - len(batch), ends[k])
        losses[k], in_rows[own], in_variances[k] = likelihood.on_embedded(
            parameters, batch, terms, rows[own]
        )

    thread_each(evaluate, range(len(work)))
    in_terms = [in_rows[:, start:stop].copy() for start, stop in terms[["start", "stop"]].tolist()]
    return float(losses.sum()), np.concatenate([pullback(in_terms), in_variances.sum(axis=0)])


class _Pairs:
    """Each term's value and slope at every pair of a batch's rows, in a `Triangle`'s layout."""

    def __init__(self, size: int, terms: int, dtype: Precision) -> None:
        layout = Triangle(size, dtype)
        self._starts = layout.starts
        self._values, self._slopes = aligned(2, terms, layout.size, dtype=dtype)
        self._totals, self._weights = aligned(2, layout.size, dtype=dtype)

    def fill(self, terms: Array, rows: Array, matrix: Array) -> None:
        """Write 1 + Σ_t a_t k_t into the upper triangle of the matrix."""
        rows = np.asarray(rows, self._values.dtype)
        self._columns = by_column(rows)
        arrays = self._starts, self._values, self._slopes, self._totals, matrix
        _fill_pairs(terms, rows, self._columns, *arrays)

    def pull_back(self, terms: Array, G: Array) -> tuple[Array, Array]:
        """Return the gradient of Σ G ∘ K in the embedded rows, and each term's Σ G ∘ k_t.

        Both sums run over the upper triangle, for the rows of the last `fill`.
        """
        columns, sums = self._columns, np.empty(len(terms))
        gradient = aligned(*columns.shape, dtype=columns.dtype)
        arrays = self._starts, self._values, self._slopes, self._weights, G
        _pull_back_pairs(terms, columns, *arrays, gradient, sums)
        return gradient[:, : len(G)].T, sums


@compiled
def _fill_pairs(
    terms: Array,
    rows: Array,
    columns: Array,
    starts: Array,
    values: Array,
    slopes: Array,
    totals: Array,
    matrix: Array,
) -> None:
    # These are not literals, for which Numba would compile `fill_distances` again.
    first, is_triangle = starts[0], len(starts) > 0
    for at in range(len(totals)):
        totals[at] = 1
    for t in range(len(terms)):
        term, width = terms[t], len(totals) - starts[-1]
        metric = term.start, term.stop, term.norm, term.categories
        fill_distances(rows, columns, *metric, first, width, is_triangle, starts, values[t])
        apply_term(terms, t, values[t], totals, slopes[t])
    for i in range(len(matrix)):
        # Unsigned, since an index that may be negative stops a loop from vectorising.
        for j in range(np.uintp(i), np.uintp(len(matrix))):
            matrix[i, j] = totals[np.uintp(starts[i]) + j]


@compiled
def _pull_back_pairs(
    terms: Array,
    columns: Array,
    starts: Array,
    values: Array,
    slopes: Array,
    weights: Array,
    G: Array,
    gradient: Array,
    sums: Array,
) -> None:
    for i in range(len(G)):
        for j in range(np.uintp(i), np.uintp(len(G))):
            weights[np.uintp(starts[i]) + j] = G[i, j]
    for t in range(len(terms)):
        term, total = terms[t], zeros(values, VECTOR_BYTES)
        for at in range(0, len(weights), lane_count(total)):
            w, own = load(total, weights, at), t * len(weights) + at
            total = total + w * load(total, values, own)
            store(slopes, own, w * load(total, slopes, own) * (term.amplitude * term.norm))
        sums[t], part = lane_sum(total), slice(term.start, term.stop)
        add_distance_gradient(
            columns[part], term.norm, term.categories, starts, slopes[t], gradient[part]
        )
