"""The compiled loops for kernels that fall off with distance, in float32 or float64.

The Gaussian, Laplace and Matérn kernels all have the form

    k = (1 + linear · s + quadratic · s²) exp(−s)

where s is a multiple of the distance of `_backend/distances.py`, or the square root of one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eigenfit._backend.distances import VECTOR_BYTES, fill_distances, lanes_of
from eigenfit._backend.elementary import exp_of_minus
from eigenfit._backend.jit import compiled
from eigenfit._backend.simd import (
    aligned,
    by_precision,
    full,
    lane_count,
    load,
    square_root,
    store,
    where_at_most,
    where_unequal,
    zeros,
)
from eigenfit._types import Array

_TILE_VECTORS = 2


class Radial(NamedTuple):
    """The constants of the formula above."""

    rate: float  # the distance is multiplied by this
    takes_root: bool
    linear: float = 0.0
    quadratic: float = 0.0

    def __call__(self, values: Array) -> None:
        """Replace the distances in a flat array by the kernel's values."""
        lanes, none = lanes_of(values.dtype), values[:0]
        whole, tail = np.split(values, [len(values) - len(values) % lanes])
        padded, terms = np.resize(tail, lanes), term_table([(1.0, 0, 2, 0, self)])
        for part in (whole, padded):
            apply_term(terms, 0, part, none, none)
        tail[:] = padded[: len(tail)]


# One term of a sum of kernels, which acts on the coordinates from `start` up to `stop`.
_TERM = np.dtype(
    [("amplitude", float)]
    + [(name, np.intp) for name in ("start", "stop", "norm", "categories")]
    + [(name, float) for name in Radial._fields]
)


def term_table(terms: Sequence[tuple[float, int, int, int, Radial]]) -> Array:
    """Return the terms of a sum as a record array, which compiled loops can read.

    A term is given by its amplitude, its number of coordinates, its norm, its number of categories
    and its formula. The terms' coordinates follow one another in a row.
    """
    records, start = [], 0
    for amplitude, width, norm, categories, formula in terms:
        records.append((amplitude, start, start + width, norm, categories, *formula))
        start += width
    return np.array(records, _TERM)


@compiled
def apply_term(terms: Array, t: int, values: Array, totals: Array, slopes: Array) -> None:
    """Replace the distances in `values`, a whole number of vectors, by the formula of term t.

    Unless `totals` is empty, the values times the term's amplitude are added to it. Unless `slopes`
    is empty, it receives the values' derivatives in the distance.
    """
    term, none = terms[t], zeros(values, VECTOR_BYTES)
    rate, linear, quadratic = term.rate, term.linear, term.quadratic
    amplitude, takes_root = term.amplitude, term.takes_root != 0
    # Tiny values are set to zero, since their products would be subnormal numbers, which are slow.
    farthest = full(none, by_precision(none, 25, 300))
    for j in range(0, len(values), lane_count(none)):
        s = load(none, values, j) * rate
        if takes_root:
            s = square_root(s)
        value = decay = exp_of_minus(s)
        if linear:
            value = ((s * quadratic + linear) * s + 1.0) * decay
        value = where_at_most(s, farthest, value)
        store(values, j, value)
        if len(totals):
            store(totals, j, load(none, totals, j) + value * amplitude)
        if len(slopes):
            slope = (2 * quadratic - linear) - s * quadratic
            if not takes_root:
                slope = (slope * s + (linear - 1)) * rate
            elif linear == 1:
                slope = slope * (rate / 2)
            else:  # There is a corner at zero, but equal rows stay equal whatever is learned.
                slope = where_unequal(s, none, slope + (linear - 1) / s) * (rate / 2)
            store(slopes, j, where_at_most(s, farthest, slope * decay))


def fill_sum(terms: Array, rows: Array, columns: Array, out: Array, first: int = 0) -> None:
    """Set out[i, j] to the sum of the terms between rows[i] and the jth other row, for j ≥ first.

    `columns` holds the other rows, as `by_column` arranges them. `first` must start a vector.
    `out` is contiguous, and has the rows' precision.
    """
    width = _TILE_VECTORS * lanes_of(rows.dtype)
    values, totals = aligned(2, len(rows) * width, dtype=rows.dtype)
    _fill_sum(terms, rows, columns, first, np.arange(len(rows)) * width, values, totals, out)


@compiled
def _fill_sum(
    terms: Array,
    rows: Array,
    columns: Array,
    first: int,
    starts: Array,
    values: Array,
    totals: Array,
    out: Array,
) -> None:
    """The terms are added up in one narrow tile after another, which stays in the cache."""
    none = zeros(rows, VECTOR_BYTES)
    lanes = lane_count(none)
    n, width, no_slopes = out.shape[1], _TILE_VECTORS * lanes, values[:0]
    is_triangle = n < 0  # not the literal False, for which Numba would compile the callee again
    for j in range(first, n, width):
        count = width if j + width < n else n - j
        whole = count - count % lanes
        padded = whole if whole == count else whole + lanes
        for t in range(len(terms)):
            term = terms[t]
            metric = term.start, term.stop, term.norm, term.categories
            fill_distances(rows, columns, *metric, j, padded, is_triangle, starts, values)
            apply_term(terms, t, values, totals, no_slopes)
        for i in range(len(rows)):
            for k in range(0, whole, lanes):
                store(out, i * n + j + k, load(none, totals, starts[i] + k))
            for k in range(whole, count):
                out[i, j + k] = totals[starts[i] + k]
            for k in range(0, width, lanes):
                store(totals, starts[i] + k, none)
