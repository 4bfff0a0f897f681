"""Covariances and samples, against the textbook and against each other."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eigenfit as ef
from eigenfit._estimators import joint
from eigenfit._estimators.base import fitted_of

from saved_models import FIXTURES, promised

pytestmark = pytest.mark.filterwarnings("error", "ignore:The rows are readings at stations")
RNG = np.random.default_rng(0)
X, NEW = RNG.random((150, 2)), np.r_[RNG.random((5, 2)), RNG.normal(1, 0.05, (4, 2))]
Y = np.sin(4 * X[:, 0]) + X[:, 1] + 0.1 * RNG.standard_normal(150)
SITES, VALUES, _ = ef.make_spherical_polynomial(109, 3, 3, noise_std=0.2, random_state=0)
HIGHER, HIGHER_VALUES, _ = ef.make_spherical_polynomial(109, 4, 2, noise_std=0.2, random_state=0)
GIVEN = {"length_scale": 0.5, "alpha": 0.05, "standardize": False}

FITS = {
    "exact": (ef.SpectralRegressor("rbf", **GIVEN), X, Y, NEW),
    "rough": (ef.SpectralRegressor("laplace_l1", **GIVEN), X, Y, NEW),
    "slopes": (ef.SpectralRegressor("ard"), X, Y, NEW),
    "learned": (ef.SpectralRegressor("learned"), X, Y, NEW),
    "no noise": (ef.SpectralRegressor("ard"), X[:25], np.sin(4 * X[:25, 0]) * X[:25, 1], NEW),
    "landmarks": (ef.SpectralRegressor("matern52", route="landmarks"), X, Y, NEW),
    "few landmarks": (ef.SpectralRegressor("rbf", n_landmarks=20), X, Y, NEW),
    "log": (ef.SpectralRegressor("rbf", target_transform="log"), X, np.exp(Y), NEW),
    "repeats": (
        ef.SpectralRegressor("rbf"),
        X[np.arange(150) % 15],
        Y[np.arange(150) % 15] + RNG.normal(0, 0.01, 150),
        X[10:19],
    ),
    "ntk": (ef.SpectralRegressor("ntk"), SITES[9:], VALUES[9:], SITES[:9]),
    "harmonics": (ef.HarmonicRegressor(), SITES[9:], VALUES[9:], SITES[:9]),
    "four dimensions": (ef.HarmonicRegressor(2), HIGHER[9:], HIGHER_VALUES[9:], HIGHER[:9]),
}


@pytest.fixture(scope="module", params=FITS)
def fit(request):
    model, X, y, new = FITS[request.param]
    return model.fit(X, y), new


def assert_agree(samples, mean, covariance, tolerance):
    std = np.sqrt(np.diag(covariance))
    assert_allclose((samples.mean(axis=1) - mean) / std, 0, atol=0.08)
    assert_allclose((np.cov(samples) - covariance) / np.outer(std, std), 0, atol=tolerance)


def test_the_covariance_is_the_textbooks_at_the_size_of_the_held_out_errors():
    def k(A, B):
        return np.exp(-((A[:, None] - B) ** 2).sum(axis=2) / (2 * 0.5**2))

    model = ef.SpectralRegressor("rbf", fit_intercept=False, **GIVEN).fit(X, Y)
    P = np.linalg.inv(k(X, X) + 0.05 * np.eye(150))
    scale = np.mean((P @ Y) ** 2 / np.diag(P))
    textbook = k(NEW, NEW) - k(NEW, X) @ P @ k(X, NEW)
    mean, covariance = model.predict(NEW, return_cov=True, include_noise=False)
    assert_allclose(mean, k(NEW, X) @ P @ Y)
    assert_allclose(covariance, scale * textbook, atol=1e-12)
    noisy = model.predict(NEW, return_cov=True)[1]
    assert_allclose(noisy - covariance, model.noise_std_**2 * np.eye(9), atol=1e-12)


@pytest.mark.parametrize(("sites", "y"), [(SITES, VALUES), (HIGHER, HIGHER_VALUES)])
def test_that_of_undamped_harmonics_is_that_of_least_squares(sites, y):
    model, basis = ef.HarmonicRegressor(2, alpha=0).fit(sites, y), ef.SphericalHarmonics(2)
    A, B = basis.transform(sites), basis.transform(-sites[:9])
    covariance = model.predict(-sites[:9], return_cov=True, include_noise=False)[1]
    assert_allclose(covariance, model.noise_std_**2 * B @ np.linalg.solve(A.T @ A, B.T), atol=1e-10)


@pytest.mark.parametrize("include_noise", [True, False])
def test_its_diagonal_is_the_variance_and_samples_agree_with_it(fit, include_noise):
    model, new = fit
    mean, covariance = model.predict(new, return_cov=True, include_noise=include_noise)
    assert_allclose(
        [mean, np.sqrt(np.diag(covariance))], model.predict(new, True, include_noise=include_noise)
    )
    assert np.linalg.eigvalsh(covariance)[0] > -1e-6 * covariance.max()
    samples = model.sample_y(new, 4000, random_state=0, include_noise=include_noise)
    assert_agree(samples, mean, covariance, 0.12)


def test_samples_by_matherons_rule_agree_with_it_too(fit, monkeypatch):
    monkeypatch.setattr(joint, "_FACTORISED_POINTS", 0)
    model, new = fit
    samples = model.sample_y(new, 3000, random_state=0, include_noise=False)
    assert_agree(samples, *model.predict(new, return_cov=True, include_noise=False), 0.2)


@pytest.mark.parametrize("transform", [None, "log"])
def test_several_targets_are_independent_and_have_their_own_scales(transform):
    y = np.c_[np.exp(Y), 100 * np.exp(-Y)]
    model = ef.SpectralRegressor("rbf", target_transform=transform, **GIVEN).fit(X, y)
    mean, covariance = model.predict(NEW, return_cov=True)
    samples = model.sample_y(NEW, 4000, random_state=0)
    assert (covariance.shape, samples.shape) == ((9, 9, 2), (9, 2, 4000))
    for target in range(2):
        assert_agree(samples[:, target], mean[:, target], covariance[:, :, target], 0.12)
    assert abs(np.corrcoef(samples[-1])[0, 1]) < 0.08


def test_a_seed_repeats_and_equal_rows_get_equal_values(fit):
    model, new = fit
    first, again, other = (
        model.sample_y(new[[0, 1, 0]], 2, random_state=seed, include_noise=False)
        for seed in (1, 1, 2)
    )
    assert_allclose(first, again)
    assert_allclose(first[0], first[2], atol=1e-6)
    assert (first != other).all()


@pytest.mark.parametrize("trend", ["constant", "linear"])
def test_local_samples_have_the_reported_variance_and_no_seams(trend):
    rng = np.random.default_rng(0)
    rows = rng.random((2500, 2))
    y = np.sin(9 * rows[:, 0]) * np.cos(7 * rows[:, 1]) + 0.1 * rng.standard_normal(2500)
    settings = {"length_scale": 0.5, "alpha": 0.02, "trend": trend}
    model = ef.SpectralRegressor("matern52", route="local", **settings).fit(rows, y)
    assert len(fitted_of(model).predictor.variance.posterior.starts) > 4
    line = np.linspace([0.05, 0.1], [0.95, 0.9], 1500)
    errors = model.sample_y(line, 500, random_state=0, include_noise=False)
    mean, std = model.predict(line, True, include_noise=False)
    errors = (errors - mean[:, None]) / std[:, None]
    assert_allclose(errors.var(axis=1), 1, rtol=0.3)
    assert errors.var() == pytest.approx(1, rel=0.1)
    steps = np.diff(errors, axis=0).std(axis=1)
    assert steps.max() < 2 * np.median(steps) < 0.2
    with pytest.raises(ValueError, match=r"local route.*sample_y"):
        model.predict(line, return_cov=True)


def test_harmonics_of_a_high_degree_give_samples_and_no_covariance(effort):
    effort(dense_harmonics=9, tested_harmonics=9)
    sites, y, _ = ef.make_spherical_polynomial(1500, 3, 8, noise_std=0.2, random_state=0)
    model = ef.HarmonicRegressor(8, alpha=1e-3).fit(sites, y)
    mean, std = model.predict(sites, True, include_noise=False)
    samples = model.sample_y(sites, 30, random_state=0, include_noise=False)
    assert ((samples.T - mean) / std).var() == pytest.approx(1, rel=0.25)
    with pytest.raises(ValueError, match=r"high degree.*sample_y"):
        model.predict(sites, return_cov=True)


def test_a_covariance_too_large_for_memory_points_to_samples_that_fit():
    model = ef.SpectralRegressor("rbf", max_memory="5MB", **GIVEN).fit(X, Y)
    many = np.random.default_rng(0).random((1500, 2))
    with pytest.raises(ValueError, match=r"covariance of 1,500 rows.*sample_y"):
        model.predict(many, return_cov=True)
    mean, std = model.predict(many, True)
    assert ((model.sample_y(many, 20, random_state=0).T - mean) / std).std() == pytest.approx(
        1, 0.1
    )


def test_bad_requests_name_their_cause():
    model = ef.SpectralRegressor(lambda A, B: A @ B.T, alpha=1).fit(X, Y)
    with pytest.raises(ValueError, match="at most one of return_std and return_cov"):
        model.predict(NEW, True, return_cov=True)
    with pytest.raises(ValueError, match="n_samples"):
        model.sample_y(NEW, 0)
    with pytest.raises(ValueError, match="function has no random features"):
        model.sample_y(np.zeros((3000, 2)))
    assert model.sample_y(NEW).shape == (9, 1)


def test_frames_and_saved_models_give_the_same_samples(tmp_path):
    frame = pd.DataFrame({"x": X[:, 0], "side": np.where(X[:, 1] > 0.5, "up", "down")})
    model = ef.SpectralRegressor().fit(frame, Y * np.where(X[:, 1] > 0.5, 5, 1))
    ef.save(model, tmp_path / "model.eigenfit")
    loaded, rows = ef.load(tmp_path / "model.eigenfit"), frame[:5].to_dict("records")
    assert_allclose(
        loaded.sample_y(rows, 3, random_state=0), model.sample_y(frame[:5], 3, random_state=0)
    )
    assert_allclose(loaded.predict_interval(rows), model.predict_interval(frame[:5]))


@pytest.mark.parametrize("path", ["v1/spectral", "v2/spectral"])
def test_older_files_give_a_covariance(path):
    path = FIXTURES / f"{path}.eigenfit"
    model, rows = ef.load(path), promised(path)[0]
    covariance = model.predict(rows, return_cov=True)[1]
    assert_allclose(np.einsum("ii...->i...", covariance), model.predict(rows, True)[1] ** 2)


def test_an_older_file_that_does_not_hold_its_noise_says_so():
    path = FIXTURES / "v2/replicates.eigenfit"
    with pytest.raises(ValueError, match=r"does not hold its noise.*Fit it again"):
        ef.load(path).sample_y(promised(path)[0])
