"""Importances and Shapley values, and where users read them."""

import itertools
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import eigenfit as ef
from eigenfit._cli.app import app
from eigenfit._data.geometry import Geometry
from eigenfit._estimators.base import fitted_of
from eigenfit._validation.explanation import Explanation


def frame(n=250):
    """The variances of the three effects are 4, 8/3 and 1."""
    rng = np.random.default_rng(0)
    size, noise, level = rng.normal(size=n), rng.normal(size=n), rng.integers(3, size=n)
    days = rng.integers(0, 347, n)
    X = pd.DataFrame(
        {
            "noise": noise,
            "<kind>": np.array(["a", "b", "c"])[level],
            "flat": 1.0,
            "size": 50 + 10 * size,
            "day": np.datetime64("2024-01-01") + days,
        }
    )
    return X, pd.Series(2 * size + 2 * level + days / 100 + 0.1 * rng.normal(size=n), name="price")


@pytest.fixture(scope="module")
def model():
    return ef.SpectralRegressor().fit(*frame())


@pytest.mark.parametrize("kernel", ["learned", "rbf"])
def test_importances_are_shares_of_variance_by_the_users_columns(kernel):
    shares = ef.SpectralRegressor(kernel).fit(*frame()).feature_importances_
    assert_allclose(shares, np.array([0, 8, 0, 12, 3]) / 23, atol=0.06)
    assert_allclose(shares.sum(), 1)
    assert not hasattr(ef.SpectralRegressor(), "feature_importances_")


def test_effects_are_in_the_users_units(model):
    curve = fitted_of(model).explanation.partial_dependence(3, np.array([[40.0], [60.0]]))
    assert_allclose(np.diff(curve[:, 0]), 4, rtol=0.03)


