"""Categories of any number of levels, and blanks, as the learned kernels see them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import eigenfit as ef
from eigenfit._kernels.profiles import PROFILES, named_profile
from eigenfit._kernels.sum import Sum, Term
from eigenfit._kernels.transforms import Affine

import oracles

EFFECTS = 2 * np.random.default_rng(0).normal(size=300)
LEARNABLE = [name for name, profile in PROFILES.items() if not profile.is_angular]


def brands(each, seed=0, count=300):
    rng, brand = np.random.default_rng(seed), np.arange(count * each) % count
    frame = pd.DataFrame({"x": rng.random(len(brand)), "brand": [f"b{k}" for k in brand]})
    return frame, EFFECTS[brand] + np.sin(4 * frame.x) + 0.3 * rng.normal(size=len(brand))


@pytest.fixture(scope="module")
def model():
    return ef.SpectralRegressor("learned").fit(*brands(6, count=40))


def compared(name, codes, gaps):
    """A kernel of a number and two categories, its rows, and the matrix that one-hot rows give."""
    codes, x = np.array(codes), np.sin(np.arange(len(codes)))
    columns = np.array([0, 1, 2, 0, 0])
    with_gaps = Affine(columns, np.array([1.0, 1, 1, 0, 0]), np.r_[0, 0, 0, gaps])
    profile = named_profile(name, 2)
    sizes = np.divide(gaps, 2 ** (1 / profile.norm))
    spelt = np.column_stack([x, *(s * np.eye(5)[c] for s, c in zip(sizes, codes.T, strict=True))])
    kernel = Sum((Term(1.0, profile, (with_gaps,)),))
    return kernel, np.column_stack([x, codes]), PROFILES[name](spelt, spelt)


@given(
    st.sampled_from(LEARNABLE),
    st.lists(st.tuples(*[st.integers(0, 4)] * 2), min_size=1, max_size=40),
    st.tuples(*[st.floats(0, 3)] * 2),
)
def test_comparing_codes_gives_the_kernel_of_one_hot_columns(name, codes, gaps):
    kernel, X, expected = compared(name, codes, gaps)
    assert_allclose(kernel(X, X), expected, atol=1e-12)


@pytest.mark.parametrize("name", LEARNABLE)
def test_random_features_of_categories(name):
    rng = np.random.default_rng(0)
    kernel, X, expected = compared(name, rng.integers(5, size=(15, 2)), [0.4, 1.3])
    kernel.features(3, 40_000, rng).fill(X, values := np.empty((40_000, 15)))
    assert_allclose(values.T @ values, expected, atol=0.05)


def test_three_hundred_brands_of_eight_rows_each():
    model, (new, truth) = ef.SpectralRegressor().fit(*brands(8)), brands(2, seed=1)
    assert oracles.rms(model.predict(new) - truth) < 0.4
    assert model.feature_importances_.shape == (2,)


@pytest.mark.parametrize("kernel", ["ard", "learned"])
def test_a_level_is_shrunk_by_how_few_rows_it_has(kernel):
    rng = np.random.default_rng(0)
    level = np.r_[np.repeat(np.arange(20), 15), 20:120]
    frame = pd.DataFrame({"level": pd.Categorical(level)})
    y = EFFECTS[level] + 2 * rng.normal(size=len(level))
    means = pd.Series(y).groupby(level).transform("mean")
    predictions = ef.SpectralRegressor(kernel).fit(frame, y).predict(frame)
    # With effects as large as the noise, the best estimate keeps n / (n + 1) of n rows' mean.
    common, rare = (
        np.polyfit(means[at], predictions[at], 1)[0] for at in (level < 20, level >= 20)
    )
    assert 0.85 < common < 1
    assert 0.3 < rare < 0.75


def test_an_unseen_level_is_a_typical_one_with_a_wider_error_bar(model):
    known = pd.DataFrame({"x": 0.5, "brand": [f"b{k}" for k in range(40)]})
    means, stds = model.predict(known, return_std=True)
    with pytest.warns(ef.EigenfitWarning, match="never saw"):
        (mean,), (std,) = model.predict({"x": 0.5, "brand": "new"}, return_std=True)
    assert abs(mean - means.mean()) < 0.2
    assert std > 3 * stds.max()


def test_a_reused_kernel_takes_other_levels(model):
    (frame, y), (new, truth) = brands(4, seed=2, count=70), brands(2, seed=1, count=70)
    frame, y = frame[::-1], y[::-1]
    for other in ef.SpectralRegressor(model.kernel_), ef.RandomFeatureRidge(model.kernel_):
        assert oracles.rms(other.fit(frame, y).predict(new) - truth) < 0.55
    pair = pd.DataFrame({"x": 0.5, "brand": ["b1", "b1", "b2", "new"]})
    same, equal, known, unknown = ef.kernel_matrix(pair, kernel=model.kernel_)[0]
    assert same == equal > known == unknown


def test_the_local_route_keeps_a_levels_rows_together(effort):
    effort(exact_rows=400, neighbourhood_rows=(192,))
    model, (new, truth) = ef.SpectralRegressor("learned").fit(*brands(5)), brands(2, seed=1)
    assert oracles.rms(model.predict(new) - truth) < 0.5


def gappy(seed):
    """A blank says more than any value does."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((300, 2)), columns=["income", "age"])
    is_blank = rng.random(300) < 0.2
    y = np.where(is_blank, 3, frame.income) + 0.3 * frame.age + 0.1 * rng.normal(size=300)
    return frame.assign(income=frame.income.mask(is_blank)), y


