import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import eigenfit as ef

import oracles

pytestmark = pytest.mark.filterwarnings("ignore:The sites cover")


def test_evidence_is_the_nested_f_test():
    X, y, _ = ef.make_spherical_polynomial(200, 3, 2, noise_std=1, random_state=0)
    Y = ef.SphericalHarmonics(4).fit_transform(X)
    squares = np.array([np.linalg.lstsq(Y[:, : k * k], y)[1].item() for k in range(1, 6)])
    f = -np.diff(squares) / [3, 5, 7, 9] / (squares[-1] / 175)
    selection = ef.select_degree(X, y, max_degree=4)
    assert_allclose(selection.f_statistics[1:], f, rtol=1e-6)
    assert_allclose(selection.p_values[1:], stats.f.sf(f, [3, 5, 7, 9], 175), rtol=1e-5)
    assert (selection.degree, selection.saturated) == (2, False)


@pytest.mark.parametrize(("d", "degree"), [(3, 1), (3, 4), (5, 2), (8, 2)])
@pytest.mark.parametrize(
    "case",
    [
        "plain",
        "missing degrees",
        "no noise",
        "pure noise",
        "hemisphere",
        "hemisphere, no noise",
        "copies",
        "counts",
        "precisions",
    ],
)
def test_degree_is_found(d, degree, case):
    rng = np.random.default_rng(d + degree)
    X, _, target = ef.make_spherical_polynomial(600, d, degree, random_state=rng)
    if "hemisphere" in case:
        X[:, 0] = np.abs(X[:, 0])
    weights = {
        "counts": rng.integers(0, 4, 600) ** 2,
        "precisions": rng.lognormal(0, 1.5, 600),
    }.get(case)
    y = target(X) + (case == "missing degrees") * (-1) ** degree * target(-X)
    noise = 0 if "no noise" in case else 0.1 / np.sqrt(weights if case == "precisions" else 1)
    y = y * (case != "pure noise") + noise * rng.standard_normal(600)
    if case == "copies":
        X, y = np.tile(X, (3, 1)), np.tile(y, 3)
    assert ef.select_degree(X, y, sample_weight=weights).degree == (
        0 if case == "pure noise" else degree
    )


def test_saturation_is_reported():
    X, y, _ = ef.make_spherical_polynomial(500, 3, 4, noise_std=0.1, random_state=0)
    assert [ef.select_degree(X, y, max_degree=k).saturated for k in (3, 4, 5, 6)] == [True] * 3 + [
        False
    ]
    with pytest.warns(ef.EigenfitWarning, match="may hold higher degrees"):
        ef.HarmonicRegressor(max_degree=3).fit(X, y)


def test_the_range_grows_past_an_empty_top_degree():
    X, y, target = ef.make_spherical_polynomial(150, 5, 4, noise_std=0.01, random_state=0)
    assert ef.select_degree(X, y + target(-X)).degree == 4  # the first range ends at 3


def test_the_range_grows_when_its_top_matters():
    X, y, _ = ef.make_spherical_polynomial(100, 10, 2, noise_std=0.01, random_state=0)
    X_linear, y_linear = X, y + 3 * X[:, 0]
    assert (
        ef.select_degree(X_linear, y_linear).degree == 2
    )  # its 65 harmonics are over half the rows


def test_constant_targets_and_too_few_rows():
    X = oracles.sites(30, 3)
    assert ef.select_degree(X, np.full(30, 0.1)).degree == 0
    with pytest.raises(ValueError, match="too few rows for max_degree=6"):
        ef.select_degree(X, X[:, 0], max_degree=6)


@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("knows_target", [True, False])
def test_algorithm_2(degree, knows_target):
    X, y, target = ef.make_spherical_polynomial(
        2000, 3, degree, noise_std=0.1, spectrum="rkhs", random_state=1
    )
    knowledge = {"target": target} if knows_target else {"noise_std": 0.1}
    result = ef.select_degree_by_threshold(X, y, max_degree=3, beta0=1, width=None, **knowledge)
    assert result.degree == result.model.degree_ == degree
    assert result.model.n_steps_ == round(2000 / 3**degree)
    assert result.losses[degree] == pytest.approx(
        np.mean((result.model.predict(X) - target(X)) ** 2), abs=7e-4
    )


def test_algorithm_2_may_have_no_answer_and_needs_a_loss():
    X, y, target = ef.make_spherical_polynomial(200, 3, 3, random_state=0)
    with pytest.warns(ef.EigenfitWarning, match="found no degree.*at most 0.125.*n_steps"):
        result = ef.select_degree_by_threshold(X, y, max_degree=2, beta0=1, target=target, width=64)
    assert (result.degree, result.model, list(result.losses)) == (None, None, [2, 1, 0])
    with pytest.raises(ValueError, match="Give target, or noise_std"):
        ef.select_degree_by_threshold(X, y, max_degree=2, beta0=1)
