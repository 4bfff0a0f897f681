"""The record of each estimator. Parameters are saved by `get_params`, so none is listed here."""

from typing import Any, TypeVar, cast

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator

from eigenfit._backend.resources import Resources
from eigenfit._estimators.base import Estimator, Regressor, fitted_of, set_fitted
from eigenfit._estimators.classifier import SpectralClassifier
from eigenfit._estimators.fitted import Fitted
from eigenfit._estimators.gdp import GDPRegressor
from eigenfit._estimators.harmonic import HarmonicRegressor, SphericalHarmonics
from eigenfit._estimators.random_features import (
    RandomFeatureRidge,
    RandomFeatures,
    adopt_features,
    features_of,
)
from eigenfit._estimators.spectral import SpectralRegressor
from eigenfit._estimators.table_model import TableModel
from eigenfit._estimators.theory import RandomFeatureTheory, adopt_data, data_of
from eigenfit._harmonics.covariance import ExactPosterior, Posterior, SampledPosterior
from eigenfit._harmonics.dense import HarmonicVariance
from eigenfit._harmonics.synthesis import Field
from eigenfit._io.column_records import read_array_columns
from eigenfit._io.fit_records import read_fitted, read_joined_fit
from eigenfit._io.legacy import with_level
from eigenfit._io.schema import (
    BASES,
    FUNCTIONS,
    KERNELS,
    MODELS,
    POSITIVE,
    VARIANCES,
    Getter,
    Node,
    read_by_name,
    read_value,
    record,
    tagged_by_name,
)
from eigenfit._kernels.feature_map import FeatureMap
from eigenfit._kernels.named import named_family
from eigenfit._random_features.moments import KernelData
from eigenfit._solvers.solution import Expansion
from eigenfit._solvers.spectrum import Spectrum
from eigenfit._sphere.harmonics import MAX_DEGREE, Harmonics
from eigenfit._tables.preparation import Preparation
from eigenfit._types import Array

E = TypeVar("E", bound=BaseEstimator)
R = TypeVar("R", bound=Estimator)

_ROUTED_METHODS = ("fit", "predict", "score", "transform")
_OUTPUT_CONFIG = "_sklearn_output_config"  # where set_output keeps its choice


def _changed_requests(model: BaseEstimator) -> dict[str, Any]:
    """Return the metadata requests that differ from the defaults, by method."""
    default = type(model)(**model.get_params(deep=False)).get_metadata_routing()
    routing = model.get_metadata_routing()
    return {
        method: getattr(routing, method).requests
        for method in _ROUTED_METHODS
        if getattr(routing, method).requests != getattr(default, method).requests
    }


def _added_attributes(model: BaseEstimator) -> dict[str, Any]:
    """Return the attributes that a user has added. Names that end in _ belong to the fit."""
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
    "array_columns": lambda model: vars(model).get("_array_columns"),
    **ADDITIONS,
}
FITTED: dict[str, Getter] = {**ESTIMATOR, "fitted": fitted_of}


def with_additions(node: Node, model: E) -> E:
    with config_context(enable_metadata_routing=True):
        for method, requests in node["requests"].members().items():
            getattr(model, f"set_{method}_request")(**read_by_name(requests))
    for name, value in node["attributes"].members().items():
        value.require(not hasattr(model, name), "not hide a method or a parameter")
        setattr(model, name, read_value(value))
    return model


def restored(node: Node, cls: type[E]) -> E:
    """Return the estimator without its fit. A parameter that the file lacks takes its default."""
    model: E = cls(**read_by_name(node["parameters"]))
    # Of the parameters, only these two matter once a model is fitted.
    Resources.of(getattr(model, "max_memory", None))
    node["parameters"]["verbose"].require(not np.ndim(getattr(model, "verbose", 0)), "be a scalar")
    if count := node["n_features_in_"].optional(Node.integer, low=1):
        model.n_features_in_ = count
    if node["feature_names_in_"].value is not None:
        names = [name.text() for name in node["feature_names_in_"].items(count or 0)]
        model.feature_names_in_ = np.array(names, dtype=object)
    if columns := node["array_columns"].optional(read_array_columns, count or 0):
        vars(model)["_array_columns"] = columns
    return with_additions(node, model)


