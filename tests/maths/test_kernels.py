import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

import eigenfit as ef
from eigenfit._backend.basis import evaluate
from eigenfit._backend.elementary import angle_and_sine, cosine_of_turns
from eigenfit._backend.resources import Resources
from eigenfit._gdp.bitmasks import activate, masked_sums
from eigenfit._gdp.eigenvectors import kernel_product, top_spectrum
from eigenfit._kernels.profiles import PROFILES

import oracles


@pytest.mark.parametrize("d", [2, 5, 40])
@pytest.mark.parametrize("name", oracles.KERNELS)
def test_kernels_match_their_formulas(name, d):
    X = oracles.sites(70, d)
    Y = np.vstack([oracles.sites(600, d, seed=1), X[:3], oracles.unit(X[:3] + 1e-9)])
    expected = oracles.kernel(name, X, Y, 0.7)
    assert_allclose(ef.kernel_matrix(X, Y, kernel=name, length_scale=0.7), expected, atol=1e-12)


@given(arrays(float, (6, 3), elements=st.floats(-1e6, 1e6)), st.sampled_from(oracles.KERNELS[:4]))
def test_gram_matrices_are_positive_with_a_unit_diagonal(X, name):
    K = ef.kernel_matrix(X, kernel=name)
    assert (np.diag(K) == 1).all()
    assert (K == K.T).all()
    assert np.linalg.eigvalsh(K).min() > -1e-12


@pytest.mark.parametrize("d", [3, 60])
def test_ntk_of_equal_opposite_and_zero_rows(d):
    X = oracles.sites(20, d)
    assert (np.diag(ef.kernel_matrix(X, X.copy(), kernel="ntk")) == 1).all()
    assert_allclose(np.diag(ef.kernel_matrix(X, -X, kernel="ntk")), 0, atol=1e-15)
    with pytest.warns(ef.EigenfitWarning, match="normalised"):
        assert_allclose(np.diag(ef.kernel_matrix(3 * X, kernel="ntk")), 1)
    X[7] = 0
    with pytest.raises(ValueError, match="Row 7 of X is all zeros"):
        ef.kernel_matrix(X, kernel="ntk")


@given(st.floats(0, 250), st.floats(0, np.pi / 2))
def test_polynomials_match_the_c_library(x, angle):
    PROFILES["laplace_l1"].formula(decay := np.array([x]))
    assert decay[0] == pytest.approx(np.exp(-x), rel=1e-13, abs=0)
    assert cosine_of_turns(x) == pytest.approx(np.cos(2 * np.pi * (x % 1)), abs=2e-15)
    assert angle_and_sine(4 * np.sin(angle / 2) ** 2) == pytest.approx(
        (angle, np.sin(angle)), abs=2e-15
    )


@pytest.mark.parametrize("name", oracles.KERNELS)
def test_feature_inner_products_converge_to_the_kernel(name):
    X = np.vstack([oracles.sites(5, 3), [1, 0, 0], [0.5, 0.75**0.5, 0]])  # the last two are 1 apart
    features = evaluate(PROFILES[name].features(3, 400_000, np.random.default_rng(0)), X)
    assert_allclose(features.T @ features, oracles.kernel(name, X, X), atol=0.012)


@pytest.mark.parametrize(
    ("n", "m", "d"), [(1, 2, 3), (77, 45, 3), (1100, 1030, 10), (300, 270, 40), (530, 515, 140)]
)
def test_bit_patterns_match_dense_products(n, m, d):
    rng = np.random.default_rng(0)
    X, weights, values = (rng.standard_normal(shape) for shape in [(n, d), (m, d), (n, 11)])
    signs = rng.choice([-1.0, 1.0], m)
    outputs, pattern = activate(X, weights, signs)
    assert_allclose(outputs, np.maximum(X @ weights.T, 0) @ signs, atol=1e-10)
    assert_allclose(masked_sums(pattern, values), (weights @ X.T >= 0) @ values, atol=1e-10)


def test_tiled_product_matches_the_dense_one():
    X, V = oracles.sites(900, 4), oracles.sites(900, 7, seed=1)
    product = kernel_product(PROFILES["ntk"], X, V, Resources.of(None))
    assert_allclose(product, oracles.kernel("ntk", X, X) @ V, atol=1e-10)


@pytest.mark.parametrize("rank", [9, 12])  # at a wide gap, and inside a cluster
def test_block_iteration_matches_a_full_decomposition(rank):
    X = oracles.sites(800, 3)
    found = top_spectrum(PROFILES["ntk"], X, np.ones(len(X)), rank, Resources.of(None), 1e-9, "")
    values, vectors = oracles.top_eigenpairs(oracles.kernel("ntk", X, X), rank)
    assert_allclose(found.eigenvalues, values, rtol=1e-10)
    assert_allclose(found.eigenvectors @ found.eigenvectors.T, vectors @ vectors.T, atol=1e-9)
