import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

import eigenfit as ef


def draw(n, classes=2, seed=0):
    """Rows, their labels, and the chances that those were drawn from."""
    rng = np.random.default_rng(seed)
    X, angles = rng.standard_normal((n, 3)), np.linspace(0, 2 * np.pi, classes, endpoint=False)
    logits = (
        2 * np.column_stack([np.sin(1.5 * X[:, 0]), X[:, 1]]) @ [np.cos(angles), np.sin(angles)]
    )
    return X, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), softmax(logits, axis=1)


def excess(model, classes=2):
    """The expected log loss on new rows, beyond the least possible."""
    X, _, chances = draw(1000, classes, seed=1)
    return np.sum(chances * np.log(chances / model.predict_proba(X))) / len(X)


@pytest.fixture(autouse=True)
def _brief(effort):
    effort(learning_steps=(15, 15), judged_rows=100)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_default_finds_the_chances_and_knows_its_loss(classes):
    X, y, chances = draw(300, classes)
    model = ef.SpectralClassifier().fit(X, y)
    assert excess(model, classes) < 0.06
    assert 0 < model.cv_log_loss_ - log_loss(y, chances) + 0.02 < 0.1
    assert model.cv_log_loss_ == pytest.approx(log_loss(y[model.cv_rows_], model.cv_probabilities_))
    assert model.cv_accuracy_ == pytest.approx(np.mean(model.cv_probabilities_.argmax(axis=1) == y))
    assert model.feature_importances_[2] < 0.05
    effects = model.explain(X[:5])
    assert effects.shape == (5, 3, classes)
    assert_allclose(effects.sum(axis=1), model.predict_proba(X[:5]) - model.baseline_, atol=1e-9)


def test_pure_noise_gives_the_shares_of_the_classes():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((2300, 8)), rng.random(2300) < 0.3
    model, guess = ef.SpectralClassifier().fit(X[:300], y[:300]), np.full(2000, y[:300].mean())
    assert log_loss(y[300:], model.predict_proba(X[300:])) < 1.03 * log_loss(y[300:], guess)
    assert model.cv_log_loss_ > 0.97 * log_loss(y[:300], guess[:300])


def test_separable_classes_are_sure_but_never_certain_at_the_boundary():
    X = draw(1200)[0]
    y = X[:, 0] + X[:, 1] > 0
    model = ef.SpectralClassifier("ard").fit(X[:200], y[:200])
    assert log_loss(y[200:], model.predict_proba(X[200:])) < 0.07
    assert 0.02 < model.predict_proba([[0, 0, 0]])[0, 1] < 0.98
    assert np.isfinite(model.predict_proba([[1e12, -1e6, 0]])).all()


def test_one_positive_in_a_hundred():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((6500, 3))
    chances = expit(2 * X[:, 0] - 6.4)
    y = rng.random(6500) < chances
    said = ef.SpectralClassifier("ard").fit(X[:1500], y[:1500]).predict_proba(X[1500:])[:, 1]
    assert said.mean() == pytest.approx(y[:1500].mean(), rel=0.35)
    assert log_loss(y[1500:], said) < 1.2 * log_loss(y[1500:], chances[1500:])


def test_copies_of_the_rows_are_no_new_evidence():
    X, y, _ = draw(150)
    once = ef.SpectralClassifier("ard").fit(X, y)
    thrice = ef.SpectralClassifier("ard").fit(np.tile(X, (3, 1)), np.tile(y, 3))
    assert_allclose(thrice.predict_proba(X), once.predict_proba(X), atol=0.03)
    assert thrice.cv_log_loss_ == pytest.approx(once.cv_log_loss_, rel=0.05)


def test_repeated_inputs_and_their_counts_give_the_frequencies():
    X, ayes = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([20, 160, 120, 60])
    X, y, counts = np.tile(X, (2, 1)), np.repeat([1, 0], 4), np.r_[ayes, 200 - ayes]
    counted = ef.SpectralClassifier("rbf").fit(X, y, sample_weight=counts)
    repeated = ef.SpectralClassifier("rbf").fit(X.repeat(counts, axis=0), y.repeat(counts))
    for model in (counted, repeated):
        assert_allclose(model.predict_proba(X[:4])[:, 1], ayes / 200, atol=0.03)


def test_class_weight_multiplies_the_odds_and_the_weights():
    X, y, _ = draw(200)
    kernel = ef.SpectralClassifier("ard").fit(X, y).kernel_
    plain, by_class, validation_by_row = (
        ef.SpectralClassifier(kernel, class_weight=own).fit(X, y, weights).predict_proba(X)
        for own, weights in [(None, None), ({1: 4}, None), (None, 1 + 3 * y)]
    )
    assert np.abs(by_class - validation_by_row).mean() < 0.4 * np.abs(by_class - plain).mean()
    ratios = by_class[:, 1] / by_class[:, 0] * plain[:, 0] / plain[:, 1]
    assert np.median(ratios) == pytest.approx(4, rel=0.3)


