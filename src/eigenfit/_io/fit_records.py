"""The record of a fit: its predictor, its scores, its choices and their evidence."""

import re
from datetime import date
from typing import Any

import numpy as np

from eigenfit._data.geometry import GEOMETRIES, Geometry
from eigenfit._data.locations import Locations
from eigenfit._data.scaling import Scaling
from eigenfit._estimators.fitted import Choice, Evidence, Filtering, Fitted, Predictor, Scores
from eigenfit._harmonics.degree import DegreeSelection
from eigenfit._io.column_records import read_preparation
from eigenfit._io.schema import (
    FUNCTIONS,
    LINKS,
    POSITIVE,
    VARIANCES,
    Node,
    read_value,
    record,
    tagged,
    tagged_by_name,
)
from eigenfit._selection.noise import Factor, NoiseModel
from eigenfit._solvers.cells import FARTHEST
from eigenfit._solvers.likelihoods import Exponential, Link, Rectified
from eigenfit._solvers.probit import Softmax
from eigenfit._types import Array
from eigenfit._validation.replicates import KnownInputs

_MOST_CONSTANT_COLUMNS = 10**7  # no array vouches for these, since none is stored for them
_LABEL_TYPES = r"object|date|str|bool|(u?int|float)\d+|(datetime|timedelta)64\[\w+\]"


@record(
    "fitted",
    Fitted,
    "description predictor scores choices evidence target preparation warnings",
    classes=lambda fitted: None if fitted.classes is None else _labels(fitted.classes),
    locations=lambda fitted: fitted.locations and fitted.locations.coordinates,
)
def read_fitted(node: Node, n_inputs: int) -> Fitted:
    preparation = node["preparation"].optional(read_preparation)
    if preparation is not None:
        n_given = len(preparation.inputs if preparation.from_frame else preparation.input_index)
        node["preparation"].require(n_given == n_inputs, "agree with n_features_in_")
        n_inputs = len(preparation.input_index)
    predictor = _predictor(node["predictor"], n_inputs)
    n_named = len(preparation.targets) if preparation else 0
    classes = node["classes"].optional(_classes, predictor.n_targets)
    node["classes"].require(
        (classes is None) != isinstance(predictor.link, Softmax), "go with a softmax"
    )
    n_targets = predictor.n_targets if classes is None else 1
    node["preparation"].require(n_named in (0, n_targets), "name every target")
    if "length_scales" in node["choices"].members():
        node["choices"]["length_scales"]["value"].floats(n_inputs, low=0, high=np.inf)
    return Fitted(
        node["description"].text(),
        predictor,
        _scores(node["scores"], predictor.n_targets),
        {name: _choice(choice) for name, choice in node["choices"].members().items()},
        _evidence(node["evidence"], n_inputs),
        node["target"].optional(Node.text),
        preparation,
        tuple(line.text() for line in node["warnings"].optional(Node.items) or ()),
        classes,
        node["locations"].optional(_locations, predictor.scaling.geometry),
    )


def _locations(node: Node, geometry: Geometry) -> Locations:
    coordinates = node.floats(None, 2, single=True)
    node.require(geometry.is_map and len(coordinates), "hold sites of a map")
    node.require(not geometry.is_round or np.abs(coordinates[:, 1]).max() <= 90, "hold latitudes")
    return Locations(geometry, coordinates)


def _labels(classes: Array) -> dict[str, Any]:
    if all(type(label) is date for label in classes):
        return _labels(classes.astype("datetime64[D]")) | {"dtype": "date"}
    dtype = "str" if classes.dtype.kind in "UT" else classes.dtype.name
    is_time = classes.dtype.kind in "mM"
    labels = (classes.astype(np.int64) if is_time else classes).tolist()
    if odd := [label for label in labels if not isinstance(label, str | int | float | np.number)]:
        raise ValueError(
            f"A model file cannot hold classes of type {type(odd[0]).__name__}. Fit on their text, "
            "as y.astype(str) gives it, or use pickle."
        )
    return {"dtype": dtype, "labels": labels}


def _classes(node: Node, count: int) -> Array:
    labels = [label.value for label in node["labels"].items(count)]
    is_plain = all(isinstance(label, str | int | float) for label in labels)
    node["labels"].require(is_plain and len(set(labels)) == count, "be different texts or numbers")
    is_known = re.fullmatch(_LABEL_TYPES, node["dtype"].text())
    node["dtype"].require(is_known, "be a type that labels can have")
    if node["dtype"].text() == "date":
        return np.array(labels, dtype="datetime64[D]").astype(object)
    return np.array(labels, dtype=node["dtype"].text())


