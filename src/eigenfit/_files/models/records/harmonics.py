"""Spherical harmonics: the basis, its variance, the test of its degree, and its two estimators."""

from eigenfit._estimators.base import adopt
from eigenfit._estimators.harmonic import HarmonicRegressor, SphericalHarmonics
from eigenfit._files.models.node import Node
from eigenfit._files.models.records.estimators import ESTIMATOR, REGRESSOR, restored
from eigenfit._files.models.records.families import BASES, MODELS, VARIANCES
from eigenfit._files.models.records.fitted import read_fitted
from eigenfit._harmonics.dense import HarmonicVariance
from eigenfit._sphere.harmonics import Harmonics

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


@VARIANCES.record("harmonic_variance", HarmonicVariance, "basis mean factor floor")
def _harmonic_variance(node: Node, d: int, targets: int) -> HarmonicVariance:
    node.require(targets == 1, "be of one target")
    basis = _harmonics(node["basis"], d)
    return HarmonicVariance(
        basis,
        node["mean"].floats(basis.size - 1),
        node["factor"].floats(basis.size - 1, None),
        node["floor"].number(low=0),
    )


@MODELS.record("harmonic", HarmonicRegressor, **REGRESSOR)
def _harmonic_regressor(node: Node) -> HarmonicRegressor:
    model = restored(node, HarmonicRegressor)
    fitted = read_fitted(node["fitted"], model.n_features_in_)
    degree = node["fitted"]["choices"]["degree"]["value"]
    size = harmonics_up_to(degree, model.n_features_in_).size
    degree.require(size == fitted.predictor.function.size, "be that of the coefficients")
    adopt(model, fitted)
    return model


@MODELS.record("spherical_harmonics", SphericalHarmonics, **ESTIMATOR)
def _spherical_harmonics(node: Node) -> SphericalHarmonics:
    model = restored(node, SphericalHarmonics)
    harmonics_up_to(node["parameters"]["degree"], getattr(model, "n_features_in_", 2))
    return model
