"""The local route and the choice of route, through the estimator."""

import pickle
import tracemalloc
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import eigenfit as ef
from eigenfit._backend.progress import listening
from eigenfit._backend.resources import Effort, Resources
from eigenfit._backend.rows import ArrayRows
from eigenfit._data.training_set import prepare
from eigenfit._estimators.base import fitted_of
from eigenfit._kernels.named import named_family
from eigenfit._kernels.transforms import Affine, Warp
from eigenfit._kernels.trend import Trend
from eigenfit._solvers.local import LocalSolver
from eigenfit._solvers.tuning import FilterChoice

import oracles

SMALL = Effort(
    exact_rows=600,
    fewest_landmarks=120,
    most_landmarks=120,
    ridge_rows=300,
    first_screen_rows=100,
    second_screen_rows=200,
    neighbourhood_rows=(96, 192),
    local_flops=(0, 1e10),
)


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    """A few thousand rows then take the paths that a large table does."""
    usual = Resources.of
    monkeypatch.setattr(Resources, "of", lambda memory: replace(usual(memory), effort=SMALL))


def field(n, frequency, seed=0, noise=0.05):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, size=(n, 2))
    return X, np.sin(frequency * X).prod(axis=1) + noise * rng.normal(size=n)


def model(length_scale=0.5, **settings):
    return ef.SpectralRegressor("matern52", length_scale=length_scale, **settings)


def reason(fitted):
    return fitted_of(fitted).choices["route"].reason


def test_detail_takes_the_local_route_and_more_rows_give_a_better_model():
    X, y = field(2000, 20, seed=1, noise=0)
    few, many = (model().fit(*field(n, 20)) for n in (1500, 6000))
    assert (few.route_, many.route_, many.n_landmarks_) == ("local", "local", None)
    assert "miss more variance than the noise" in reason(few)
    assert oracles.rms(many.predict(X) - y) < 0.6 * oracles.rms(few.predict(X) - y)


def test_a_smooth_target_keeps_the_smaller_model():
    fitted = model(2).fit(*field(3000, 1, noise=0.3))
    assert (fitted.route_, "local route" in reason(fitted)) == ("landmarks", True)


def test_a_route_that_cannot_win_is_not_solved_and_heavy_noise_needs_few_landmarks(monkeypatch):
    quick = replace(SMALL, landmark_flops=1e8)
    monkeypatch.setattr(Resources, "of", lambda memory: Resources(10**9, quick))
    monkeypatch.delattr(LocalSolver, "solve")
    X, y = field(4000, 1, noise=1)
    fitted, ample = (ef.SpectralRegressor("ard", n_landmarks=n).fit(X, y) for n in ("auto", 120))
    assert fitted.n_landmarks_ <= 60
    assert oracles.rms(fitted.predict(X) - ample.predict(X)) < 0.01


def test_few_rows_make_one_cell_and_the_exact_fit():
    X, y = field(90, 3)
    settings = {"alpha": 0.01, "fit_intercept": False}
    local, exact = (model(route=route, **settings).fit(X, y) for route in ("local", "exact"))
    np.testing.assert_allclose(local.predict(2 * X), exact.predict(2 * X), atol=1e-9)
    assert local.cv_rmse_ == pytest.approx(exact.cv_rmse_)


def test_the_scale_and_ridge_are_tuned_at_the_full_density():
    X, y = field(1000, 20, seed=1)
    fitted = ef.SpectralRegressor("rbf", route="local").fit(*field(5000, 20))
    assert oracles.rms(fitted.predict(X) - y) < 0.07
    assert fitted.cv_rmse_ == pytest.approx(oracles.rms(fitted.predict(X) - y), rel=0.15)


def test_weights_act_as_copies_and_targets_are_fitted_apart():
    X, y = field(1500, 8)
    counts = np.random.default_rng(0).integers(0, 3, size=len(X))
    settings = {"route": "local", "alpha": 0.01}
    weighted = model(**settings).fit(X, np.c_[y, X[:, 0]], sample_weight=counts)
    repeated = model(**settings).fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(weighted.predict(X)[:, 0], repeated.predict(X), atol=1e-6)


