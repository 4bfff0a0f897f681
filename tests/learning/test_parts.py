"""Warps, sums of kernels and the Cholesky solver, each against its plain twin."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from eigenfit._backend.resources import Resources
from eigenfit._data.training_set import prepare
from eigenfit._estimators.inputs import training_inputs
from eigenfit._kernels.profiles import PROFILES
from eigenfit._kernels.sum import Sum, Term
from eigenfit._kernels.transforms import Matrix, Scale, Warp
from eigenfit._kernels.trend import CONSTANT, Trend, Trended
from eigenfit._selection.warped import Ramps
from eigenfit._solvers import posterior
from eigenfit._solvers.exact import ExactSolver
from eigenfit._solvers.tuning import FilterChoice

import oracles

CELLS = st.one_of(st.integers(-3, 3), st.integers(-(10**4), 10**4), st.just(10**11))
MIXING = np.array([[1, 0.5], [0, 1], [-0.3, 0.2]])
SUM = Sum(
    (
        Term(0.9, PROFILES["matern52"], (Matrix(MIXING),)),
        Term(0.1, PROFILES["laplace_l1"], (Scale(2.0),)),
    )
)


def naive_sum(A, B):
    smooth = oracles.kernel("matern52", A @ MIXING, B @ MIXING)
    return 0.9 * smooth + 0.1 * oracles.kernel("laplace_l1", A, B, 2.0)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=2, max_size=150))
def test_a_warp_interpolates_rises_and_levels_off(rows):
    X = np.array(rows) / 1000
    ramps = Ramps.of(X, np.ones(len(X)))
    assert np.isfinite([ramps.widths, ramps.bends]).all()
    warp = Warp(ramps.knots, ramps.values(ramps.widths * np.exp(ramps.bends)), ramps.starts)
    probes = np.sort(np.vstack([X, X / 3, [[-1e30] * 2, [1e30] * 2]]), axis=0)
    for c, warped in enumerate(warp(probes).T):
        own = slice(*ramps.starts[c : c + 2])
        assert_allclose(
            warped, np.interp(probes[:, c], warp.knots[own], warp.values[own]), atol=1e-9
        )
        assert (np.diff(warped) >= -1e-12).all()


def test_a_wild_cell_does_not_squash_the_ramps():
    X = oracles.table(500)[0]
    wild = np.vstack([X, [1e8, 0, 0]])
    plain, other = (Ramps.of(rows, np.ones(len(rows))) for rows in (X, wild))
    assert_allclose(other.widths.sum(), plain.widths.sum(), rtol=0.1)


def test_a_sum_and_its_random_features():
    A, B = oracles.table(20)[0], oracles.table(30, seed=1)[0]
    assert_allclose(SUM(A, B), naive_sum(A, B), atol=1e-13)
    features, values = SUM.features(3, 60_000, np.random.default_rng(0)), np.empty((60_000, 20))
    features.fill(A, values)
    assert_allclose(values.T @ values, naive_sum(A, A), atol=0.06)


def test_slopes_and_their_random_features():
    kernel, A = Trended(SUM, (Matrix(MIXING),)), oracles.table(20)[0]
    expected = naive_sum(A, A) + A @ MIXING @ MIXING.T @ A.T
    assert_allclose(kernel(A, A), expected, atol=1e-13)
    assert_allclose(kernel.diagonal(A), expected.diagonal())
    rng, total = np.random.default_rng(0), 0
    for _ in range(2000):
        kernel.features(3, 30, rng).fill(A, values := np.empty((30, 20)))
        total += values.T @ values / 2000
    assert oracles.rms(total - expected) < 0.05 * oracles.rms(expected)


@pytest.mark.parametrize("kernel", [SUM, Trended(SUM, (Matrix(MIXING),)), PROFILES["rbf"]])
def test_a_triangle_and_a_single_row_are_those_of_the_whole_matrix(kernel):
    X = oracles.table(263)[0]
    whole = kernel(X, X)
    kernel.fill_upper(X, upper := np.zeros_like(whole))
    assert_allclose(upper, np.triu(whole), atol=1e-13)
    assert_allclose(kernel(X, X[5:6]), whole[:, 5:6], atol=1e-13)


def training_set(n, groups=None):
    (X, y), weights = oracles.table(n), 1 + np.arange(n) % 3
    inputs = training_inputs(None, X, y, weights, groups)
    return prepare(inputs.rows, Resources.of(None), geometry="table", seed=0, groups=inputs.groups)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("groups", [None, np.arange(110) // 7])
def test_cholesky_against_refits(groups, intercept):
    data, new = training_set(110, groups), oracles.table(9, seed=1)[0]
    solution, rows = (
        ExactSolver(data, FilterChoice("ridge"), Trend(intercept), 0.03).solve(SUM),
        data.sample,
    )
    K, y = naive_sum(rows.X, rows.X), rows.y[:, 0]
    expected = oracles.kernel_ridge(K, y, naive_sum(new, rows.X), 0.03, rows.weights, intercept)
    assert_allclose(solution.function(new)[:, 0], expected, atol=1e-10)
    left_out = np.arange(110) if groups is None else rows.groups
    refitted = oracles.refitted_rmse(K, y, 0.03, rows.weights, left_out, intercept)
    assert_allclose(solution.validation.score, refitted**2, rtol=1e-9)
    if groups is None:
        hat = [oracles.kernel_ridge(K, e, K, 0.03, rows.weights, intercept) for e in np.eye(110)]
        assert_allclose(solution.validation.leverage, np.diag(hat), atol=1e-9)


def test_the_inverse_in_float32_keeps_three_digits(monkeypatch):
    solver = ExactSolver(training_set(500), FilterChoice("ridge"), CONSTANT, 4e-5)
    kernel = replace(SUM, terms=(Term(1.0, PROFILES["matern52"], (Scale(10.0),)),))
    double = solver.solve(kernel).validation.residuals
    monkeypatch.setattr(posterior, "FLOAT32_ROWS", 0)
    single = solver.solve(kernel).validation.residuals
    assert (single != double).any()
    assert_allclose(single, double, rtol=1e-3)
