"""Importances, and where users read them and the intervals."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import eigenfit as ef
from eigenfit._cli.app import app
from eigenfit._estimators.base import fitted_of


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
    section = page[page.index("What the inputs do") :]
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
