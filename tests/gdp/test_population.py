"""The population projection and the automatic width."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

import eigenfit as ef
from eigenfit._backend.basis import evaluate
from eigenfit._backend.resources import Resources
from eigenfit._gdp.network import Network
from eigenfit._gdp.population import NetworkHarmonics
from eigenfit._sphere.degrees import relu_coefficients, step_coefficients
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._sphere.points import spread_normals

import oracles

pytestmark = pytest.mark.filterwarnings("error", "ignore:The sites cover")


def moved_network(width, d, augmented=True):
    rng = np.random.default_rng(d)
    start = Network.symmetric(rng.standard_normal((width // 2, d)), rng, augmented=augmented)
    return replace(
        start,
        weights=start.weights + rng.standard_normal((width, d)),
        augmented_weights=augmented * rng.standard_normal(width),
    )


def hemisphere_rule(pole, order):
    """Gauss's nodes and weights on the half of the ordinary sphere about `pole`."""
    t, weights = np.polynomial.legendre.leggauss(order)
    t, angle = np.meshgrid((t + 1) / 2, np.arange(2 * order) * np.pi / order)
    radius = np.sqrt(1 - t**2)
    local = np.stack([t, radius * np.cos(angle), radius * np.sin(angle)], axis=-1).reshape(-1, 3)
    frame = np.linalg.qr(pole[:, None], mode="complete")[0]
    return local @ frame.T * np.sign(frame[:, 0] @ pole), np.tile(weights, 2 * order) / (8 * order)


@pytest.mark.parametrize("d", [2, 3, 6, 25])
def test_activations_coefficients_match_quadrature(d):
    def mean(function, end):
        return integrate.quad(lambda a: function(np.cos(a)) * np.sin(a) ** (d - 2), 0, end)[0]

    total = mean(np.ones_like, np.pi)
    for k, (rho, s) in enumerate(
        zip(relu_coefficients(d, 7), step_coefficients(d, 7), strict=True)
    ):
        step, relu = (
            mean(lambda t, p=p, k=k: t**p * ef.legendre(d, k, t), np.pi / 2) / total for p in (0, 1)
        )
        assert (rho, s) == pytest.approx((relu, step), abs=1e-12)


def test_coefficients_match_quadrature():
    """Each neuron is a polynomial on a hemisphere, where Gauss's rule is exact."""
    network, expected = moved_network(6, 3), 0
    harmonics = ef.SphericalHarmonics(5)
    for r in range(6):
        X, weights = hemisphere_rule(network.weights[r], 8)
        expected += network.signs[r] * (weights * (X @ network.weights[r])) @ harmonics.transform(X)
        X, weights = hemisphere_rule(network.initial_weights[r], 8)
        expected += network.augmented_weights[r] * weights @ harmonics.transform(X)
    analysis = NetworkHarmonics.of(Harmonics(3, 5), Resources.of(None))
    assert_allclose(analysis.coefficients(network), expected / np.sqrt(6), atol=1e-13)


@pytest.mark.parametrize("augmented", [True, False])
@pytest.mark.parametrize(("d", "degree"), [(2, 5), (3, 6), (7, 3)])
def test_gradient_matches_finite_differences(d, degree, augmented):
    rng, network = np.random.default_rng(0), moved_network(38, d, augmented)
    analysis = NetworkHarmonics.of(Harmonics(d, degree), Resources.of("50kB"))  # in several blocks
    errors = rng.standard_normal(analysis.basis.size)
    gradient = analysis.gradient(network, errors)
    for name, exact in (
        ("weights", gradient.weights),
        ("augmented_weights", np.repeat(gradient.pairs, 2)),
    ):
        direction = rng.standard_normal(exact.shape)
        ahead, behind = (
            analysis.coefficients(
                replace(network, **{name: getattr(network, name) + h * direction})
            )
            for h in (1e-6, -1e-6)
        )
        assert np.sum(exact * direction) == pytest.approx(errors @ (ahead - behind) / 2e-6, 1e-6)


