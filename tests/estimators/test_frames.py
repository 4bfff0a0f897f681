"""Data frames and masked arrays, given to the estimators in Python."""

import datetime
import multiprocessing
import os
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import eigenfit as ef

import oracles

pytestmark = pytest.mark.filterwarnings("error::eigenfit.EigenfitWarning")

N = 60
RNG = np.random.default_rng(0)
SIZE, DAYS = RNG.normal(size=N), RNG.permutation(N)
YEARS = 365 * DAYS  # in days, and too far apart to have a calendar
KIND = np.array(["None", "aa", "Aa", None])[np.arange(N) % 4]
Y = SIZE + np.arange(N) % 4 + DAYS / N + 0.1 * RNG.normal(size=N)
KERNEL = ef.SpectralRegressor("rbf", length_scale=4.0, alpha=0.1)
MODELS = [
    KERNEL,
    ef.RandomFeatureRidge(n_components=20, length_scale=4.0, random_state=0),
    ef.GDPRegressor(rank=8, width=32, n_steps=5, random_state=0),
]


def columns():
    return {
        "size": [None if n == 3 else float(size) for n, size in enumerate(SIZE)],
        "kind": KIND.tolist(),
        "day": [datetime.datetime(1970, 1, 1) + datetime.timedelta(int(day)) for day in YEARS],
        "age": list(range(N)),
        "sold": (SIZE > 0).tolist(),
    }


def by_hand():
    size = np.where(np.arange(N) == 3, np.median(np.delete(SIZE, 3)), SIZE)
    levels = [level == KIND for level in (None, "Aa", "aa", "None")]
    return np.column_stack([size, *levels, YEARS, np.arange(N), SIZE > 0, np.arange(N) == 3])


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_frame_fits_as_its_columns_encoded_by_hand(model, library, tmp_path):
    frame, expected = library(columns()), clone(model).fit(by_hand(), Y).predict(by_hand())
    fitted = clone(model).fit(frame, Y)
    assert (fitted.n_features_in_, list(fitted.feature_names_in_)) == (5, list(columns()))
    assert_allclose(fitted.predict(frame), expected)
    ef.save(fitted, tmp_path / "model")
    assert_allclose(ef.load(tmp_path / "model").predict(frame[3:4]), expected[3:4])