@pytest.mark.parametrize("route", ["local", "landmarks"])
def test_groups_give_the_error_and_the_error_bars_of_new_groups(route):
    def lines(seed):
        rng = np.random.default_rng(seed)
        line = np.arange(3000) // 50
        X = np.c_[rng.uniform(-1, 1, 60)[line], rng.uniform(-1, 1, 3000)]
        return X, np.sin(2 * X.sum(axis=1)) + 0.3 * rng.normal(size=60)[line], line

    X, y, line = lines(0)
    fitted = model(route=route).fit(X, y, groups=line)
    X, y, _ = lines(1)
    mean, std = fitted.predict(X, return_std=True)
    assert fitted.cv_rmse_ == pytest.approx(oracles.rms(mean - y), rel=0.3)
    assert 0.85 < np.mean(np.abs(mean - y) < 1.96 * std) <= 1


@pytest.mark.parametrize("route", ["local", "landmarks"])
def test_error_bars_cover_and_widen_to_the_spread_far_from_the_rows(route):
    X, y = field(3000, 4)
    fitted = model(route=route).fit(X, y + 7)
    new, truth = field(2000, 4, seed=1)
    mean, std = fitted.predict(new, return_std=True)
    assert np.mean(np.abs(mean - 7 - truth) < 1.96 * std) == pytest.approx(0.95, abs=0.03)
    mean, std = fitted.predict(new + 30, return_std=True)
    np.testing.assert_allclose(mean, 7, atol=y.std())
    np.testing.assert_allclose(std, y.std(), rtol=0.3)


def test_outliers_beyond_the_sample_are_named_and_discounted():
    X, y = field(3000, 8)
    settings = {"route": "local", "alpha": 0.003}
    unscored = np.setdiff1d(np.arange(len(X)), model(**settings).fit(X, y).cv_rows_)
    y[unscored[:3]] += [30, -20, 10]
    with pytest.warns(ef.EigenfitWarning, match=f"rows {unscored[0]}, {unscored[1]}"):
        model(**settings).fit(X, y)
    robust = model(**settings, loss="huber").fit(X, y)
    new, truth = field(2000, 8, seed=1, noise=0)
    assert oracles.rms(robust.predict(new) - truth) < 0.03


def test_a_transect_has_no_jump():
    fitted = model(route="local").fit(*field(4000, 3, noise=0.3))
    transect = np.linspace([-1.5, -1.2], [1.5, 1.3], 20_000)
    for values in fitted.predict(transect, return_std=True):
        assert np.abs(np.diff(values)).max() < fitted.cv_rmse_ / 50


def test_automatic_landmarks_reach_rare_categories():
    rng = np.random.default_rng(0)

    def rows(levels):
        X = np.c_[rng.normal(size=len(levels)), levels[:, None] == np.arange(1, 4)]
        return X, X @ [1, 10, -10, 20] + 0.5 * rng.normal(size=len(levels))

    X, y = rows(np.r_[np.zeros(20_000), np.repeat([1, 2, 3], 30)])
    rare, truth = rows(np.repeat([1, 2, 3], 200))
    best = oracles.rms(LinearRegression().fit(X, y).predict(rare) - truth)
    mean, std = model(8, route="landmarks").fit(X, y).predict(rare, return_std=True)
    assert oracles.rms(mean - truth) < 1.15 * best
    assert np.median(std) < 3 * best


def test_the_learned_kernel_gives_rare_categories_offsets():
    rng = np.random.default_rng(0)

    def rows(levels):
        X = np.c_[rng.normal(size=(len(levels), 3)), levels[:, None] == np.arange(1, 4)]
        return X, X @ [1, -1, 0.5, 10, -10, 5] + 0.5 * rng.normal(size=len(levels))

    X, y = rows(rng.permutation(np.r_[np.zeros(6000), np.repeat([1, 2, 3], 20)]))
    rare, truth = rows(np.repeat([1, 2, 3], 200))
    fitted = ef.SpectralRegressor("learned", route="landmarks").fit(X, y)
    best = oracles.rms(LinearRegression().fit(X, y).predict(rare) - truth)
    assert oracles.rms(fitted.predict(rare) - truth) < 1.05 * best