@given(st.integers(2, 6), st.integers(0, 4), st.integers(0, 50))
def test_fused_sums_equal_products_with_the_harmonics(d, degree, n):
    basis, X, rng = Harmonics(d, degree), oracles.sites(n, d), np.random.default_rng(n)
    Y, c, u = evaluate(basis, X), rng.standard_normal(basis.size), rng.standard_normal(n)
    assert_allclose(basis.apply(c, X), c @ Y, atol=1e-11)
    assert_allclose(basis.apply(c[:, None], X), (c @ Y)[:, None], atol=1e-11, strict=True)
    assert_allclose(basis.adjoint(u, X), Y @ u, atol=1e-11)


@pytest.fixture(scope="module")
def problem():
    return ef.make_spherical_polynomial(400, 3, 3, noise_std=0.3, random_state=0)


NEW = oracles.sites(1000, 3, seed=7)


@pytest.mark.parametrize("settings", [{}, {"normalize_y": False}, {"dtype": "float32"}])
def test_the_network_learns_the_harmonic_fit_and_predicts_by_equation_1(problem, settings):
    X, y = problem[0], 5 + 2 * problem[1]
    model = ef.GDPRegressor(width=8192, projection="population", random_state=0, **settings)
    net, fit = model.fit(X, y).network_, ef.HarmonicRegressor().fit(X, y)
    learned = model.target_scale_ * NetworkHarmonics.of(
        Harmonics(3, 3), Resources.of(None)
    ).coefficients(net)
    learned[0] += model.target_centre_
    assert_allclose(learned, fit.coef_, atol=1e-3)
    f = oracles.network_output(
        NEW[:50], net.initial_weights, net.weights, net.signs, net.augmented_weights
    )
    assert_allclose(
        model.predict(NEW[:50]), model.target_centre_ + model.target_scale_ * f, atol=1e-5
    )
    assert model.n_steps_ <= 6
    assert model.loss_curve_[-1] == pytest.approx(np.mean((fit.predict(X) - y) ** 2) / 2, rel=1e-3)
    assert model.cv_rmse_ == pytest.approx(fit.cv_rmse_, rel=0.02)


@pytest.mark.parametrize("augmented", [True, False])
def test_infinite_width_is_the_harmonic_fit_through_the_filter(problem, augmented):
    X, y, _ = problem
    settings = {"precondition": False, "normalize_y": False, "augmented": augmented}
    limit, wide = (
        ef.GDPRegressor(3, width=m, projection="population", n_steps=9, random_state=0, **settings)
        for m in (None, 16384)
    )
    mu = np.repeat(ef.ntk_eigenvalues(3, 3, augmented=augmented), [1, 3, 5, 7])
    c = ef.HarmonicRegressor(3).fit(X, y).coef_ * (1 - (1 - 0.9 * mu) ** 9)
    expected = ef.SphericalHarmonics(3).transform(NEW) @ c
    assert_allclose(limit.fit(X, y).predict(NEW), expected, atol=1e-9)
    assert oracles.rms(wide.fit(X, y).predict(NEW) - expected) < 0.02


def test_without_the_augmented_feature_the_cubic_part_is_left_out(problem):
    X, y, target = problem
    model = ef.GDPRegressor(3, augmented=False, random_state=0).fit(X, y)
    assert np.mean((model.predict(NEW) - target(NEW)) ** 2) == pytest.approx(0.25, abs=0.04)
    assert model.width_ < 50_000
    assert not model.network_.augmented_weights.any()


