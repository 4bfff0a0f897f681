"""The vectorised distances and their gradient, against plain sums."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from eigenfit._backend.distances import (
    Triangle,
    add_distance_gradient,
    by_column,
    distances,
    fill_distances,
)

SIZES, WIDTHS = st.integers(1, 50), st.sampled_from([0, 1, 3, 40])
NORMS, CATEGORIES = st.sampled_from([1, 2]), st.integers(0, 2)


def rows(n, d, categories, seed):
    rng = np.random.default_rng(seed)
    gaps = np.tile(0.5 + np.arange(categories), (n, 1))
    return np.hstack([rng.normal(size=(n, d)), rng.integers(3, size=(n, categories)), gaps])


def plain(A, B, d, norm):
    codes = slice(d, (A.shape[1] + d) // 2)
    steps = (A[:, None, codes] != B[:, codes]) * A[:, None, codes.stop :]
    return (np.abs(A[:, None, :d] - B[:, :d]) ** norm).sum(axis=2) + (steps**norm).sum(axis=2)


@given(SIZES, SIZES, WIDTHS, NORMS, CATEGORIES)
def test_distances_between_any_numbers_of_rows(m, n, d, norm, categories):
    A, B = rows(m, d, categories, 0), rows(n, d, categories, 1)
    B[0] = A[0]
    distances(A, np.ascontiguousarray(B.T), out := np.full((m, n), np.nan), norm, categories)
    assert_allclose(out, plain(A, B, d, norm), rtol=1e-12)


@given(SIZES, WIDTHS, NORMS, CATEGORIES, st.sampled_from(["float32", "float64"]))
def test_a_triangle_of_distances_and_its_gradient(n, d, norm, categories, dtype):
    Z = rows(n, d, categories, 0).astype(dtype)
    pairs, (i, j), rounding = Triangle(n, dtype), np.triu_indices(n), np.finfo(dtype).eps
    places, columns, out = pairs.starts[i] + j, by_column(Z), np.full(pairs.size, np.nan, dtype)
    width = pairs.size - pairs.starts[-1]
    fill_distances(Z, columns, 0, Z.shape[1], norm, categories, 0, width, True, pairs.starts, out)
    assert np.isfinite(out).all()
    assert_allclose(out[places], plain(Z, Z, d, norm)[i, j], rtol=50 * rounding)

    weights = np.zeros(pairs.size, dtype)
    step = 1e-8 * np.random.default_rng(1).normal(size=Z.shape)
    weights[places], step[:, d : d + categories] = np.cos(places), 0
    after, before = (plain(moved, moved, d, norm)[i, j] for moved in (Z + step, Z - step))
    gradient = np.zeros_like(columns)
    add_distance_gradient(columns, norm, categories, pairs.starts, weights, gradient)
    change = norm * np.vdot(gradient.T[:n], step)
    assert_allclose(change, weights[places] @ (after - before) / 2, atol=1e-10)
