"""Counts and amounts: the solve against naive ones, and what the default fit promises."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_poisson_deviance, mean_tweedie_deviance

import eigenfit as ef
from eigenfit._backend.resources import Resources
from eigenfit._backend.rows import ArrayRows
from eigenfit._data.training_set import prepare
from eigenfit._likelihoods.distributions import HurdleGamma
from eigenfit._likelihoods.tweedie import Rates, deviances
from eigenfit._selection.additive import AdditiveModel

import oracles

pytestmark = pytest.mark.filterwarnings("error")
FIXED = {"length_scale": 0.7, "alpha": 0.8, "standardize": False}


def policies(n, seed=0, level=0.0):
    """A frame that ends with the exposure, the counts of claims, and their true means."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": rng.random(n), "power": rng.random(n)})
    frame["years"] = np.exp(rng.uniform(-2, 1.5, n))
    means = frame["years"] * np.exp(level + np.sin(5 * frame["age"]) + frame["power"] - 1)
    return frame, rng.poisson(means).astype(float), means.to_numpy()


def laplace_mode(K, counts, exposures, ridge, mean_rate):
    """Newton's method on the dense log posterior of Poisson counts, with a flat constant."""
    c, constant, n = np.zeros(len(K)), 0.0, len(K)
    for _ in range(50):
        logs = K @ c + constant
        precisions = exposures * np.exp(logs)
        responses = logs + (counts / mean_rate - precisions) / precisions
        system = np.block([[K + np.diag(ridge / precisions), np.ones((n, 1))], [np.ones(n), 0]])
        *c, constant = np.linalg.solve(system, np.append(responses, 0))
    return np.array(c), constant


@pytest.mark.parametrize("route", ["exact", "landmarks"])
def test_the_fit_is_the_mode_of_a_dense_posterior(route):
    frame, y, _ = policies(60)
    model = ef.SpectralRegressor("matern52", loss="poisson", exposure="years", route=route, **FIXED)
    X, years = frame.to_numpy()[:, :2], frame["years"].to_numpy()
    K, rate = oracles.kernel("matern52", X, X, 0.7), y.sum() / years.sum()
    c, constant = laplace_mode(K, y, years, 0.8, rate)
    assert_allclose(
        model.fit(frame, y).predict(frame), rate * years * np.exp(K @ c + constant), 1e-5
    )
    assert (model.loss_, model.power_, model.target_transform_) == ("poisson", 1, None)


