"""Coefficients and grids, as other tools read them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import eigenfit as ef
from eigenfit._cli.app import app

import oracles

LAT, LON = np.array([12.0, -70, 45, 90]), np.array([33.0, 200, -5, 0])
TARGET = "B_r, µT {%}"


def run(*words, status=0):
    result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


@pytest.fixture(scope="module")
def data():
    X, y, _ = ef.make_spherical_polynomial(200, 3, 4, noise_std=0.1, random_state=0)
    return X, 7 + 30 * y


@pytest.fixture(autouse=True)
def model(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = ef.HarmonicRegressor(4, alpha=0).fit(data[0], pd.Series(data[1], name=TARGET))
    ef.save(model, "model")
    return model


@pytest.mark.parametrize("normalization", ["4pi", "schmidt", "ortho"])
def test_pyshtools_evaluates_the_array_and_the_file(model, normalization):
    coefficients = pytest.importorskip("pyshtools").SHCoeffs
    run("coefficients", "model", "--out", "plain.txt", "--normalization", normalization)
    run("coefficients", "model", "--out", "errors.txt", "--normalization", normalization, "--std")
    array, errors = model.coefficients(normalization, return_std=True)
    readings = [
        coefficients.from_array(array, normalization=normalization),
        coefficients.from_file("plain.txt", normalization=normalization),
        coefficients.from_file("errors.txt", normalization=normalization, errors=True),
    ]
    for read in readings:
        assert_allclose(read.expand(lat=LAT, lon=LON), model.predict(ef.from_lat_lon(LAT, LON)))
    assert np.array_equal(readings[-1].errors, errors)
    assert np.loadtxt("plain.txt").shape == (15, 4)


def test_standard_errors_are_those_of_least_squares(model, data):
    Y = ef.SphericalHarmonics(4).transform(data[0])
    expected = model.noise_std_ * np.sqrt(np.diag(np.linalg.inv(Y.T @ Y)))
    errors = model.coefficients(return_std=True)[1]
    assert_allclose([errors[0, 0, 0], errors[0, 2, 1], errors[1, 4, 4]], expected[[0, 5, 24]])
    assert not errors[1, :, 0].any()


def test_a_version_1_model_has_standard_errors():
    old = ef.load(Path(__file__).parents[1] / "fixtures" / "v1" / "harmonic.eigenfit")
    # Harmonics are orthonormal, so their variances add up to the mean variance of the fit.
    spread = np.mean(old.predict(oracles.sites(20_000, 3), True)[1] ** 2) - old.noise_std_**2
    assert np.sum(old.coefficients(return_std=True)[1] ** 2) == pytest.approx(spread, rel=0.01)


def test_coefficients_need_the_ordinary_sphere_and_a_known_normalization(model):
    with pytest.raises(ValueError, match="normalization must be one of"):
        model.coefficients("unnorm")
    with pytest.raises(ValueError, match=r"4 coordinates\. Use coef_"):
        ef.HarmonicRegressor(1).fit(oracles.sites(20, 4), np.arange(20)).coefficients()


def test_xarray_opens_a_grid(model):
    run("grid", "model", "--spacing", 7.5, "--std", "--units", "µT", "--out", "grid.nc")
    with pytest.importorskip("xarray").open_dataset("grid.nc") as grid:
        assert (grid.lat.units, grid.lon.units) == ("degrees_north", "degrees_east")
        assert (grid.prediction.long_name, grid["std"].units) == (TARGET, "µT")
        assert (grid.prediction.dims, grid.prediction.shape) == (("lat", "lon"), (25, 48))
        cell = grid.sel(lat=45, lon=-7.5)
        expected = model.predict(ef.from_lat_lon(45, -7.5), return_std=True)
        assert_allclose([cell.prediction, cell["std"]], np.ravel(expected))


def test_a_csv_grid_of_any_model_may_cross_the_date_line(data, monkeypatch):
    monkeypatch.setattr("eigenfit._maps.grids._BAND_POINTS", 8)
    model = ef.SpectralRegressor("rbf").fit(data[0], np.c_[data[1], -data[1]])
    ef.save(model, "model")
    run("grid", "model", "--spacing", 0.1, "--region", "179.8,-179.9,-0.1,0.2", "--out", "grid.csv")
    grid = pd.read_csv("grid.csv")
    assert list(grid) == ["lat", "lon", "prediction_1", "prediction_2"]
    assert list(grid.lat[::4]) == [-0.1, 0, 0.1, 0.2]
    assert list(grid.lon[:4]) == [179.8, 179.9, 180, 180.1]
    assert_allclose(grid.iloc[:, 2:], model.predict(ef.from_lat_lon(grid.lat, grid.lon)))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("grid model --spacing 0 --out out.nc", "positive number of degrees"),
        ("grid model --spacing nan --out out.nc", "positive number of degrees"),
        ("grid model --spacing 1e-9 --out out.nc", "wider spacing"),
        ("grid model --spacing 5 --region 0,10,20 --out out.nc", "four numbers"),
        ("grid model --spacing 5 --region 0,10,20,100 --out out.nc", "in that order"),
        ("grid model --spacing 5 --out out.png", "End --out in .nc, .tif or .csv"),
        ("grid model --spacing 5 --units m --out out.csv", "no place for --units"),
        ("grid table --spacing 5 --out out.nc", "site on the globe alone"),
        ("coefficients table --out out.txt", "--model harmonic"),
        ("coefficients model --out model", "overwrite"),
    ],
)
def test_a_bad_request_names_its_remedy_and_writes_nothing(words, message):
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "v1" / "table.eigenfit", "table")
    assert message in run(*words.split(), status=2).stderr
    assert not list(Path().glob("out*"))


def test_the_highest_degree_is_a_flag_and_the_advice_names_it(data):
    pd.DataFrame(data[0], columns=["x", "y", "z"]).assign(b=data[1]).to_csv("rows.csv", index=False)
    words = ["fit", "rows.csv", "--target", "b", "--out", "model", "--max-degree", 2]
    result = run(*words, "--model", "harmonic", "--json")
    assert json.loads(result.stdout)["degree"] == 2
    assert "Raise --max-degree, or use --model kernel" in result.stderr
    assert "cannot use --max-degree" in run(*words, "--model", "kernel", status=2).stderr
    assert "Leave one out" in run(*words, "--degree", 1, status=2).stderr
