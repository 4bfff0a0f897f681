"""The theory of random features on whole spectra and whole grids of settings."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import eigenfit as ef

import oracles

COUNTS, ALPHAS = np.array([5, 20, 80])[:, None], np.array([0, 0.1])


@given(
    st.lists(st.tuples(st.floats(1e-6, 1e3), st.integers(0, 9)), min_size=1, max_size=6),
    st.sampled_from([0, 1e-9, 0.3, 50]),
    st.integers(1, 40),
)
def test_multiplicities_equal_repeats(pairs, alpha, P):
    e, counts = map(np.array, zip((1.0, 1), *pairs, strict=True))
    listed = np.repeat(e, counts)
    for function in (ef.effective_ridge, ef.effective_ridge_derivative):
        assert_allclose(function(e, alpha, P, counts), function(listed, alpha, P), rtol=1e-8)
    ridge = ef.effective_ridge(listed, alpha, P)
    back = ef.explicit_ridge(e, ridge, P, multiplicities=counts)
    assert back == pytest.approx(alpha, abs=1e-9 * ridge)


def test_multiplicities_may_be_too_large_for_machine_integers():
    mu, counts = ef.ntk_eigenvalues(200, 14), [ef.harmonic_dimension(200, k) for k in range(15)]
    assert counts[-1] > 2**64
    ridge = ef.effective_ridge(mu, 0, 1000, multiplicities=counts)
    assert np.array(counts, float) @ (mu / (mu + ridge)) == pytest.approx(1000)


@pytest.mark.parametrize("counts", [[1], [1, -1], [1, np.nan], [[1, 2]]])
def test_bad_multiplicities_are_named(counts):
    with pytest.raises(ValueError, match="multiplicities must"):
        ef.effective_ridge([2, 1], 0.1, 3, multiplicities=counts)


@pytest.fixture(scope="module")
def theory():
    return ef.RandomFeatureTheory("laplace").fit(*oracles.table(20))


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("mean", 1),
        ("variance", 1),
        ("variance_lower_bound", 1),
        ("squared_bias", 2),
        ("risk", 2),
        ("squared_norm", 0),
        ("hat_matrix", 0),
        ("sample", 1),
    ],
)
def test_methods_broadcast_over_their_settings(theory, method, arguments):
    """The grid includes the variance peak, and three of the rows are training rows."""
    X, y = (
        np.r_[a[:3], b] for a, b in zip(oracles.table(20), oracles.table(4, seed=1), strict=True)
    )
    extra = {"n_draws": 2, "random_state": 0} if method == "sample" else {}

    def at(P, alpha):
        return getattr(theory, method)(*(X, y)[:arguments], n_components=P, alpha=alpha, **extra)

    one_by_one = np.array([[at(P, alpha) for alpha in ALPHAS] for P in COUNTS[:, 0]])
    assert not np.isnan(one_by_one).any()
    assert_allclose(at(COUNTS, ALPHAS), one_by_one, atol=1e-10, strict=True)


@pytest.mark.parametrize(
    ("P", "alpha", "message"),
    [([5, 6], [1, 2, 3], "do not broadcast"), ([5, 0], 1, "n_components"), (5, [1, -1], "alpha")],
)
def test_bad_settings_are_named(theory, P, alpha, message):
    with pytest.raises(ValueError, match=message):
        theory.squared_norm(n_components=P, alpha=alpha)