@record(
    "predictor",
    Predictor,
    "scaling function variance is_flat known extent noise",
    link=lambda predictor: None if type(predictor.link) is Link else predictor.link,
)
def _predictor(node: Node, n_inputs: int) -> Predictor:
    scaling = read_scaling(node["scaling"], n_inputs)
    d, targets = len(scaling.columns), len(scaling.y_scale)
    link = node["link"].optional(LINKS.read, targets) or Link()
    outputs = len(link.matrix) if isinstance(link, Softmax) else targets
    function = FUNCTIONS.read(node["function"], d, outputs)
    variance = node["variance"].optional(VARIANCES.read, d, targets)
    is_flat = node["is_flat"].flag()
    node["is_flat"].require(targets == 1 or not is_flat, "be false for several targets")
    node["function"].require(np.isfinite(function(np.eye(1, d))).all(), "give finite values")
    known = node["known"].optional(_known_inputs, d, targets)
    extent = node["extent"].optional(Node.floats, 2, d)
    noise = node["noise"].optional(_noise_model, d, targets)
    return Predictor(scaling, function, variance, is_flat, known, extent, link, noise)


@record("noise_model", NoiseModel, "factors level lift usual")
def _noise_model(node: Node, d: int, targets: int) -> NoiseModel:
    sizes = (node[name].floats(targets, low=0) for name in ("level", "lift", "usual"))
    return NoiseModel(node["factors"].each(_factor, d, targets), *sizes)


@record("noise_factor", Factor, "target columns centres values")
def _factor(node: Node, d: int, targets: int) -> Factor:
    columns = node["columns"].integers(None, high=d + targets - 1)
    centres = node["centres"].floats(None, len(columns), low=-FARTHEST, high=FARTHEST)
    node["centres"].require(len(columns) and len(centres) > 1, "have a column and two rows")
    values = node["values"].floats(len(centres), low=POSITIVE)
    return Factor(node["target"].integer(high=targets - 1), columns, centres, values)


@LINKS.record("rectified", Rectified, "floor shift")
def _rectified(node: Node, targets: int) -> Rectified:
    return Rectified(node["floor"].floats(targets, low=-np.inf), node["shift"].floats(targets))


@LINKS.record("softmax", Softmax, "spread matrix bias bend floors")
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


@LINKS.record("exponential", Exponential, "origin intercept slope low high")
def _exponential(node: Node, targets: int) -> Exponential:
    origin, low, high = (node[name].floats(targets) for name in ("origin", "low", "high"))
    node["high"].require(np.all(high > np.maximum(origin, low)), "lie above origin and low")
    slope = node["slope"].floats(targets, low=POSITIVE)
    return Exponential(origin, node["intercept"].floats(targets), slope, low, high)


@record("known_inputs", KnownInputs, "X means variances noise")
def _known_inputs(node: Node, d: int, targets: int) -> KnownInputs:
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


@record("scores", Scores, "rmse method rows truth held_out weights stds")
def _scores(node: Node, targets: int) -> Scores:
    truth = node["truth"].floats(None, targets)
    rows = len(truth)
    node["truth"].require(rows, "have a row")
    return Scores(
        node["rmse"].number(low=0, high=np.inf),
        node["method"].text(),
        node["rows"].optional(Node.integers, rows),
        truth,
        node["held_out"].floats(rows, targets, low=-np.inf, high=np.inf),
        node["weights"].floats(rows, low=0, high=np.inf),
        node["stds"].optional(Node.floats, rows, targets, low=0, high=np.inf),
    )


@record("choice", Choice, "reason", value=lambda choice: tagged(choice.value))
def _choice(node: Node) -> Choice:
    return Choice(read_value(node["value"]), node["reason"].text())


@record(
    "evidence",
    Evidence,
    "filtering degree_test losses examples",
    trials=lambda evidence: evidence.trials and tagged_by_name(evidence.trials),
)
def _evidence(node: Node, n_inputs: int) -> Evidence:
    return Evidence(
        node["filtering"].optional(_filtering),
        node["trials"].optional(_trials),
        node["degree_test"].optional(_degree_test),
        node["losses"].optional(Node.floats, None, low=0, high=np.inf),
        node["examples"].optional(_examples, n_inputs),
    )


def _examples(node: Node, n_inputs: int) -> Array:
    rows = node.floats(None, n_inputs)
    node.require(len(rows) > 1, "have two rows")
    return rows


def _trials(node: Node) -> dict[str, list[Any]]:
    count = len(node["cv_rmse"].items())
    return {
        name: [read_value(item) for item in column.items(count)]
        for name, column in node.members().items()
    }


@record("filtering", Filtering, "eigenvalues passed")
def _filtering(node: Node) -> Filtering:
    eigenvalues = node["eigenvalues"].floats(None, low=0)
    return Filtering(eigenvalues, node["passed"].floats(len(eigenvalues)))


@record("degree_test", DegreeSelection, "degree saturated f_statistics p_values threshold")
def _degree_test(node: Node) -> DegreeSelection:
    p_values = node["p_values"].floats(None, low=0, high=1)
    return DegreeSelection(
        node["degree"].integer(high=len(p_values) - 1),
        node["saturated"].flag(),
        node["f_statistics"].floats(len(p_values), low=0, high=np.inf),
        p_values,
        node["threshold"].number(low=POSITIVE, high=1),
    )
