"""A target with few rows borrows from related ones, and from no others."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import eigenfit as ef
from eigenfit._estimators.base import fitted_of

import oracles
from shared_data import shared_path

pytestmark = pytest.mark.filterwarnings("ignore:.* held-out rows are too few")
FEW = 25


def forrester(x):
    costly = (6 * x - 2) ** 2 * np.sin(12 * x - 4)
    return np.c_[costly, costly / 2 + 10 * (x - 0.5) - 5]


def survey(n, seed):
    """A metal and a covariate, which share a rough field and a part of their noise."""
    rng = np.random.default_rng(seed)
    X, noise = rng.random((n, 2)), rng.normal(0, 0.15, (2, n))
    covariate = np.sin(9 * X[:, 0]) * np.cos(7 * X[:, 1]) + noise[0]
    return X, np.c_[X[:, 0] - 2 * covariate + noise[1] / 2, covariate]


def sparse(Y, few=FEW):
    return np.c_[np.where(np.arange(len(Y)) < few, Y[:, 0], np.nan), Y[:, 1:]]


def alone(model, X, Y, few=FEW):
    return clone(model).fit(X[:few], Y[:few, 0])


X, Y = survey(150, 0)
NEW, TRUTH = survey(600, 1)


@pytest.fixture(scope="module")
def model():
    return ef.SpectralRegressor("ard", geometry="plane").fit(X, sparse(Y))


def test_four_costly_runs_borrow_from_eleven_cheap_ones():
    x, new = np.linspace(0, 1, 11), np.linspace(0, 1, 101)
    runs = forrester(x)
    runs[[1, 2, 3, 5, 7, 8, 9], 0] = np.nan
    mean, std = ef.SpectralRegressor().fit(x[:, None], runs).predict(new[:, None], True)
    errors = (mean - forrester(new))[:, 0]
    assert oracles.rms(errors) < 1.2
    assert np.mean(np.abs(errors) <= 3 * std[:, 0]) > 0.9


def test_zinc_gains_from_elevation():
    meuse = pd.read_csv(shared_path("maps/meuse.csv.gz"))
    model = ef.SpectralRegressor(geometry="plane")
    sites, zinc, known = meuse[["x", "y"]], np.log(meuse.zinc), meuse.index % 4 == 0
    before = clone(model).fit(sites[known], zinc[known]).predict(sites[~known])
    after = model.fit(sites, np.c_[zinc.where(known), meuse.elev]).predict(sites[~known])[:, 0]
    assert oracles.rms(after - zinc[~known]) < 0.95 * oracles.rms(before - zinc[~known])


def test_errors_are_lower_and_are_stated_honestly(model):
    (mean, std), (low, high) = model.predict(NEW, True), model.predict_interval(NEW)
    error = oracles.rms(mean[:, 0] - TRUTH[:, 0])
    assert error < 0.6 * oracles.rms(alone(model, X, Y).predict(NEW) - TRUTH[:, 0])
    assert 0.75 < oracles.rms(std[:, 0]) / error < 1.35
    assert 0.65 < oracles.rms(model.cv_predictions_[:FEW, 0] - Y[:FEW, 0]) / error < 1.5
    assert np.mean((low <= TRUTH) & (high >= TRUTH), axis=0).min() > 0.8

    mean, std = model.predict(X[FEW:], True)  # Here the covariate was measured.
    assert oracles.rms(mean[:, 0] - Y[FEW:, 0]) < 0.5 * error
    assert 0.6 < oracles.rms(std[:, 0]) / oracles.rms(mean[:, 0] - Y[FEW:, 0]) < 2


def test_the_fit_equals_dense_equations(model):
    """The lender's g and e are conditioned on its rows, and then δ and the slopes on the rest."""
    borrower, lender = (part.predictor for part in fitted_of(model).parts)
    new = np.vstack([NEW[:4], X[40:43]])
    rows, m = np.vstack([X[:FEW], new]), lender.scaling.inputs(X)
    at, posterior = lender.scaling.inputs(rows), lender.variance.posterior
    of_g, of_e = posterior.kernel(at, m), (rows[:, None] == X).all(axis=2) * lender.variance.noise
    inverse = np.linalg.inv(posterior.kernel(m, m) + np.diag(posterior.noise))
    y = lender.scaling.targets(Y[:, 1:])[:, 0]
    constant = inverse.sum(axis=0) @ y / inverse.sum()
    fields = np.c_[constant + of_g @ inverse @ (y - constant), of_e @ inverse @ (y - constant)]

    bars, z = borrower.variance, borrower.scaling.inputs(rows)
    (drift,), delta = bars.posterior.kernel.slopes, bars.posterior.kernel.kernel(z, z)
    basis = fields * drift.factors + drift.shifts
    prior, y = delta + basis @ basis.T, borrower.scaling.targets(Y[:FEW, :1])[:, 0]
    own = np.linalg.inv(prior[:FEW, :FEW] + np.diag(bars.posterior.noise))
    constant = own.sum(axis=0) @ y / own.sum()
    mean = constant + prior[FEW:, :FEW] @ own @ (y - constant)
    rho, gamma = drift.factors * (basis[:FEW].T @ own @ (y - constant))
    covariance = bars.scale * (prior - prior[:, :FEW] @ own @ prior[:FEW])
    shared = rho * of_g + gamma * of_e
    before = rho**2 * posterior.kernel(at, at) + gamma**2 * lender.variance.noise * np.eye(len(at))
    passed = lender.variance.scale * (before - shared @ inverse @ shared.T)
    absorbed = min(passed.diagonal()[:FEW].mean(), bars.noise_variance[0])
    kept = np.sqrt((1 - absorbed / passed.diagonal()).clip(0))
    covariance += np.outer(kept, kept) * passed  # δ has absorbed a training row's share of it.

    assert_allclose(model.predict(new)[:, :1], borrower.scaling.outputs(mean[:, None]), atol=1e-3)
    found = bars.scale * bars.covariance(z[FEW:])
    assert_allclose(found, covariance[FEW:, FEW:], atol=1e-6)
    assert_allclose(bars.scale * bars.latent(z[FEW:]), found.diagonal())


