"""Fits to sites on a plane or in a region: the anisotropy, the drift, and what is said of them."""

import json
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree
from typer.testing import CliRunner

import eigenfit as ef
from eigenfit._cli.app import app
from eigenfit._data import locations
from eigenfit._data.geometry import Geometry
from eigenfit._estimators.base import fitted_of
from eigenfit._estimators.lengths import stated_choices
from eigenfit._report import maps, variogram
from eigenfit._report.given_rows import GivenRows
from eigenfit._selection.anisotropy import _Dipping, _Stretched, anisotropy
from eigenfit._selection.families import Examples
from eigenfit._selection.sites import SiteFamily, map_family
from eigenfit._selection.warped import WarpedFamily

import oracles
from shared_data import shared_path

PLANE = SimpleNamespace(geometry=Geometry.of("plane", 2), sites=lambda X: X[:, :2])
pytestmark = pytest.mark.filterwarnings("ignore::eigenfit.EigenfitWarning")


def field(seed, ratio=1.0, azimuth=30):
    """A Matérn 3/2 field of variance 1, whose two lengths have a geometric mean of 15."""
    rng, angle = np.random.default_rng(seed), np.radians(azimuth)
    waves = rng.normal(size=(1000, 2)) / np.sqrt(rng.chisquare(3, (1000, 1)) / 3) / 15
    axes = np.array([[np.sin(angle), np.cos(angle)], [np.cos(angle), -np.sin(angle)]])
    waves, phases = axes * [ratio**-0.5, ratio**0.5] @ waves.T, rng.uniform(0, 2 * np.pi, 1000)
    return lambda X: np.cos(X @ waves + phases).sum(axis=1) / np.sqrt(500)


def survey(n, ratio, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 100, (n, 2))
    return X, field(seed, ratio)(X) + noise * rng.normal(size=n)


def stated(model):
    return {name: choice.value for name, choice in stated_choices(fitted_of(model)).items()}


def stretch_of(X, y):
    return anisotropy(Examples(X, y[:, None], np.ones(len(y))), PLANE, 500)


@pytest.fixture(scope="module")
def banded():
    X, y = survey(200, 4)
    return X, 10 * y, ef.SpectralRegressor("ard", geometry="plane").fit(X, 10 * y)


@pytest.mark.parametrize("kind", [_Stretched, partial(_Dipping, column=2, slopes=np.ones(2))])
def test_the_gradient_of_a_stretch_or_a_dip_equals_finite_differences(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 3))
    family = kind(SiteFamily.of(X, PLANE), np.eye(2, 3))
    theta = family.start.theta + 0.3 * rng.normal(size=family.start.theta.shape)
    embedded, pullback = family.embed(theta, X)
    gradients = rng.normal(size=np.shape(embedded))

    def value(theta):
        return np.vdot(gradients, family.embed(theta, X)[0])

    expected = [(value(theta + h) - value(theta - h)) / 2e-6 for h in 1e-6 * np.eye(len(theta))]
    assert_allclose(pullback(gradients), expected, rtol=1e-5, atol=1e-6)
    for (stretch, scale), rows in zip(family.transforms(theta), embedded, strict=True):
        assert_allclose(scale(stretch(X)), rows, atol=1e-12)


def test_the_anisotropy_the_range_and_the_nugget_are_recovered(banded):
    X, _, model = banded
    found = stated(model)
    assert found["azimuth"] == pytest.approx(30, abs=8)
    assert 2.7 < found["anisotropy_ratio"] < 6
    assert 0.3 < found["nugget"] < 3
    # By its definition, through the kernel itself.
    angle, (reach,) = np.radians(found["azimuth"]), found["ranges"]
    steps = reach * np.array([[np.sin(angle), np.cos(angle)], [np.cos(angle), -np.sin(angle)]])
    steps[1] /= found["anisotropy_ratio"]
    scale = np.linalg.norm(X.std(axis=0))
    correlations = ef.kernel_matrix(steps / scale, [[0, 0]], kernel=model.kernel_)
    assert_allclose(correlations, 0.05, atol=0.003)


def test_the_same_sites_in_degrees_give_the_same_variogram(banded):
    X, y, model = banded
    lat, lon = 60 + (X[:, 1] - 50) / 111.2, 180 + (X[:, 0] - 50) / 55.6
    found, expected = (
        stated(ef.SpectralRegressor("ard").fit(ef.from_lat_lon(lat, lon), y)),
        stated(model),
    )
    assert found["azimuth"] == pytest.approx(expected["azimuth"], abs=1)
    for name in ("ranges", "anisotropy_ratio"):
        assert found[name] == pytest.approx(expected[name], rel=0.1)