@pytest.mark.parametrize("route", ["exact", "landmarks", "local"])
def test_groups_are_left_out_whole(route):
    """Each group has one random label, which its near-copies would give away."""
    rng, groups = np.random.default_rng(0), np.arange(240) // 4
    X = rng.standard_normal((60, 3))[groups] + 0.01 * rng.standard_normal((240, 3))
    y, model = (rng.random(60) < 0.5)[groups], ef.SpectralClassifier("laplace", route=route)
    with pytest.warns(
        ef.EigenfitWarning, match=r"tight clusters.*log loss of 0\.[01].*Give groups"
    ):
        assert model.fit(X, y).cv_log_loss_ < 0.2
    assert model.fit(X, y, groups=groups).cv_log_loss_ > 0.6


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("clusters", [6, 60])
def test_clusters_that_are_the_classes_or_foretell_them_draw_no_warning(clusters):
    rng, groups = np.random.default_rng(0), np.arange(240) % clusters
    centres = rng.standard_normal((clusters, 3))
    centres[:, 0] += 3 * np.sign(centres[:, 0])
    X = centres[groups] + 0.01 * rng.standard_normal((240, 3))
    y = groups if clusters == 6 else X[:, 0] > 0
    assert ef.SpectralClassifier("laplace").fit(X, y).cv_accuracy_ == 1


@pytest.mark.parametrize("route", ["landmarks", "local"])
def test_large_routes_use_every_row_within_the_memory_limit(route, effort):
    effort(exact_rows=400, fewest_landmarks=100, most_landmarks=100)
    X, y, chances = draw(2000, 3)
    few = ef.SpectralClassifier("rbf", route=route, max_memory="10MB").fit(X[:400], y[:400])
    tracemalloc.start()
    model = clone(few).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.route_ == route
    assert peak < 10e6
    rows = model.cv_rows_
    assert model.cv_log_loss_ == pytest.approx(log_loss(y[rows], chances[rows]), abs=0.06)
    # One draw's excess varies by half, with the rows on which the softmax is calibrated.
    pairs = [(few, model)]
    for X, y, _ in (draw(2000, 3, seed) for seed in (10, 20)):
        pairs.append((clone(few).fit(X[:400], y[:400]), clone(few).fit(X, y)))
    of_few, of_all = np.mean([[excess(each, 3) for each in pair] for pair in pairs], axis=0)
    assert of_all < 0.75 * of_few


def test_dask_agrees_with_the_same_landmarks_in_memory(effort):
    da = pytest.importorskip("dask.array")
    effort(exact_rows=150, fewest_landmarks=40, most_landmarks=40)
    X, codes, _ = draw(600, 3)
    y = np.array(["a", "b", "c"])[codes]
    here = ef.SpectralClassifier("rbf", route="landmarks").fit(X, y)
    X_there = da.from_array(X, (170, 3))
    there = ef.SpectralClassifier("rbf").fit(X_there, da.from_array(y, 250))
    assert there.route_ == "landmarks"
    assert_allclose(there.predict_proba(X_there).compute(), here.predict_proba(X), atol=1e-4)
    assert_array_equal(there.predict(X_there).compute(), here.predict(X))


def test_frames_dicts_and_sites():
    X, y, _ = draw(120)
    frame = pd.DataFrame({"x": 10 * X[:, 0], "y": 10 * X[:, 1], "soil": ["clay", "sand"] * 60})
    model = ef.SpectralClassifier(geometry="plane").fit(frame, pl.Series("wet", y == 1))
    assert model.geometry_ == "plane"
    assert model.cv_accuracy_ > 0.75
    assert_allclose(
        model.predict_proba(frame[:3].to_dict("records")), model.predict_proba(frame[:3])
    )
    assert model.predict(frame.iloc[0].to_dict()).tolist() == [model.predict(frame)[0]]


@pytest.mark.parametrize(
    "labels",
    [
        np.array([True, False]),
        np.array([-7, 2**60]),
        np.array(["é", "a"], dtype=object),
        np.array(["2020-01-01", "2021-06-01"], dtype="datetime64[D]"),
        pd.Categorical(["b", "a"], categories=["c", "b", "a"]),
    ],
)
def test_labels_of_any_type_come_back_after_saving(labels, tmp_path):
    X = draw(40)[0]
    y = labels[(X[:, 0] > 0).astype(int)]
    ef.save(ef.SpectralClassifier("rbf").fit(X, y), tmp_path / "model")
    predicted = ef.load(tmp_path / "model").predict([[-2, 0, 0], [2, 0, 0]])
    assert_array_equal(predicted, np.asarray(labels), strict=True)


