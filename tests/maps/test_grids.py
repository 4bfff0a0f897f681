"""`predict_grid` and `eigenfit grid`, against the model's own predictions and other readers."""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rioxarray
import xarray as xr
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from typer.testing import CliRunner

import eigenfit as ef
from eigenfit._cli.app import app

from saved_models import FIXTURES

WEST, SOUTH, UTM = 500_000, 7_000_000, "EPSG:32735"
FIXED = {"kernel": "matern52", "length_scale": 1, "alpha": 0.01}


def run(words, status=0):
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result.stderr


def height(x, y):
    """Bilinear, so that interpolating it is exact."""
    return 900 + (x - WEST) / 5 + (x - WEST) * (y - SOUTH) / 1e4


def raster(crs=UTM, width=11):
    """North up, with pixels of 100 m from the survey's south-west corner."""
    x, y = WEST + 100.0 * np.arange(width), SOUTH + 100.0 * np.arange(11)[::-1]
    values = xr.DataArray(height(x, y[:, None]), {"y": y, "x": x}, name="elev")
    return values.rio.write_crs(crs) if crs else values


def points(grid):
    return grid.to_dataframe().reset_index()


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    x, y = rng.uniform([WEST + 10, SOUTH + 10], [WEST + 990, SOUTH + 790], (80, 2)).T
    frame = pd.DataFrame({"x": x, "y": y, "elev": height(x, y) + 20 * rng.normal(size=80)})
    return frame.assign(ore=np.sin(y / 200) + frame.elev / 100 + 0.05 * rng.normal(size=80))