def test_the_automatic_width_adds_a_twentieth_of_the_minimax_risk():
    shares, widths = [], []
    for seed, noise in enumerate([0.6, 0.3] * 3):
        X, y, _ = ef.make_spherical_polynomial(400, 5, 2, noise_std=noise, random_state=seed)
        model, new = ef.GDPRegressor(2, random_state=seed), oracles.sites(500, 5)
        gap = model.fit(X, y).predict(new) - ef.HarmonicRegressor(2).fit(X, y).predict(new)
        shares.append(np.mean(gap**2) / (noise**2 * 20 / 400))
        widths.append(model.width_)
    assert np.mean(shares) == pytest.approx(1 / 20, rel=0.25)
    assert np.mean(widths[1::2]) / np.mean(widths[::2]) == pytest.approx(4, rel=0.3)


@pytest.mark.parametrize("settings", [{}, {"projection": "ntk"}, {"rank": 7}])
def test_giving_the_automatic_width_back_repeats_the_fit(problem, settings):
    model = ef.GDPRegressor(random_state=3, **settings).fit(*problem[:2])
    settings |= {"width": model.width_}
    same = ef.GDPRegressor(random_state=3, **settings).fit(*problem[:2])
    assert_allclose(model.network_.weights, same.network_.weights, atol=1e-12)


def test_a_width_that_falls_short_warns_with_the_error_left():
    X, y, target = ef.make_spherical_polynomial(300, 6, 2, random_state=0)
    with pytest.warns(ef.EigenfitWarning, match="fits in memory.*max_memory") as caught:
        model = ef.GDPRegressor(2, max_memory="8MB", random_state=0).fit(X, y)
    new = oracles.sites(1000, 6)
    stated = float(str(caught[0].message).split("about ")[1].split()[0])
    assert oracles.rms(model.predict(new) - target(new)) == pytest.approx(stated, rel=0.2)


@pytest.mark.parametrize(("d", "degree", "shift"), [(3, 3, 0), (4, 2, 2)])
def test_the_default_has_about_the_risk_of_harmonics(d, degree, shift):
    risks = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X, new = np.split(oracles.unit(rng.normal(shift * np.eye(d)[0], size=(800, d))), 2)
        target = ef.make_spherical_polynomial(1, d, degree, random_state=seed)[2]
        y = target(X) + 0.2 * rng.standard_normal(400)
        models = ef.GDPRegressor(random_state=seed), ef.HarmonicRegressor()
        risks.append([np.mean((m.fit(X, y).predict(new) - target(new)) ** 2) for m in models])
    network, harmonics = np.mean(risks, axis=0)
    assert network < 1.2 * harmonics


def test_a_target_of_high_degree_takes_few_steps():
    X, y, _ = ef.make_spherical_polynomial(1000, 3, 15, noise_std=0.3, random_state=0)
    assert ef.GDPRegressor(15, width=8192, random_state=0).fit(X, y).n_steps_ <= 8


def test_a_small_region_is_fitted_without_harmonics():
    rng = np.random.default_rng(0)
    u, v = rng.uniform(-1, 1, (2, 400))
    X, field = ef.from_lat_lon(15 * u, 15 * v), np.sin(3 * u) * np.cos(2 * v)
    y = field + 0.1 * rng.standard_normal(400)
    model = ef.GDPRegressor(random_state=0).fit(X[:300], y[:300])
    assert model.degree_ is None
    assert oracles.rms(model.predict(X[300:]) - field[300:]) < 0.1


@pytest.mark.parametrize("d", [2, 3, 5, 40])
def test_spread_weights_are_standard_normal(d):
    rows = spread_normals(3001, d, np.random.default_rng(0))
    assert_allclose(rows.T @ rows / 3001, np.eye(d), atol=0.12)
    assert stats.kstest(rows[:, -1], "norm").pvalue > 1e-4


def test_a_table_keeps_the_default_width_and_refuses_the_population_projection():
    X, y = oracles.table(40)
    assert ef.GDPRegressor(random_state=0).fit(X, y).width_ == 8192
    with pytest.raises(ValueError, match="needs sites on a sphere"):
        ef.GDPRegressor(projection="population").fit(X, y)
