"""Sites on the globe beside other inputs, and the kernel that is learnt for them."""

from types import SimpleNamespace

import numpy as np
import pytest

import eigenfit as ef
from eigenfit._data.geometry import Geometry
from eigenfit._estimators.base import fitted_of
from eigenfit._selection.sites import SiteFamily

import oracles


def soundings(n, seed=0):
    """A field that drifts with the day. The third input is noise."""
    rng = np.random.default_rng(seed)
    sites, day = oracles.sites(n, 3, seed), rng.uniform(0, 90, n)
    y = np.sin(4 * sites[:, 0] + day / 30) + 2 * sites[:, 2] ** 2
    return np.c_[sites, day, rng.normal(size=n)], y + 0.05 * rng.normal(size=n)


def test_the_gradient_equals_finite_differences():
    rng = np.random.default_rng(0)
    X = soundings(20)[0]
    family = SiteFamily.of(
        X, SimpleNamespace(geometry=Geometry.of("globe", 5), sites=lambda X: X[:, :3])
    )
    theta = family.start.theta + 0.1 * rng.normal(size=family.start.theta.shape)
    embedded, pullback = family.embed(theta, X)
    gradients = rng.normal(size=np.shape(embedded))

    def value(theta):
        return np.vdot(gradients, family.embed(theta, X)[0])

    expected = [(value(theta + h) - value(theta - h)) / 2e-6 for h in 1e-6 * np.eye(len(theta))]
    np.testing.assert_allclose(pullback(gradients), expected, rtol=1e-5, atol=1e-6)
    for (transform,), rows in zip(family.transforms(theta), embedded, strict=True):
        np.testing.assert_allclose(transform(X), rows)


@pytest.mark.parametrize("kernel", ["matern52", "ntk"])
def test_turning_the_globe_or_changing_units_changes_nothing(kernel, tmp_path):
    X, y = soundings(200)
    X[:, 2] = np.abs(X[:, 2])  # so that the three coordinates differ in spread
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    moved = np.c_[X[:, :3] @ turn, 86_400 * X[:, 3:], np.ones(len(X))]
    model = ef.SpectralRegressor(kernel, length_scale=2, alpha=0.01, geometry="globe")
    expected = model.fit(X, y).predict(X)
    ef.save(model.fit(moved, y), tmp_path / "model")
    np.testing.assert_allclose(ef.load(tmp_path / "model").predict(moved), expected, atol=1e-7)


def test_rows_that_do_not_start_with_a_site_are_refused():
    X, y = soundings(30)
    with pytest.raises(ValueError, match="from_lat_lon"):
        ef.SpectralRegressor(geometry="globe").fit(X[:, ::-1], y)
    with pytest.raises(ValueError, match="needs the 3 columns"):
        ef.SpectralRegressor(geometry="globe").fit(X[:, :2], y)


def test_each_input_gets_its_own_length_and_sites_get_kilometres(tmp_path):
    (X, y), (new, truth) = soundings(400), soundings(300, seed=1)
    ef.save(ef.SpectralRegressor("learned", geometry="globe").fit(X, y), tmp_path / "model")
    model = ef.load(tmp_path / "model")
    assert oracles.rms(model.predict(new) - truth) < 0.15
    choices = fitted_of(model).choices
    # A term's Affine holds its inverse lengths, of the scaled rows.
    factor = model.kernel_.kernel.terms[1].transforms[0].factors[0]
    radius = np.linalg.norm(X[:, :3].std(axis=0))
    assert choices["length_km"].value[1] == pytest.approx(6371 * radius / factor, rel=0.01)
    days, noise = np.min(choices["other_lengths"].value, axis=1) / X[:, 3:].std(axis=0)
    assert days < noise


def test_a_fixed_kernel_on_the_sphere_has_its_length_in_kilometres():
    X, y = soundings(50)
    model = ef.SpectralRegressor("laplace", length_scale=0.1).fit(X[:, :3], y)
    assert fitted_of(model).choices["length_km"].value == 637


def test_predictions_and_error_bars_stay_sane_over_an_empty_hemisphere():
    X, y = soundings(900)
    north = X[:, 2] > 0
    model = ef.SpectralRegressor("learned", route="local").fit(X[north, :3], y[north])
    mean, std = model.predict(X[X[:, 2] < -0.7, :3], return_std=True)
    assert y[north].min() < mean.min() <= mean.max() < y[north].max()
    np.testing.assert_allclose(std, y[north].std(), rtol=0.3)