def _with_fit(node: Node, cls: type[R]) -> R:
    model = restored(node, cls)
    fitted = read_fitted(node["fitted"], model.n_features_in_)
    is_right = (fitted.classes is None) == isinstance(model, Regressor)
    node["fitted"]["classes"].require(is_right, "be there for a classifier, and for no other")
    set_fitted(model, fitted)
    return model


def require_variance(node: Node) -> None:
    variance = node["fitted"]["predictor"]["variance"]
    variance.require(variance.value is not None, "be there, for the error bars")


@MODELS.record("spectral", SpectralRegressor, **FITTED)
def _spectral(node: Node) -> SpectralRegressor:
    if node["fitted"]["kind"].value != "joined_fit":
        require_variance(node)
        return _with_fit(node, SpectralRegressor)
    model = restored(node, SpectralRegressor)
    set_fitted(model, read_joined_fit(node["fitted"], model.n_features_in_))
    return model


@MODELS.record("classifier", SpectralClassifier, **FITTED)
def _classifier(node: Node) -> SpectralClassifier:
    return _with_fit(node, SpectralClassifier)


@MODELS.record("random_features", RandomFeatureRidge, **FITTED)
def _random_features(node: Node) -> RandomFeatureRidge:
    return _with_fit(node, RandomFeatureRidge)


def _validated_fit(model: GDPRegressor) -> Fitted:
    if not hasattr(model, "cv_rmse_"):
        raise ValueError(
            "A monitor's snapshot has no validation, so it cannot be saved. Pickle it, or return "
            "True from the monitor and save the model that fit returns."
        )
    return fitted_of(model)


@MODELS.record("gdp", GDPRegressor, **ESTIMATOR, fitted=_validated_fit)
def _gdp(node: Node) -> GDPRegressor:
    return _with_fit(node, GDPRegressor)


_MOST_HARMONICS = 2**28


def harmonics_up_to(degree: Node, d: int) -> Harmonics:
    degree.require(d >= 2, "be on rows of at least two coordinates")
    # Past this bound, merely counting the harmonics takes minutes.
    is_countable = min(d, degree.integer()) < 64
    basis = Harmonics(d, degree.integer())
    degree.require(is_countable and basis.size <= _MOST_HARMONICS, "be low enough to evaluate")
    return basis


@BASES.record("harmonics", Harmonics, "degree")
def _harmonics(node: Node, d: int) -> Harmonics:
    return harmonics_up_to(node["degree"], d)


@VARIANCES.record("harmonic_variance", HarmonicVariance, "basis mean factor floor level")
def _harmonic_variance(node: Node, d: int, targets: int) -> HarmonicVariance:
    node.require(targets == 1, "be of one target")
    basis = _harmonics(node["basis"], d)
    return HarmonicVariance(
        basis,
        node["mean"].floats(basis.size - 1),
        node["factor"].floats(basis.size - 1, None),
        floor := node["floor"].number(low=0),
        node["level"].optional(Node.number, low=0, high=floor) or 0.0,
    )


@FUNCTIONS.record("harmonic_field", Field, "coefficients")
def _field(node: Node, d: int, targets: int) -> Field:
    node.require((d, targets) == (3, 1), "be of one target on the ordinary sphere")
    field = Field(node["coefficients"].floats(None))
    is_whole = 0 <= field.degree <= MAX_DEGREE and (field.degree + 1) ** 2 == len(
        field.coefficients
    )
    node["coefficients"].require(is_whole, "hold every harmonic up to a degree")
    return field


def _complex_pairs(posterior: Posterior) -> Array:
    return np.ascontiguousarray(posterior.weight_sums).view(float)


def _posterior(node: Node, d: int, targets: int) -> tuple[Array, Array, float, int]:
    node.require((d, targets) == (3, 1), "be of one target on the ordinary sphere")
    penalties = node["penalties"].floats(None, low=0)
    node["penalties"].require(0 < len(penalties) <= MAX_DEGREE + 1, "have one for each degree")
    waves = 2 * len(penalties) - 1
    sums = np.ascontiguousarray(node["weight_sums"].floats(waves, 2 * waves)).view(complex)
    node["weight_sums"].require(sums[0, 0].real > 0, "start with the total weight")
    return sums, penalties, node["noise"].number(low=0), node["records"].integer(1)


