"""The pages, read as a browser reads them."""

import base64
import os
import shutil
import subprocess
from html.parser import HTMLParser

import matplotlib as mpl
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError

import eigenfit
from eigenfit._data.geometry import Geometry
from eigenfit._data.locations import Locations
from eigenfit._estimators.base import fitted_of
from eigenfit._report import fit_page, plan_page, plots, sections
from eigenfit._report.given_rows import MAX_ROWS, GivenRows
from eigenfit._report.maps import _window
from eigenfit._report.page import rounded

pytestmark = pytest.mark.filterwarnings("error", "ignore::eigenfit.EigenfitWarning")

AWKWARD = '<script>alert("x")</script><img src=x> $\\frac{$ {{ 7 * 7 }} 温度 🌡'
ALWAYS = {
    "What to expect",
    "What was chosen, and why",
    "How well it predicts",
    "What the filter keeps",
}
INPUTS = {"What drives the prediction"}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.images, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        if tag == "img":
            self.images.append(dict(attributes))

    def handle_data(self, data):
        if data.strip():
            self.texts.append((self.tags[-1], data.strip()))

    def within(self, tag):
        return [text for parent, text in self.texts if parent == tag]


def sphere():
    return eigenfit.make_spherical_polynomial(150, 3, 2, noise_std=0.1, random_state=0)[:2]


def table(n=80):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 2))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * rng.standard_normal(n)


def quick_kernel():
    return eigenfit.SpectralRegressor("rbf", length_scale=1.0)


@pytest.mark.parametrize(
    ("model", "data", "extra", "figures"),
    [
        (eigenfit.GDPRegressor(width=64), sphere, {"The map", "The degree", "Training"}, 5),
        (eigenfit.GDPRegressor(width=None, projection=None), table, {"Training"}, 3),
        (eigenfit.HarmonicRegressor(), sphere, {"The map", "The degree"}, 5),
        (eigenfit.SpectralRegressor("rbf", filter="cutoff", n_landmarks=30), table, INPUTS, 4),
        (eigenfit.RandomFeatureRidge(n_components=30, random_state=0), table, set(), 2),
    ],
    ids=["network", "plain descent", "harmonics", "kernel", "features"],
)
def test_each_model_gets_its_own_sections(model, data, extra, figures):
    X, y = data()
    html = fit_page(model.fit(X, y), X, y)
    page = Page(html)
    assert set(page.within("h2")) - {"Warnings"} == ALWAYS | extra
    assert page.within("dd")[0] == rounded(model.cv_rmse_)
    assert model.cv_method_ in html
    assert len(page.images) == figures
    for image in page.images:
        assert image["alt"]
        assert base64.b64decode(image["src"].removeprefix("data:image/png;base64,"))[1:4] == b"PNG"
    assert not {"script", "link", "iframe", "a"} & set(page.tags)
    assert len(html) < 1_000_000


def test_the_held_out_error_is_kept_apart_from_the_error_on_the_given_rows():
    X, y = table()
    model = eigenfit.SpectralRegressor("laplace", length_scale=1.0, alpha=1e-3).fit(X, y)
    cells = Page(fit_page(model, X, y)).within("td")
    _, held_out, _, given = cells[cells.index("y") :][:4]
    assert held_out == rounded(model.cv_rmse_)
    assert given == rounded(np.sqrt(np.mean((model.predict(X) - y) ** 2)))
    assert float(given) < float(held_out) / 10


def test_a_plan_shows_its_count_and_its_curve():
    plan = eigenfit.plan_random_features(*table(), length_scale=1.0, random_state=0)
    page = Page(plan_page(plan, target=AWKWARD, notes=[AWKWARD]))
    assert page.within("dd")[0] == f"{plan.n_components:,}"
    assert page.within("li") == [AWKWARD]
    assert len(page.images) == 1


@pytest.mark.parametrize(
    ("model", "rows", "constant"),
    [
        (eigenfit.GDPRegressor(width=16), 20, True),
        (eigenfit.HarmonicRegressor(), 20, True),
        (eigenfit.HarmonicRegressor(), 3, False),
    ],
)
def test_degenerate_fits_on_the_sphere_get_a_page(model, rows, constant):
    X, y = (values[:rows] for values in sphere())
    y = np.full(rows, 7.0) if constant else y
    page = Page(fit_page(model.fit(X, y), X, y))
    assert set(page.within("h2")) >= ALWAYS
    assert "nan" not in " ".join(page.within("dd") + page.within("td")).replace("%", "").split()