@pytest.mark.parametrize(
    "model",
    [
        ef.SpectralRegressor("matern52"),
        ef.RandomFeatureRidge(n_components=400, random_state=0),
        ef.GDPRegressor(width=None),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_model_learns_from_blanks_many_levels_and_the_calendar(model):
    rng, n = np.random.default_rng(1), 600
    size, shop = np.where(rng.random(n) < 0.3, np.nan, rng.random(n)), np.arange(n) % 150
    days = pd.date_range("2020-01-01", periods=80)[rng.integers(80, size=n)]
    for column, effect in (
        (size, np.isnan(size)),
        ([f"shop {k:03}" for k in shop], (shop >= 100) * (shop % 2)),
        (days, days.weekday >= 5),
    ):
        frame = pd.DataFrame({"c": column})
        with warnings.catch_warnings(action="ignore"):  # that rows of one day are alike
            fitted = clone(model).fit(frame, effect + 0.1 * rng.normal(size=n))
        assert oracles.rms(fitted.predict(frame) - effect) < 0.4 * effect.std()


@pytest.mark.filterwarnings("ignore::eigenfit.EigenfitWarning")
def test_one_row_is_predicted_as_among_many_and_leaves_the_pickle_alone():
    frame = pd.DataFrame(columns())
    model = ef.SpectralRegressor("learned").fit(frame, Y)
    size, many = len(pickle.dumps(model)), model.predict(pd.concat([frame] * 2))
    assert_allclose([model.predict(frame[n : n + 1])[0] for n in range(4)], many[:4])
    assert len(pickle.dumps(model)) == size
    low, high = model.predict_interval(frame)
    assert ((low < many[:N]) & (many[:N] < high)).all()


def test_the_planner_and_the_report_take_a_frame(tmp_path):
    frame, settings = pd.DataFrame(columns()), {"length_scale": 4.0, "tolerance": 0.5}
    plan = ef.plan_random_features(frame, Y, **settings)
    assert plan.predicted_mse == ef.plan_random_features(by_hand(), Y, **settings).predicted_mse
    model = clone(KERNEL).fit(frame, pd.Series(Y, name="price"))
    ef.write_report(model, frame, pd.Series(Y, name="price"), tmp_path / "page.html")
    assert "A model of price" in (tmp_path / "page.html").read_text()


def test_harmonics_take_a_frame_of_sites_and_name_what_is_none():
    X, y, _ = ef.make_spherical_polynomial(N, 3, 1, noise_std=0.1, random_state=0)
    frame, model = pd.DataFrame(X, columns=["a", "b", "c"]), ef.HarmonicRegressor(1)
    assert_allclose(model.fit(frame, y).predict(frame), clone(model).fit(X, y).predict(X))
    holed = frame.assign(b=frame.b.mask(frame.index == 7))
    for use in (model.predict, lambda rows: clone(KERNEL).fit(rows, y)):
        with pytest.raises(ValueError, match="'b' has a blank coordinate on row 7"):
            use(holed)
    with pytest.raises(ValueError, match="text or dates in 'kind'"):
        model.fit(frame.assign(kind=KIND), y)


def test_a_frame_of_numbers_is_read_as_scikit_learn_reads_it():
    frame = pd.DataFrame({"lat": SIZE, "lon": DAYS % 3, "c": SIZE.astype(str)})
    X = np.c_[SIZE, DAYS % 3, SIZE]
    model = clone(KERNEL).fit(frame, Y)
    assert_allclose(model.predict(frame), clone(KERNEL).fit(X, Y).predict(X))
    with pytest.warns(UserWarning, match="valid feature names"):
        model.predict(X)


@pytest.mark.parametrize("labels", [["2", "3", "4+"], ["1.10.12", "1.11.12", "1.2.3"]])
def test_text_is_a_category_when_declared_or_when_not_all_values(labels):
    doors, zone = np.array(labels)[DAYS % 3], pd.Categorical(DAYS % 2)
    frame = pd.DataFrame({"doors": doors, "zone": zone})
    X = np.c_[np.eye(3)[DAYS % 3], np.eye(2)[DAYS % 2]]
    assert_allclose(clone(KERNEL).fit(frame, Y).predict(frame), clone(KERNEL).fit(X, Y).predict(X))


def test_only_what_training_did_not_show_is_warned_of():
    frame = pd.DataFrame(columns())
    model = clone(KERNEL).fit(frame, Y)
    with pytest.warns(ef.EigenfitWarning, match="'kind' has a category that training never saw"):
        model.predict(frame.assign(kind="new"))
    with pytest.warns(ef.EigenfitWarning, match="blank 'age'"):
        model.predict(frame.assign(age=np.nan))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame[frame.columns[::-1]], "same order"),
        (lambda frame: frame.assign(size="big"), "'size' has 'big' on row 0"),
        (lambda frame: frame.assign(size=np.inf), "'size' has 'inf' on row 0"),
        (lambda frame: frame.assign(day="01/02/2024"), "'day' has dates written like"),
        (lambda frame: frame.assign(size=1j), "'size' holds complex"),
        (lambda _: by_hand()[:, :5], "must be a pandas or Polars data frame"),
    ],
)
def test_bad_frames_are_refused_by_name_and_without_flags(change, message):
    frame = pd.DataFrame(columns())
    with pytest.raises(ValueError, match=message) as caught:
        clone(KERNEL).fit(frame, Y).predict(change(frame))
    assert "--" not in str(caught.value)


@pytest.mark.parametrize("library", [pd.Series, pl.Series])
@pytest.mark.parametrize("first", [None, "cheap"])
def test_a_bad_target_is_named(library, first):
    values = [first, *(Y[1:].astype(str) if first else Y[1:]).tolist()]
    with pytest.raises(ValueError, match="The target 'price'"):
        clone(KERNEL).fit(pd.DataFrame(columns()), library(values).rename("price"))


@pytest.mark.parametrize("cell", [np.nan, "big"])
def test_a_model_of_an_array_names_a_frames_bad_column(cell):
    with pytest.raises(ValueError, match="Column 'size'"):
        clone(KERNEL).fit(SIZE[:, None], Y).predict(pd.DataFrame({"size": [cell]}))


def test_a_local_time_predicts_the_same_in_any_unit_or_zone():
    seconds = YEARS.astype("M8[D]").astype("M8[s]")
    model = clone(KERNEL).fit(pd.DataFrame({"t": seconds}), Y)
    expected = clone(KERNEL).fit(YEARS[:, None], Y).predict(YEARS[:, None])
    zoned = pd.Series(seconds).dt.tz_localize("Asia/Kolkata")
    for frame in (
        pd.DataFrame({"t": seconds.astype("M8[ns]")}),
        pd.DataFrame({"t": zoned}),
        pd.DataFrame({"t": seconds.astype(str)}),
        pl.DataFrame({"t": seconds.astype("M8[D]")}),
    ):
        assert_allclose(model.predict(frame), expected)
    model.fit(seconds[:, None], Y)
    assert_allclose(model.predict(seconds.astype("M8[us]")[:, None]), expected)


