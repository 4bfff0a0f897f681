import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import eigenfit as ef

import oracles

pytestmark = pytest.mark.filterwarnings("ignore::eigenfit.EigenfitWarning")


@parametrize_with_checks(
    [
        ef.GDPRegressor(width=256),
        ef.SpectralRegressor(),
        ef.SpectralRegressor("rbf", filter="cutoff"),
        ef.SpectralRegressor("laplace", n_landmarks=100),
        ef.RandomFeatureRidge(n_components=200),
    ]
)
def test_estimators_for_any_rows(estimator, check):
    check(estimator)


@parametrize_with_checks([ef.HarmonicRegressor(1, alpha=0.1), ef.SphericalHarmonics(2)])
def test_estimators_for_the_sphere(estimator, check, monkeypatch):
    """The checks feed rows that are off the sphere, so those are moved onto it, not refused."""

    def onto_sphere(X, first_row=0):
        return oracles.unit(np.where(X.any(axis=1, keepdims=True), X, 1.0))

    monkeypatch.setattr("eigenfit._data.geometry.on_sphere", onto_sphere)
    monkeypatch.setattr("eigenfit._estimators.harmonic.on_sphere", onto_sphere)
    check(estimator)


def test_pipelines_and_searches():
    X, y = oracles.table(200)
    pipeline = make_pipeline(StandardScaler(), ef.SpectralRegressor("rbf", length_scale=1.5))
    search = GridSearchCV(pipeline, {"spectralregressor__alpha": [0.01, 100]}, cv=2).fit(X, y)
    assert search.best_params_ == {"spectralregressor__alpha": 0.01}