def test_held_out_predictions_equal_refits_without_the_row_in_any_target(model):
    borrower, lender = (part.predictor for part in fitted_of(model).parts)
    held_out, (rho, gamma) = model.cv_predictions_[:FEW], borrower.variance.loadings[0]
    with_row = lender.function(lender.scaling.inputs(X[:FEW]))[:, 0]
    without, measured = lender.scaling.targets(np.c_[held_out[:, 1], Y[:FEW, 1]]).T
    expected = rho * (with_row - without) + gamma * (measured - with_row)
    assert_allclose(borrower.variance.lent(borrower.scaling.inputs(X[:FEW])), expected, atol=1e-3)


def test_samples_have_the_covariance_on_either_path(model, monkeypatch):
    new = np.vstack([NEW[:3], NEW[:1] + 0.01, X[40:41]])
    covariance = model.predict(new, return_cov=True)[1][:, :, 0]
    for points in (2000, 0):
        monkeypatch.setattr("eigenfit._estimators.joint._FACTORISED_POINTS", points)
        samples = model.sample_y(new, 1500, random_state=0)[:, 0]
        assert_allclose(np.cov(samples), covariance, atol=0.2 * covariance.max())


def test_it_is_saved_and_its_kernel_is_reused(model, tmp_path):
    rows = np.vstack([NEW[:5], X[40:45]])
    ef.save(model, tmp_path / "model")
    loaded = ef.load(tmp_path / "model")
    assert_array_equal(loaded.predict(rows, True), model.predict(rows, True))
    again = clone(model).set_params(kernel=loaded.kernel_).fit(X, sparse(Y))
    assert_allclose(again.predict(rows)[:, 0], model.predict(rows)[:, 0], atol=0.02)
    assert_allclose(again.predict(rows, True)[1], model.predict(rows, True)[1], rtol=0.25)


@pytest.mark.parametrize("few", [5, FEW])
def test_an_unrelated_target_changes_nothing(few):
    unrelated = np.c_[Y[:, 0], np.cos(4 * X.sum(axis=1)) + TRUTH[:150, 1] / 5]
    model = ef.SpectralRegressor("ard").fit(X, sparse(unrelated, few))
    assert_allclose(model.predict(NEW)[:, 0], alone(model, X, Y, few).predict(NEW), atol=1e-6)


@pytest.mark.parametrize("route", ["landmarks", "local"])
def test_a_lender_may_have_too_many_rows_for_an_exact_solve(route, effort, monkeypatch):
    effort(exact_rows=100, fewest_landmarks=90, ard_rows=(80, 80))
    if route == "landmarks":
        monkeypatch.setattr("eigenfit._selection.routes._obstacle", lambda _: "Not tried")
    X, Y = survey(400, 2)
    model = ef.SpectralRegressor("ard").fit(X, sparse(Y))
    assert model.route_[0] == "exact" != model.route_[1]
    mean, std = model.predict(NEW, True)
    error = oracles.rms(mean[:, 0] - TRUTH[:, 0])
    assert error < 0.7 * oracles.rms(alone(model, X, Y).predict(NEW) - TRUTH[:, 0])
    assert 0.7 < oracles.rms(std[:, 0]) / error < 1.5
    assert model.sample_y(NEW[:3], 2, random_state=0).shape == (3, 2, 2)


@pytest.mark.parametrize("case", ["counts", "groups", "huber", "three levels"])
def test_other_fits_borrow_too(case, effort, tmp_path):
    effort(ard_rows=(70, 70), judged_rows=30)
    rng, model, options, few = np.random.default_rng(3), ef.SpectralRegressor("ard"), {}, 40
    targets, truth = Y.copy(), TRUTH[:, 0]
    if case == "counts":
        targets[:, 0], truth = rng.poisson(np.exp(1 + Y[:, 0] / 2)), np.exp(1 + truth / 2)
        model.set_params(loss="tweedie", bounds=None)
        targets[:, 1] = np.exp(Y[:, 1])
    elif case == "groups":
        options = {"groups": np.arange(150) // 3, "sample_weight": rng.uniform(1, 2, 150)}
    elif case == "huber":
        model.set_params(loss="huber")
        targets[0, 0] += 8
    else:
        targets = np.c_[targets, np.where(np.arange(150) < 70, Y[:, 0] + X[:, 1], np.nan)]
    before = oracles.rms(alone(model, X, targets, few).predict(NEW) - truth)
    ef.save(model.fit(X, sparse(targets, few), **options), tmp_path / "model")
    assert oracles.rms(ef.load(tmp_path / "model").predict(NEW)[:, 0] - truth) < 0.85 * before
