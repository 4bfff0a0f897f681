"""float32 is used only where it costs next to nothing, and never makes rows affect each other."""

import pickle
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from eigenfit._backend.basis import evaluate
from eigenfit._backend.substitution import PackedFactor
from eigenfit._kernels.kernel import KernelColumns
from eigenfit._kernels.profiles import PROFILES
from eigenfit._kernels.sum import Sum, Term
from eigenfit._kernels.transforms import Scale
from eigenfit._kernels.trend import Trended
from eigenfit._solvers.local import CellJob, fit_cell
from eigenfit._solvers.posterior import FLOAT32_ROWS, Posterior
from eigenfit._solvers.precision import in_fastest_precision
from eigenfit._solvers.solution import Expansion

ROWS = FLOAT32_ROWS + 5
SMOOTH = Term(0.9, PROFILES["matern52"], (Scale(3.0),))
ROUGH = Sum((SMOOTH, Term(0.1, PROFILES["laplace_l1"], (Scale(2.0),))))
TRENDED = Trended(ROUGH, (Scale(4.0),))


def formula(A, B):
    s = 5**0.5 * cdist(A, B) / 3
    rough = np.exp(-cdist(A, B, "cityblock") / 2)
    return 0.9 * (1 + s + s**2 / 3) * np.exp(-s) + 0.1 * rough + A @ B.T / 16