def test_pandas_own_types_read_as_polars_does():
    pytest.importorskip("pyarrow")
    data = columns() | {"day": [None, *(day.date() for day in columns()["day"][1:])]}
    data |= {"sold": [None, *data["sold"][1:]], "age": [None, *range(1, N)]}
    expected = clone(KERNEL).fit(frame := pl.DataFrame(data), Y).predict(frame)
    arrow = frame.to_pandas(use_pyarrow_extension_array=True)
    for other in (arrow, frame.to_pandas().convert_dtypes(), frame.lazy()):
        assert_allclose(clone(KERNEL).fit(other, Y).predict(other), expected)


def assert_fits_as(frame, X):
    model = clone(KERNEL).fit(frame, Y)
    assert_allclose(model.predict(frame), clone(KERNEL).fit(X, Y).predict(X))
    return model


def test_a_category_of_integers_among_numbers_is_a_category():
    frame = pd.DataFrame({"size": SIZE, "postcode": pd.Categorical(1000 + DAYS % 3)})
    model = assert_fits_as(frame, np.c_[SIZE, np.eye(3)[DAYS % 3]])
    assert_allclose(model.predict(frame.astype(float)), model.predict(frame))


@pytest.mark.parametrize("value", [1.0, 0.0, np.datetime64("2020-01-01", "s")])
def test_one_value_among_blanks_becomes_0_or_1(value, tmp_path):
    frame = pd.DataFrame({"size": SIZE, "flag": pd.Series([value] * N).where(DAYS % 2 == 1)})
    ef.save(model := assert_fits_as(frame, np.c_[SIZE, DAYS % 2]), tmp_path / "model")
    assert_allclose(ef.load(tmp_path / "model").predict(frame), model.predict(frame))


def test_an_indicator_warns_of_another_value_and_applies_to_arrays():
    frame = pd.DataFrame({"size": SIZE, "flag": np.where(DAYS % 2, 5, np.nan)})
    model = clone(KERNEL).fit(frame, Y)
    with pytest.warns(ef.EigenfitWarning, match="'flag' has a category"):
        assert_allclose(model.predict(frame.fillna(0)), model.predict(frame))
    with pytest.warns(UserWarning, match="valid feature names"):
        assert_allclose(model.predict(frame.to_numpy()), model.predict(frame))


def test_every_level_is_known_and_unseen_ones_give_one_warning(tmp_path):
    frame = pd.DataFrame({"brand": [f"b{n % 130}" for n in range(260)]})
    ef.save(clone(KERNEL).fit(frame, np.arange(260) % 130), tmp_path / "model")
    model = ef.load(tmp_path / "model")
    model.predict(frame)
    with pytest.warns(ef.EigenfitWarning) as caught:
        _ = [model.predict(pd.DataFrame({"brand": new})) for new in (["x"], ["b1", "y", "z"])]
    assert len(caught) == 2
    assert str(caught[0].message) == str(caught[1].message)


def test_the_conventions_of_text_are_fixed_at_fit(tmp_path):
    prices = 900_000 + 7001 * DAYS
    frame = pd.DataFrame({"price": [f"{price:,}".replace(",", ".") for price in prices]})
    frame["mass"], frame["day"] = [f"{day} kg" for day in DAYS], "13/01/1970"
    frame.loc[DAYS == 0, "day"] = "01/02/1970"
    ef.save(assert_fits_as(frame, np.c_[prices, DAYS, 12 + 19 * (DAYS == 0)]), tmp_path / "model")
    model, alone = ef.load(tmp_path / "model"), frame[DAYS == 0]
    assert_allclose(model.predict(alone), model.predict(frame)[DAYS == 0])
    for name, cell in {"price": "1.5", "mass": "3 lb", "day": "01/13/1970"}.items():
        with pytest.raises(ValueError, match=f"'{name}' has '{cell}' on row 0"):
            model.predict(alone.assign(**{name: cell}))