@pytest.mark.parametrize(
    ("y", "settings", "message"),
    [
        (["a"] * 120, {}, "one class, 'a'"),
        (["a", "b", None] * 40, {}, "no label in row 2"),
        (["a", "", "b"] * 40, {}, "no label in row 1"),
        ([np.nan, 0, 1] * 40, {}, "no label in row 0"),
        (pd.Series(["a", "b", pd.NA] * 40, dtype="string"), {}, "no label in row 2"),
        (np.linspace(0, 1, 120), {}, "continuous.*SpectralRegressor"),
        (np.arange(120), {}, "120 classes, and the most is 100"),
        (np.array(["a", 1] * 60, dtype=object), {}, "Convert them to one type"),
        ([0, 1] * 60, {"class_weight": {"1": 2}}, "class_weight names '1'"),
        ([0, 1] * 60, {"class_weight": {1: 0}}, "one class, '0'"),
    ],
)
def test_bad_labels_are_refused(y, settings, message):
    with pytest.raises(ValueError, match=message):
        ef.SpectralClassifier(**settings).fit(draw(120)[0], y)


def test_two_groups_are_too_few():
    X, y, _ = draw(40)
    with pytest.warns(ef.EigenfitWarning, match="only 2 groups"):
        ef.SpectralClassifier("rbf").fit(X, y, groups=np.arange(40) % 2)


def test_labels_that_no_file_holds_are_refused_with_a_remedy(tmp_path):
    X = draw(40)[0]
    model = ef.SpectralClassifier("rbf").fit(X, pd.qcut(X[:, 0], 2))
    assert isinstance(model.predict(X)[0], pd.Interval)
    with pytest.raises(ValueError, match=r"classes of type Interval.*astype\(str\)"):
        ef.save(model, tmp_path / "model")


def test_the_regressor_names_the_classifier():
    with pytest.raises(ValueError, match="SpectralClassifier"):
        ef.SpectralRegressor().fit(draw(20)[0], ["a", "b"] * 10)


def test_a_class_of_one_row_fits_with_a_warning():
    X, y, _ = draw(60)
    y[0] = 2
    with pytest.warns(ef.EigenfitWarning, match="class '2' has only one or two rows"):
        model = ef.SpectralClassifier("ard").fit(X, y)
    assert 0 < model.predict_proba(X)[:, 2].mean() < 0.05
    assert model.cv_log_loss_ < 1


@parametrize_with_checks([ef.SpectralClassifier()])
@pytest.mark.filterwarnings("ignore::eigenfit.EigenfitWarning")
def test_scikit_learn_checks(estimator, check, effort):
    effort(learning_steps=(2, 2), judged_rows=1)
    check(estimator)


def test_a_refused_route_names_only_the_classifiers_settings():
    X, y, _ = draw(2000, 2)
    with pytest.raises(ValueError, match="Leave route at 'auto', or raise max_memory"):
        ef.SpectralClassifier(route="exact", max_memory="10MB").fit(X, y)


@pytest.mark.parametrize("kernel", ["ard", "learned"])
def test_probabilities_grow_less_sure_far_along_an_input_that_is_used(kernel):
    rng = np.random.default_rng(0)
    X = rng.random((300, 2))
    y = X[:, 0] + 0.1 * rng.standard_normal(300) > 0.5
    edge, far = (
        ef.SpectralClassifier(kernel).fit(X, y).predict_proba([[0.95, 0.5], [20, 0.5]])[:, 1]
    )
    assert far < 0.95 < edge


def test_a_class_of_no_weight_is_never_predicted_and_an_absent_one_is_accepted():
    X = np.random.default_rng(0).random((90, 1))
    y, weights = (3 * X[:, 0]).astype(int), {0: 1, 1: 0, 2: 1, 3: 5}
    assert (
        not ef.SpectralClassifier("ard", class_weight=weights)
        .fit(X, y)
        .predict_proba(X)[:, 1]
        .any()
    )


def test_labels_in_a_list_boxed_booleans_and_missing_codes():
    X, model = np.random.default_rng(0).random((40, 1)), ef.SpectralClassifier("ard")
    with pytest.raises(ValueError, match="no label in row 39"):
        model.fit(X, ["a"] * 20 + ["b"] * 19 + [np.nan])
    boxed = (X[:, 0] > 0.5).astype(object)
    assert model.fit(X, boxed).score(X, boxed) > 0.9
    with pytest.warns(ef.EigenfitWarning, match="Left out the rows whose label is '-1'"):
        model.set_params(missing=[-1]).fit(X, np.where(np.arange(40) < 5, -1, X[:, 0] > 0.5))
    assert (model.classes_.tolist(), model.cv_rows_.min()) == ([0, 1], 5)
    assert model.score(X, np.where(np.arange(40) < 20, -1, model.predict(X))) == 1


def test_the_score_allows_for_the_kernel_having_seen_the_labels():
    """On noise, a learned kernel makes its own rows look predictable."""
    losses = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        model = ef.SpectralClassifier("learned").fit(rng.random((80, 30)), rng.random(80) < 0.5)
        losses.append(model.cv_log_loss_ / model.cv_scores_["baseline"])
    assert np.mean(losses) > 0.95
