"""Random features on their own, and their theory, which keeps a whole eigendecomposition."""

from typing import cast

from eigenfit._estimators.random_features import RandomFeatures, adopt_features, features_of
from eigenfit._estimators.theory import RandomFeatureTheory, adopt_data, data_of
from eigenfit._features.theory import KernelData
from eigenfit._files.models.node import POSITIVE, Node
from eigenfit._files.models.records.estimators import ESTIMATOR, restored
from eigenfit._files.models.records.families import BASES, KERNELS, MODELS
from eigenfit._files.models.schema import record
from eigenfit._kernels.features import FeatureMap
from eigenfit._kernels.named import named_family
from eigenfit._solve.spectrum import Spectrum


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


@MODELS.record("random_feature_theory", RandomFeatureTheory, **ESTIMATOR, data=data_of)
def _theory(node: Node) -> RandomFeatureTheory:
    model = restored(node, RandomFeatureTheory)
    named_family(model.kernel)
    adopt_data(model, _kernel_data(node["data"], model.n_features_in_))
    return model


@MODELS.record("feature_transformer", RandomFeatures, **ESTIMATOR, features=features_of)
def _transformer(node: Node) -> RandomFeatures:
    model = restored(node, RandomFeatures)
    named_family(model.kernel)
    node["features"]["kind"].one_of(["feature_map"])
    adopt_features(model, cast(FeatureMap, BASES.read(node["features"], model.n_features_in_)))
    return model