@pytest.mark.parametrize("groups", [None, np.arange(150) // 3])
def test_held_out_predictions_are_near_those_of_refits(groups):
    frame, y, _ = policies(150)
    model = ef.SpectralRegressor("matern52", loss="poisson", exposure="years", **FIXED)
    held_out = model.fit(frame, y, groups=groups).cv_predictions_
    X, years = frame.to_numpy()[:, :2], frame["years"].to_numpy()
    K, rate = oracles.kernel("matern52", X, X, 0.7), y.sum() / years.sum()
    for row in np.argsort(-years)[:4]:
        kept = np.arange(150) != row if groups is None else groups != groups[row]
        c, constant = laplace_mode(K[kept][:, kept], y[kept], years[kept], 0.8, rate)
        refit = rate * years[row] * np.exp(K[row, kept] @ c + constant)
        assert held_out[row] == pytest.approx(refit, rel=0.02)


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_a_linear_kernel_gives_a_glm(loss):
    frame, y, _ = policies(200)
    y = y if loss == "poisson" else y * np.random.default_rng(1).gamma(2, 50, 200)
    model = ef.SpectralRegressor(lambda A, B: A @ B.T, alpha=1e-5, loss=loss, exposure=2)
    predicted = model.fit(frame.to_numpy(), y).predict(frame.to_numpy())
    X, years = frame.to_numpy()[:, :2], frame["years"].to_numpy()
    glm = TweedieRegressor(power=model.power_, alpha=0, link="log", tol=1e-10, max_iter=1000)
    expected = years * glm.fit(X, y / years, sample_weight=years).predict(X)
    assert_allclose(predicted, expected * y.sum() / expected.sum(), rtol=1e-3)


@pytest.mark.parametrize("power", [1, 1.2, 1.5])
def test_deviances_are_scikit_learns(power):
    y, means = np.array([0, 0.5, 3.0]), np.array([0.2, 0.5, 1.0])
    expected = mean_tweedie_deviance(y, means, power=power)
    assert deviances(y, means, power).mean() == pytest.approx(expected)


@pytest.fixture(scope="module")
def claims():
    frame, y, _ = policies(700, level=-0.7)
    return ef.SpectralRegressor(exposure="years").fit(frame, y), frame, y


def test_the_default_finds_a_positive_rate_that_adds_up(claims):
    (model, frame, y), (new, truth, means) = claims, policies(4000, 1, level=-0.7)
    assert model.loss_ in ("poisson", "tweedie")
    assert model.bounds_ == (0, None)
    assert model.predict(frame).sum() == pytest.approx(y.sum(), rel=1e-3)
    assert model.predict(new.assign(age=100 * new["age"] - 50)).min() > 0
    best, own = (mean_poisson_deviance(truth, each) for each in (means, model.predict(new)))
    assert own < 1.05 * best
    assert model.cv_rmse_ == pytest.approx(oracles.rms(model.cv_predictions_ - y[model.cv_rows_]))


def test_predictions_are_proportional_to_the_exposure(claims):
    model, frame, _ = claims
    assert_allclose(model.predict(frame.assign(years=2 * frame["years"])), 2 * model.predict(frame))
    idle = frame[:2].assign(years=0.0)
    assert not np.any([*model.predict(idle, True), *model.predict_interval(idle)])
    assert not model.sample_y(idle, 3).any()
    assert model.predict(frame.iloc[0].to_dict()) == pytest.approx(model.predict(frame[:1]))
    assert model.feature_importances_[2] == 0
    assert_allclose(
        model.explain(frame[:3]).sum(axis=1) + model.baseline_, model.predict(frame[:3])
    )


def test_quantiles_and_samples_of_counts_follow_the_exposure(claims):
    model, (new, truth, means) = claims[0], policies(3000, 1, level=-0.7)
    quantiles = model.predict_quantiles(new, [0.05, 0.5, 0.95])
    assert_array_equal(quantiles[:, [0, 2]].T, model.predict_interval(new))
    assert np.abs(quantiles - stats.poisson.ppf([0.05, 0.5, 0.95], means[:, None])).mean() < 0.2
    is_inside = (quantiles[:, 0] <= truth) & (truth <= quantiles[:, 2])
    assert all(
        is_inside[rows].mean() > 0.89 for rows in np.split(np.argsort(new["years"]).values, 3)
    )
    samples = model.sample_y(new[:20], 3000, random_state=0)
    mean, std = model.predict(new[:20], True)
    assert_array_equal(samples, np.abs(samples).round())
    assert_allclose(samples.mean(axis=1), mean, rtol=0.1, atol=0.02)
    assert_allclose(samples.std(axis=1), std, rtol=0.15, atol=0.02)


def test_a_kernel_brings_its_loss_and_a_file_keeps_it(claims, tmp_path):
    model, frame, y = claims
    ef.save(model, tmp_path / "model")
    loaded = ef.load(tmp_path / "model")
    assert_array_equal(
        loaded.predict_quantiles(frame, [0.9]), model.predict_quantiles(frame, [0.9])
    )
    again = ef.SpectralRegressor(loaded.kernel_, exposure="years").fit(frame, y)
    assert again.power_ == model.power_
    assert_allclose(again.predict(frame), model.predict(frame), rtol=0.02)


@pytest.mark.filterwarnings("ignore::eigenfit.EigenfitWarning")
@pytest.mark.parametrize("seed", range(3))
def test_rare_lognormal_amounts_are_never_clearly_worse_than_the_mean(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((3300, 4))
    y = (rng.random(3300) < 0.1 + 0.1 * X[:, 0]) * rng.lognormal(4, 1.5, 3300)
    model = ef.SpectralRegressor().fit(X[:300], y[:300])
    assert oracles.rms(model.predict(X) - y) < 1.03 * oracles.rms(y[:300].mean() - y)
    assert model.predict(X).min() > 0
    samples = model.sample_y(X[:50], 200, random_state=0)
    assert samples.min() == 0
    assert np.mean(samples == 0) == pytest.approx(np.mean(y == 0), abs=0.07)


@pytest.mark.parametrize("seed", [0, 4, 5])
def test_one_huge_claim_is_not_predicted_for_the_rows_near_it(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((4600, 4))
    y = (rng.random(4600) < 0.08 * np.exp(X[:, 0] - 0.5)) * rng.lognormal(6, 1, 4600)
    y[np.flatnonzero(y)[0]] = 3e5
    errors = ef.SpectralRegressor().fit(X[:600], y[:600]).predict(X[600:]) - y[600:]
    assert oracles.rms(errors) < 1.05 * oracles.rms(y[:600].mean() - y[600:])


def test_the_hurdle_has_the_mean_and_the_variance_that_it_states():
    law, one = HurdleGamma(np.array([-0.5, 0.5, 1, -1, 0, -0.5, 0.3]), np.zeros(2)), np.ones((1, 1))
    row = 3 * one, 0.1 * one, 2 * one, one
    values = law.quantiles((np.arange(400_000) + 0.5) / 400_000, *row)
    assert values.mean() == pytest.approx(6, rel=1e-3)
    assert values.var() == pytest.approx(36 * law.relative_variance(*row).item(), rel=0.01)


@pytest.mark.parametrize("route", ["landmarks", "local"])
def test_large_routes_fit_counts_with_groups_and_weights(route, effort):
    effort(exact_rows=300, fewest_landmarks=80, most_landmarks=80)
    (frame, y, _), (new, _, means) = policies(1500), policies(500, 1)
    model = ef.SpectralRegressor(loss="poisson", exposure="years", route=route)
    weights = 1.0 + np.arange(1500) % 2
    model.fit(frame, y, weights, groups=np.arange(1500) // 5)
    assert oracles.rms(model.predict(new) / means - 1) < 0.15
    assert weights @ model.predict(frame) == pytest.approx(weights @ y, rel=1e-3)


def test_dask_fits_what_memory_does():
    da = pytest.importorskip("dask.array")
    frame, y, _ = policies(300)
    model, X = ef.SpectralRegressor(loss="poisson", exposure=2), frame.to_numpy()
    expected, lazy = model.fit(X, y).predict_quantiles(X, [0.9]), da.from_array(X, (100, 3))
    model.fit(lazy, da.from_array(y, 100))
    assert np.mean(model.predict_quantiles(lazy, [0.9]).compute() == expected) > 0.98


def test_weights_are_repeats():
    (frame, y, _), counts = policies(80), 1 + np.arange(80) % 3
    model, X = ef.SpectralRegressor(exposure=2), frame.to_numpy()
    weighted = model.fit(X, y, counts).predict(X)
    assert_allclose(
        model.fit(X.repeat(counts, 0), y.repeat(counts)).predict(X), weighted, rtol=0.01
    )


def test_counts_on_a_map_and_in_time():
    rng = np.random.default_rng(0)
    sites = rng.random((300, 2))
    means = 2 * np.exp(1.5 * np.sin(4 * sites.sum(axis=1)) - 1)
    model = ef.SpectralRegressor(loss="poisson", geometry="plane").fit(sites, rng.poisson(means))
    assert oracles.rms(model.predict(sites) - means) < 0.3 * means.std()
    days = pd.DataFrame({"day": pd.date_range("2024", periods=300)})
    means = np.where(days["day"].dt.day_of_week < 5, 4.0, 0.5)
    model = ef.SpectralRegressor(loss="poisson").fit(days[:280], rng.poisson(means)[:280])
    assert oracles.rms(model.predict(days[280:]) - means[280:]) < 0.6


@pytest.mark.parametrize(
    ("years", "count", "cause"),
    [
        (-1, 0, "exposure"),
        (np.nan, 0, "exposure|NaN"),
        (0, 2, "exposure is zero"),
        (1, -1, "negative"),
    ],
)
def test_an_impossible_row_is_named(years, count, cause):
    frame, y, _ = policies(40)
    frame.loc[17, "years"], y[17] = years, count
    for X, exposure in [(frame, "years"), (frame.to_numpy(), 2)]:
        with pytest.raises(ValueError, match=cause) as error:
            ef.SpectralRegressor(loss="poisson", exposure=exposure).fit(X, y)
        assert "row 17" in str(error.value)


def test_large_counts_get_error_bars_as_narrow_as_their_scatter():
    rng = np.random.default_rng(0)
    X = rng.random((100, 1))
    y = rng.poisson(1e9 * np.exp(X[:, 0] + 0.002 * rng.standard_normal(100)))
    mean, std = ef.SpectralRegressor("ard", loss="poisson").fit(X, y).predict(X, True)
    assert np.median(std / mean) == pytest.approx(0.002, rel=0.5)


def test_huber_with_an_exposure_scores_totals_with_and_without_its_outliers():
    frame, _, means = policies(150)
    y = means + 0.1 * np.sqrt(frame["years"].to_numpy()) * np.random.default_rng(1).normal(size=150)
    y[:3] += 100
    model = ef.SpectralRegressor("matern52", loss="huber", exposure="years", **FIXED).fit(frame, y)
    errors = model.cv_predictions_ - y[model.cv_rows_]
    assert model.cv_rmse_ == pytest.approx(oracles.rms(errors[3:]))
    assert model.cv_method_.endswith(f"less 3 outliers ({oracles.rms(errors):g} with every row)")


def test_the_additive_basis_is_never_held_for_a_whole_block():
    rng = np.random.default_rng(0)
    X, y = rng.random((30_000, 3)), rng.poisson(1, (100, 1)).astype(float)
    rows = ArrayRows(X[:100], y, np.ones(100))
    data = prepare(rows, Resources.of(None), geometry="table", seed=0)
    model = AdditiveModel.of(data, Rates.of(data, is_count=True), (1.0,))
    tracemalloc.start()
    logs = model(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6
    assert_allclose(logs[-3:, 0], model.basis(X[-3:]) @ model.fit.coefficients)


def test_samples_of_counts_stay_under_a_fractional_bound():
    frame, y, _ = policies(150, level=1.5)
    model = ef.SpectralRegressor("rbf", loss="poisson", bounds=(None, 5.5)).fit(frame, y.clip(0, 5))
    assert model.sample_y(frame, 50, random_state=0, include_noise=True).max() == 5


def test_events_too_rare_to_be_sampled_give_a_flat_rate(effort):
    effort(exact_rows=100, fewest_landmarks=50, most_landmarks=50)
    frame, y = policies(2000)[0], np.zeros(2000)
    y[[300, 1700]] = 1
    rates = ef.SpectralRegressor(exposure="years").fit(frame, y).predict(frame) / frame["years"]
    assert rates.to_numpy() == pytest.approx(2 / frame["years"].sum(), rel=0.9)


def test_the_name_of_the_additive_kernel_asks_for_it():
    frame, y, means = policies(400)
    model = ef.SpectralRegressor("additive", exposure="years").fit(frame, y)
    assert (model.kernel_, model.loss_) == ("additive", "poisson")
    assert np.median(np.abs(model.predict(frame) / means - 1)) < 0.25
    with pytest.raises(ValueError, match="is for counts and amounts"):
        ef.SpectralRegressor("additive").fit(frame, y - 1)


def test_successes_among_trials_get_intervals_narrower_than_poissons():
    rng = np.random.default_rng(0)
    X = np.c_[rng.random((1400, 2)), rng.integers(20, 60, 1400)]
    chances = 0.85 + 0.1 * X[:, 0]
    y = rng.binomial(X[:, 2].astype(int), chances)
    model = ef.SpectralRegressor(loss="poisson", exposure=2).fit(X[:400], y[:400])
    low, high = model.predict_interval(X[400:], 0.9)
    right = 2 * 1.645 * np.sqrt(X[:, 2] * chances * (1 - chances)).mean()
    assert np.mean((low <= y[400:]) & (y[400:] <= high)) > 0.88
    assert np.mean(high - low) < 1.35 * right


def test_random_features_take_a_fitted_additive_kernel():
    frame, y, _ = policies(300, level=1)
    X, rates = frame[["age", "power"]], y / frame["years"]
    kernel = ef.SpectralRegressor("additive").fit(X, rates).kernel_
    assert ef.RandomFeatureRidge(kernel, random_state=0).fit(X, rates).score(X, rates) > 0.2