@pytest.mark.parametrize("kernel", ["ard", "learned"])
def test_a_blank_is_seen_and_counts_with_its_column(kernel):
    model, (new, truth) = ef.SpectralRegressor(kernel).fit(*gappy(0)), gappy(1)
    assert oracles.rms(model.predict(new) - truth) < 0.13
    income, age = model.feature_importances_
    assert income > 20 * age
    effects = model.explain({"income": None, "age": 0.5})
    assert effects.shape == (1, 2)
    assert effects[0, 0] > 1


@pytest.mark.parametrize("name", ["ard", "learned"])
def test_a_kernel_that_saw_blanks_takes_an_array_without_any(name, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(size=(60, 2)), columns=["a", "b"])
    y = np.sin(4 * frame.a) + frame.b + 0.05 * rng.standard_normal(60)
    gaps = frame.assign(b=frame.b.where(frame.index % 5 > 0))
    kernel, X = ef.SpectralRegressor(name).fit(gaps, y).kernel_, frame.to_numpy()
    on_frame, on_array = (ef.SpectralRegressor(kernel).fit(rows, y) for rows in (frame, X))
    assert_allclose(on_array.predict(X), on_frame.predict(frame), atol=1e-6)

    filled = gaps.fillna(gaps.median())
    scaled = ((frame - filled.mean()) / filled.std(ddof=0)).to_numpy()
    matrix = ef.kernel_matrix(frame, kernel=kernel)
    assert_allclose(ef.kernel_matrix(scaled, kernel=kernel), matrix, atol=1e-6)
    ef.save(ef.RandomFeatures(kernel, n_components=4000, random_state=0).fit(X), tmp_path / "map")
    features = ef.load(tmp_path / "map").transform(scaled)
    assert np.abs(features @ features.T - matrix).mean() < 0.1 * matrix.mean()


@pytest.mark.parametrize("kernel", ["ard", "learned"])
def test_levels_beside_a_site_and_a_date(kernel, tmp_path):
    (frame, y), rng = brands(8, count=15), np.random.default_rng(0)
    frame.insert(1, "north", rng.random(120))
    frame["day"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(2000, size=120), "D")
    model = ef.SpectralRegressor(kernel, geometry="plane").fit(frame, y)
    assert model.cv_rmse_ < 0.45
    ef.save(model, tmp_path / "model")
    assert_allclose(ef.load(tmp_path / "model").predict(frame), model.predict(frame))
    samples = model.sample_y(frame[:3], 2000, random_state=0)
    assert_allclose(samples.std(axis=1), model.predict(frame[:3], return_std=True)[1], rtol=0.15)
