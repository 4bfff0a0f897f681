"""Commands on saved models, whoever fitted them, and the flags about validation."""

import io
import json
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mean_absolute_error, r2_score
from typer.testing import CliRunner

import eigenfit as ef
from eigenfit._cli.app import app
from eigenfit._cli.console import worded
from eigenfit._messages import InputError, Remedy
from eigenfit._report.plots import describe, panels, png

import oracles

N = 80
SETTINGS = {"length_scale": 3.0, "alpha": 0.1}


def run(words, status=0):
    result = CliRunner().invoke(app, words.split(), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def printed(words):
    return json.loads(run(f"{words} --json").stdout)


def predictions(flags=""):
    return pd.read_csv(io.StringIO(run(f"predict model rows.csv {flags}").stdout))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rows(folder):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "size": np.where(np.arange(N) == 4, np.nan, rng.normal(size=N)),
            "veneer": rng.choice(["None", "Brick", "brick", ""], N),
            "day": pd.to_datetime(rng.integers(0, 900, N), unit="D"),
            "sold": rng.random(N) < 0.5,
        }
    )
    frame["price"] = frame["size"].fillna(0) + (frame.veneer == "None") + frame.sold
    frame["tax"] = frame.price**2
    frame[frame.columns[::-1]].to_csv("rows.csv", index=False)
    return frame


@pytest.fixture
def sites(folder):
    X, y, _ = ef.make_spherical_polynomial(N, 3, 2, noise_std=0.05, random_state=0)
    return pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y)


def saved(X, y):
    model = ef.SpectralRegressor("rbf", **SETTINGS).fit(X, y)
    ef.save(model, "model")
    return model


@pytest.mark.parametrize("inputs", [["size", "veneer", "day", "sold"], ["tax", "sold"]])
def test_a_model_from_python_predicts_and_scores_a_file(rows, inputs):
    expected = saved(rows[inputs], rows.price).predict(rows[inputs])
    assert_allclose(predictions().prediction, expected)
    assert printed("score model rows.csv") == pytest.approx(
        {
            "rows": N,
            "rmse": oracles.rms(expected - rows.price),
            "mae": mean_absolute_error(rows.price, expected),
            "r2": r2_score(rows.price, expected),
        }
    )
    shown = printed("show model")
    assert (shown["model"], shown["target"], shown["inputs"]) == ("kernel", "price", inputs)


def test_words_that_pandas_took_for_blanks_are_blanks_in_the_file_too(rows):
    frame = pd.read_csv("rows.csv")[["veneer", "size"]]
    assert "None" not in set(frame.veneer)
    expected = saved(frame, rows.price).predict(frame)
    assert_allclose(predictions().prediction, expected)


def test_several_targets_get_a_column_each(rows):
    X, Y = rows[["size", "sold"]], rows[["price", "tax"]]
    mean, std = saved(X, Y).predict(X, return_std=True)
    added = predictions("--std")[["prediction_price", "prediction_tax", "std_price", "std_tax"]]
    assert_allclose(added, np.c_[mean, std])
    assert printed("score model rows.csv")["rmse"] == pytest.approx(oracles.rms(mean - Y.values))
    own = oracles.rms(mean[:, 1] - Y.tax)
    assert printed("score model rows.csv")["rmse_tax"] == pytest.approx(own)
    assert "price, tax" in run("show model").stdout


def test_score_leaves_out_blank_targets_and_asks_for_an_unknown_one(rows):
    errors = saved(rows[["size"]], rows.price.to_numpy()).predict(rows[["size"]]) - rows.price
    assert "--target" in run("score model rows.csv", 2).stderr
    rows.assign(price=rows.price.mask(rows.index < 3)).to_csv("rows.csv")
    result = run("score model rows.csv --target price --json")
    assert json.loads(result.stdout)["rmse"] == pytest.approx(oracles.rms(errors[3:]))
    assert "Left out 3 rows" in result.stderr
    rows.assign(price=np.nan).to_csv("rows.csv")
    assert "No row" in run("score model rows.csv --target price", 2).stderr


