"""What is stored of any scikit-learn estimator, and of a regressor. No parameter is named here."""

from typing import Any, TypeVar

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator

from eigenfit._compute.resources import Resources
from eigenfit._estimators.base import Regressor, adopt, fitted_of
from eigenfit._estimators.features import RandomFeatureRidge
from eigenfit._estimators.fitted import Fitted
from eigenfit._estimators.gdp import GDPRegressor
from eigenfit._estimators.spectral import SpectralRegressor
from eigenfit._files.models.node import Node
from eigenfit._files.models.records.families import MODELS
from eigenfit._files.models.records.fitted import read_fitted
from eigenfit._files.models.schema import Getter
from eigenfit._files.models.values import read_by_name, read_value, tagged_by_name

E = TypeVar("E", bound=BaseEstimator)
R = TypeVar("R", bound=Regressor)

_ROUTED_METHODS = ("fit", "predict", "score", "transform")
_OUTPUT_CONFIG = "_sklearn_output_config"  # where set_output keeps its choice


def _changed_requests(model: BaseEstimator) -> dict[str, Any]:
    """What set_fit_request and its like have changed, by method."""
    default = type(model)(**model.get_params(deep=False)).get_metadata_routing()
    routing = model.get_metadata_routing()
    return {
        method: getattr(routing, method).requests
        for method in _ROUTED_METHODS
        if getattr(routing, method).requests != getattr(default, method).requests
    }


def _added_attributes(model: BaseEstimator) -> dict[str, Any]:
    """What a user has set on the model, such as a note. A name that ends in _ is the fit's."""
    parameters = model.get_params(deep=False)
    return {
        name: value
        for name, value in vars(model).items()
        if name == _OUTPUT_CONFIG or (name == name.strip("_") and name not in parameters)
    }


def _feature_names(model: BaseEstimator) -> list[str] | None:
    return list(model.feature_names_in_) if hasattr(model, "feature_names_in_") else None


ADDITIONS: dict[str, Getter] = {
    "requests": _changed_requests,
    "attributes": lambda model: tagged_by_name(_added_attributes(model)),
}
ESTIMATOR: dict[str, Getter] = {
    "parameters": lambda model: tagged_by_name(model.get_params(deep=False)),
    "n_features_in_": lambda model: getattr(model, "n_features_in_", None),
    "feature_names_in_": _feature_names,
    **ADDITIONS,
}
REGRESSOR: dict[str, Getter] = {**ESTIMATOR, "fitted": fitted_of}


def with_additions(node: Node, model: E) -> E:
    with config_context(enable_metadata_routing=True):
        for method, requests in node["requests"].members().items():
            getattr(model, f"set_{method}_request")(**read_by_name(requests))
    for name, value in node["attributes"].members().items():
        value.require(not hasattr(model, name), "not hide a method or a parameter")
        setattr(model, name, read_value(value))
    return model


def restored(node: Node, cls: type[E]) -> E:
    """An estimator with all but its fit. A parameter that the file lacks takes its default."""
    model: E = cls(**read_by_name(node["parameters"]))
    # Of the parameters, only these two matter once a model is fitted.
    Resources.of(getattr(model, "max_memory", None))
    node["parameters"]["verbose"].require(not np.ndim(getattr(model, "verbose", 0)), "be a scalar")
    if count := node["n_features_in_"].optional(Node.integer, low=1):
        model.n_features_in_ = count
    if node["feature_names_in_"].value is not None:
        names = [name.text() for name in node["feature_names_in_"].items(count or 0)]
        model.feature_names_in_ = np.array(names, dtype=object)
    return with_additions(node, model)


def _regressor(node: Node, cls: type[R]) -> R:
    model = restored(node, cls)
    adopt(model, read_fitted(node["fitted"], model.n_features_in_))
    return model


def require_variance(node: Node) -> None:
    variance = node["fitted"]["predictor"]["variance"]
    variance.require(variance.value is not None, "be there, for the error bars")


@MODELS.record("spectral", SpectralRegressor, **REGRESSOR)
def _spectral(node: Node) -> SpectralRegressor:
    require_variance(node)
    return _regressor(node, SpectralRegressor)


@MODELS.record("random_features", RandomFeatureRidge, **REGRESSOR)
def _random_features(node: Node) -> RandomFeatureRidge:
    return _regressor(node, RandomFeatureRidge)


def _validated_fit(model: GDPRegressor) -> Fitted:
    if not hasattr(model, "cv_rmse_"):
        raise ValueError(
            "A monitor's snapshot has no validation, so it cannot be saved. Pickle it, or return "
            "True from the monitor and save the model that fit returns."
        )
    return fitted_of(model)


@MODELS.record("gdp", GDPRegressor, **ESTIMATOR, fitted=_validated_fit)
def _gdp(node: Node) -> GDPRegressor:
    return _regressor(node, GDPRegressor)
