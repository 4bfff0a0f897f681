import numpy as np
import pytest
from numpy.testing import assert_allclose

import eigenfit as ef

import oracles
from shared_data import standard_split


def equation_6(X, Y, degree):
    d, mu = X.shape[1], ef.ntk_eigenvalues(X.shape[1], degree)
    return sum(
        mu[k] * ef.harmonic_dimension(d, k) * ef.legendre(d, k, X @ Y.T) for k in range(degree + 1)
    )


@pytest.fixture(scope="module")
def data():
    return ef.make_spherical_polynomial(80, 4, 3, noise_std=0.3, random_state=0)[:2]


def test_it_is_kernel_ridge_with_equation_6(data):
    (X, y), new, weights = data, oracles.sites(10, 4, seed=1), np.linspace(0.5, 3, 80)
    model, K = ef.HarmonicRegressor(3, alpha=0.05).fit(X, y, weights), equation_6(X, X, 3)
    assert_allclose(
        model.predict(new), oracles.kernel_ridge(K, y, equation_6(new, X, 3), 0.05, weights)
    )
    assert_allclose(model.predict(new), ef.SphericalHarmonics(3).transform(new) @ model.coef_)
    assert model.cv_rmse_ == pytest.approx(
        oracles.refitted_rmse(K, y, 0.05, weights, np.arange(80))
    )


def test_no_ridge_is_least_squares_with_its_usual_error_bars(data):
    (X, y), new = data, oracles.sites(10, 4, seed=1)
    Y, Y_new = (ef.SphericalHarmonics(3).transform(rows) for rows in (X, new))
    coefficients, (squares,), *_ = np.linalg.lstsq(Y, y)
    model, noise = ef.HarmonicRegressor(3, alpha=0).fit(X, y), np.sqrt(squares / (80 - 30))
    assert_allclose(model.coef_, coefficients, atol=1e-10)
    assert model.noise_std_ == pytest.approx(noise)
    leverage = np.diag(Y_new @ np.linalg.solve(Y.T @ Y, Y_new.T))
    assert_allclose(model.predict(new, return_std=True)[1], noise * np.sqrt(1 + leverage))


def test_the_ridge_maximises_the_marginal_likelihood(data):
    X, y = data
    centre = np.eye(80) - 1 / 80
    K, y = centre @ equation_6(X, X, 3) @ centre, centre @ y

    def cost(alpha):
        covariance = np.eye(80) + K / alpha
        return 79 * np.log(y @ np.linalg.solve(covariance, y)) + np.linalg.slogdet(covariance)[1]

    alpha = ef.HarmonicRegressor(3).fit(X, y).alpha_
    assert cost(alpha) < min(cost(alpha * 1.3), cost(alpha / 1.3))


def test_noise_free_data_is_fitted_to_rounding():
    X, y, target = ef.make_spherical_polynomial(400, 3, 5, random_state=0)
    new = oracles.sites(100, 3, seed=1)
    assert_allclose(ef.HarmonicRegressor().fit(X, y).predict(new), target(new), atol=1e-8)


def test_one_hemisphere_is_accurate_there_and_sane_elsewhere():
    X, _, target = ef.make_spherical_polynomial(1000, 3, 8, random_state=0)
    X[:, 2] = np.abs(X[:, 2])
    y = target(X) + 0.1 * np.random.default_rng(0).standard_normal(1000)
    with pytest.warns(ef.EigenfitWarning, match="hemisphere"):
        model = ef.HarmonicRegressor().fit(X, y)
    (near, near_std), (far, far_std) = (model.predict(rows, return_std=True) for rows in (X, -X))
    assert oracles.rms(near - target(X)) < 0.04
    assert np.abs(far).max() < 3 * np.abs(y).max()
    assert np.median(far_std) > 3 * np.median(near_std)


def test_ocean_temperatures_stay_sane_over_land():
    sites, y, test_sites, y_test = standard_split("argo_temp100")
    model = ef.HarmonicRegressor().fit(ef.from_lat_lon(*sites.T), y)
    assert oracles.rms(model.predict(ef.from_lat_lon(*test_sites.T)) - y_test) < 1.62
    everywhere = model.predict(oracles.sites(20_000, 3))
    assert -15 < everywhere.min() < everywhere.max() < 45


def test_off_sphere_rows_are_refused(data):
    X, y = data
    with pytest.raises(ValueError, match=r"Row 0 has length 2.*unit sphere"):
        ef.HarmonicRegressor().fit(2 * X, y)
    with pytest.raises(ValueError, match="unit sphere"):
        ef.SphericalHarmonics(2).fit(2 * X)