@pytest.mark.parametrize("names", [[0, 1], pd.MultiIndex.from_tuples([("a", "x"), ("a", "y")])])
def test_reordered_columns_are_refused_whatever_their_names(names):
    frame = pd.DataFrame(np.c_[SIZE, DAYS], columns=names)
    with pytest.raises(ValueError, match="same order"):
        assert_fits_as(frame, frame.to_numpy()).predict(frame.iloc[:, ::-1])


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_reordered_columns_are_refused_where_scikit_learn_sees_no_names(monkeypatch):
    monkeypatch.setattr("sklearn.utils.validation._get_feature_names", lambda _: None)
    frame = pl.DataFrame({"a": SIZE, "b": DAYS})
    model = clone(KERNEL).fit(frame, Y)
    assert list(model.feature_names_in_) == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame["b", "a"])


@pytest.mark.parametrize("labels", [["1.1", "1.10", "1.2"], ["001", "01", "1"]])
def test_labels_that_spell_one_number_are_distinct(labels):
    assert_fits_as(pd.DataFrame({"v": np.array(labels)[DAYS % 3]}), np.eye(3)[DAYS % 3])


@pytest.mark.parametrize(
    ("levels", "others"),
    [
        (
            pd.to_datetime(["2020-01-01", "2020-01-02"]),
            [np.array(["2020-01-01", "2020-01-02"], "M8[ns]"), ["2020-01-01", "2020-01-02"]],
        ),
        ([1e-5, 0.1], [np.array([1e-5, 0.1], np.float32), ["0.00001", "0.1"]]),
        (pd.cut([1, 7], [0, 5, 10]), [pd.cut([1, 7], [0.0, 5.0, 10.0]), ["(0, 5]", "(5, 10]"]]),
    ],
    ids=["dates", "floats", "intervals"],
)
def test_categories_are_matched_whatever_their_type(levels, others):
    frame = pd.DataFrame({"c": pd.Categorical(levels)[np.arange(N) % 2]})
    model = clone(KERNEL).fit(frame, Y)
    for other in others:
        assert_allclose(model.predict(pd.DataFrame({"c": other})), model.predict(frame[:2]))


@pytest.mark.parametrize("blank", [np.nan, None, pd.NaT])
def test_a_column_that_was_empty_in_training_is_ignored(blank):
    frame = pd.DataFrame({"size": SIZE, "note": blank})
    model = assert_fits_as(frame, SIZE[:, None])
    assert_allclose(model.predict(frame.assign(note="text")), model.predict(frame))


@pytest.mark.parametrize("frequency", ["W", "Q-MAR", "Y"])
def test_a_period_is_the_time_at_which_it_starts(frequency):
    periods = pd.period_range("2001-01-01", periods=N, freq=frequency)
    starts = pd.DataFrame({"t": periods.start_time})
    model = assert_fits_as(pd.DataFrame({"t": periods}), starts)
    assert_allclose(model.predict(starts), model.predict(pd.DataFrame({"t": periods})))


def test_timedelta_objects_are_durations():
    durations = pd.Series([datetime.timedelta(hours=int(day)) for day in DAYS], dtype=object)
    assert_fits_as(pd.DataFrame({"t": durations}), DAYS[:, None] / 24)


def test_times_that_have_lost_their_zone_are_warned_of():
    times = pd.date_range("2024-01-01", periods=N, freq="h", tz="Asia/Tokyo")
    model = clone(KERNEL).fit(pd.DataFrame({"t": times}), Y)
    expected = model.predict(pd.DataFrame({"t": times}))
    assert_allclose(model.predict(pd.DataFrame({"t": times.astype(str)})), expected)
    for naive in (times.tz_localize(None), times.tz_localize(None).astype(str)):
        with pytest.warns(ef.EigenfitWarning, match="'t' had a time zone in training"):
            assert_allclose(model.predict(pd.DataFrame({"t": naive})), expected)


@pytest.mark.parametrize("make", [np.asarray, pd.Series, pl.Series, np.ndarray.tolist])
def test_a_target_of_durations_is_refused(make):
    with pytest.raises(ValueError, match=r"durations or dates\. Convert it to numbers"):
        clone(KERNEL).fit(SIZE[:, None], make(DAYS.astype("m8[ms]")))


def test_one_cell_in_another_unit_is_named():
    cells = ["26 km/kg" if n == 7 else f"{n + 0.5} kmpl" for n in range(N)]
    with pytest.raises(ValueError, match="'mileage' has '26 km/kg' on row 7"):
        clone(KERNEL).fit(pd.DataFrame({"mileage": cells}), Y)


