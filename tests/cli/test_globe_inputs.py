"""A latitude and a longitude beside other inputs."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from files.table_forms import prepare
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import eigenfit as ef
from eigenfit._cli.app import app
from eigenfit._tables.columns import Roles, infer_preparation
from eigenfit._tables.opening import open_table

import oracles

N = 120


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    lat, lon, depth = rng.uniform([-80, -180, 0], [80, 180, 1], (N, 3)).T
    frame = pd.DataFrame({"depth": depth, "lon": lon, "ship": ["a", "b"] * (N // 2), "lat": lat})
    frame["y"] = ef.from_lat_lon(lat, lon)[:, 0] + depth + 0.02 * rng.normal(size=N)
    frame.loc[3, "depth"] = np.nan
    frame.to_csv("rows.csv", index=False)
    return frame


def test_the_default_model_has_no_date_line_and_one_north_pole(rows):
    result = CliRunner().invoke(app, ["fit", "rows.csv", "--target", "y", "--out", "model"])
    assert "sites on the globe, beside 'depth', 'ship'" in result.stderr
    model, new = ef.load("model"), rows[4:]
    assert model.geometry_ == "globe"
    assert oracles.rms(model.predict(new) - new.y) < 0.1
    assert_allclose(model.predict(new.assign(lon=new.lon + 360)), model.predict(new), atol=1e-9)
    with pytest.warns(ef.EigenfitWarning) as caught:
        predicted = model.predict(rows[:5].assign(lat=[np.nan, 90, 90, 90, 90], ship="a"))
    assert np.isnan(predicted).tolist() == [True, False, False, False, False]
    assert "Filled a blank 'depth'" in str(caught[-1].message)
    at_pole = model.predict(new.assign(lat=90, depth=0.5, ship="a"))
    assert_allclose(at_pole, at_pole[0], atol=1e-9)


@pytest.mark.usefixtures("rows")
def test_show_gives_each_inputs_lengths_under_its_name():
    invoke = partial(CliRunner().invoke, app, catch_exceptions=False)
    invoke("fit rows.csv --target y --kernel learned --out model")
    lengths = json.loads(invoke("show model --json").stdout)["other_lengths"]
    assert list(lengths) == ["depth", "depth (blank)"]
    assert f"depth: {lengths['depth'][0]:g}, " in invoke("show model").stdout


@pytest.mark.parametrize(
    "change", [{"lat": 200.0 + np.arange(N) % 7}, {"lon": [np.nan, 1, 2] * 40}]
)
def test_names_alone_make_no_site_of_doubtful_columns(rows, change):
    rows.assign(**change).to_csv("rows.csv", index=False)
    with open_table("rows.csv") as table:
        preparation, notices = infer_preparation(table, Roles("y"), site_may_share=True)
    assert not preparation.on_globe
    assert "ordinary numbers" in notices[-1]


def test_flags_make_a_site_at_the_cost_of_rows_without_one(rows):
    rows.assign(lon=rows.lon.mask(rows.index < 2)).to_csv("rows.csv", index=False)
    roles = Roles("y", inputs=("depth",), lat="lat", lon="lon")
    with open_table("rows.csv") as table:
        preparation, notices = infer_preparation(table, roles, site_may_share=True)
    assert (preparation.on_globe, preparation.names) == (True, ("lat", "lon", "depth"))
    assert "Dropped 2 rows with no 'lon'." in notices


@pytest.mark.usefixtures("rows")
def test_other_models_are_told_of_the_date_line():
    assert "breaks at the date line" in prepare("rows.csv").said
