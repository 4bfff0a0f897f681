import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eigenfit as ef
from eigenfit._gdp.switches import find_switches

import oracles

LITERAL = {"projection": "ntk", "precondition": False, "normalize_y": False, "random_state": 0}


@pytest.fixture(scope="module")
def data():
    return ef.make_spherical_polynomial(150, 3, 2, noise_std=0.1, random_state=0)[:2]


def projector(X, kind):
    if kind is None:
        return np.eye(len(X))
    if kind == "ntk":
        Q = oracles.top_eigenpairs(oracles.kernel("ntk", X, X), 9)[1]
    else:
        Q = np.linalg.qr(ef.SphericalHarmonics(2).fit_transform(X))[0]
    return Q @ Q.T


@pytest.mark.parametrize("augmented", [True, False])
@pytest.mark.parametrize("projection", ["ntk", "harmonic", None])
def test_weights_follow_equations_8_and_9(data, projection, augmented):
    X, y = data
    settings = LITERAL | {"projection": projection, "augmented": augmented}
    model = ef.GDPRegressor(2, width=64, n_steps=40, learning_rate=0.7, **settings).fit(X, y)
    net = model.network_
    weights, extra = oracles.gdp(
        X, y, net.initial_weights, net.signs, projector(X, projection), 0.7, 40, augmented
    )
    assert np.abs(weights - net.initial_weights).max() > 0.01
    assert_allclose(net.weights, weights, atol=1e-10)
    assert_allclose(net.augmented_weights, extra, atol=1e-10)
    outputs = oracles.network_output(X, net.initial_weights, weights, net.signs, extra)
    assert_allclose(model.predict(X), outputs, atol=1e-10)
    assert model.loss_curve_[39] == pytest.approx(np.mean((outputs - y) ** 2) / 2)


@pytest.mark.parametrize("augmented", [True, False])
@pytest.mark.parametrize("memory", [None, "2MB"])
def test_steps_that_follow_only_the_switched_activations_are_exact(
    data, augmented, memory, monkeypatch
):
    found = []

    def spy(*arguments):
        found.append(find_switches(*arguments))
        return found[-1]

    monkeypatch.setattr("eigenfit._gdp.passes.find_switches", spy)
    (X, y), settings = data, LITERAL | {"augmented": augmented, "max_memory": memory}
    model = ef.GDPRegressor(2, width=1002, n_steps=8, learning_rate=0.7, **settings).fit(X, y)
    net = model.network_
    weights, extra = oracles.gdp(
        X, y, net.initial_weights, net.signs, projector(X, "ntk"), 0.7, 8, augmented
    )
    assert len(found) >= 8
    assert found[-1][1].nnz > 100
    assert_allclose(net.weights, weights, atol=1e-10)
    assert_allclose(net.augmented_weights, extra, atol=1e-10)
    assert model.loss_curve_[-1] == pytest.approx(np.mean((model.predict(X) - y) ** 2) / 2)


def test_preconditioning_divides_by_the_eigenvalues(data):
    X, y = data
    settings = LITERAL | {"precondition": True}
    net = ef.GDPRegressor(2, width=256, n_steps=5, learning_rate=0.5, **settings).fit(X, y).network_
    e, U = oracles.top_eigenpairs(oracles.kernel("ntk", X, X), 9)
    weights, _ = oracles.gdp(X, y, net.initial_weights, net.signs, U * (len(X) / e) @ U.T, 0.5, 5)
    assert_allclose(net.weights, weights, atol=1e-9)


def test_start_is_symmetric(data):
    net = ef.GDPRegressor(1, width=2000, init_scale=0.3, random_state=0).fit(*data).network_
    assert (net.initial_weights[::2] == net.initial_weights[1::2]).all()
    assert (net.signs[::2] == -net.signs[1::2]).all()
    assert net.initial_weights.std() == pytest.approx(0.3, rel=0.05)


@pytest.mark.parametrize("augmented", [True, False])
@pytest.mark.parametrize("projection", ["ntk", "harmonic", None])
def test_infinite_width_is_the_linear_recursion(data, projection, augmented):
    X, y = data
    name, P = "ntk" if augmented else "ntk_unaugmented", projector(X, projection)
    K, dual, losses = oracles.kernel(name, X, X), np.zeros(len(X)), []
    for _ in range(30):
        dual -= 0.8 / len(X) * P @ (K @ dual - y)
        losses.append(np.mean((K @ dual - y) ** 2) / 2)
    settings = LITERAL | {"projection": projection, "augmented": augmented}
    model = ef.GDPRegressor(2, width=None, n_steps=30, learning_rate=0.8, **settings).fit(X, y)
    new = oracles.sites(20, 3, seed=5)
    assert_allclose(model.predict(new), oracles.kernel(name, new, X) @ dual, atol=1e-8)
    assert_allclose(model.loss_curve_, losses, atol=1e-8)


@pytest.mark.parametrize("rate", [0.2, 0.9])
def test_each_learning_rate_follows_its_own_filter_as_width_grows(data, rate):
    def predictions(width, learning_rate=rate):
        model = ef.GDPRegressor(2, width=width, n_steps=10, learning_rate=learning_rate, **LITERAL)
        return model.fit(*data).predict(data[0])

    narrow, wide = (oracles.rms(predictions(width) - predictions(None)) for width in (64, 16384))
    assert wide < narrow / 4
    assert wide < oracles.rms(predictions(None) - predictions(None, 0.5)) / 8