@pytest.fixture(autouse=True)
def model(rows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = ef.SpectralRegressor(**FIXED, geometry="plane").fit(rows.iloc[:, :3], rows.ore)
    ef.save(model, "model")
    raster().rio.to_raster("dem.tif")
    return model


@pytest.mark.parametrize("suffix", ["tif", "nc"])
def test_a_file_becomes_a_raster_in_the_right_place(rows, suffix):
    rows.to_csv("rows.csv", index=False)
    run(f"fit rows.csv --target ore --x x --y y --inputs elev --kernel rbf --crs {UTM} --out cli")
    run(f"grid cli --spacing 40 --at elev=dem.tif --std --units g/t --out map.{suffix}")
    read = rioxarray.open_rasterio(f"map.{suffix}", masked=True, band_as_variable=suffix == "tif")
    assert read.rio.crs.to_epsg() == 32735
    assert read.rio.bounds() == (WEST - 20, SOUTH - 20, WEST + 1020, SOUTH + 820)
    table = points(read)
    expected = ef.load("cli").predict(table.assign(elev=height(table.x, table.y)), return_std=True)
    assert_allclose(table[list(read.data_vars)].T, expected, rtol=1e-9)


def test_a_grid_covers_the_data_and_holds_the_models_predictions(model, rows):
    grid = ef.predict_grid(model, 75, at={"elev": raster(width=15)}, std=True)
    for axis in "xy":
        assert grid[axis][0] <= rows[axis].min() < grid[axis][1]
        assert grid[axis][-2] < rows[axis].max() <= grid[axis][-1]
    assert (grid.prediction.dims, grid.rio.crs.to_epsg()) == (("y", "x"), 32735)
    table = points(grid.sel(x=slice(WEST, None), y=slice(SOUTH, None)))
    new = table[["x", "y"]].assign(elev=height(table.x, table.y))
    assert_allclose(table[["prediction", "std"]].T, model.predict(new, return_std=True))


def test_the_map_is_blank_off_a_raster_in_its_holes_and_far_from_the_data(model, rows):
    holed = raster(width=6)
    holed.loc[SOUTH + 300, WEST + 200] = np.nan
    table = points(ef.predict_grid(model, 20, at={2: holed.T}, max_distance=70))
    in_hole = (abs(table.x - WEST - 200) < 50) & (abs(table.y - SOUTH - 300) < 50)
    is_far = cdist(table[["x", "y"]], rows[["x", "y"]]).min(axis=1) > 70
    assert (table.prediction.isna() == (in_hole | is_far | (table.x > WEST + 550))).all()
    with pytest.warns(ef.EigenfitWarning, match="whole grid is blank"):
        ef.predict_grid(model, 1, region=(0, 3, 0, 3), at={"elev": raster()})


def assert_has_true_heights(model, table):
    new = table[["x", "y"]].assign(elev=height(table.x, table.y))
    assert_allclose(table.prediction, model.predict(new))


def in_kilometres(array, unit="km"):
    return array.assign_coords({k: (k, array[k].values / 1000, {"units": unit}) for k in "xy"})


def packed(**codes):
    """Integers with a scale and an offset, and the codes in the first pixels of the top row."""
    array = ((raster() - 900) * 2).round().astype("int16")
    array[0, : len(codes)] = list(codes.values())
    return array.assign_attrs(scale_factor=0.5, add_offset=900.0, **codes)


def with_bounds(array):
    file = array.to_dataset()
    for k in "xy":
        file[f"{k}_bnds"] = (k, "ends"), array[k].values[:, None] + [-50, 50]
        file[k].attrs["bounds"] = f"{k}_bnds"
    return file


def with_cf_names(array):
    array.x.attrs["standard_name"], array.y.attrs["axis"] = "projection_x_coordinate", "Y"
    return array.rename(x="i", y="j").T


MONTH = xr.DataArray([3], dims="time", attrs={"units": "months since 2000-01-01"})
NETCDF_FORMS = {
    "as xarray writes it": lambda array: array,
    "x before y": lambda array: array.T,
    "one time": lambda array: array.expand_dims("time").assign_coords(time=MONTH),
    "bounds": with_bounds,
    "axes known by their attributes": with_cf_names,
    "km": in_kilometres,
    "kilometers": lambda array: in_kilometres(array, "kilometers"),
    "1000 metre": lambda array: in_kilometres(array, "1000 metre"),
    "another name": lambda array: array.rename("z"),
}


@pytest.mark.parametrize("form", NETCDF_FORMS)
def test_netcdf_is_read_as_the_cf_conventions_say(model, form):
    NETCDF_FORMS[form](raster()).to_netcdf("dem.nc")
    run("grid model --spacing 100 --at elev=dem.nc --out map.nc")
    grid = xr.load_dataset("map.nc")
    assert grid.rio.crs.to_epsg() == 32735
    assert_has_true_heights(model, points(grid))


def test_netcdf_on_the_globe_may_store_longitude_first():
    lat, lon, elev = np.random.default_rng(0).uniform([10, 12, 0], [14, 16, 200], (30, 3)).T
    X = np.c_[ef.from_lat_lon(lat, lon), elev]
    ef.save(model := ef.SpectralRegressor(**FIXED, geometry="globe").fit(X, elev), "model")
    axis = np.arange(8.0, 19)
    dem = xr.DataArray(np.add.outer(10 * axis, axis), {"lon": axis, "lat": axis}, name="elev")
    dem.to_netcdf("dem.nc", engine="scipy")
    run("grid model --spacing 1 --at 3=dem.nc --out map.csv")
    table = pd.read_csv("map.csv")
    new = np.c_[ef.from_lat_lon(table.lat, table.lon), 10 * table.lon + table.lat]
    assert_allclose(table.prediction, model.predict(new))


@pytest.mark.filterwarnings("error::xarray.SerializationWarning")
@pytest.mark.parametrize("source", ["array", "nodata", "tif", "raw tif", "masked tif", "nc"])
def test_no_data_values_scales_and_offsets_are_applied_once(model, source):
    codes = {"nodata" if source == "nodata" else "_FillValue": -9999}
    array = packed(**codes, **({"missing_value": -8888} if source in ("array", "nc") else {}))
    if "tif" in source:
        array.rio.to_raster("dem.tif")
        array = rioxarray.open_rasterio("dem.tif", mask_and_scale=source == "masked tif")
    elif source == "nc":
        array.to_netcdf("dem.nc")
    region = WEST, WEST + 1000, SOUTH, SOUTH + 1000
    if source in ("tif", "nc"):
        edges = ",".join(map(str, region))
        run(f"grid model --spacing 100 --region {edges} --at elev=dem.{source} --out map.csv")
        table = pd.read_csv("map.csv")
    else:
        table = points(ef.predict_grid(model, 100, region=region, at={"elev": array}))
    blanks = [110, 111] if source in ("array", "nc") else [110]
    assert list(np.flatnonzero(table.prediction.isna())) == blanks
    assert_has_true_heights(model, table.dropna())


def test_values_outside_a_files_valid_range_are_blank(model):
    array = packed(_FillValue=-9999).assign_attrs(valid_range=np.int16([0, 400]))
    array.to_netcdf("dem.nc")
    run("grid model --spacing 100 --at elev=dem.nc --out map.csv")
    table = pd.read_csv("map.csv")
    assert (table.prediction.isna() == (height(table.x, table.y) > 1100)).all()


def test_a_files_layer_is_found_by_the_inputs_name(model):
    file = xr.Dataset({"slope": 0 * raster(), "elev": raster()})
    file.rio.to_raster("dem.tif"), file.to_netcdf("dem.nc")
    for suffix in ("tif", "nc"):
        run(f"grid model --spacing 100 --at elev=dem.{suffix} --out map.csv")
        assert_has_true_heights(model, pd.read_csv("map.csv"))
    file.rename(elev="z").to_netcdf("other.nc")
    assert "'slope', 'z'" in run("grid model --spacing 100 --at elev=other.nc --out map.csv", 2)


def test_a_fill_value_that_is_not_declared_is_blank(model):
    holed = raster().where(raster().x != WEST, 9.969209968386869e36)
    table = points(ef.predict_grid(model, 100, at={"elev": holed}))
    assert (table.prediction.isna() == (table.x == WEST)).all()


def test_kilometres_without_a_system_must_suit_the_sites(model, rows):
    at = {"elev": in_kilometres(raster(None))}
    with pytest.raises(ValueError, match="axes in 'km'"):
        ef.predict_grid(model, 100, at=at)
    expected = ef.predict_grid(model, 100, at=at, crs=UTM)
    assert_has_true_heights(model, points(expected))
    model.fit(rows.iloc[:, :3] / [1000, 1000, 1], rows.ore)
    assert_allclose(ef.predict_grid(model, 0.1, at=at).prediction, expected.prediction)


def test_an_exposure_is_one_unless_it_is_given(rows):
    rows.assign(hours=500 + np.arange(80) % 7 * 50).to_csv("rows.csv", index=False)
    run("fit rows.csv --target ore --x x --y y --exposure hours --kernel rbf --out cli")
    for flags, hours in (("", 1), ("--at hours=600", 600), ("--at hours=dem.tif", None)):
        assert "Warning" not in run(f"grid cli --spacing 200 {flags} --out map.csv")
        table = pd.read_csv("map.csv")
        new = table[["x", "y"]].assign(hours=hours or height(table.x, table.y))
        with warnings.catch_warnings(action="ignore", category=ef.EigenfitWarning):
            assert_allclose(table.prediction, ef.load("cli").predict(new))


def test_several_targets_have_numbered_layers(model, rows):
    model.fit(rows.iloc[:, :3], np.c_[rows.ore, 1000 - rows.ore])
    table = points(ef.predict_grid(model, 200, at={"elev": 1000}, std=True, samples=2))
    mean, std = model.predict(table[["x", "y"]].assign(elev=1000), return_std=True)
    assert_allclose(table[["prediction_1", "prediction_2", "std_1", "std_2"]], np.c_[mean, std])
    assert (abs(table[["sample_2_1", "sample_2_2"]] - mean) < 6 * std).all(axis=None)


@pytest.mark.parametrize("spacing", [100, 10_000])
def test_too_many_samples_are_refused_before_any_layer_is_named(model, monkeypatch, spacing):
    monkeypatch.setattr("eigenfit._maps.grids._labels", None)
    with pytest.raises(ValueError, match="fewer samples"):
        ef.predict_grid(model, spacing, at={"elev": 1000}, samples=10**7)


@pytest.mark.parametrize(("south", "shape"), [(-60, (19, 36)), (60, (3, 36))])
def test_only_a_worldwide_survey_gets_the_whole_globe(south, shape):
    lat, lon = np.random.default_rng(0).uniform([south, -180], [80, 180], (200, 2)).T
    model = ef.SpectralRegressor(**FIXED).fit(ef.from_lat_lon(lat, lon), lat)
    assert ef.predict_grid(model, 10).prediction.shape == shape
    assert ef.predict_grid(model, 10, region="data").lat[0] == south


def test_inputs_may_be_dates_and_categories_as_values_or_rasters(rows):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(80), "D")
    X = rows[["x", "y"]].assign(day=days, soil=pd.Categorical([1, 2] * 40))
    model = ef.SpectralRegressor(**FIXED, geometry="plane").fit(X, rows.ore)
    soil = 1.0 + (raster().x > WEST + 400) + 0 * raster()
    table = points(
        ef.predict_grid(model, 40, at={"day": np.datetime64("2024-02-01"), "soil": soil})
    )
    new = table[["x", "y"]].assign(day=pd.Timestamp("2024-02-01"), soil=1 + (table.x > WEST + 450))
    assert_allclose(table.prediction, model.predict(new))
    ef.save(model, "model")
    run("grid model --spacing 40 --at day=2024-02-01 --at soil=2 --out map.csv")
    table = pd.read_csv("map.csv")
    assert list(table) == ["x", "y", "prediction"]
    assert_allclose(table.prediction, model.predict(new.assign(soil=2)))