def test_the_report_ranks_the_inputs_and_draws_the_leaders(model, tmp_path):
    ef.write_report(model, *frame(), tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    section = page[page.index("What drives the prediction") :]
    places = [section.index(name) for name in (">size<", ">&lt;kind&gt;<", ">day<", ">noise<")]
    assert places == sorted(places)
    assert "against size" in section
    assert "against noise" not in section


def test_the_command_line_shows_importances_and_adds_intervals(tmp_path):
    def run(*words):
        result = CliRunner().invoke(app, list(map(str, words)))
        assert result.exit_code == 0, result.output
        return result.stdout

    (X, y), data, saved = frame(), tmp_path / "rows.csv", tmp_path / "model.eigenfit"
    X.assign(price=y).to_csv(data, index=False)
    run("fit", data, "--target", "price", "--kernel", "learned", "--out", saved)
    shown = json.loads(run("show", saved, "--json"))
    assert list(shown["importances"])[:3] == ["size", "<kind>", "day"]
    assert "importances" in run("show", saved)
    run("predict", saved, data, "--std", "--interval", 0.8, "--out", tmp_path / "out.csv")
    out = pd.read_csv(tmp_path / "out.csv")
    assert list(out)[-4:] == ["prediction", "std", "low", "high"]
    assert_allclose(out[["low", "high"]].T, ef.load(saved).predict_interval(X, 0.8))
    assert 0.75 < out.price.between(out.low, out.high).mean() < 0.95
    run("predict", saved, data, "--explain", "--std", "--out", tmp_path / "out.csv")
    out, loaded = pd.read_csv(tmp_path / "out.csv"), ef.load(saved)
    effects = out[["effect_noise", "effect_<kind>", "effect_size", "effect_day"]]
    assert_allclose(effects.sum(axis=1), out.prediction - loaded.baseline_)
    assert_allclose(effects[:5], loaded.explain(X.iloc[:5, ::-1]), atol=1e-9)


def shapley_by_every_order(function, row, background):
    values = np.zeros(len(row))
    orders = list(itertools.permutations(range(len(row))))
    for order in orders:
        mixed = background.copy()
        for j in order:
            values[j] -= function(mixed).mean()
            mixed[:, j] = row[j]
            values[j] += function(mixed).mean()
    return values / len(orders)


def explanation_of(function, X):
    table = Geometry.of("table", X.shape[1])
    return Explanation(lambda rows: function(rows)[:, None], X, np.arange(X.shape[1]), table)


@pytest.mark.parametrize("d", [1, 2, 5])
def test_a_few_columns_get_exact_shapley_values(d):
    def function(X):
        return np.exp(X.sum(axis=1) / 2) + X.prod(axis=1)

    X = np.random.default_rng(d).integers(-1, 3, (40, d)).astype(float)
    explanation = explanation_of(function, X)
    exact = [shapley_by_every_order(function, row, explanation.background) for row in X[:3]]
    assert_allclose(explanation.contributions(X[:3], 70)[:, :, 0], exact, atol=1e-9)


def test_many_columns_get_exact_values_where_they_interact_in_pairs():
    rng = np.random.default_rng(0)
    X, pairs = rng.normal(size=(60, 12)), np.triu(rng.normal(size=(12, 12)), 1)
    explanation = explanation_of(lambda rows: np.einsum("ij,jk,ik->i", rows, pairs, rows), X)
    rows, bases = X[:4, None], explanation.background
    exact = ((rows - bases) * ((rows + bases) / 2 @ (pairs + pairs.T))).mean(axis=1)
    assert_allclose(explanation.contributions(X[:4], 1000)[:, :, 0], exact, atol=1e-9)
    assert_allclose(explanation.contributions(X[:4], 10)[:, :, 0], exact, atol=1e-9)


def test_a_wide_row_is_explained_within_max_memory():
    X = np.random.default_rng(0).normal(size=(20, 500))
    model = ef.SpectralRegressor("rbf", length_scale=20, alpha=0.1).fit(X, X[:, 0])
    prediction = model.set_params(max_memory="10MB").predict(X[:1])
    tracemalloc.start()
    effects = model.explain(X[:1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6
    assert_allclose(model.baseline_ + effects.sum(), prediction)


def test_effects_add_up_are_by_the_users_columns_and_are_repeatable(model, tmp_path):
    X, y = frame()
    effects = model.explain(X[:30])
    assert_allclose(effects.sum(axis=1) + model.baseline_, model.predict(X[:30]), rtol=1e-8)
    assert abs(model.baseline_ - y.mean()) < 0.1 * y.std()
    assert not effects[:, 2].round(9).any()
    assert_allclose(effects[:, 3], (X["size"][:30] - X["size"].mean()) / 5, atol=0.4)
    assert_allclose(model.explain(X.iloc[7].to_dict()), effects[7:8], atol=1e-8)
    ef.save(model, tmp_path / "model")
    assert_allclose(ef.load(tmp_path / "model").explain(X[:30]), effects, atol=1e-8)


def test_several_targets_on_the_globe_add_up():
    rng = np.random.default_rng(0)
    sites = ef.from_lat_lon(rng.uniform(-80, 80, 60), rng.uniform(-180, 180, 60))
    X = np.column_stack([sites, rng.normal(size=(60, 5))])
    model = ef.SpectralRegressor("rbf", geometry="globe").fit(X, X[:, [0, 4]] * X[:, 2:4])
    effects = model.explain(X[:5])
    assert effects.shape == (5, 8, 2)
    assert_allclose(effects.sum(axis=1) + model.baseline_, model.predict(X[:5]), atol=1e-9)
    X[3, 5] = np.nan
    with pytest.raises(ValueError, match="row 3"):
        model.explain(X)


def test_a_model_that_keeps_no_rows_says_which_does(tmp_path):
    (X, y), data, saved = frame(40), tmp_path / "rows.csv", tmp_path / "model"
    X.to_csv(data, index=False)
    ef.save(ef.RandomFeatureRidge(n_components=10).fit(X, y), saved)
    result = CliRunner().invoke(app, ["predict", str(saved), str(data), "--explain"])
    assert result.exit_code == 2
    assert "keeps no rows" in result.stderr
