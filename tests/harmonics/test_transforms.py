"""Each fast transform against the harmonics written out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import eigenfit as ef
from eigenfit._harmonics import synthesis
from eigenfit._harmonics.conjugate_gradients import Gram
from eigenfit._harmonics.normal_equations import Equations, GramOperator, gram_matrix
from eigenfit._harmonics.synthesis import Field, LegendreTransform, exact_wave_sums, wave_sums

import oracles

AWKWARD = ef.from_lat_lon([90, -90, 0, 0, 45], [0, 0, 180, -180, 0])


def harmonics(degree, X):
    return ef.SphericalHarmonics(degree).transform(X)


@pytest.mark.parametrize("degree", [0, 1, 6, 37, 360])
def test_synthesis_gives_the_harmonics_on_every_kind_of_ring(degree):
    transform = LegendreTransform.of(degree, min(degree + 1, 128))
    coefficients = np.random.default_rng(degree).standard_normal((degree + 1) ** 2)
    count = len(transform.colatitudes)
    rings = [0, count // 8, count // 2, count - 2]
    sites = ef.from_lat_lon(90 - np.degrees(transform.colatitudes[rings]), np.degrees(1))
    values = np.exp(1j * np.arange(degree + 1)) @ transform.synthesise(coefficients)[:, rings]
    assert_allclose(values.real, harmonics(degree, sites) @ coefficients, atol=1e-10 * (degree + 1))


@given(st.integers(0, 70), st.integers(1, 150), st.integers(1, 4))
def test_the_adjoint_is_the_transpose_on_any_number_of_threads(degree, rings, threads):
    transform, rng = LegendreTransform.of(degree, rings), np.random.default_rng(0)
    coefficients = rng.standard_normal((degree + 1) ** 2)
    series = transform.synthesise(coefficients)
    other = rng.standard_normal((*series.shape, 2)) @ [1, 1j]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(synthesis.LegendreTransform, "workers", threads)
        assert np.array_equal(transform.synthesise(coefficients), series)
        assert transform.adjoint(other) @ coefficients == pytest.approx(np.vdot(other, series).real)


@pytest.mark.parametrize("degree", [0, 1, 2, 9, 150])
def test_a_field_is_evaluated_anywhere(degree):
    X = np.vstack([oracles.sites(20, 3), AWKWARD])
    coefficients = np.random.default_rng(0).standard_normal((degree + 1) ** 2) / (degree + 1)
    field = Field(coefficients)
    assert_allclose(field(X)[:, 0], harmonics(degree, X) @ coefficients, atol=1e-10)
    assert field(X[:0]).shape == (0, 1)


@pytest.mark.parametrize(
    ("degree", "sums", "tolerance"),
    [
        (0, wave_sums, 1e-12),
        (7, wave_sums, 1e-12),
        (7, exact_wave_sums, 1e-13),
        (110, wave_sums, 1e-7),
    ],
)
def test_the_sums_give_the_normal_equations(degree, sums, tolerance):
    X, rng = np.vstack([oracles.sites(200, 3), AWKWARD]), np.random.default_rng(0)
    y, weights, Y = rng.standard_normal(205), rng.random(205) / 205, harmonics(degree, X)
    equations = Equations.of(X[:50], y[:50], weights[:50], degree, sums)
    equations += Equations.of(X[50:], y[50:], weights[50:], degree, sums)
    vector = rng.standard_normal(Y.shape[1]) / (degree + 1)
    product = GramOperator.of(equations.weight_sums)(vector)
    assert_allclose(product, Y.T @ (weights * (Y @ vector)), atol=tolerance)
    assert_allclose(equations.target_sums, Y.T @ (weights * y), atol=tolerance)
    low = Y[:, : (min(degree, 5) + 1) ** 2]
    matrix = gram_matrix(equations.up_to(min(degree, 5)).weight_sums)
    assert_allclose(matrix, low.T * weights @ low, atol=tolerance)


def test_draws_have_the_inverse_matrix_as_their_covariance():
    X = np.abs(oracles.sites(60, 3))
    sums = Equations.of(X, np.zeros(60), np.ones(60), 4).weight_sums
    system, Y = Gram.of(sums, 1).damped(np.arange(5) / 10), harmonics(4, X)
    root = np.linalg.cholesky(Y.T @ Y + np.diag(system.penalties))
    rng = np.random.default_rng(0)
    whitened = np.array([system.sample(rng) for _ in range(300)]) @ root
    # With 25 dimensions and 300 draws, Marchenko and Pastur's law puts these from 0.51 to 1.66.
    eigenvalues = np.linalg.eigvalsh(whitened.T @ whitened / 300)
    assert 0.45 < eigenvalues[0] < eigenvalues[-1] < 1.75
    assert eigenvalues.mean() == pytest.approx(1, abs=0.05)