def table(n, noise, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, np.sin(X[:, :1]) + X[:, 1:2] * X[:, 2:] / 2 + noise * rng.normal(size=(n, 1))


@cache
def noisy_problem():
    """A posterior that is large enough for float32, its targets, and the inverse of its matrix."""
    X, y = table(ROWS, 0.05, 0)
    inverse = scipy.linalg.inv(formula(X, X) + 0.0025 * np.eye(ROWS), assume_a="gen")
    return Posterior(TRENDED, X, np.full(ROWS, 0.0025)), y, inverse


def chosen(posterior, y):
    fit = posterior.condition(y, None, has_constant=False)
    errors = np.mean(fit.left_out.residuals**2, axis=0)
    function = Expansion(posterior.columns, fit.coefficients, fit.constant)
    return fit, in_fastest_precision(
        function, SimpleNamespace(sample=posterior, mean_square=errors)
    )


def rms(values):
    return np.sqrt(np.mean(values**2))


@given(st.integers(1, 150), st.integers(1, 70), st.sampled_from([1, 3, 12]), st.booleans())
def test_a_sum_matches_its_formula_in_either_precision(n, m, targets, is_rounded):
    centres, X = table(n, 0, 0)[0], table(m, 0, 1)[0]
    basis = KernelColumns(TRENDED, centres, "float32" if is_rounded else "float64")
    K, tolerance = formula(centres, X), 1e-6 if is_rounded else 1e-13
    coefficients, some = np.cos(np.arange(n * targets)).reshape(n, -1), np.arange(n)[::-2]
    assert_allclose(evaluate(basis, X), K, atol=tolerance, rtol=0)
    assert_allclose(basis.apply(coefficients, X), K.T @ coefficients, atol=10 * tolerance)
    part = basis.prepared.apply_chosen(some, coefficients[some], basis.prepared.mapped(X))
    assert_allclose(part, K[some].T @ coefficients[some], atol=10 * tolerance)


@pytest.mark.parametrize("n", [1, 70, 300])
def test_the_gram_matrix_of_a_sum_and_its_upper_triangle(n):
    X = table(n, 0, 0)[0]
    assert_allclose(TRENDED.gram(X), formula(X, X), atol=1e-13)
    TRENDED.against(X, "float32").fill_upper(upper := np.zeros((n, n), np.float32))
    assert_allclose(upper, np.triu(formula(X, X)), atol=1e-6)


@pytest.mark.parametrize(("n", "count"), [(1, 1), (7, 16), (96, 17), (241, 3), (500, 40)])
def test_the_packed_solve_matches_lapack(n, count):
    X, new = table(n, 0, 0)[0], table(count, 0, 1)[0]
    lower, columns = scipy.linalg.cholesky(formula(X, X) + np.eye(n), lower=True), formula(X, new)
    expected = (scipy.linalg.solve_triangular(lower, columns, lower=True) ** 2).sum(axis=0)
    packed = PackedFactor(np.asfortranarray(lower, np.float32))
    assert_allclose(packed.whitened_squares(columns, 1.0 + np.arange(count)), expected, rtol=1e-5)


def test_a_noisy_fit_in_float32_loses_under_a_thousandth_of_its_error():
    (posterior, y, inverse), (new, truth) = noisy_problem(), table(400, 0.05, 1)
    (fit, function), exact = chosen(posterior, y), formula(new, posterior.X) @ (inverse @ y)
    assert function.basis.precision == "float32"
    assert 0 < rms(function(new) - exact) < 1e-3 * rms(exact - truth)
    assert_allclose(fit.left_out.variances, 1 / inverse.diagonal(), rtol=1e-3)
    assert (pickle.loads(pickle.dumps(function))(new) == function(new)).all()
    alone = np.vstack([function(row[None]) for row in new[:40]])
    assert_allclose(alone, function(new)[:40], rtol=0, atol=1e-12)


def test_a_cell_in_float32_moves_its_predictions_by_under_a_hundredth_of_their_error():
    (posterior, y, _), rows = noisy_problem(), np.arange(500)
    sites, members, y = posterior[rows], rows[:400], y[rows]
    assert sites[members].fastest_factor().dtype == np.float32
    fit = fit_cell(CellJob(sites, y, rows, rows, members, scored=rows[300:]))
    inverse = np.linalg.inv(formula(sites.X[:400], sites.X[:400]) + 0.0025 * np.eye(400))
    left_out = y[:400] - inverse @ y[:400] / inverse.diagonal()[:, None]
    exact = np.vstack([left_out[300:], formula(sites.X[400:], sites.X[:400]) @ inverse @ y[:400]])
    assert rms(fit.predictions - exact) < 0.01 * rms(exact - y[300:])


def test_error_bars_in_float32_are_accurate_and_each_rows_own():
    posterior, _, inverse = noisy_problem()
    new = np.vstack([table(70, 0, 1)[0], posterior.X[:5], np.full(3, 1e60)])
    columns = formula(posterior.X, new)
    exact = formula(new, new).diagonal() - (columns * (inverse @ columns)).sum(axis=0)
    variance = posterior.variance(new)
    assert "factor" not in vars(posterior)  # which is the one in float64
    assert_allclose(np.sqrt(variance + 0.0025)[:-1], np.sqrt(exact + 0.0025)[:-1], rtol=1e-3)
    assert_allclose(variance[-1], exact[-1], rtol=0.01)
    alone = [posterior.variance(row[None])[0] for row in new]
    assert_allclose(alone, variance, rtol=1e-10)


@pytest.mark.parametrize("noise", [1e-10, 2e-5])  # too little to try float32, and to keep it
def test_a_simulator_with_hardly_any_noise_stays_in_float64(noise):
    X = np.random.default_rng(0).uniform(size=(ROWS, 2))
    kernel = Sum((SMOOTH, replace(SMOOTH, amplitude=0.1, transforms=(Scale(2.0),))))
    posterior, y = Posterior(kernel, X, np.full(ROWS, noise)), np.sin(3 * X[:, :1]) * X[:, 1:]
    fit, function = chosen(posterior, y)
    assert function.basis.precision == "float64"
    assert_allclose(fit.coefficients, posterior.solve(y), atol=1e-6 * rms(fit.coefficients))
    assert_allclose(
        posterior.variance(X[:9]), 1 - (posterior.whitened(X[:9]) ** 2).sum(axis=0), atol=1e-14
    )


def test_large_coordinates_stay_in_float64():
    X = table(50, 0, 0)[0] + 1e5
    assert (evaluate(KernelColumns(ROUGH, X, "float32"), X) == ROUGH(X, X)).all()


def test_a_row_beyond_the_range_of_float32_is_far_from_every_centre():
    basis = KernelColumns(ROUGH, table(50, 0, 0)[0], "float32")
    assert (basis.apply(np.ones((50, 1)), np.array([[1e30, 0, 0], [0, -1e200, 0]])) == 0).all()
