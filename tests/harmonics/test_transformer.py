import pandas as pd
import pytest
from sklearn.utils import estimator_checks

import eigenfit as ef

import oracles


@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_scikit_learns_checks_of_feature_names(check, monkeypatch):
    monkeypatch.setattr("eigenfit._estimators.harmonic.on_sphere", oracles.unit)
    getattr(estimator_checks, check)("SphericalHarmonics", ef.SphericalHarmonics(2))


@pytest.mark.filterwarnings("error")
def test_columns_are_named_with_no_fit():
    X = pd.DataFrame(oracles.sites(5, 3), columns=["x", "y", "z"])
    values = ef.SphericalHarmonics(1).set_output(transform="pandas").transform(X)
    assert list(values) == ["Y_0_0", "Y_1_0", "Y_1_1", "Y_1_2"]
