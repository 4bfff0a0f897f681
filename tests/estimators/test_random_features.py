import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.preprocessing import scale

import eigenfit as ef
from eigenfit._backend.basis import evaluate
from eigenfit._estimators.base import fitted_of

import oracles
from shared_data import standard_split


def features_of(model, X):
    return evaluate(fitted_of(model).predictor.function.basis, X).T


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("P", [25, 200])
@pytest.mark.parametrize("kernel", ["rbf", "ntk"])
def test_both_sides_equal_ridge_on_the_same_features(kernel, P, intercept):
    (X, y), weights = oracles.table(60), np.linspace(0.5, 2, 60)
    model = ef.RandomFeatureRidge(
        kernel,
        length_scale=1.5,
        n_components=P,
        alpha=0.1,
        standardize=False,
        fit_intercept=intercept,
    )
    F = features_of(model.fit(X, y + 3, weights), X)
    assert_allclose(
        model.predict(X), Ridge(0.1, fit_intercept=intercept).fit(F, y + 3, weights).predict(F)
    )
    assert model.cv_rmse_ == pytest.approx(
        oracles.refitted_rmse(F @ F.T, y + 3, 0.1, weights, np.arange(60), intercept)
    )


@pytest.mark.parametrize("P", [30, 200])
def test_an_ensemble_averages_independent_fits(P):
    X, y = oracles.table(80)
    model = ef.RandomFeatureRidge(
        n_components=P, n_estimators=3, standardize=False, random_state=0
    ).fit(X, y)
    members = [
        Ridge(model.alpha_).fit(F, y).predict(F) for F in np.split(features_of(model, X), 3, axis=1)
    ]
    assert oracles.rms(members[0] - members[1]) > 1e-3
    assert_allclose(model.predict(X), np.mean(members, axis=0), atol=1e-8)


@pytest.mark.parametrize(("n", "tolerance"), [(300, 1e-8), (3000, 0.1)])
def test_effective_ridge_is_reported(n, tolerance):
    X, y = oracles.table(n)
    model = ef.RandomFeatureRidge(
        length_scale=0.5,
        n_components=250,
        alpha=0.1,
        standardize=False,
        fit_intercept=False,
        random_state=0,
    )
    expected = ef.effective_ridge(np.linalg.eigvalsh(oracles.kernel("rbf", X, X, 0.5)), 0.1, 250)
    assert model.fit(X, y).effective_alpha_ == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize("kernel", oracles.KERNELS)
def test_defaults_learn_with_every_kernel(kernel):
    X, y = oracles.table(800)
    model = ef.RandomFeatureRidge(kernel, random_state=0).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.7


@pytest.mark.filterwarnings("error")
def test_only_the_variance_peak_warns():
    X, y = oracles.table(100)
    with pytest.warns(ef.EigenfitWarning, match="variance peak.*larger ridge"):
        ef.RandomFeatureRidge(n_components=100, alpha=0).fit(X, y)
    for P, alpha in [(30, 0), (1000, 0), (100, "auto")]:
        assert (
            ef.RandomFeatureRidge(n_components=P, alpha=alpha, random_state=0).fit(X, y).score(X, y)
            > 0.6
        )


def test_theory_matches_its_formulas_written_out():
    (X, y), (new, truth), at = (
        oracles.table(50),
        oracles.table(9, seed=1),
        {"n_components": 40, "alpha": 0.05},
    )
    K, k = oracles.kernel("laplace", X, X, 2), oracles.kernel("laplace", X, new, 2)
    e = np.linalg.eigvalsh(K)
    inverse = np.linalg.inv(K + ef.effective_ridge(e, **at) * np.eye(50))
    a, b = inverse @ y, inverse @ k
    norm = ef.effective_ridge_derivative(e, **at) * a @ K @ a
    variance = norm / 40 * np.diag(1 - 2 * b.T @ k + b.T @ K @ b)
    theory = ef.RandomFeatureTheory("laplace", length_scale=2).fit(X, y)
    assert_allclose(theory.mean(new, **at), a @ k)
    assert_allclose(theory.hat_matrix(**at), K @ inverse, atol=1e-12)
    assert_allclose(theory.squared_norm(**at), norm)
    assert_allclose(theory.variance(new, **at), variance)
    assert_allclose(
        theory.variance_lower_bound(new, **at), norm / 40 * np.diag(1 - k.T @ np.linalg.solve(K, k))
    )
    assert_allclose(theory.risk(new, truth, **at), np.mean((a @ k - truth) ** 2 + variance))