@VARIANCES.record(
    "exact_posterior",
    ExactPosterior,
    "penalties noise records estimated_freedom",
    weight_sums=_complex_pairs,
)
def _exact_posterior(node: Node, d: int, targets: int) -> ExactPosterior:
    freedom = node["estimated_freedom"].optional(Node.number, low=1)
    return ExactPosterior(*_posterior(node, d, targets), freedom)


@VARIANCES.record(
    "sampled_posterior",
    SampledPosterior,
    "penalties noise records exact_degree",
    weight_sums=_complex_pairs,
)
def _sampled_posterior(node: Node, d: int, targets: int) -> SampledPosterior:
    return SampledPosterior(*_posterior(node, d, targets), node["exact_degree"].integer(0, 100))


@MODELS.record("harmonic", HarmonicRegressor, **FITTED)
def _harmonic_regressor(node: Node) -> HarmonicRegressor:
    require_variance(node)
    model = restored(node, HarmonicRegressor)
    fitted = read_fitted(node["fitted"], model.n_features_in_)
    degree = node["fitted"]["choices"]["degree"]["value"]
    size = harmonics_up_to(degree, model.n_features_in_).size
    function, variance = fitted.predictor.function, fitted.predictor.variance
    is_same = isinstance(function, Expansion | Field) and size == len(function.coefficients)
    degree.require(is_same, "be that of the coefficients")
    is_same = not isinstance(variance, Posterior) or variance.degree == degree.integer()
    degree.require(is_same, "be that of the variance")
    if (
        isinstance(variance, HarmonicVariance)
        and node["fitted"]["predictor"]["variance"]["level"].value is None
    ):
        fitted = with_level(fitted, variance, node["fitted"]["choices"]["noise_std"]["value"])
    set_fitted(model, fitted)
    return model


@MODELS.record("spherical_harmonics", SphericalHarmonics, **ESTIMATOR)
def _spherical_harmonics(node: Node) -> SphericalHarmonics:
    model = restored(node, SphericalHarmonics)
    harmonics_up_to(node["parameters"]["degree"], getattr(model, "n_features_in_", 2))
    return model


@MODELS.record("table", TableModel, "estimator", **ADDITIONS)
def _table(node: Node) -> TableModel:
    estimator = MODELS.read(node["estimator"])
    preparation = fitted_of(estimator).preparation if isinstance(estimator, Estimator) else None
    node["estimator"].require(preparation is not None, "be an estimator with a preparation")
    return with_additions(node, TableModel(estimator, cast(Preparation, preparation)))


@record("spectrum", Spectrum, "eigenvalues eigenvectors n norm")
def _spectrum(node: Node, rows: int) -> Spectrum:
    return Spectrum(
        node["eigenvalues"].floats(rows, low=0),
        node["eigenvectors"].floats(rows, rows),
        node["n"].integer(rows, rows),
        node["norm"].number(low=POSITIVE),
    )


@record("kernel_data", KernelData, "kernel X y spectrum")
def _kernel_data(node: Node, d: int) -> KernelData:
    X = node["X"].floats(None, d)
    node["X"].require(len(X), "have a row")
    y = node["y"].floats(len(X))
    return KernelData(KERNELS.read(node["kernel"], d), X, y, _spectrum(node["spectrum"], len(X)))


def _kernel_width(model: RandomFeatures | RandomFeatureTheory) -> int:
    return named_family(model.kernel).checked_width(model.n_features_in_)


@MODELS.record("random_feature_theory", RandomFeatureTheory, **ESTIMATOR, data=data_of)
def _theory(node: Node) -> RandomFeatureTheory:
    model = restored(node, RandomFeatureTheory)
    adopt_data(model, _kernel_data(node["data"], _kernel_width(model)))
    return model


@MODELS.record("feature_transformer", RandomFeatures, **ESTIMATOR, features=features_of)
def _transformer(node: Node) -> RandomFeatures:
    model = restored(node, RandomFeatures)
    node["features"]["kind"].one_of(["feature_map"])
    adopt_features(model, cast(FeatureMap, BASES.read(node["features"], _kernel_width(model))))
    return model
