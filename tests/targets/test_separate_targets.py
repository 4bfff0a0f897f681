"""Several targets: each is fitted as it would be alone, and every method takes them all."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge

import eigenfit as ef

pytestmark = pytest.mark.filterwarnings("ignore:The target piles up at 0")
RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.random(90), "b": RNG.random(90), "years": RNG.uniform(0.5, 2, 90)})
X["kind"] = RNG.choice(["p", "q", "r"], 90)
Y = pd.DataFrame(
    {
        "level": np.sin(6 * X.a) + (X.kind == "p") + RNG.normal(0, 0.1, 90),
        "price": np.exp(6 * X.b + RNG.normal(0, 0.2, 90)),
        "claims": RNG.poisson(np.exp(5 * X.a - 3)).astype(float),
    }
).mask(np.arange(90)[:, None] % 9 == [1, 4, 7])
WEIGHTS = RNG.uniform(1, 2, 90)
NEW = X[:6].assign(a=X.a[:6] * 0.9)


@pytest.fixture(scope="module")
def fits():
    """The model of all the targets, and one of each on the rows that have it."""
    model, each = ef.SpectralRegressor("ard"), []
    for name in Y:
        rows = Y[name].notna()
        each.append(clone(model).fit(X[rows], Y[name][rows], sample_weight=WEIGHTS[rows]))
    return model.fit(X, Y, sample_weight=WEIGHTS), each


def smooth(n, count=3):
    X = np.random.default_rng(n).random((n, 3))
    Y = np.c_[np.sin(8 * X[:, 0]), X[:, 1] ** 2, np.cos(6 * X[:, 2])]
    return X, np.tile(Y, count)[:, :count] * np.arange(1, count + 1)


def test_unrelated_smooth_targets_are_as_exact_as_alone():
    new, truth = smooth(200)
    errors = ef.SpectralRegressor().fit(*smooth(60)).predict(new) - truth
    assert np.sqrt((errors**2).mean(axis=0)).max() < 1e-3


@pytest.mark.parametrize(
    ("ask", "axis"),
    [
        (lambda model: model.predict(NEW, return_std=True), -1),
        (lambda model: model.predict(NEW, return_std=True, sample_weight=WEIGHTS[:6]), -1),
        (lambda model: model.predict(NEW, return_cov=True)[1], -1),
        (lambda model: model.predict_interval(NEW), -1),
        (lambda model: model.predict_quantiles(NEW, [0.1, 0.6]), 1),
        (lambda model: model.noise_std_, -1),
        (lambda model: model.alpha_, -1),
        (lambda model: model.length_scales_, 0),
    ],
)
def test_each_target_answers_as_it_does_alone(fits, ask, axis):
    model, each = fits
    assert_allclose(ask(model), np.stack([*map(ask, each)], axis), rtol=1e-4)


def test_attributes_have_an_entry_for_each_target_and_scores_are_pooled(fits):
    model, each = fits
    assert model.target_transform_ == [None, "log", None]
    for name in ("loss_", "bounds_", "power_", "route_", "cycles_"):
        assert getattr(model, name) == [getattr(alone, name) for alone in each]
    for kind in ("baseline", "rows"):
        pooled = np.sqrt(np.mean([alone.cv_scores_[kind] ** 2 for alone in each]))
        assert model.cv_scores_[kind] == pytest.approx(pooled, rel=1e-4)
    assert model.cv_rmse_ == model.cv_scores_[model.cv_kind_]
    assert_array_equal(np.isnan(model.cv_predictions_), Y.isna().to_numpy()[model.cv_rows_])
    for held_out, alone in zip(model.cv_predictions_.T, each, strict=True):
        assert_allclose(held_out[~np.isnan(held_out)], alone.cv_predictions_, rtol=1e-4)
    assert set(model.cv_results_["target"]) == set(Y)


def test_samples_and_explanations_take_every_target(fits):
    model = fits[0]
    (mean, std), samples = model.predict(NEW, True), model.sample_y(NEW, 2000, random_state=0)
    assert samples.shape == (6, 3, 2000)
    assert (np.abs(samples.mean(axis=2) - mean) < 0.15 * std).all()
    assert_allclose(model.explain(NEW).sum(axis=1) + model.baseline_, mean, atol=1e-8)
    assert model.feature_importances_[2] < 0.02 < model.feature_importances_[:2].min()


def test_the_score_takes_each_target_on_its_own_rows(fits):
    model, each = fits
    scores = [
        alone.score(X[rows], Y[name][rows], WEIGHTS[rows])
        for alone, (name, rows) in zip(each, Y.notna().items(), strict=True)
    ]
    assert model.score(X, Y, WEIGHTS) == pytest.approx(np.mean(scores), rel=1e-4)
    assert model.score(X, Y.convert_dtypes()) == model.score(X, Y)


@pytest.mark.filterwarnings("ignore:The target .* is a missing-value code")
@pytest.mark.parametrize("kind", [ef.SpectralRegressor, ef.RandomFeatureRidge])
def test_the_score_leaves_out_the_codes_that_the_fit_does(kind):
    y, rows = Y["level"].fillna(-999), Y["level"].notna()
    model = kind("rbf", missing=[-999]).fit(X, y)
    assert model.score(X, y) == pytest.approx(model.score(X[rows], y[rows]))


def test_a_saved_model_is_the_same(fits, tmp_path):
    model = fits[0]
    ef.save(model, tmp_path / "model")
    for copy in (ef.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict_interval(NEW), model.predict_interval(NEW))
        assert_array_equal(copy.cv_predictions_, model.cv_predictions_)
        for name in ("loss_", "bounds_", "kernel_", "cv_scores_", "cv_results_"):
            assert repr(getattr(copy, name)) == repr(getattr(model, name))


def test_the_kernel_and_the_settings_can_be_given_again(fits, tmp_path):
    model, each = fits
    settings = {"alpha": model.alpha_, "length_scale": model.length_scale_, "loss": model.loss_}
    again = clone(ef.SpectralRegressor(model.kernel_, **settings)).fit(X, Y, sample_weight=WEIGHTS)
    assert model.kernel_ == "ard"
    assert_allclose(again.predict(NEW), model.predict(NEW), rtol=0.02, atol=0.01)
    ef.save(again, tmp_path / "again")
    assert repr(ef.load(tmp_path / "again").kernel) == repr(model.kernel_)
    rows = Y.level.notna()
    first = ef.SpectralRegressor(model.kernel_).fit(X[rows], Y.level[rows])
    assert_allclose(first.predict(NEW), each[0].predict(NEW), atol=0.05)
    with pytest.raises(ValueError, match="an entry for each target, here 2; got 3"):
        again.fit(X, Y[["level", "price"]])


def test_a_constant_target_has_no_kernel_to_learn(tmp_path):
    X, Y = smooth(30, count=2)
    Y[:, 0] = 3
    model = ef.SpectralRegressor().fit(X, Y)
    ef.save(ef.SpectralRegressor(model.kernel_).fit(X, Y), tmp_path / "again")
    assert_allclose(ef.load(tmp_path / "again").predict(X), Y, atol=1e-3)


def test_each_series_has_its_own_cycles_and_backtest():
    t, days = np.arange(120), pd.DataFrame({"day": pd.date_range("2020-01-01", periods=120)})
    Y = np.c_[np.sin(2 * np.pi * t / 7), np.where(t % 4, t / 50, np.nan)]
    Y += np.random.default_rng(0).normal(0, 0.1, Y.shape)
    model = ef.SpectralRegressor("ard", horizon="7D").fit(days, Y)
    assert (model.cv_kind_, model.cycles_) == ("forecast", [(7,), ()])
    errors = np.nanmean((model.cv_predictions_ - Y[model.cv_rows_]) ** 2, axis=0)
    assert model.cv_rmse_ == pytest.approx(np.sqrt(errors.mean()))


def test_counts_take_an_exposure_and_groups():
    counts = RNG.poisson(np.c_[np.exp(2 * X.a), np.exp(2 * X.b)] * X[["years"]].to_numpy())
    model, groups = ef.SpectralRegressor("ard", loss="poisson", exposure="years"), np.arange(90) % 9
    both = clone(model).fit(X, counts, groups=groups)
    assert (both.loss_, both.cv_kind_) == (["poisson"] * 2, "groups")
    assert_allclose(both.predict(NEW)[:, 1], model.fit(X, counts[:, 1], groups=groups).predict(NEW))


@pytest.mark.parametrize("has_blanks", [False, True])
def test_fixed_settings_repeat_kernel_ridge(has_blanks):
    X, Y = smooth(40)
    Y[:5, 1] = np.nan if has_blanks else Y[:5, 1]
    settings = {"length_scale": 1, "alpha": 0.1, "standardize": False, "fit_intercept": False}
    model = ef.SpectralRegressor("rbf", **settings).fit(X, Y)
    assert model.alpha_ == [0.1] * 3
    for predicted, y in zip(model.predict(X).T, Y.T, strict=True):
        ridge = KernelRidge(0.1, kernel="rbf", gamma=0.5).fit(X[~np.isnan(y)], y[~np.isnan(y)])
        assert_allclose(predicted, ridge.predict(X), atol=1e-9)


def test_very_many_targets_share_a_fit_with_those_that_have_the_same_rows():
    X, Y = smooth(50, count=18)
    Y[:4, [2, 7]] = np.nan
    model = ef.SpectralRegressor("ard").fit(X, Y)
    owners = [id(kernel) for kernel in model.kernels_]
    assert [k for k, owner in enumerate(owners) if owner != owners[0]] == [2, 7]
    assert owners[2] == owners[7]
    mean, std = model.predict(X, return_std=True)
    assert np.nanmax(np.abs(mean - Y) / np.nanstd(Y, axis=0)) < 0.5
    assert_allclose(std[:, 3], 4 * std[:, 0])


def test_very_many_patterns_of_blanks_learn_one_kernel():
    rng = np.random.default_rng(0)
    X = rng.random((60, 2))
    truth = np.sin(X @ rng.normal(0, 3, (2, 17)))
    is_blank = rng.random(truth.shape) < 0.15
    model = ef.SpectralRegressor("ard").fit(X, np.where(is_blank, np.nan, truth))
    assert_allclose(model.length_scales_, model.length_scales_[[0] * 17])
    assert np.sqrt(np.mean((model.predict(X) - truth)[is_blank] ** 2)) < 0.1


def test_dask_chunks_change_nothing():
    da = pytest.importorskip("dask.array")
    X, Y = smooth(60, count=2)
    Y[:10, 0] = np.nan
    model = ef.SpectralRegressor("rbf", alpha=0.01)
    expected = clone(model).fit(X, Y).predict_interval(X)
    rows = da.from_array(X, chunks=(25, 3))
    low, high = model.fit(rows, da.from_array(Y, chunks=(25, 2))).predict_interval(rows)
    assert_allclose([low.compute(), high.compute()], expected, atol=1e-8)


def test_errors_and_warnings_name_their_target():
    model = ef.SpectralRegressor("rbf")
    with pytest.raises(ValueError, match="'price' has no value"):
        model.fit(X, Y.assign(price=np.nan))
    with pytest.raises(ValueError, match=r"at least 2 different rows.*target 'price'"):
        model.fit(X, Y.assign(price=[1, *[np.nan] * 89]))
    with pytest.raises(ValueError, match=r"is negative in row \d+.*target 'level'"):
        clone(model).set_params(loss="poisson").fit(X, Y)
    with pytest.warns(UserWarning, match=r"piles up at 1,.*target 'level'"):
        model.fit(X, Y[["level", "price"]].assign(level=Y.level.clip(upper=1)))
