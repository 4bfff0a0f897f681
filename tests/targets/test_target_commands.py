"""The commands and the report, on a file with several targets and blanks."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import eigenfit as ef
from eigenfit._cli.app import app


def run(words):
    result = CliRunner().invoke(app, words.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def test_a_survey_with_a_sparse_count_is_fitted_shown_scored_and_drawn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.random((150, 2)), columns=["east", "north"])
    rows["height"] = np.sin(9 * rows.east) * np.cos(7 * rows.north) + rng.normal(0, 0.1, 150)
    rows["nests"] = np.where(rows.index < 50, rng.poisson(np.exp(1 + 3 * rows.height)), np.nan)
    rows.to_csv("rows.csv", index=False)
    targets = "--target nests --target height --x east --y north --kernel ard"
    run(f"fit rows.csv {targets} --out model --report page.html")

    shown, model = json.loads(run("show model --json")), ef.load("model")
    assert shown["borrows_from"] == {"nests": ["height"]}
    assert shown["alpha"] == dict(zip(["nests", "height"], model.alpha_, strict=True))
    errors = np.array([*shown["cv_rmse_by_target"].values()])
    assert shown["cv_rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    scored = json.loads(run("score model rows.csv --json"))
    assert (scored["power_nests"], "power_height" in scored) == (1, False)

    run("predict model rows.csv --interval 0.9 --out out.csv")
    ends = pd.read_csv("out.csv")[["low_nests", "low_height", "high_nests", "high_height"]]
    assert_allclose(ends, np.hstack(model.predict_interval(rows)))
    page = Path("page.html").read_text("utf-8")
    for text in ("The map: nests", "The map: height", "Actual against expected: nests"):
        assert text in page
    assert "Actual against expected: height" not in page