def test_a_classifiers_grid_holds_its_probabilities(rows):
    labels = np.where(rows.x > WEST + 500, "red clay", "sand")
    model = ef.SpectralClassifier("ard", geometry="plane").fit(rows[["x", "y"]], labels)
    table = points(ef.predict_grid(model, 200))
    expected = model.predict_proba(table[["x", "y"]])
    assert_allclose(table[["probability_red clay", "probability_sand"]], expected)
    ef.write_report(model, rows[["x", "y"]], labels, "page.html")
    assert "Maps of the probability of sand" in Path("page.html").read_text("utf-8")
    ef.save(model, "model")
    run("grid model --spacing 200 --out map.nc")
    assert_allclose(xr.load_dataset("map.nc").probability_red_clay.values.ravel(), expected[:, 0])
    assert "no std or samples" in run("grid model --spacing 200 --std --out map.nc", 2)
    assert "Leave out --units" in run("grid model --spacing 200 --units m --out map.nc", 2)


def test_samples_are_joint_and_follow_their_seed(model):
    for name in ("a", "b"):
        run(f"grid model --spacing 100 --at elev=1000 --std --samples 300 --out {name}.csv")
    table = pd.read_csv("a.csv")
    assert table.equals(pd.read_csv("b.csv"))
    draws = table[[f"sample_{n}" for n in range(1, 301)]].to_numpy()
    mean, covariance = model.predict(table[["x", "y"]].assign(elev=1000), return_cov=True)
    assert (abs(draws.mean(axis=1) - mean) < 0.3 * table["std"]).all()
    assert draws.mean(axis=0).var() == pytest.approx(covariance.mean(), rel=0.3)