def test_a_zero_kernel_and_a_constant_plan_get_a_page():
    X, y = table(10)
    model = eigenfit.SpectralRegressor(lambda A, B: 0 * A @ B.T, fit_intercept=False)
    assert "nothing to filter" in fit_page(model.fit(X, y), X, y)
    assert Page(plan_page(eigenfit.plan_random_features(X, np.ones(10)))).images


def test_on_new_rows_their_own_error_stands_first():
    X, y = table(160)
    model = quick_kernel().fit(X[:80], y[:80])
    page = Page(fit_page(model, X[80:], y[80:] + 3))
    assert page.within("dt")[0] == "Typical error (RMSE) on the given rows"
    error = np.sqrt(np.mean((model.predict(X[80:]) - y[80:] - 3) ** 2))
    assert page.within("dd")[:2] == [rounded(error), rounded(model.cv_rmse_)]
    low, high = model.predict_interval(X[80:])
    share = np.mean((low <= y[80:]) & (y[80:] <= high))
    assert Page(fit_page(model, X[80:], y[80:])).within("dd")[2] == f"{share:.0%}"


def test_a_saved_model_opens_its_page_with_its_warnings_and_ends_with_its_settings(tmp_path):
    X, y = table(300)
    with pytest.warns(eigenfit.EigenfitWarning, match="rank is ignored") as caught:
        model = quick_kernel().set_params(rank=3).fit(X, y)
    eigenfit.save(model, tmp_path / "model")
    page = Page(fit_page(eigenfit.load(tmp_path / "model"), X, y))
    assert page.within("li") == [str(warning.message) for warning in caught]
    assert page.within("h2")[:2] == ["Warnings", "What to expect"]
    assert page.within("h2")[-1] == "What was chosen, and why"
    assert 84 <= int(page.within("dd")[1].rstrip("%")) <= 96


def test_control_characters_are_spelt_out():
    X, y = table()
    frame = pd.DataFrame(
        {"a\x1b[2J": X[:, 0], "kind": np.where(X[:, 1] > 0, "up\x1b", "\u202edown")}
    )
    html = fit_page(quick_kernel().fit(frame, y), frame, y, target="y\x07", notes=["\x00"])
    assert html.replace("\n", "").isprintable()
    assert {r"a\x1b[2J", r"up\x1b", r"\u202edown"} <= set(Page(html).within("td"))


def test_blank_targets_are_left_out():
    X, y = table(160)
    model, Y = quick_kernel().fit(X[:80], np.c_[y, -y][:80]), np.c_[y, -y][80:]
    Y[::2, 0] = Y[1::3, 1] = np.nan
    page = Page(fit_page(model, X[80:], Y))
    assert page.within("dd")[0] == rounded(np.sqrt(np.nanmean((model.predict(X[80:]) - Y) ** 2)))
    assert "nan" not in " ".join(page.within("dd") + page.within("td") + page.within("p")).split()


def test_a_series_is_drawn_over_time_and_by_its_cycles():
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=90)})
    y = X.index / 9 + 5 * (X.day.dt.day_of_week > 4) + table(90)[1] / 9
    model = eigenfit.SpectralRegressor("ard").fit(X[:70], y[:70])
    for rows, lead in ((slice(70), "On training rows"), (slice(70, 90), "On the rows given")):
        page = Page(fit_page(model, X[rows], y[rows]))
        assert page.within("p")[0].startswith(lead)
        assert "Over time" in page.within("h2")
        assert page.images[-1]["alt"] == "The trend and the cycles of day"
    explanation = fitted_of(model).explanation
    monday, sunday = explanation.partial_dependence(0, np.array([[0], [6]]), slice(1, 2))
    assert sunday - monday == pytest.approx(5, abs=0.5)


def test_the_trend_is_drawn_without_a_cycle_that_was_found(monkeypatch):
    X, drawn = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=120)}), {}
    y = 50 + 10 * np.sin(2 * np.pi * X.index / 11) + np.random.default_rng(0).normal(size=120)
    model = eigenfit.SpectralRegressor().fit(X, y)
    monkeypatch.setattr(sections, "trend_and_cycles", drawn.update)
    monkeypatch.setattr(sections, "png", lambda figure: b"")
    list(sections._drivers(model, None, "y", 0))
    assert drawn[None][1] == pytest.approx(50, abs=2)


def test_a_log_target_has_logarithmic_axes_unless_it_has_zeros():
    truth = np.geomspace(1, 1e4, 30)
    for values, scale in ((truth, "log"), (truth - 1, "linear")):
        agreement = plots.errors(values, truth[::-1], is_log=True).axes[0]
        assert agreement.get_xscale() == agreement.get_yscale() == scale


