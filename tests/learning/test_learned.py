"""The learned kernel, as users meet it."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from threadpoolctl import threadpool_limits

import eigenfit as ef

import oracles


def cluttered(n, seed=0):
    """Three columns that matter among ten."""
    return oracles.table(n, d=10, seed=seed)


NEW, TRUTH = cluttered(1000, seed=1)


def error(model):
    return oracles.rms(model.predict(NEW) - TRUTH)


@pytest.fixture(scope="module")
def model():
    return ef.SpectralRegressor().fit(*cluttered(300))


def test_auto_learns_past_irrelevant_columns_with_an_honest_score(model):
    assert (model.kernel_, model.length_scale_) == ("ard", 1)
    assert error(model) < 0.5 * error(ef.SpectralRegressor("matern52").fit(*cluttered(300)))
    residuals = cluttered(300)[1][model.cv_rows_] - model.cv_predictions_
    assert_allclose(oracles.rms(residuals), model.cv_rmse_)
    # Medians, since a few far rows decide both mean squares.
    assert 0.8 < np.median(np.abs(residuals)) / np.median(np.abs(model.predict(NEW) - TRUTH)) < 1.25


def test_pure_noise_is_not_mistaken_for_signal():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1200, 70)), rng.normal(size=1200)
    auto, forced = (ef.SpectralRegressor(k).fit(X[:200], y[:200]) for k in ("auto", "learned"))
    assert oracles.rms(auto.predict(X[200:]) - y[200:]) < 1.05 * y[200:].std()
    assert auto.cv_rmse_ > 0.95 * y[:200].std()
    assert forced.cv_rmse_ > 0.85 * oracles.rms(forced.predict(X[200:]) - y[200:])


def test_a_kernel_that_overfits_must_also_gain_on_unseen_rows():
    rng = np.random.default_rng(7)  # a draw of noise on which its corrected score is the lowest
    X, y = rng.standard_normal((5300, 100)), rng.standard_normal(5300)
    model = ef.SpectralRegressor().fit(X[:300], y[:300])
    assert oracles.rms(model.predict(X[300:]) - y[300:]) < 1.05 * y[300:].std()


def test_a_smooth_target_without_noise_keeps_its_fixed_kernel():
    (X, y), (new, truth) = oracles.table(300, 2, noise=0), oracles.table(300, 2, 1, noise=0)
    auto, fixed = (ef.SpectralRegressor(kernel).fit(X, y) for kernel in ("auto", "rbf"))
    assert oracles.rms(auto.predict(new) - truth) < 1.1 * oracles.rms(fixed.predict(new) - truth)


def test_one_wild_cell_does_little_harm(model):
    X, y = cluttered(300)
    X[7, 0] = 1e8
    assert error(ef.SpectralRegressor().fit(X, y)) < 1.3 * error(model)


@pytest.mark.thread_limits
def test_units_weights_and_threads_change_nothing(effort):
    effort(pilot_batch_rows=40, learning_batch_rows=60)
    (X, y), counts = cluttered(200), np.arange(200) % 3
    learned = ef.SpectralRegressor("learned", random_state=1)
    expected = clone(learned).fit(X, y, counts).predict(NEW)
    with threadpool_limits(1):
        learned.fit(1e3 * X.repeat(counts, axis=0) + 5, y.repeat(counts) - 40)
    assert_allclose(learned.predict(1e3 * NEW + 5) + 40, expected, atol=1e-6)
    other = learned.set_params(random_state=2).fit(X, y, counts).predict(NEW)
    assert np.abs(other - expected).max() > 1e-3


def test_rows_of_little_weight_teach_little():
    X, y = cluttered(300)
    y[::2] = 5 * X[::2, 4]
    weights = np.where(np.arange(300) % 2, 1, 1e-4)
    assert error(ef.SpectralRegressor("learned").fit(X, y, weights)) < 0.3


def test_groups_are_scored_as_new_ones():
    X, y, lines = oracles.survey_lines(10)
    grouped = ef.SpectralRegressor("learned").fit(X, y, groups=lines)
    new, truth, _ = oracles.survey_lines(60, seed=1)
    assert 0.6 < grouped.cv_rmse_ / oracles.rms(grouped.predict(new) - truth) < 1.4
    assert grouped.cv_rmse_ < 0.6


def test_several_targets_each_learn_a_kernel():
    X, y = cluttered(300)
    both = ef.SpectralRegressor("learned").fit(X, np.column_stack([y, 100 * np.tanh(X[:, 4])]))
    errors = both.predict(NEW) - np.column_stack([TRUTH, 100 * np.tanh(NEW[:, 4])])
    assert oracles.rms(errors[:, 0]) < 0.35
    assert oracles.rms(errors[:, 1]) < 10


@pytest.mark.filterwarnings("ignore:The held-out error is gross")
def test_dask_chunks_change_nothing(effort):
    da = pytest.importorskip("dask.array")
    effort(exact_rows=150, pilot_batch_rows=60, learning_batch_rows=80)
    X, y = cluttered(400)
    learned, y = ef.SpectralRegressor("learned", n_landmarks=80), np.exp(y)
    expected = clone(learned).fit(X, y).predict(NEW)
    learned.fit(da.from_array(X, chunks=(70, 10)), da.from_array(y, chunks=70))
    assert_allclose(learned.predict(NEW), expected, atol=1e-6)


def test_the_kernel_is_a_string_that_carries_what_was_learned(model, tmp_path):
    X, y = cluttered(300)
    assert json.dumps(model.kernel_) == '"ard"'
    ef.save(model, tmp_path / "model.eigenfit")
    copies = [ef.load(tmp_path / "model.eigenfit"), pickle.loads(pickle.dumps(model))]
    for kernel in [copy.kernel_ for copy in copies]:
        again = clone(ef.SpectralRegressor(kernel, length_scale=1, alpha=model.alpha_))
        assert_allclose(again.fit(X, y).predict(NEW), model.predict(NEW), atol=1e-8)

    def K(A):
        A, B = ((rows - X.mean(axis=0)) / X.std(axis=0) for rows in (A, X))
        return ef.kernel_matrix(A, B, kernel=model.kernel_, length_scale=model.length_scale_)

    by_hand = oracles.kernel_ridge(K(X), y, K(NEW), model.alpha_)
    assert_allclose(by_hand, model.predict(NEW), atol=1e-6)
    # Other rows have other means and spreads, and yet meet the same kernel.
    rows = X[:, 0] > 0
    by_hand = oracles.kernel_ridge(K(X[rows])[:, rows], y[rows], K(NEW)[:, rows], model.alpha_)
    assert_allclose(again.fit(X[rows], y[rows]).predict(NEW), by_hand, atol=1e-6)


def test_a_kernel_is_refused_where_it_cannot_apply(model):
    with pytest.raises(ValueError, match=r"no targets.*kernel_"):
        ef.kernel_matrix(NEW, kernel="learned")
    with pytest.raises(ValueError, match=r"learned on 10 columns.*X has 4"):
        ef.SpectralRegressor(model.kernel_).fit(NEW[:50, :4], TRUTH[:50])


def test_random_features_shrink_the_model_as_planned(model, monkeypatch):
    monkeypatch.setattr("eigenfit._random_features.planner._DRAWS_PER_ROUND", 2**11)
    X, y = cluttered(300)
    plan = ef.plan_random_features(X, y, kernel=model.kernel_, tolerance=0.2, random_state=0)
    assert error(plan.estimator().fit(X, y)) < 1.25 * error(model)
    features = ef.RandomFeatureRidge("learned", n_components=250, random_state=0).fit(X, y)
    assert error(features) < 1.5 * error(model)
    assert_array_equal(pickle.loads(pickle.dumps(features)).predict(NEW), features.predict(NEW))


def test_a_reused_kernel_finds_a_frames_columns_by_name(tmp_path):
    X, y = oracles.table(150)
    kinds = np.array(["a", "b", "c"])[np.arange(150) % 3]
    frame, y = pd.DataFrame(X).add_prefix("x").assign(kind=kinds), y + (kinds == "b")
    ef.save(ef.SpectralRegressor("learned").fit(frame, y), tmp_path / "model")
    again = ef.SpectralRegressor(ef.load(tmp_path / "model").kernel_, length_scale=1, alpha=0.01)
    # Rows of no weight bring their level into the encoding, and nothing else.
    kept = kinds != "a"
    expected = again.fit(frame, y, sample_weight=kept).predict(frame[kept])
    shuffled = frame.loc[kept, ["kind", "x2", "x0", "x1"]]
    assert_allclose(again.fit(shuffled, y[kept]).predict(shuffled), expected, atol=1e-6)
    with pytest.raises(ValueError, match="other columns: 'x0' is missing"):
        again.fit(frame.rename(columns={"x0": "z"}), y)