def test_the_share_that_is_far_from_the_data_is_told():
    assert "--max-distance" not in run("grid model --spacing 20 --at elev=1000 --out map.csv")
    wide = f"--region {WEST},{WEST + 4000},{SOUTH},{SOUTH + 800}"
    said = run(f"grid model --spacing 20 --at elev=1000 {wide} --out map.csv")
    advice = said[said.index("--max-distance") : -2]
    run(f"grid model --spacing 20 --at elev=1000 {wide} --out map.csv {advice}")
    blank = pd.read_csv("map.csv").prediction.isna().mean()
    assert 100 * blank == pytest.approx(int(said.partition("%")[0]), abs=1)
    assert 0.65 < blank < 0.75


def test_a_region_of_the_globe_across_the_date_line():
    rng = np.random.default_rng(0)
    lat, lon, depth = rng.uniform([60, 176, 0], [63, 184, 1], (50, 3)).T
    X = np.c_[ef.from_lat_lon(lat, lon), depth]
    model = ef.SpectralRegressor(**FIXED, geometry="globe").fit(X, lat + lon + depth)
    axes = {"longitude": np.arange(-180.0, 180), "latitude": np.arange(50.0, 70)}
    depths = xr.DataArray(np.add.outer(axes["longitude"] % 360 / 400, axes["latitude"] / 200), axes)
    table = points(ef.predict_grid(model, 1, at={3: depths}, max_distance=30))
    assert (table.lon.min(), table.lon.max()) == (176, 184)
    sites = ef.from_lat_lon(table.lat, table.lon)
    is_near = 6371 * np.arccos(sites @ X[:, :3].T).min(axis=1) <= 30
    expected = model.predict(np.c_[sites, table.lon / 400 + table.lat / 200])
    assert_allclose(table.prediction, np.where(is_near, expected, np.nan))
    ef.save(model, "model")
    run("grid model --spacing 1 --at 3=0.5 --out map.csv")
    assert len(pd.read_csv("map.csv")) == len(table)
    assert "another coordinate system" in run("grid model --spacing 1 --at 3=dem.tif --out a.nc", 2)


