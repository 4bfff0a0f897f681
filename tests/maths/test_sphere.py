import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, special

import eigenfit as ef
from eigenfit._backend.resources import Resources
from eigenfit._backend.rows import ArrayRows
from eigenfit._harmonics.normal_equations import moments_by_rings

import oracles
from shared_data import shared_path


def test_dimensions():
    assert [ef.harmonic_dimension(2, k) for k in range(4)] == [1, 2, 2, 2]
    assert [ef.harmonic_dimension(3, k) for k in range(4)] == [1, 3, 5, 7]
    assert [ef.harmonic_dimension(4, k) for k in range(4)] == [1, 4, 9, 16]
    assert ef.projection_rank(50, 2) == 1325


@pytest.mark.parametrize("d", [2, 3, 7, 50])
def test_legendre_matches_scipy(d):
    t = np.linspace(-1, 1, 21)
    for k in (0, 1, 2, 9):
        order = (d - 3) / 2
        expected = special.eval_jacobi(k, order, order, t) / special.eval_jacobi(k, order, order, 1)
        assert_allclose(ef.legendre(d, k, t), expected, atol=1e-12)


@pytest.mark.parametrize("augmented", [True, False])
@pytest.mark.parametrize("d", [2, 3, 10, 50])
def test_ntk_eigenvalues_match_quadrature(d, augmented):
    def mean(function):
        return integrate.quad(lambda a: function(a) * np.sin(a) ** (d - 2), 0, np.pi, epsabs=1e-13)[
            0
        ]

    def eigenvalue(k):
        ntk = lambda a: (augmented + np.cos(a)) * (np.pi - a) / (2 * np.pi)  # noqa: E731
        return mean(lambda a: ntk(a) * ef.legendre(d, k, np.cos(a))) / mean(lambda a: 1)

    expected = [eigenvalue(k) for k in range(7)]
    assert_allclose(ef.ntk_eigenvalues(d, 6, augmented=augmented), expected, rtol=1e-8, atol=1e-14)


@pytest.mark.parametrize(
    ("d", "degree"),
    [(2, 40), (3, 86), (3, 151), (3, 360), (4, 12), (10, 4), *[(d, 2) for d in range(2, 51)]],
)
def test_addition_theorem(d, degree):
    X = np.vstack([oracles.sites(4, d), np.eye(d)[[0, -1]], -np.eye(d)[[-1]]])
    Y = ef.SphericalHarmonics(degree).fit_transform(X)
    assert Y.shape == (7, ef.projection_rank(d, degree))
    for k in (1, degree - 1, degree):
        block = Y[:, ef.projection_rank(d, k - 1) : ef.projection_rank(d, k)]
        expected = ef.legendre(d, k, X @ X.T)
        assert_allclose(block @ block.T / ef.harmonic_dimension(d, k), expected, atol=1e-9)


def test_harmonics_are_orthonormal_under_exact_quadrature():
    heights, weights = np.polynomial.legendre.leggauss(9)
    X = ef.from_lat_lon(np.degrees(np.arcsin(heights))[:, None], np.arange(0, 360, 20))
    Y = ef.SphericalHarmonics(8).fit_transform(X)
    assert_allclose(Y.T * np.repeat(weights / 36, 18) @ Y, np.eye(81), atol=1e-12)


@pytest.mark.parametrize("degree", [0, 1, 14])
def test_sums_by_rings_match_plain_sums(degree):
    X = np.vstack([np.eye(3), -np.eye(3), oracles.unit(oracles.sites(300, 3) + 0.5)])
    y, weights = np.cos(5 * X[:, :1]), np.linspace(0.1, 2, len(X))
    z = np.hstack([ef.SphericalHarmonics(degree).transform(X), np.ones_like(y), y])
    sums = moments_by_rings(ArrayRows(X, y, weights), degree, Resources.of("2MB"))
    assert_allclose(sums.matrix, z.T * weights @ z, atol=1e-10)


def test_columns_follow_the_geodesists_convention():
    lat, lon = np.array([12.0, -70, 45]), np.array([33.0, 200, -5])
    Y = ef.SphericalHarmonics(5).fit_transform(ef.from_lat_lon(lat, lon))
    for k in range(6):
        for m in range(k + 1):
            value = special.sph_harm_y(k, m, np.radians(90 - lat), np.radians(lon))
            value *= (-1) ** m * np.sqrt(4 * np.pi * (2 if m else 1))
            assert_allclose(Y[:, k * k + max(2 * m - 1, 0)], value.real, atol=1e-12)
            if m:
                assert_allclose(Y[:, k * k + 2 * m], value.imag, atol=1e-12)


def test_coefficients_give_the_published_geomagnetic_dipole():
    lat, lon, field = np.loadtxt(shared_path("igrf_br_test.csv"), delimiter=",", skiprows=1).T
    model = ef.HarmonicRegressor(13, alpha=0).fit(ef.from_lat_lon(lat, lon), field)
    assert_allclose(model.coef_[1:4] * np.sqrt(3) / 2, [-29404.8, -1450.9, 4652.5], atol=0.01)


@given(st.floats(-90, 90), st.floats(-180, 180), st.integers(-2, 2))
def test_longitudes_wrap(lat, lon, turns):
    point = ef.from_lat_lon(lat, lon)
    assert_allclose(ef.from_lat_lon(lat, lon + 360 * turns), point, atol=1e-12)
    assert_allclose(np.linalg.norm(point), 1)


def test_bad_sites_name_their_cause():
    with pytest.raises(ValueError, match=r"row 1.*swapped.*colatitude"):
        ef.from_lat_lon([10, 120], [0, 0])
    with pytest.raises(ValueError, match="NaN in row 0"):
        ef.from_lat_lon([np.nan], [0])


@pytest.mark.parametrize("spectrum", ["flat", "rkhs"])
def test_random_polynomials_have_the_stated_spectrum(spectrum):
    X, y, target = ef.make_spherical_polynomial(
        2000, 4, 3, noise_std=0.2, spectrum=spectrum, random_state=1
    )
    power = ef.HarmonicRegressor(4, alpha=0).fit(X, target(X)).power_spectrum_
    expected = [0.25] * 4 if spectrum == "flat" else ef.ntk_eigenvalues(4, 3) * [1, 4, 9, 16]
    assert_allclose(power, [*expected, 0], atol=1e-10)
    assert np.std(y - target(X)) == pytest.approx(0.2, rel=0.05)
