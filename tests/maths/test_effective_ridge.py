from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import eigenfit as ef

import oracles

N = 60
SPECTRA = {
    "flat": np.ones(N),
    "polynomial": 50 / np.arange(1, N + 1) ** 2,
    "exponential": np.geomspace(1e3, 1e-9, N),
    "deficient": np.append(np.linspace(5, 1, N), np.zeros(15)),
}
ALPHAS = np.array([0, 1e-30, 1e-12, 1e-4, 1, 1e6, 1e100])[:, None]
COUNTS = np.array([1, 7, N - 1, N, N + 1, 1000, 1e7])


@pytest.mark.parametrize("name", SPECTRA)
def test_fixed_point_holds_everywhere(name):
    e = SPECTRA[name]
    ridge = ef.effective_ridge(e, ALPHAS, COUNTS)
    freedom = (e[:N] / (e[:N] + ridge[..., None])).sum(axis=-1)
    assert_allclose(ALPHAS + ridge * freedom / COUNTS, ridge, rtol=1e-12)
    assert ((ridge[0] > 0) == (COUNTS < N)).all()


def test_tiny_ridge_at_the_peak_is_right_in_exact_arithmetic():
    e, alpha = [Fraction(1, k) for k in range(1, 6)], Fraction(1, 10**24)
    ridge = Fraction(ef.effective_ridge(np.array(e, float), float(alpha), 5))
    assert float(ridge * (1 - sum(x / (x + ridge) for x in e) / 5) / alpha) == pytest.approx(
        1, rel=1e-10
    )


@pytest.mark.parametrize("name", SPECTRA)
def test_derivative_matches_finite_differences(name):
    e, alpha = SPECTRA[name], np.array([[1e-3], [0.5], [300]])
    rise = ef.effective_ridge(e, alpha * 1.0001, COUNTS) - ef.effective_ridge(
        e, alpha * 0.9999, COUNTS
    )
    assert_allclose(
        ef.effective_ridge_derivative(e, alpha, COUNTS), rise / (2e-4 * alpha), rtol=1e-5
    )


def test_ridgeless_closed_forms():
    assert ef.effective_ridge(SPECTRA["flat"], 0, 20) == pytest.approx(N / 20 - 1)
    assert ef.effective_ridge_derivative(SPECTRA["flat"], 0, 20) == pytest.approx(N / (N - 20))
    for e in SPECTRA.values():
        assert_allclose(
            ef.effective_ridge_derivative(e, 0, [N, N + 1, 3 * N]), [np.inf, N + 1, 1.5]
        )


def test_rounding_noise_is_not_counted_in_the_rank():
    X = oracles.sites(100, 4)
    assert ef.effective_ridge_derivative(np.linalg.eigvalsh(X @ X.T), 0, 8) == pytest.approx(2)


@given(
    st.lists(st.floats(1e-6, 1e3), min_size=1, max_size=30),
    st.floats(1e-3, 1e3),
    st.integers(1, 500),
)
def test_inverse_and_monotonicity(e, alpha, P):
    ridge = ef.effective_ridge(e, alpha, P)
    assert alpha <= ef.effective_ridge(e, alpha, P + 1) <= ridge * (1 + 1e-13)
    assert ef.explicit_ridge(e, ridge, P) == pytest.approx(alpha, rel=1e-6)
    assert ef.explicit_ridge(e, ef.effective_ridge(e, 0, P), P) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (ef.effective_ridge, ([1, 2], -1, 5), "alpha must be.*at least 0"),
        (ef.effective_ridge, ([1, -0.5], 1, 5), "materially negative"),
        (ef.effective_ridge, ([1, np.nan], 1, 5), "NaN"),
        (ef.effective_ridge_derivative, ([1, 2], 1, 0.5), "n_components must be.*at least 1"),
        (ef.explicit_ridge, (np.ones(10), 0.25, 5), "theirs is 1. .*at least 8 features"),
    ],
)
def test_errors_say_what_would_work(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