def test_the_globes_netcdf_has_a_system_and_may_be_closed(monkeypatch):
    old = FIXTURES / "v1" / "harmonic.eigenfit"
    with monkeypatch.context() as without_geo:
        for name in ("xarray", "rioxarray", "rasterio", "pyproj"):
            without_geo.setitem(sys.modules, name, None)
        assert "--closed" in run(["grid", str(old), "--spacing=30", "--out=open.nc"])
        assert "extra 'geo'" in run(["grid", str(old), "--spacing=30", "--out=map.tif"], 2)
    assert not run(["grid", str(old), "--spacing=30", "--closed", "--out=closed.nc"])
    assert rioxarray.open_rasterio("open.nc").rio.crs.to_epsg() == 4326
    closed = xr.load_dataset("closed.nc")
    assert (list(closed.data_vars), closed.prediction.grid_mapping) == (["prediction"], "crs")
    assert_allclose(closed.prediction.sel(lon=180), closed.prediction.sel(lon=-180))
    assert_allclose(closed.prediction[:, :-1], ef.predict_grid(ef.load(old), 30).prediction)
    with pytest.raises(ValueError, match="saved without its sites"):
        ef.predict_grid(ef.load(old), 30, max_distance=100)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            "",
            "needs the input 'elev' at each point of the grid. Give a value or a raster with --at",
        ),
        ("--at elev", "NAME=VALUE"),
        ("--at elev=high", "needs a number or a raster"),
        ("--at elev=inf", "needs a number or a raster"),
        ("--at elev=1 --at depth=1", "no input"),
        ("--at elev=1 --at Elev=1", "twice"),
        ("--at elev=1 --at x=1", "own site"),
        ("--at elev=absent.tif", "no raster absent.tif"),
        ("--at elev=text.tif", "Cannot read text.tif"),
        ("--at elev=dem.tif --crs EPSG:32736", "another coordinate system, WGS 84 / UTM zone 35S"),
        ("--at elev=degrees.tif", "another coordinate system, WGS 84,"),
        ("--at elev=1 --crs EPSG:4326", "in degrees"),
        ("--at elev=1 --region 5,1,0,1", "in that order"),
        ("--at elev=1 --max-distance -1", "--max-distance"),
        ("--at elev=1 --closed", "whole globe"),
        ("--at elev=1 --spacing 1e-6", "wider spacing"),
        ("--at elev=1 --spacing 0.1 --samples 100000", "a smaller --region, or fewer --samples"),
    ],
)
def test_a_bad_request_names_its_remedy_and_writes_nothing(words, message):
    Path("text.tif").write_text("no raster")
    raster("EPSG:4326").rio.to_raster("degrees.tif")
    assert message in run(f"grid model --spacing 100 --out out.tif {words}", 2)
    assert not list(Path().glob("*out*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": [1000]}, "must be a dict"),
        ({"at": {"elev": np.ones((3, 3))}}, "one value, or an xarray.DataArray"),
        ({"at": {"elev": raster().to_dataset()}}, "one of its variables"),
        ({"at": {"elev": raster().expand_dims(time=2)}}, "two dimensions"),
        ({"at": {"elev": raster(None).rename(x="lon", y="lat")}}, "another coordinate system"),
        ({"at": {"elev": 1}, "region": (1, 2)}, "four numbers"),
    ],
)
def test_bad_arguments_are_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        ef.predict_grid(model, 100, **options)


def test_running_out_of_memory_names_a_flag_that_grid_has(monkeypatch):
    def exhaust(*_, **__):
        raise MemoryError

    monkeypatch.setattr("eigenfit._maps.grids.predict_rows", exhaust)
    said = run("grid model --spacing 100 --at elev=1 --out map.nc", 2)
    assert "--spacing" in said
    assert "--max-memory" not in said


@pytest.mark.skipif(sys.platform == "win32", reason="no limit on a file's size")
def test_a_write_that_fails_names_its_file():
    code = """
import resource
from eigenfit._atomic import atomic_write
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
with atomic_write("map.nc") as file:
    file.write(bytes(10**6))
"""
    result = subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, text=True)
    assert "Cannot write map.nc: File too large" in result.stderr.splitlines()[-1]
    assert not list(Path().glob("*map*")) + list(Path().glob(".eigenfit*"))
