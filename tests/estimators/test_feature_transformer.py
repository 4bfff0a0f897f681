import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.utils import estimator_checks

import eigenfit as ef

import oracles


@pytest.mark.parametrize("kernel", oracles.KERNELS)
def test_inner_products_tend_to_the_kernel(kernel):
    X, Y = oracles.sites(6, 4), oracles.sites(5, 4, seed=1)
    features = ef.RandomFeatures(kernel, length_scale=1.5, n_components=50_000, random_state=0)
    products = features.fit_transform(X) @ features.transform(Y).T
    assert_allclose(products, oracles.kernel(kernel, X, Y, 1.5), atol=0.03)


def test_scikit_learns_checks():
    features = ef.RandomFeatures(n_components=7)
    estimator_checks.check_estimator(features, on_skip=None)
    estimator_checks.check_transformer_get_feature_names_out_pandas("RandomFeatures", features)
    estimator_checks.check_set_output_transform_pandas("RandomFeatures", features)


@pytest.mark.parametrize("name", ["learned", "ard"])
def test_a_learned_kernel_serves_the_papers_objects(name, tmp_path):
    X, y = oracles.table(60)
    kernel = ef.SpectralRegressor(name).fit(X, y).kernel_
    K = ef.kernel_matrix(X, kernel=kernel)
    F = ef.RandomFeatures(kernel, n_components=20_000, random_state=0).fit_transform(X)
    assert_allclose(F @ F.T, K, atol=0.05 * K.max())
    top = oracles.top_eigenpairs(K / 60, 3)[0]
    assert_allclose(ef.spectral_projection(X, rank=3, kernel=kernel).eigenvalues, top)
    ef.save(ef.RandomFeatureTheory(kernel).fit(X, y), tmp_path / "theory")
    assert_allclose(ef.load(tmp_path / "theory").eigenvalues_[:3], 60 * top)


def test_unseeded_features_survive_saving(tmp_path):
    X = oracles.sites(4, 3)
    features = ef.RandomFeatures("ntk", n_components=9).fit(X)
    ef.save(features, tmp_path / "features")
    assert_allclose(ef.load(tmp_path / "features").transform(X), features.transform(X))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": np.dot}, "Name a kernel"),
        ({"n_components": 0}, "n_components must"),
        ({"n_components": 10**13}, "Lower n_components"),
        ({"kernel": "relu"}, "Row 0 of X is all zeros"),
    ],
)
def test_bad_input_names_its_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        ef.RandomFeatures(**settings).fit_transform(np.zeros((2, 3)))


def test_dates_are_refused_with_a_remedy():
    frame = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=3), "x": [1.0, 2.0, 3.0]})
    with pytest.raises(TypeError, match="Encode any dates and text first"):
        ef.RandomFeatures().fit(frame)