def test_a_model_of_an_array_is_shown_but_reads_no_file(sites):
    model = saved(sites[["a", "b"]].to_numpy(), sites.y)
    assert printed("show model")["cv_rmse"] == model.cv_rmse_
    assert "on a data frame" in run("predict model rows.csv", 2).stderr


def test_show_repeats_what_fit_said_with_the_reasons(sites):
    sites.to_csv("rows.csv", index=False)
    said, shown = printed("fit rows.csv --target y --out model"), printed("show model")
    assert {name for name in said if said[name] != shown.get(name)} == {"rows", "why", "saved"}
    assert shown["reasons"]["model"] == said["why"]
    assert shown["reasons"]["degree"] in run("show model").stdout


@pytest.mark.parametrize("flag", ["groups", "sigma"])
def test_groups_and_standard_errors_reach_the_fit(sites, flag):
    codes = np.arange(N) % 8
    cells = {"groups": [f"Track {code}" for code in codes], "sigma": 1 + codes}[flag]
    sites.assign(extra=cells).to_csv("rows.csv", index=False)
    result = printed(f"fit rows.csv --target y --out model --degree 2 --{flag} extra")
    weights = (1.0 + codes) ** -2
    option = {"groups": codes} if flag == "groups" else {"sample_weight": weights / weights.mean()}
    expected = ef.HarmonicRegressor(2).fit(sites[["a", "b", "c"]], sites.y, **option)
    assert result["inputs"] == ["a", "b", "c"]
    assert result["cv_rmse"] == pytest.approx(expected.cv_rmse_)
    assert_allclose(predictions().prediction, expected.predict(sites[["a", "b", "c"]]), atol=1e-9)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--sigma s", "'s' has zero or less on line 2"),
        ("--sigma s --weights a", "not both"),
        ("--groups y", "both --target and --groups"),
        ("--robust --components 5", "cannot use --robust"),
    ],
)
def test_flags_that_cannot_work_are_refused(sites, flags, message):
    sites.assign(s=range(N)).to_csv("rows.csv", index=False)
    assert message in run(f"fit rows.csv --target y --out model {flags}", 2).stderr


def test_outliers_are_named_by_their_lines_even_when_quiet(sites):
    spoilt = sites.assign(y=sites.y.mask(sites.index < 5).mask(sites.index == 40, 30))
    Path("rows.csv").write_text("A title\n\n" + spoilt.to_csv(index=False, lineterminator="\n"))
    fit = "fit rows.csv --target y --out model --degree 2"
    assert "Dropped 5 rows" in run(fit).stderr
    (warning,) = run(f"{fit} --quiet").stderr.splitlines()
    assert "line 44" in warning
    assert "--robust" in warning
    assert run(f"{fit} --quiet --robust").stderr == ""
    assert oracles.rms(predictions().prediction - sites.y) < 0.06


def test_each_side_gets_only_the_remedies_that_it_has():
    remedies = [("raise {}", "max_memory"), ("pass {}", "--missing"), ("set {}", "length_scale")]
    error = InputError("'max_memory' is a column.", *(Remedy(*remedy) for remedy in remedies))
    assert str(error) == "'max_memory' is a column. Raise max_memory, or set length_scale."
    assert worded(error, ["max_memory", "missing"]).endswith("--max-memory, or pass --missing.")
    assert worded(error, ["missing"]) == "'max_memory' is a column. Pass --missing."


def test_figures_do_not_depend_on_the_users_tex():
    def drawn():
        figure, (axes,) = panels(1)
        axes.plot([1, 2], label="95% of rows")
        describe(axes, "A title", "x", "y")
        return png(figure)

    with matplotlib.rc_context({"text.usetex": True}):
        with_tex = drawn()
    assert with_tex == drawn()