def test_turning_shifting_and_scaling_leave_the_map_alone(banded):
    X, y, model = banded
    new = np.random.default_rng(1).uniform(0, 100, (500, 2))

    def moved(X):
        return 1000 * X @ np.array([[1, 1], [-1, 1]]) / np.sqrt(2) + 1e7

    other = ef.SpectralRegressor("ard", geometry="plane").fit(moved(X), y)
    assert oracles.rms(other.predict(moved(new)) - model.predict(new)) < 0.02 * y.std()


def test_an_isotropic_field_gets_no_stretch_and_many_rows_still_show_one():
    assert stretch_of(*survey(150, 1)) is None
    rates = np.linalg.eigvalsh(stretch_of(*survey(2000, 4)).matrix)
    assert 3 < rates[1] / rates[0] < 5.5


def holes(seed, dip):
    """30 holes, sampled at 30 depths, through layers that sink by `dip` to the east and north."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.uniform(0, 1000, (30, 2)).repeat(30, axis=0), np.tile(np.linspace(0, 90, 30), 30)]
    clean = np.sin((X[:, 2] - X[:, :2] @ dip) / 6) + X[:, 0] / 1000
    return X, clean + 0.1 * rng.normal(size=len(X)), clean


def test_dipping_layers_are_followed_between_the_holes():
    (X, y, _), (new, _, clean) = (holes(seed, [0.15, 0.15]) for seed in (0, 1))
    model = ef.SpectralRegressor(geometry="plane").fit(X, y)
    assert oracles.rms(model.predict(new) - clean) < 0.1


@pytest.mark.parametrize("is_noise", [False, True])
def test_level_layers_and_noise_get_no_dip(is_noise):
    X, y, clean = holes(2, [0, 0])
    order = np.random.default_rng(0).permutation(len(X))[:300]
    X, y = (X - X.mean(axis=0)) / [400, 400, 27], 10 * (y - clean) if is_noise else y
    found = stretch_of(X[order], y[order])
    assert found is None or not found.matrix[:2, 2].any()


def test_errors_that_flight_lines_share_are_not_taken_for_an_anisotropy(monkeypatch):
    rng = np.random.default_rng(0)
    X = np.stack(np.meshgrid(np.linspace(0, 100, 200), np.linspace(0, 100, 14)), -1).reshape(-1, 2)
    drifts = gaussian_filter1d(rng.normal(size=(14, 200)), 10)
    order = rng.permutation(len(X))
    X, y = X[order], (field(0)(X) + 0.3 * drifts.ravel() / drifts.std())[order]
    assert stretch_of(X, y) is None
    assert stretch_of(X, field(0, 5)(X)) is not None
    assert not locations.Locations(PLANE.geometry, survey(2000, 1)[0]).are_in_lines


@pytest.mark.parametrize("kernel", ["ard", "learned"])
def test_the_drift_carries_an_input_beyond_its_range(kernel):
    X, y = survey(150, 1)
    height = 500 + 100 * np.random.default_rng(1).normal(size=150)
    model = ef.SpectralRegressor(kernel, geometry="plane").fit(np.c_[X, height], y - height / 50)
    predicted = model.predict(np.c_[X, np.full(150, 1500)])
    assert np.mean(predicted - y) == pytest.approx(-30, rel=0.05)


def test_a_calm_region_narrows_the_error_bars_at_its_sites_but_not_beyond_them():
    X, y = survey(400, 1, noise=0)
    y += np.where(X[:, 0] < 50, 0.02, 0.5) * np.random.default_rng(1).normal(size=400)
    model = ef.SpectralRegressor("ard", geometry="plane").fit(X, y)
    west, east, far_west = model.predict([[20, 50], [80, 50], [-20, 50]], True)[1]
    assert west < east / 2
    assert far_west > 0.6 * y.std() > 2 * west


def test_a_large_map_gets_the_noise_that_its_near_sites_show(effort):
    effort(exact_rows=60, short_rows=30, pilot_batch_rows=60, learning_batch_rows=80)
    X, y = survey(1000, 1)
    model = ef.SpectralRegressor(geometry="plane", route="local").fit(X, y)
    assert 0.005 < stated(model)["nugget"] < 0.02


def test_a_tables_terms_never_see_the_site():
    X = np.random.default_rng(0).normal(size=(60, 6))
    family = map_family(X, PLANE, lambda X: WarpedFamily.of(X, np.ones(60), np.arange(6)))
    here, there = (family.embed(family.start.theta, X + step * np.eye(6)[0])[0] for step in (0, 1))
    assert [not np.allclose(a, b) for a, b in zip(here, there, strict=True)] == [1] * 4 + [0] * 3


@pytest.mark.parametrize("exact_rows", [50_000, 100])
def test_a_model_knows_where_rows_beyond_its_sample_lie(exact_rows, effort, monkeypatch):
    effort(exact_rows=50)
    monkeypatch.setattr(locations, "_EXACT_ROWS", exact_rows)
    monkeypatch.setattr(locations, "_SQUARES", 20)
    X, y = survey(1000, 1)
    model = ef.SpectralRegressor("rbf", length_scale=1, n_landmarks=20, geometry="plane").fit(X, y)
    kept = fitted_of(model).locations.coordinates
    assert KDTree(X).query(kept)[0].max() < 1e-9
    assert KDTree(kept).query(X)[0].max() < (1e-9 if exact_rows > 1000 else 5 * np.sqrt(2))
    assert (len(kept) == 1000) == (exact_rows > 1000)


def test_the_report_draws_a_plane_to_scale_with_its_variogram(banded, monkeypatch):
    X, y, model = banded
    figures = []
    for module in (maps, variogram):
        monkeypatch.setattr(module, "png", figures.append)
    strip = X[:, 1] < 10
    list(maps.maps(model, GivenRows.of(model, X[strip], y[strip]), ["y"]))
    west, east, south, north = (axes := figures[0].axes[0]).axis()
    assert axes.get_box_aspect() == pytest.approx((north - south) / (east - west))

    list(variogram.variogram(fitted_of(model), GivenRows.of(model, X, y), "y"))
    along, along_fit, across, across_fit = (line.get_ydata() for line in figures[-1].axes[0].lines)
    assert across[:4].mean() > 2 * along[:4].mean()
    assert_allclose(
        [along_fit[:4].mean() / along[:4].mean(), across_fit[:4].mean() / across[:4].mean()],
        1,
        atol=0.5,
    )


def test_flags_and_names_make_a_plane(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = survey(60, 5)
    frame = pd.DataFrame({"depth": X[::-1, 0], "y": X[:, 1], "x": X[:, 0], "ore": y})
    frame.to_csv("xy.csv", index=False)
    frame.rename(columns={"x": "Easting", "y": "Northing"}).to_csv("named.csv", index=False)

    def run(words):
        result = CliRunner().invoke(app, f"{words} --json", catch_exceptions=False)
        return json.loads(result.stdout or "null"), result.stderr

    def fit(words):
        return run(f"fit --target ore --out model {words}")

    result, said = fit("xy.csv --kernel rbf")
    assert result["geometry"] == "table"
    assert "--x and --y" in said
    assert fit("named.csv --kernel rbf")[0]["geometry"] == "table"
    result, _ = fit("named.csv --kernel ard --report page.html")
    assert (result["geometry"], result["inputs"]) == ("plane", ["Easting", "Northing", "depth"])
    assert {"ranges", "nugget", "anisotropy_ratio", "azimuth"} <= run("show model")[0].keys()
    page = (tmp_path / "page.html").read_text("utf-8")
    assert all(text in page for text in ("held at their median", "variogram", "Azimuth"))
    result, said = fit("xy.csv --kernel laplace --x x --y y --blocks 50")
    assert (result["inputs"], result["cv_method"]) == (["x", "y"], "exact leave-one-group-out")
    assert "each of 4 blocks" in said
    assert "--blocks needs sites" in fit("xy.csv --blocks 50")[1]
    assert "smaller" in fit("xy.csv --x x --y y --blocks 500")[1]


@pytest.mark.parametrize(("name", "most"), [("sic97", 57.5), ("walker_lake", 150)])
def test_real_surveys(name, most):
    frame = pd.read_csv(shared_path(f"maps/{name}.csv.gz"))
    train, test = frame[frame.set == "train"], frame[frame.set == "test"]
    model = ef.SpectralRegressor(geometry="plane").fit(train[["x", "y"]], train.iloc[:, -1])
    assert oracles.rms(model.predict(test[["x", "y"]]) - test.iloc[:, -1]) < most


@pytest.mark.parametrize("d", [2, 3])
def test_one_site_stands_for_each_square(d):
    points = np.random.default_rng(0).normal(size=(3000, d))
    firsts = np.unique(np.floor(points / 0.3), axis=0, return_index=True)[1]
    assert locations.one_per_square(points, 0.3).tolist() == sorted(firsts)
