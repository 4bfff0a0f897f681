import numpy as np
import pytest
from numpy.testing import assert_allclose

import eigenfit as ef
from eigenfit._report import maps
from eigenfit._report.given_rows import GivenRows
from eigenfit._report.maps import World
from eigenfit._report.privacy import group_means

import oracles


def test_the_map_of_the_world_keeps_areas():
    lat, lon = World().pixels(100_000)
    on_map = np.isfinite(lat)
    assert np.mean(lat[on_map] > 30) == pytest.approx(1 / 4, abs=0.003)
    assert np.mean(lon[on_map] > 120) == pytest.approx(1 / 6, abs=0.003)
    x, y = World().project(lat[on_map], lon[on_map])
    assert_allclose(
        x, np.linspace(-180, 180, 2 * lat.shape[1] + 1)[1::2][np.nonzero(on_map)[1]], atol=0.01
    )
    assert np.array_equal(np.sign(y.round(6)), np.sign(lat[on_map].round(6)))


@pytest.mark.filterwarnings("ignore:The sites cover")
def test_gaps_are_grey_and_no_colour_bar_hides_an_overshoot(monkeypatch):
    X = oracles.sites(600, 3)
    X = X[X[:, 2] < 0.5]
    y, figures = np.sign(X[:, 0]), []
    model = ef.HarmonicRegressor(6, alpha=1e-3).fit(X, y)
    monkeypatch.setattr(maps, "png", figures.append)
    *_, ranges = maps.maps(model, GivenRows.of(model, X, y), ["y"])
    panels = {axes.get_title("left"): axes for axes in figures[0].axes}
    image = panels["Predicted"].images[-1]
    values = image.get_array()
    assert image.norm.vmax == values.max() > 1.1
    assert values.mask[-len(values) // 6 :].all()
    assert "Under the grey" in ranges
    residuals = panels["Residuals, held out"].collections[0]
    assert_allclose(residuals.get_array(), group_means(X, y - model.cv_predictions_)[1])
    assert panels["Error bar"].images[0].colorbar.ax.get_xlabel().startswith("Standard deviation")


def test_a_gap_in_the_given_rows_is_not_grey_if_training_covered_it():
    X = oracles.sites(600, 3)
    model = ef.HarmonicRegressor(2, alpha=1e-3).fit(X, X[:, 0])
    images = maps._Images.of(model, X[X[:, 2] < 0.5])
    assert images.is_far[-len(images.is_far) // 6 :].mean() < 0.05
