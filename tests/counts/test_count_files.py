"""Counts, exposures, bounds and quantiles on the command line."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mean_poisson_deviance
from typer.testing import CliRunner

import eigenfit as ef
from eigenfit._cli.app import app


def run(*words, status=0):
    result = CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result.stderr if status else result.stdout


@pytest.fixture
def claims(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.uniform(18, 80, 200), "years": rng.uniform(0.1, 3, 200)})
    frame["claims"] = rng.poisson(frame["years"] * 30 / frame["age"])
    frame.to_csv("claims.csv", index=False)
    return frame


FIT = "fit", "claims.csv", "--target", "claims", "--out", "model"


def test_counts_are_fitted_predicted_scored_and_reported(claims, tmp_path):
    fitted = json.loads(run(*FIT, "--exposure", "years", "--json", "--report", "page.html"))
    assert fitted["loss"] in ("poisson", "tweedie")
    assert fitted["cv_scores"]["rows"] < fitted["cv_scores"]["baseline"]
    model, flags = ef.load("model"), ["--quantiles", "0.1,0.9", "--interval", "0.5", "--std"]
    written = pd.read_csv(io.StringIO(run("predict", "model", "claims.csv", *flags)))
    assert_allclose(written[["prediction", "std"]].T, model.predict(claims, True), rtol=1e-5)
    assert_allclose(written[["low", "high"]].T, model.predict_interval(claims, 0.5))
    quantiles = written[["quantile_0.1", "quantile_0.9"]]
    assert_allclose(quantiles, model.predict_quantiles(claims, [0.1, 0.9]))
    scores = json.loads(run("score", "model", "claims.csv", "--json"))
    expected = mean_poisson_deviance(claims["claims"], model.predict(claims))
    assert (scores["deviance"], scores["power"]) == (pytest.approx(expected), 1)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "Actual over expected" in page
    assert "A constant rate would have" in page


def test_bounds_and_losses_are_flags(claims):
    run(*FIT, "--kernel", "rbf", "--loss", "squared", "--bounds", ",50")
    assert (ef.load("model").loss_, ef.load("model").bounds_) == ("squared", (None, 50))
    assert "in line " in run(*FIT, "--bounds", "0,2", status=2)
    assert "--bounds must be" in run(*FIT, "--bounds", "3", status=2)
    assert "--robust means" in run(*FIT, "--robust", "--loss", "poisson", status=2)
    assert "--quantiles" in run("predict", "model", "claims.csv", "--quantiles", "50", status=2)
