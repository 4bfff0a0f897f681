"""`cv_scores_`, the error bars of rows unlike the training rows, and what summaries say of both."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss
from typer.testing import CliRunner

import eigenfit as ef
from eigenfit._cli.app import app

import oracles

pytestmark = pytest.mark.filterwarnings("ignore::eigenfit.EigenfitWarning")
FIXED = {"length_scale": 1.0, "alpha": 0.05, "standardize": False}


def panel(people, seed, visits=6):
    """Each person's rows follow each other, and share an effect that no input explains."""
    rng, person = np.random.default_rng(seed), np.arange(people).repeat(visits)
    X = rng.standard_normal((people, 4))[person] + 0.1 * rng.standard_normal((len(person), 4))
    y = X[:, 0] + rng.standard_normal(people)[person] + 0.1 * rng.standard_normal(len(person))
    return X, y, person


def test_each_score_is_that_of_refits():
    X, y, person = panel(16, 0, visits=5)
    K, ones = oracles.kernel("laplace", X, X, 1.0), np.ones(80)
    expected = {
        kind: oracles.refitted_rmse(K, y, 0.05, ones, groups, True)
        for kind, groups in {
            "rows": np.arange(80),
            "groups": person,
            "blocks": np.arange(80) // 10,
        }.items()
    }
    model = ef.SpectralRegressor("laplace", **FIXED).fit(X, y, groups=person)
    assert model.cv_scores_ == pytest.approx({"baseline": y.std(), **expected})
    assert (model.cv_kind_, model.cv_rmse_) == ("groups", model.cv_scores_["groups"])
    assert model.fit(X, y).cv_kind_ == "rows"
    assert model.cv_scores_["blocks"] == pytest.approx(expected["blocks"])


@pytest.mark.parametrize(
    "model",
    [
        ef.SpectralRegressor("rbf"),
        ef.RandomFeatureRidge(n_components=50),
        ef.GDPRegressor(width=None),
    ],
    ids=repr,
)
def test_every_regressor_scores_rows_beside_the_given_groups(model):
    X, y, person = panel(30, 0)
    scores = model.fit(X, y, groups=person).cv_scores_
    assert scores["rows"] < scores["groups"] == model.cv_rmse_
    assert "blocks" not in model.fit(X[np.argsort(y)], np.sort(y)).cv_scores_


@pytest.mark.parametrize("route", ["exact", "local"])
def test_new_people_get_their_own_score_and_wide_enough_intervals(route, effort):
    effort(exact_rows=400 if route == "local" else 5000)
    (X, y, _), (new, truth, _) = panel(140, 0), panel(200, 1)
    is_kept = np.arange(len(y)) % 6 > 0
    model = ef.SpectralRegressor(route=route).fit(X[is_kept], y[is_kept])
    error = oracles.rms(model.predict(new) - truth)
    assert model.cv_rmse_ < 0.5 * error
    assert 0.7 < model.cv_scores_["blocks"] / error < 1.4
    for rows, values, most in [(new, truth, 1), (X[~is_kept], y[~is_kept], 0.97)]:
        low, high = model.predict_interval(rows)
        assert 0.83 < np.mean((low <= values) & (values <= high)) <= most


def test_a_map_of_tracks_reports_the_error_off_them():
    X, y, lines = oracles.survey_lines(8)
    model = ef.SpectralRegressor(geometry="plane").fit(X, y)
    assert model.cv_kind_ == "groups"
    assert model.cv_rmse_ == model.cv_scores_["groups"] > 2 * model.cv_scores_["rows"]
    assert_allclose(oracles.rms(y[model.cv_rows_] - model.cv_predictions_), model.cv_rmse_)
    given = ef.SpectralRegressor(geometry="plane").fit(X, y, groups=lines).cv_rmse_
    assert model.cv_rmse_ > 0.7 * given
    grid = np.argwhere(np.ones((15, 15))).astype(float)
    assert model.fit(grid, np.sin(grid / 3).sum(axis=1)).cv_kind_ == "rows"


def test_classes_at_clustered_sites_get_the_loss_of_new_sites():
    def wells(seed):
        rng, well = np.random.default_rng(seed), np.arange(300) % 50
        X = rng.standard_normal((50, 3))[well] + 0.01 * rng.standard_normal((300, 3))
        return X, (rng.random(50) < 0.5)[well]

    model, (new, truth) = ef.SpectralClassifier().fit(*wells(0)), wells(1)
    assert model.cv_scores_["baseline"] == pytest.approx(np.log(2), rel=0.05)
    assert model.cv_log_loss_ == model.cv_scores_["rows"] < 0.2
    assert model.cv_scores_["groups"] > 0.6
    assert log_loss(truth, model.predict_proba(new)) < 1.6 * model.cv_scores_["groups"]


def test_summaries_give_the_baseline_and_name_an_input_that_gives_the_target_away(tmp_path):
    rng, data, out = np.random.default_rng(0), str(tmp_path / "rows.csv"), str(tmp_path / "model")
    frame = pd.DataFrame(rng.random((150, 3)), columns=["a", "b", "y"])
    fit = ["fit", data, "--target", "y", "--out", out, "--kernel", "rbf"]
    frame.to_csv(data, index=False)
    assert "the model is no better than that" in CliRunner().invoke(app, fit).stdout
    frame.assign(tax=frame["y"] ** 2).to_csv(data, index=False)
    page = tmp_path / "report.html"
    texts = [
        CliRunner().invoke(app, c).stdout for c in ([*fit, "--report", str(page)], ["show", out])
    ]
    for text in [*texts, page.read_text("utf-8")]:
        assert "On new rows like these, expect the RMSE" in text
        assert "Always predicting the mean gives 0." in text
        assert "alone would predict the target almost perfectly" in text
    shown = json.loads(CliRunner().invoke(app, ["show", out, "--json"]).stdout)
    assert (shown["giveaways"], shown["cv_scores"]["rows"]) == (["tax"], shown["cv_rmse"])