def test_names_stay_text_and_settings_stay_put():
    X, y = table()
    frame = pd.DataFrame(X, columns=["$a", "<b>"], index=np.arange(len(X))[::-1] + 500)
    targets = pd.DataFrame(np.c_[y, -y], columns=pd.Index([AWKWARD, "second\ud800"], object))
    model, settings = quick_kernel().fit(frame, targets), mpl.rcParams.copy()
    html = fit_page(model, frame, targets, target=AWKWARD, notes=[AWKWARD])
    page = Page(html.encode().decode())
    assert page.within("h1") == [f"A model of {AWKWARD} and second?"]
    assert page.within("li") == [AWKWARD]
    assert AWKWARD in page.within("td")
    assert AWKWARD in page.images[0]["alt"]
    assert len(page.images) == 8  # for each target: its errors, two effects, and its filter
    assert "script" not in page.tags
    assert dict.items(mpl.rcParams) == dict.items(settings)


@pytest.mark.parametrize("kind", ["list", "polars", "mapped", "dask"])
def test_the_sample_is_bounded_spread_out_and_aligned(kind, tmp_path):
    n = 4 * MAX_ROWS
    X = np.column_stack([np.arange(n), np.arange(n) % 4]).astype(float)
    y, model = 2 * X[:, 0], quick_kernel()
    if kind == "polars":
        X, y = pl.DataFrame(X, schema=["a", "b"]), pl.Series(y)
    model.fit(X[::401], y[::401])
    if kind == "list":
        X, y = X.tolist(), y.tolist()
    elif kind == "mapped":
        np.save(tmp_path / "X.npy", X)
        X = np.load(tmp_path / "X.npy", mmap_mode="r")
    elif kind == "dask":
        array = pytest.importorskip("dask.array")
        X = array.from_array(X, chunks=(3000, 2))
        X = X[X[:, 0] >= 0]  # which leaves the number of rows unknown
    sample = GivenRows.of(model, X, y)
    assert (len(sample.X), sample.drawn_from) == (MAX_ROWS, n)
    assert np.ptp(sample.X[:, 0]) > 0.99 * n
    assert set(sample.X[:, 1]) == {0, 1, 2, 3}
    np.testing.assert_array_equal(sample.truth[:, 0], 2 * sample.X[:, 0])


def test_mismatched_arguments_are_refused():
    X, y = table()
    with pytest.raises(NotFittedError):
        fit_page(quick_kernel(), X, y)
    model = quick_kernel().fit(X, y)
    for bad, message in [(y[1:], "same rows"), (X, "as many columns"), (y * np.nan, "NaN")]:
        with pytest.raises(ValueError, match=message):
            fit_page(model, X, bad)


def test_a_regional_map_closes_in_even_across_the_date_line():
    def around(lat, lon):
        return _window(Locations.at(Geometry.of("sphere", 3), eigenfit.from_lat_lon(lat, lon)))

    window = around(np.array([-20.0, -15.0]), np.array([175.0, -175.0]))
    assert 170 < window.west < 175
    assert 185 < window.east < 190
    world = around(np.zeros(6), np.arange(-150.0, 180, 60))
    assert world.extent == (-180, 180, -90, 90)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_chromium_decodes_every_figure_and_fits_the_page_to_a_phone(tmp_path):
    X, y = table()
    html = fit_page(quick_kernel().fit(X, y), X, y, target=AWKWARD, notes=["x" * 300])
    (tmp_path / "report.html").write_text(html, encoding="utf-8")
    # The page allows no scripts, so it is measured from a frame around it.
    (tmp_path / "frame.html").write_text(
        """<iframe src="report.html" width="400" onload="
        const page = this.contentDocument, root = page.documentElement;
        const drawn = [...page.images].filter(image => image.naturalWidth > 0).length;
        document.title = [drawn, page.scripts.length, root.scrollWidth <= root.clientWidth];
        "></iframe>"""
    )
    command = [
        *("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        *("--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"),
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        *("--dump-dom", (tmp_path / "frame.html").as_uri()),
    ]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    figures = len(Page(html).images)
    assert figures > 1
    assert Page(shown.stdout).within("title") == [f"{figures},0,true"]


@pytest.mark.parametrize("estimator", [eigenfit.SpectralRegressor, eigenfit.SpectralClassifier])
def test_rows_whose_target_is_a_named_code_are_left_out(estimator):
    X, y = table(60)
    y = y if estimator is eigenfit.SpectralRegressor else 1 * (y > 0)
    model = estimator("rbf", missing=[-77]).fit(X[:40], y[:40])
    coded = Page(fit_page(model, X[40:], np.where(np.arange(20) < 5, -77, y[40:])))
    assert coded.within("dd") == Page(fit_page(model, X[45:], y[45:])).within("dd") != []
