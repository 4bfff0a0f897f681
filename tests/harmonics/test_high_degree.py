"""The route that never forms the normal matrix. A small `max_memory` takes it at a low degree."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import eigenfit as ef
from eigenfit._estimators.base import fitted_of
from eigenfit._harmonics.covariance import SampledPosterior
from eigenfit._harmonics.synthesis import Field

import oracles

pytestmark = pytest.mark.filterwarnings("ignore:The sites")
NEW = oracles.sites(1000, 3, seed=1)
TIGHT = "7MB"  # too little to decompose 441 harmonics


def field(degree, slope=3, lowest=0):
    degrees = np.repeat(np.arange(degree + 1), 2 * np.arange(degree + 1) + 1)
    draws = np.random.default_rng(degree).standard_normal(len(degrees))
    coefficients = draws * (1 + degrees) ** (-slope / 2) * (degrees >= lowest)
    return Field(coefficients / np.linalg.norm(coefficients))


def measured(target, X, noise, seed=0):
    return target(X)[:, 0] + noise * np.random.default_rng(seed).standard_normal(len(X))


def is_iterative(model):
    return isinstance(fitted_of(model).predictor.function, Field)


def off_the_poles(n):
    X = oracles.sites(n, 3)
    return X[np.abs(X[:, 2]) < 0.9]


@pytest.mark.parametrize(
    ("X", "alpha"),
    [(oracles.sites(2000, 3), 0), (off_the_poles(2000), 1e-3), (oracles.sites(300, 3), 1e-2)],
    ids=["least squares", "polar gaps", "more coefficients than rows"],
)
def test_it_agrees_with_the_dense_route(X, alpha):
    y, weights = 5 + measured(field(20), X, 0.1), np.linspace(0.5, 2, len(X))
    dense, iterative = (
        ef.HarmonicRegressor(20, alpha=alpha, max_memory=memory).fit(X, y, weights)
        for memory in (None, TIGHT)
    )
    assert [is_iterative(dense), is_iterative(iterative)] == [False, True]
    assert_allclose(iterative.coef_, dense.coef_, atol=1e-8)
    assert_allclose(iterative.predict(NEW), dense.predict(NEW), rtol=1e-6)
    # The noise model is left out, since each route fits it to its own held-out residuals.
    posteriors = (fitted_of(model).predictor.variance for model in (iterative, dense))
    assert_allclose(*(each.total(NEW, each.latent(NEW)) for each in posteriors), rtol=2e-6)
    assert iterative.cv_rmse_ == pytest.approx(dense.cv_rmse_, rel=0.1)
    assert "fold" in iterative.cv_method_


def test_held_out_groups_are_those_of_refits():
    X = off_the_poles(1500)
    y, groups = measured(field(20), X, 0.1), np.arange(len(X)) % 4
    model = ef.HarmonicRegressor(20, alpha=1e-3, max_memory=TIGHT).fit(X, y, groups=groups)
    rest = ef.HarmonicRegressor(20, alpha=1e-3).fit(X[groups > 0], y[groups > 0])
    scored = groups[model.cv_rows_] == 0
    error = model.cv_predictions_[scored] - rest.predict(X[model.cv_rows_[scored]])
    assert oracles.rms(error) < 0.02 * model.cv_rmse_


@pytest.fixture(scope="module")
def automatic():
    X = oracles.sites(12_000, 3)
    return ef.HarmonicRegressor().fit(X, measured(field(66), X, 0.05))


def test_the_degree_the_noise_and_the_errors_are_found(automatic):
    noisy, (predicted, std) = measured(field(66), NEW, 0.05, 1), automatic.predict(NEW, True)
    assert isinstance(fitted_of(automatic).predictor.variance, SampledPosterior)
    assert automatic.degree_ == 66
    assert automatic.noise_std_ == pytest.approx(0.05, rel=0.05)
    assert automatic.cv_rmse_ == pytest.approx(oracles.rms(predicted - noisy), rel=0.1)
    assert 0.93 < np.mean(np.abs(predicted - noisy) < 1.96 * std) < 0.97
    errors = automatic.coefficients(return_std=True)[1]
    spread = oracles.rms(automatic.coef_ - field(66).coefficients)
    assert oracles.rms(errors[errors > 0]) == pytest.approx(spread, rel=0.1)


def test_a_model_is_saved_whole_and_without_its_caches(automatic, tmp_path):
    size = len(pickle.dumps(automatic))
    ef.save(automatic, tmp_path / "model")
    assert np.array_equal(
        ef.load(tmp_path / "model").predict(NEW, True), automatic.predict(NEW, True)
    )
    assert len(pickle.dumps(automatic)) == size


def test_a_model_of_degree_43_is_small(tmp_path):
    X = oracles.sites(20_000, 3)
    ef.save(ef.HarmonicRegressor(43, alpha=0).fit(X, X[:, 0]), tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 400_000


def test_drawn_error_bars_follow_the_exact_ones_into_a_gap():
    X = off_the_poles(3000)
    exact = fitted_of(ef.HarmonicRegressor(20, alpha=1e-2).fit(X, X[:, 0])).predictor.variance
    drawn = SampledPosterior(exact.weight_sums, exact.penalties, exact.noise, exact.records, 0)
    ratios = np.sqrt(drawn(NEW) / exact(NEW))[:, 0]
    assert exact(NEW).max() > 5 * exact(NEW).min()
    assert 0.6 < ratios.min() < ratios.max() < 1.8
    assert np.median(ratios) == pytest.approx(1, abs=0.03)
    ratios = np.sqrt(drawn.coefficient_variances() / exact.coefficient_variances())
    assert 0.8 < np.quantile(ratios, 0.1) < np.quantile(ratios, 0.9) < 1.35


def test_damping_makes_more_coefficients_than_rows_useful():
    X, target = oracles.sites(1000, 3), field(100)
    y = measured(target, X, 0.01)
    model, lower = (ef.HarmonicRegressor(degree).fit(X, y) for degree in ("auto", 20))
    assert len(model.coef_) > len(X)
    errors = [oracles.rms(fit.predict(NEW) - target(NEW)[:, 0]) for fit in (model, lower)]
    assert errors[0] < 0.95 * errors[1]


def test_the_huber_loss_works_at_high_degree():
    X, target = oracles.sites(4000, 3), field(25)
    y = measured(target, X, 0.02) + 5 * (np.arange(4000) % 100 == 0)
    model = ef.HarmonicRegressor(loss="huber", max_memory=TIGHT).fit(X, y)
    assert (model.degree_, is_iterative(model)) == (25, True)
    assert oracles.rms(model.predict(NEW) - target(NEW)[:, 0]) < 0.015


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("n", "size"), [(300, 30), (1000, 1e4)])
def test_an_outlier_starts_no_search_for_high_degrees(n, size, seed, monkeypatch):
    monkeypatch.setattr("eigenfit._harmonics.fitting.search_degrees", None)
    X, y, _ = ef.make_spherical_polynomial(n, 3, 2, noise_std=0.05, random_state=seed)
    y[123] += size
    with pytest.warns(ef.EigenfitWarning, match="gross.* rows? 123"):
        assert ef.HarmonicRegressor().fit(X, y).degree_ <= 2


@pytest.mark.parametrize(
    ("degree", "settings", "group_size"),
    [
        (12, {"max_degree": 20}, None),
        (12, {"max_degree": 20}, 4),
        (25, {"max_memory": TIGHT}, None),
        (25, {"max_memory": TIGHT, "alpha": 0}, None),
        (25, {"max_memory": TIGHT, "degree": 25}, 4),
    ],
)
def test_a_strong_dipole_changes_nothing_else(degree, settings, group_size):
    X, target = oracles.sites(3600, 3), field(degree, slope=2)
    y, groups = measured(target, X, 0.1), group_size and np.arange(3600) // group_size
    plain = ef.HarmonicRegressor(**settings).fit(X, y, groups=groups)
    error = oracles.rms(plain.predict(NEW) - target(NEW)[:, 0])
    for size in (1e4, 1e6):
        model = ef.HarmonicRegressor(**settings).fit(X, y + size * X[:, 2], groups=groups)
        assert model.degree_ == plain.degree_ == degree
        rest = model.predict(NEW) - size * NEW[:, 2]
        assert oracles.rms(rest - target(NEW)[:, 0]) == pytest.approx(error, rel=0.1)
        assert model.cv_rmse_ == pytest.approx(plain.cv_rmse_, rel=0.05)
        assert model.noise_std_ == pytest.approx(0.1, rel=0.2)


def test_groups_choose_the_degree_and_the_damping_at_high_degree():
    rng, groups, target = np.random.default_rng(0), np.arange(6000) // 4, field(25)
    X = oracles.unit(oracles.sites(1500, 3)[groups] + 0.01 * rng.standard_normal((6000, 3)))
    y = measured(target, X, 0.01) + 0.05 * rng.standard_normal(1500)[groups]
    model = ef.HarmonicRegressor(max_memory=TIGHT).fit(X, y, groups=groups)
    predicted, std = model.predict(NEW, True)
    errors = predicted - measured(target, NEW, 0.05)
    assert is_iterative(model)
    assert 24 <= model.degree_ <= 30
    assert model.cv_rmse_ == pytest.approx(oracles.rms(errors), rel=0.2)
    assert 0.9 < np.mean(np.abs(errors) < 1.96 * std) < 0.99


def test_a_field_that_starts_above_the_tested_degrees_is_found():
    X, target = oracles.sites(4000, 3), field(33, slope=0, lowest=28)
    model = ef.HarmonicRegressor(max_memory="20MB").fit(X, measured(target, X, 0.1))
    assert model.degree_ == 33


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"max_degree": 25, "max_memory": "20MB"}, "max_degree"),
        ({"max_memory": "3MB"}, "max_memory"),
    ],
)
def test_the_advice_at_a_ceiling_names_that_ceiling(settings, remedy):
    X = oracles.sites(8000, 3)
    with pytest.warns(ef.EigenfitWarning, match=f"higher degrees. Raise {remedy}, or use"):
        ef.HarmonicRegressor(**settings).fit(X, measured(field(66), X, 0.01))


@pytest.mark.parametrize(
    ("n", "degree", "settings"), [(100, 7, {}), (2000, 30, {"alpha": 0, "max_memory": TIGHT})]
)
def test_a_ceiling_that_the_rows_set_asks_for_rows(n, degree, settings):
    X = oracles.sites(n, 3)
    with pytest.warns(ef.EigenfitWarning, match="higher degrees. Add rows") as caught:
        ef.HarmonicRegressor(**settings).fit(X, measured(field(degree), X, 0.001))
    assert not any("max_degree" in str(warning.message) for warning in caught)


def test_a_solve_that_does_not_converge_says_so(monkeypatch):
    monkeypatch.setattr("eigenfit._harmonics.conjugate_gradients.MAX_STEPS", 5)
    X = off_the_poles(2000)
    with pytest.warns(ef.EigenfitWarning, match="did not converge.*larger alpha"):
        ef.HarmonicRegressor(20, alpha=0, max_memory=TIGHT).fit(X, X[:, 0] ** 3)


def test_what_cannot_be_fitted_is_refused():
    X = oracles.sites(300, 3)
    with pytest.raises(ValueError, match="too few rows for degree=50 with no damping"):
        ef.HarmonicRegressor(50, alpha=0).fit(X, X[:, 0])
    with pytest.raises(ValueError, match=r"degree 500 needs about.*Lower degree"):
        ef.HarmonicRegressor(500, max_memory="50MB").fit(X, X[:, 0])


def test_a_constant_has_a_fit_at_any_degree():
    X = oracles.sites(300, 3)
    assert_allclose(ef.HarmonicRegressor(45).fit(X, np.full(300, 7.0)).predict(NEW), 7)


def test_a_cluster_agrees_with_one_machine(cluster):
    da = pytest.importorskip("dask.array")
    X = oracles.sites(6000, 3)
    y = measured(field(45), X, 0.05)
    for settings in ({"degree": 45, "alpha": 1e-4}, {"max_degree": 50, "max_memory": "20MB"}):
        alone = ef.HarmonicRegressor(**settings).fit(X, y)
        with cluster.get_client():
            chunked = da.from_array(X, (2000, 3))
            shared = ef.HarmonicRegressor(**settings).fit(chunked, y)
            predicted = shared.predict(chunked).compute()
        assert (shared.degree_, is_iterative(shared)) == (45, True)
        assert_allclose(predicted, alone.predict(X), atol=1e-6)
        assert shared.cv_rmse_ == pytest.approx(alone.cv_rmse_, rel=1e-4)
