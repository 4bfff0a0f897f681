"""Spherical harmonics: the basis, its variance, the test of its degree, and its two estimators."""

import numpy as np

from eigenfit._estimators.base import adopt
from eigenfit._estimators.harmonic import HarmonicRegressor
from eigenfit._estimators.spherical_harmonics import SphericalHarmonics
from eigenfit._files.models.node import Node
from eigenfit._files.models.records.estimators import (
    ESTIMATOR,
    REGRESSOR,
    require_variance,
    restored,
)
from eigenfit._files.models.records.families import BASES, FUNCTIONS, MODELS, VARIANCES
from eigenfit._files.models.records.fitted import read_fitted
from eigenfit._harmonics.dense import HarmonicVariance
from eigenfit._harmonics.field import Field
from eigenfit._harmonics.posterior import ExactPosterior, Posterior, SampledPosterior
from eigenfit._solve.solution import Expansion
from eigenfit._sphere.harmonics import MAX_DEGREE, Harmonics
from eigenfit._types import Array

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


@MODELS.record("harmonic", HarmonicRegressor, **REGRESSOR)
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
    adopt(model, fitted)
    return model


@MODELS.record("spherical_harmonics", SphericalHarmonics, **ESTIMATOR)
def _spherical_harmonics(node: Node) -> SphericalHarmonics:
    model = restored(node, SphericalHarmonics)
    harmonics_up_to(node["parameters"]["degree"], getattr(model, "n_features_in_", 2))
    return model