@pytest.mark.filterwarnings("ignore:The target piles up")
def test_polars_own_numbers_fit():
    frame = pl.DataFrame({"a": DAYS / 4, "b": SIZE > 0, "c": DAYS % 5})
    frame = frame.cast({"a": pl.Decimal(10, 2), "c": pl.Int128})
    model = assert_fits_as(frame, np.c_[DAYS / 4, SIZE > 0, DAYS % 5])
    expected = clone(model).fit(frame, DAYS / 4).predict(frame)
    assert_allclose(model.fit(frame, frame["a"]).predict(frame), expected)
    expected = clone(model).fit(frame, DAYS).predict(frame)
    assert_allclose(model.fit(frame, pl.Series(DAYS, dtype=pl.Int128)).predict(frame), expected)


def test_a_dask_frame_is_refused_with_the_remedy():
    dd = pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame({"a": SIZE, "b": DAYS})
    model = clone(KERNEL).fit(frame, Y)
    for use in (model.predict, lambda rows: model.fit(rows, Y)):
        with pytest.raises(ValueError, match="to_dask_array"):
            use(dd.from_pandas(frame))


@pytest.mark.filterwarnings("ignore::eigenfit.EigenfitWarning")
def test_one_hot_and_tf_idf_rows_are_no_sphere():
    texts = np.array(["red wine", "white wine", "dark beer", "green tea", "red tea"])[DAYS % 5]
    for encoder, rows, new in (
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), texts[:, None], [["milk"]]),
        (TfidfVectorizer(), texts, ["milk"]),
    ):
        dense = FunctionTransformer(lambda X: X.toarray() if hasattr(X, "toarray") else X)
        model = make_pipeline(encoder, dense, clone(KERNEL)).fit(rows, DAYS % 5)
        assert 0 < model.predict(new)[0] < 4


def test_what_a_mask_hides_is_refused_as_nan_is():
    X, hidden = oracles.sites(N, 3), np.arange(N) == 5
    masked, values = np.ma.array(X, mask=np.tile(hidden, (3, 1)).T), np.ma.array(Y, mask=hidden)
    model = clone(KERNEL).fit(np.ma.array(X), np.ma.array(Y))
    for use in (
        lambda: model.predict(masked),
        lambda: clone(KERNEL).fit(masked, Y),
        lambda: clone(KERNEL).fit(X, values),
        lambda: clone(KERNEL).fit(X, Y, np.ma.array(np.ones(N), mask=hidden)),
        lambda: ef.from_lat_lon(values, SIZE),
        lambda: ef.kernel_matrix(masked, kernel="rbf"),
        lambda: ef.select_degree(masked, Y),
        lambda: ef.SphericalHarmonics(1).fit_transform(masked),
        lambda: ef.RandomFeatureTheory().fit(X, values),
    ):
        with pytest.raises(ValueError, match="NaN"):
            use()


def test_numbers_load_no_polars():
    code = """
import sys, numpy as np, pandas as pd, eigenfit as ef
X = np.random.default_rng(0).normal(size=(20, 2))
for rows in (X, pd.DataFrame(X, columns=["a", "b"])):
    ef.SpectralRegressor("rbf", length_scale=1.0).fit(rows, X[:, 0]).predict(rows)
sys.exit("polars" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_predicts_or_says_why_not():
    frame = pd.DataFrame(columns())
    model = clone(KERNEL).fit(frame, Y)
    expected = model.predict(frame)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_allclose(pool.apply_async(model.predict, [frame]).get(60), expected)
        with pytest.raises(RuntimeError, match="'spawn'"):
            pool.apply_async(model.predict, [frame.astype({"day": str})]).get(60)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_an_empty_selection_is_refused_as_one(make):
    frame = make({"size": [1.0, 2.0], "kind": ["a", "b"]})
    with pytest.raises(ValueError, match=r"has no rows\. Check the selection"):
        clone(KERNEL).fit(frame[:0], Y[:0])


def test_a_blank_in_a_site_on_the_globe_is_never_filled():
    """In a small region, the median would leave the row close enough to the sphere to pass."""
    lat, lon, depth = np.random.default_rng(0).uniform(10, 10.01, (3, 30))
    frame = pd.DataFrame(ef.from_lat_lon(lat, lon), columns=["a", "b", "c"]).assign(depth=depth)
    frame.loc[0, "depth"] = np.nan
    model = ef.SpectralRegressor("rbf", length_scale=1, geometry="globe").fit(frame, lat)
    frame.loc[3, "b"] = np.nan
    for call in (model.predict, lambda X: model.fit(X, lat)):
        with pytest.raises(ValueError, match="'b' has a blank coordinate on row 3"):
            call(frame)
