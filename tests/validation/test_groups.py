"""Leaving whole groups out, against refitting without each of them."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_validate

import eigenfit as ef
from eigenfit._backend.basis import evaluate
from eigenfit._estimators.base import fitted_of

import oracles

GIVEN = {"length_scale": 1.5, "alpha": 0.03, "standardize": False, "random_state": 0}
SIZES = {
    "small": np.arange(90) % 30,
    "mixed": np.repeat(np.arange(6), [1, 2, 2, 15, 30, 40]),
}


def refitted(K, y, alpha, weights, groups, intercept=True):
    predictions = np.empty(len(y))
    for group in np.unique(groups):
        out, kept = groups == group, groups != group
        predictions[out] = oracles.kernel_ridge(
            K[kept][:, kept], y[kept], K[out][:, kept], alpha, weights[kept], intercept
        )
    return predictions


def gram_of(model, X):
    """The kernel matrix that the model's own landmarks or features stand for."""
    basis = fitted_of(model).predictor.function.basis
    values = evaluate(basis, X)
    if isinstance(model, ef.RandomFeatureRidge):
        return values.T @ values
    if model.route_ == "exact":
        return oracles.kernel("matern52", X, X, 1.5)
    own = oracles.kernel("matern52", basis.centres, basis.centres, 1.5)
    return values.T @ np.linalg.solve(own, values)


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "model",
    [
        ef.SpectralRegressor("matern52", **GIVEN),
        ef.SpectralRegressor("matern52", n_landmarks=20, **GIVEN),
        ef.RandomFeatureRidge(n_components=20, **GIVEN),
        ef.RandomFeatureRidge(n_components=200, **GIVEN),
    ],
    ids=["exact", "landmarks", "few features", "many features"],
)
def test_leaving_groups_out_equals_refits(model, intercept, sizes):
    (X, y), groups = oracles.table(90), SIZES[sizes]
    X[80:], y = X[::9], y + 5  # some inputs recur, within groups and across them
    weights = np.random.default_rng(0).uniform(0.2, 3, 90)
    model = clone(model).set_params(fit_intercept=intercept).fit(X, y, weights, groups)
    expected = refitted(gram_of(model, X), y, 0.03, weights, groups, intercept)
    assert_allclose(model.cv_predictions_, expected, rtol=0, atol=1e-8)
    assert list(model.cv_rows_) == list(range(90))
    assert model.cv_rmse_**2 == pytest.approx(np.average((expected - y) ** 2, weights=weights))
    assert model.cv_method_ == "exact leave-one-group-out"


@pytest.mark.parametrize("sizes", SIZES)
def test_harmonics_leave_groups_out_as_refits_do(sizes):
    X, y, _ = ef.make_spherical_polynomial(90, 3, 2, noise_std=0.3, random_state=0)
    groups, weights = SIZES[sizes], np.linspace(0.5, 2, 90)
    model = ef.HarmonicRegressor(3, alpha=0.01).fit(X, y, weights, groups)
    for group in np.unique(groups):
        out = groups == group
        refit = clone(model).fit(X[~out], y[~out], weights[~out])
        assert_allclose(model.cv_predictions_[out], refit.predict(X[out]), rtol=0, atol=1e-8)


@pytest.mark.parametrize("chunks", [None, 170])
@pytest.mark.parametrize("size", [7, 100])
def test_past_the_sample_the_scored_groups_are_whole(size, chunks, effort):
    effort(exact_rows=100, scored_rows=150)
    (X, y), groups = oracles.table(800), np.arange(800) // size
    rows = X if chunks is None else pytest.importorskip("dask.array").from_array(X, chunks)
    model = ef.SpectralRegressor("matern52", n_landmarks=20, **GIVEN).fit(rows, y, groups=groups)
    expected = refitted(gram_of(model, X), y, 0.03, np.ones(800), groups)
    assert 100 < len(model.cv_rows_) <= 150
    assert_allclose(model.cv_predictions_, expected[model.cv_rows_], rtol=0, atol=1e-8)
    assert "sampled rows" in model.cv_method_


@pytest.mark.parametrize(
    "model", [ef.SpectralRegressor(), ef.RandomFeatureRidge(n_components=150, random_state=0)]
)
def test_groups_give_the_error_and_the_bars_of_new_lines(model):
    X, y, lines = oracles.survey_lines(16)
    X_new, y_new, _ = oracles.survey_lines(60, seed=1)
    model = clone(model).fit(X, y, groups=lines)
    assert 0.7 < model.cv_rmse_ / oracles.rms(model.predict(X_new) - y_new) < 1.4
    if isinstance(model, ef.SpectralRegressor):
        mean, std = model.predict(X_new, return_std=True)
        assert np.mean(np.abs(mean - y_new) < 1.96 * std) > 0.85


def test_labels_may_be_of_any_kind():
    (X, y), codes = oracles.table(40), np.arange(40) % 5
    fit = partial(ef.SpectralRegressor("rbf", **GIVEN).fit, X, y)
    expected = fit(groups=codes).cv_rmse_
    for labels in (
        [f"line {code}" for code in codes],
        pd.Series(codes).astype(str).astype("category"),
        pd.DataFrame({"day": pd.to_datetime(codes, unit="D")}),
        codes + 2**60,
    ):
        assert fit(groups=labels).cv_rmse_ == pytest.approx(expected)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.zeros(40), "one group"),
        (np.arange(39), r"shape \(40,\)"),
        (np.r_[np.arange(39), np.nan], "no label in row 39"),
        (pd.Series(["a", None] * 20, dtype="string"), "no label in row 1"),
        (np.ma.masked_equal(np.arange(40), 3), "no label in row 3"),
    ],
)
def test_bad_labels_name_their_cause(labels, message):
    with pytest.raises(ValueError, match=message):
        ef.SpectralRegressor("rbf").fit(*oracles.table(40), groups=labels)


def test_groups_are_routed_only_when_requested():
    (X, y), groups = oracles.table(60), np.arange(60) % 6
    options = {"cv": GroupKFold(2), "params": {"groups": groups}, "return_estimator": True}
    with sklearn.config_context(enable_metadata_routing=True):
        model = ef.SpectralRegressor("rbf", **GIVEN)
        unasked = cross_validate(model, X, y, **options)["estimator"][0]
        asked = cross_validate(model.set_fit_request(groups=True), X, y, **options)["estimator"][0]
    assert (unasked.cv_method_, asked.cv_method_) == (
        "exact leave-one-out",
        "exact leave-one-group-out",
    )