@pytest.mark.parametrize("projection", ["ntk", "harmonic"])
def test_preconditioning_keeps_the_fixed_point_and_saves_steps(data, projection):
    quick, slow = (
        ef.GDPRegressor(
            2, width=2048, projection=projection, precondition=flag, random_state=0
        ).fit(*data)
        for flag in (True, False)
    )
    assert quick.n_steps_ < 25 < 200 < slow.n_steps_
    assert oracles.rms(quick.predict(data[0]) - slow.predict(data[0])) < 0.01


def test_defaults_find_the_degree_and_come_near_the_minimax_rate():
    ratios = []
    for seed in range(4):
        X, y, target = ef.make_spherical_polynomial(1000, 8, 2, noise_std=0.5, random_state=seed)
        model, new = ef.GDPRegressor(random_state=seed).fit(X, y), oracles.sites(2000, 8, seed=99)
        assert (model.degree_, model.rank_, model.geometry_) == (2, 44, "sphere")
        ratios.append(np.mean((model.predict(new) - target(new)) ** 2) / (0.25 * 44 / 1000))
    assert np.mean(ratios) < 1.35


@pytest.mark.parametrize("width", [None, 4096])
def test_without_the_augmented_feature_only_the_cubic_part_is_missed(width):
    X, y, target = ef.make_spherical_polynomial(1000, 3, 3, noise_std=0.5, random_state=0)
    model, new = (
        ef.GDPRegressor(3, width=width, augmented=False, random_state=0).fit(X, y),
        oracles.sites(2000, 3),
    )
    assert np.mean((model.predict(new) - target(new)) ** 2) == pytest.approx(0.25, abs=0.05)


def test_one_seed_for_data_and_network_gives_unrelated_draws():
    X = oracles.sites(100, 5, seed=0)
    weights = ef.GDPRegressor(1, width=64, random_state=0).fit(X, X[:, 0]).network_.initial_weights
    assert (oracles.unit(weights) @ X.T).max() < 0.9999


def test_float32_follows_float64(data):
    single, double = (
        ef.GDPRegressor(2, width=512, dtype=t, random_state=0).fit(*data)
        for t in ("float32", "float64")
    )
    assert single.network_.weights.dtype == np.float32
    assert_allclose(single.predict(data[0]), double.predict(data[0]), atol=1e-3)


def test_papers_step_count(data):
    assert ef.GDPRegressor(2, width=16, n_steps="paper").fit(*data).n_steps_ == round(150 / 9)


@pytest.mark.parametrize("width", [128, None])
def test_a_fixed_rate_that_diverges_is_an_error(data, width):
    with pytest.raises(ValueError, match=r"diverged.*smaller learning_rate"):
        ef.GDPRegressor(2, width=width, n_steps=50, learning_rate=30, **LITERAL).fit(*data)


@pytest.mark.filterwarnings("ignore::eigenfit.EigenfitWarning")
@pytest.mark.parametrize("width", [2, 8, 32])
def test_an_automatic_rate_is_shortened_for_hard_problems(data, width):
    X, y = data
    model = ef.GDPRegressor(5, width=width, normalize_y=False, random_state=0).fit(X, 1000 * y)
    assert np.isfinite(model.loss_curve_).all()
    assert model.loss_curve_[-1] < np.mean((1000 * y) ** 2) / 2


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"width": None},
        {"projection": None, "width": None},
        {"max_memory": "12MB", "width": 2048},
    ],
)
def test_a_table_is_lifted_and_its_rank_is_chosen(settings):
    X, y = oracles.table(900)
    model = ef.GDPRegressor(random_state=0, **settings).fit(100 * X[:600] + 7, y[:600])
    assert (model.geometry_, model.degree_) == ("table", None)
    assert model.score(100 * X[600:] + 7, y[600:]) > 0.8


def test_a_category_of_many_levels_reaches_the_network(tmp_path):
    rng = np.random.default_rng(0)
    levels, size = rng.integers(0, 40, 400), rng.standard_normal(400)
    frame = pd.DataFrame({"size": size, "kind": pd.Categorical(levels.astype(str))})
    y = size + rng.standard_normal(40)[levels]
    model = ef.GDPRegressor(width=1024, random_state=0).fit(frame[:300], y[:300])
    assert model.to_sphere(frame).shape[1] == model.network_.weights.shape[1] > 40
    assert model.score(frame[300:], y[300:]) > 0.8
    ef.save(model, tmp_path / "model")
    assert_allclose(ef.load(tmp_path / "model").predict(frame), model.predict(frame))


def test_small_budgets_change_nothing():
    X, y, _ = ef.make_spherical_polynomial(3000, 3, 2, noise_std=0.1, random_state=0)
    for width in (1024, None):
        roomy, tight = (
            ef.GDPRegressor(
                2, width=width, projection="harmonic", max_memory=size, random_state=0
            ).fit(X, y)
            for size in (None, "400kB")
        )
        assert_allclose(tight.predict(X[:50]), roomy.predict(X[:50]), atol=1e-8)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"width": 33}, "even.*odd"),
        ({"degree": 20}, "too few rows for degree=20.*441"),
        ({"rank": 151}, "too few rows for rank=151"),
        ({"rank": 7, "projection": "harmonic"}, "use 4 or 9"),
        ({"n_steps": 0}, "n_steps must be"),
        ({"dtype": "int8"}, "dtype must be"),
    ],
)
def test_bad_settings_name_their_cause(data, settings, message):
    with pytest.raises(ValueError, match=message):
        ef.GDPRegressor(**settings).fit(*data)