@pytest.mark.parametrize(("frequency", "route"), [(20, "local"), (1, "landmarks")])
def test_dask_arrays_take_the_same_route(frequency, route):
    da = pytest.importorskip("dask.array")
    X, y = field(3000, frequency)
    fitted = model().fit(da.from_array(X, chunks=700), da.from_array(y, chunks=700))
    assert fitted.route_ == route
    np.testing.assert_allclose(fitted.predict(X), model().fit(X, y).predict(X), atol=1e-6)


def test_the_basis_of_the_trend_need_not_be_linear():
    X, _ = field(2000, 1)
    bend = Warp(np.array([-9.0, 0, 9]), np.array([90.0, 0, 90]), np.array([0, 3]))
    basis = Affine(np.zeros(1, int), np.ones(1), np.zeros(1)), bend
    y = 2 * np.abs(X[:, :1])
    data = prepare(ArrayRows(X, y), Resources.of(None), geometry="table", seed=0, standardize=False)
    solver = LocalSolver(data, FilterChoice("ridge"), Trend(True, basis), noise=0.01)
    function = solver.solve(named_family("matern52").at(0.5)).function
    far = np.array([[-5.0, 7], [0, 7], [5, 7]])
    predicted = data.scaling.outputs(function(far))
    np.testing.assert_allclose(predicted[:, 0], [10, 0, 10], atol=0.1)


def test_the_memory_limit_is_kept_or_explained():
    X, y = field(20_000, 20)
    local = model(route="local", alpha=0.01, max_memory="11MB")
    local.fit(X[:700], y[:700])  # compiles
    tracemalloc.start()
    local.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 11e6
    assert "too many for the memory" in reason(model(max_memory="3MB").fit(X, y))
    with pytest.raises(ValueError, match="The local route on 20,000 rows needs about"):
        model(route="local", max_memory="3MB").fit(X, y)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"route": "cells"}, "route must be"),
        ({"route": "local", "n_landmarks": 10}, "asks for the route 'landmarks', not 'local'"),
        ({"route": "landmarks", "n_landmarks": None}, "asks for the route 'exact'"),
        ({"route": "local", "filter": "cutoff"}, "smooths by a ridge"),
    ],
)
def test_settings_that_clash_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        model(**settings).fit(*field(50, 1))


def test_a_kernel_that_is_not_one_is_refused():
    def kernel(A, B):
        return -np.linalg.norm(A[:, None] - B, axis=2)

    with pytest.raises(ValueError, match="not positive"):
        ef.SpectralRegressor(kernel, alpha=1e-3, route="local").fit(*field(300, 1))


def test_progress_counts_every_cell():
    totals, done = {}, {}

    @contextmanager
    def listener(label, total):
        totals[label], done[label] = total, []
        yield done[label].append

    with listening(listener):
        model(route="local", alpha=0.01).fit(*field(1000, 3))
    assert sum(done["Solving cells"]) == totals["Solving cells"] > 1


def test_a_saved_model_is_compact_and_predicts_the_same(tmp_path):
    X, y = field(3000, 8)
    fitted = model(route="local", alpha=0.01).fit(X, y)
    size, expected = len(pickle.dumps(fitted)), fitted.predict(X, return_std=True)
    assert len(pickle.dumps(fitted)) == size
    ef.save(fitted, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 60 * len(X)
    np.testing.assert_array_equal(ef.load(tmp_path / "model").predict(X, return_std=True), expected)
    np.testing.assert_allclose(fitted.predict(X[7:8]), expected[0][7], atol=1e-12)
    ef.write_report(fitted, X, y, tmp_path / "report.html")
    assert "local" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("route", ["local", "landmarks"])
def test_the_ridge_of_a_learned_kernel_gets_its_true_reason(route):
    fitted = ef.SpectralRegressor("learned", route=route).fit(*field(150, 3))
    assert "noise that was learned" in fitted_of(fitted).choices["alpha"].reason
