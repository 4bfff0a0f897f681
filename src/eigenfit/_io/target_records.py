"""The records of the steps from the process to the target: scaling, links, bounds and noise."""

from operator import attrgetter

import numpy as np

from eigenfit._data.geometry import GEOMETRIES, Geometry
from eigenfit._data.scaling import Scaling
from eigenfit._io.schema import LINKS, POSITIVE, Family, Node, record
from eigenfit._io.time_records import read_by_lead
from eigenfit._likelihoods.distributions import Distribution, HurdleGamma, NegativeBinomial
from eigenfit._likelihoods.limits import Limits
from eigenfit._likelihoods.links import Exponential
from eigenfit._likelihoods.softmax import Softmax
from eigenfit._solvers.cells import FARTHEST
from eigenfit._types import Array
from eigenfit._validation.noise import Factor, NoiseModel
from eigenfit._validation.replicates import KnownInputs
from eigenfit._validation.widening import Widening

DISTRIBUTIONS: Family[[], Distribution] = Family()
_MOST_CONSTANT_COLUMNS = 10**7  # no array vouches for these, since none is stored for them


@record("noise_model", NoiseModel, "factors level lift usual")
def read_noise_model(node: Node, d: int, targets: int) -> NoiseModel:
    sizes = (node[name].floats(targets, low=0) for name in ("level", "lift", "usual"))
    return NoiseModel(node["factors"].each(_factor, d, targets), *sizes)


@record("noise_factor", Factor, "target columns centres values")
def _factor(node: Node, d: int, targets: int) -> Factor:
    columns = node["columns"].integers(None, high=d + targets - 1)
    centres = node["centres"].floats(None, len(columns), low=-FARTHEST, high=FARTHEST)
    node["centres"].require(len(columns) and len(centres) > 1, "have a column and two rows")
    values = node["values"].floats(len(centres), low=POSITIVE)
    return Factor(node["target"].integer(high=targets - 1), columns, centres, values)


@LINKS.record("softmax", Softmax, "spread matrix bias floors", bend=attrgetter("tails"))
def _softmax(node: Node, classes: int) -> Softmax:
    node.require(classes > 1, "be of two classes or more")
    floors = node["floors"].floats(classes, low=0)
    node["floors"].require(floors.sum() <= 1, "add up to 1 at most")
    return Softmax(
        node["spread"].number(low=1),
        node["matrix"].floats(classes - (classes == 2), classes),
        node["bias"].floats(classes),
        node["bend"].number(low=0),
        floors,
    )


@LINKS.record("log_link", Exponential, "origin intercept slope low high")
def _exponential(node: Node, targets: int) -> Exponential:
    return Exponential(*read_exponential(node, targets))


def read_exponential(node: Node, targets: int) -> tuple[Array, Array, Array, Array, Array]:
    origin, low, high = (node[name].floats(targets) for name in ("origin", "low", "high"))
    node["high"].require(np.all(high > np.maximum(origin, low)), "lie above origin and low")
    slope = node["slope"].floats(targets, low=POSITIVE)
    return origin, node["intercept"].floats(targets), slope, low, high


@record("known_inputs", KnownInputs, "X means variances noise")
def read_known_inputs(node: Node, d: int, targets: int) -> KnownInputs:
    X = node["X"].floats(None, d)
    node["X"].require(len(X), "have a row")
    means = node["means"].floats(len(X), targets)
    variances = node["variances"].floats(len(X), targets, low=0)
    return KnownInputs(X, means, variances, node["noise"].optional(Node.floats, targets, low=0))


@record(
    "scaling",
    Scaling,
    "columns x_centre x_scale y_centre y_scale",
    geometry=lambda scaling: scaling.geometry.name,
)
def read_scaling(node: Node, n_inputs: int) -> Scaling:
    geometry = Geometry.of(node["geometry"].one_of(GEOMETRIES), n_inputs)
    columns = node["columns"].integers(None, high=n_inputs - 1)
    y_centre = node["y_centre"].floats(None)
    d, targets = len(columns), len(y_centre)
    node.require(d and targets, "have a column and a target")
    node.require(d >= geometry.site_columns, "have a site's columns")
    unused = 0 if geometry.is_sphere else _MOST_CONSTANT_COLUMNS
    node["columns"].require(d <= n_inputs <= d + unused, "agree with n_features_in_")
    return Scaling(
        geometry,
        columns,
        node["x_centre"].floats(d),
        node["x_scale"].floats(d, low=POSITIVE),
        y_centre,
        node["y_scale"].floats(targets, low=POSITIVE),
    )


@record("limits", Limits, "bounds softness shift margin is_assumed")
def read_limits(node: Node, targets: int) -> Limits:
    low, high = bounds = node["bounds"].floats(2, targets, low=-np.inf, high=np.inf)
    node["bounds"].require((low < high).all(), "have the lower one first")
    softness, margin = (node[name].floats(targets, low=0) for name in ("softness", "margin"))
    return Limits(
        bounds, softness, node["shift"].floats(targets), margin, node["is_assumed"].flag()
    )


@record("widening", Widening, "knots factor by_lead")
def read_widening(node: Node, d: int) -> Widening:
    by_lead = node["by_lead"].optional(read_by_lead, d)
    return Widening(node["knots"].floats(2), node["factor"].number(low=1), by_lead)


@DISTRIBUTIONS.record("negative_binomial", NegativeBinomial, "parameters centres")
def _negative_binomial(node: Node) -> NegativeBinomial:
    parameters = node["parameters"].floats(4, low=-99, high=99)
    node["parameters"].require(0 <= parameters[3] <= 1, "end with a share")
    return NegativeBinomial(parameters, node["centres"].floats(2))


@DISTRIBUTIONS.record("hurdle_gamma", HurdleGamma, "parameters centres")
def _hurdle_gamma(node: Node) -> HurdleGamma:
    return HurdleGamma(node["parameters"].floats(7, low=-99, high=99), node["centres"].floats(2))