def test_the_variance_at_the_peak_is_infinite_and_never_nan():
    X, y = oracles.table(20)
    variance = (
        ef.RandomFeatureTheory("laplace")
        .fit(X, y)
        .variance(np.vstack([X[0] + 1, X]), n_components=20, alpha=0)
    )
    assert list(variance) == [np.inf] + [0] * 20


@pytest.mark.parametrize("P", [75, 150, 600])
def test_gaussian_predictors_match_the_theory_on_real_data(P):
    X, y, *_ = standard_split("concrete", rows=190)
    X, y, at = scale(X), scale(y), {"n_components": P, "alpha": 0.01}
    theory, new = ef.RandomFeatureTheory(length_scale=2).fit(X[:150], y[:150]), X[150:]
    draws = theory.sample(new, n_draws=500, random_state=0, **at)
    errors = (draws.mean(axis=0) - theory.mean(new, **at)) / (draws.std(axis=0) / np.sqrt(500))
    assert oracles.rms(errors) < 1.5
    assert draws.var(axis=0, ddof=1).mean() == pytest.approx(
        theory.variance(new, **at).mean(), rel=0.08
    )


def test_the_estimators_features_average_to_the_effective_ridge():
    (X, y), at = oracles.table(60, d=8), {"n_components": 30, "alpha": 0.01}
    theory = ef.RandomFeatureTheory(length_scale=2).fit(X, y)
    mean = theory.sample(X, n_draws=300, features="estimator", random_state=0, **at).mean(axis=0)
    explicit = theory.mean(X, n_components=10**7, alpha=0.01)
    assert oracles.rms(mean - theory.mean(X, **at)) < oracles.rms(mean - explicit) / 3


def test_a_plan_keeps_its_promise_and_is_not_lavish():
    (X, y), (new, truth) = oracles.table(400, noise=0.3), oracles.table(4000, seed=1, noise=0.3)
    plan = ef.plan_random_features(X, y, tolerance=0.05, random_state=0)
    reference = ef.SpectralRegressor("rbf").fit(X, y)

    def loss(P):
        models = (
            plan.estimator().set_params(n_components=P, random_state=seed) for seed in range(10)
        )
        errors = [np.mean((model.fit(X, y).predict(new) - truth) ** 2) for model in models]
        return np.mean(errors) / np.mean((reference.predict(new) - truth) ** 2) - 1

    assert plan.reached
    assert plan.length_scale == reference.length_scale_
    assert plan.kernel_mse == pytest.approx(reference.cv_rmse_**2, rel=1e-3)
    assert loss(plan.n_components) < 0.1
    assert loss(plan.n_components // 16) > 0.05
    assert (np.diff(plan.curve_mse) <= 0).all()


def test_a_plan_says_when_no_count_will_do():
    with pytest.warns(ef.EigenfitWarning, match="No practical number"):
        plan = ef.plan_random_features(*oracles.table(100), kernel="laplace", tolerance=1e-6)
    assert not plan.reached


def test_a_plan_from_a_sample_says_so(effort):
    effort(exact_rows=100)
    with pytest.warns(ef.EigenfitWarning, match="made from 100 of the 300 rows"):
        assert ef.plan_random_features(*oracles.table(300)).planned_rows == 100
