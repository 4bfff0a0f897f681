"""The record of a fit: its predictor, its scores, its choices and their evidence."""

import re
from dataclasses import replace
from datetime import date
from operator import attrgetter
from typing import Any

import numpy as np

from eigenfit._choices import Choice
from eigenfit._data.geometry import Geometry
from eigenfit._data.locations import Locations
from eigenfit._estimators.fitted import Evidence, Filtering, Fitted
from eigenfit._estimators.joined_fit import JoinedFit, TargetKernels, one_kernel, target_places
from eigenfit._estimators.target_sets import preparation_of
from eigenfit._harmonics.degree import DegreeSelection
from eigenfit._io import borrowing_records  # noqa: F401  (it declares records)
from eigenfit._io.column_records import read_preparation
from eigenfit._io.legacy import ScoresWithoutStds, rectified_limits
from eigenfit._io.schema import (
    FUNCTIONS,
    LINKS,
    POSITIVE,
    VALUES,
    VARIANCES,
    Node,
    read_value,
    record,
    tagged,
    tagged_by_name,
)
from eigenfit._io.target_records import (
    DISTRIBUTIONS,
    read_known_inputs,
    read_limits,
    read_noise_model,
    read_scaling,
    read_widening,
)
from eigenfit._kernels.named import KernelName
from eigenfit._likelihoods.limits import Limits
from eigenfit._likelihoods.links import Exponential, Link
from eigenfit._likelihoods.predictor import Predictor
from eigenfit._likelihoods.softmax import Softmax
from eigenfit._tables.preparation import Preparation
from eigenfit._types import Array
from eigenfit._validation.scores import ClassScores, Scores

_CV_KINDS = ("rows", "groups", "blocks", "forecast")
_LABEL_TYPES = r"object|date|str|bool|(u?int|float)\d+|(datetime|timedelta)64\[\w+\]"


@record(
    "fitted",
    Fitted,
    "description predictor scores choices evidence target preparation warnings "
    "cv_scores cv_kind row_scores",
    classes=lambda fitted: None if fitted.classes is None else _labels(fitted.classes),
    locations=lambda fitted: fitted.locations and fitted.locations.coordinates,
)
def read_fitted(node: Node, n_inputs: int) -> Fitted:
    preparation, n_inputs = _preparation(node, n_inputs)
    predictor = _predictor(node["predictor"], n_inputs)
    if node["predictor"]["mean_weight"].value is None:
        weights = node["scores"]["weights"].floats(None, low=0, high=np.inf)
        predictor = replace(predictor, mean_weight=float(weights.mean() if weights.any() else 1))
    n_named = len(preparation.targets) if preparation else 0
    classes = node["classes"].optional(_classes, predictor.n_targets)
    node["classes"].require(
        (classes is None) != isinstance(predictor.link, Softmax), "go with a softmax"
    )
    n_targets = predictor.n_targets if classes is None else 1
    node["preparation"].require(n_named in (0, n_targets), "name every target")
    if "length_scales" in node["choices"].members():
        node["choices"]["length_scales"]["value"].floats(n_inputs, low=0, high=np.inf)
    row_scores = node["row_scores"].optional(_scores, predictor)
    scores = _scores(node["scores"], predictor, calibrates=row_scores is None)
    # Before format 4, a model had only its own score.
    kind = "groups" if "group" in scores.method else "rows"
    kind = node["cv_kind"].optional(Node.one_of, _CV_KINDS) or kind
    errors = node["cv_scores"].optional(_errors, kind) or {kind: scores.error}
    return Fitted(
        node["description"].text(),
        predictor,
        scores,
        _choices(node),
        _evidence(node["evidence"], n_inputs),
        node["target"].optional(Node.text),
        preparation,
        _warnings(node),
        classes,
        node["locations"].optional(_locations, predictor.scaling.geometry),
        errors,
        kind,
        row_scores,
    )


@record(
    "joined_fit",
    JoinedFit,
    "choices preparation warnings",
    order=attrgetter("predictor.order"),
    parts=lambda fitted: [replace(part, preparation=None) for part in fitted.parts],
)
def read_joined_fit(node: Node, n_inputs: int) -> JoinedFit:
    preparation, n_inputs = _preparation(node, n_inputs)
    parts = node["parts"].each(read_fitted, n_inputs)
    are_whole = [p.predictor.variance and p.scores.rows is not None for p in parts]
    node["parts"].require(parts and all(are_whole), "each have error bars and scored rows")
    count = sum(part.predictor.n_targets for part in parts)
    order = node["order"].integers(count, high=count - 1)
    node["order"].require(len(np.unique(order)) == len(order), "give every target a place")
    n_named = len(preparation.targets) if preparation else 0
    node["preparation"].require(n_named in (0, len(order)), "name every target")
    named = [
        replace(part, preparation=preparation_of(preparation, targets))
        for part, targets in zip(parts, target_places(parts, order), strict=True)
    ]
    return replace(
        JoinedFit.of(named, order, _choices(node), preparation), warnings=_warnings(node)
    )


@VALUES.record("target_kernels", TargetKernels, "each")
def _target_kernels(node: Node) -> KernelName:
    each = node["each"].each(read_value)
    node["each"].require(each and all(isinstance(kernel, str) for kernel in each), "hold kernels")
    return one_kernel(list(each))


def _preparation(node: Node, n_inputs: int) -> tuple[Preparation | None, int]:
    """Return a fit's preparation, and the number of columns in the rows that it encodes."""
    if (preparation := node["preparation"].optional(read_preparation)) is None:
        return None, n_inputs
    n_given = len(preparation.inputs if preparation.from_frame else preparation.input_index)
    node["preparation"].require(n_given == n_inputs, "agree with n_features_in_")
    return preparation, len(preparation.input_index)


def _choices(node: Node) -> dict[str, Choice]:
    return {name: _choice(choice) for name, choice in node["choices"].members().items()}


def _warnings(node: Node) -> tuple[str, ...]:
    return tuple(line.text() for line in node["warnings"].optional(Node.items) or ())


def _errors(node: Node, kind: str) -> dict[str, float]:
    errors = {name: error.number(low=0, high=np.inf) for name, error in node.members().items()}
    node.require(kind in errors and errors.keys() <= {*_CV_KINDS, "baseline"}, "hold known scores")
    return errors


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
    "scaling function variance is_flat known extent noise limits widening distribution "
    "scoring_power exposure mean_exposure mean_weight",
    link=lambda predictor: None if type(predictor.link) is Link else predictor.link,
)
def _predictor(node: Node, n_inputs: int) -> Predictor:
    scaling = read_scaling(node["scaling"], n_inputs)
    d, targets = len(scaling.columns), len(scaling.y_scale)
    limits: Limits | None
    if node["link"].optional(lambda link: link["kind"].value == "rectified"):
        link, limits = Link(), rectified_limits(node["link"], scaling)
    else:
        link = node["link"].optional(LINKS.read, targets) or Link()
        limits = node["limits"].optional(read_limits, targets)
    outputs = len(link.matrix) if isinstance(link, Softmax) else targets
    function = FUNCTIONS.read(node["function"], d, outputs)
    variance = node["variance"].optional(VARIANCES.read, d, targets)
    is_flat = node["is_flat"].flag()
    node["is_flat"].require(targets == 1 or not is_flat, "be false for several targets")
    node["function"].require(np.isfinite(function(np.eye(1, d))).all(), "give finite values")
    distribution = node["distribution"].optional(DISTRIBUTIONS.read)
    is_rate = targets == 1 and isinstance(link, Exponential) and limits is not None
    node["distribution"].require(distribution is None or is_rate, "go with one target's log link")
    return Predictor(
        scaling,
        function,
        variance,
        is_flat,
        node["known"].optional(read_known_inputs, d, targets),
        node["extent"].optional(Node.floats, 2, d),
        link,
        node["noise"].optional(read_noise_model, d, targets),
        limits,
        node["widening"].optional(read_widening, d),
        distribution,
        node["scoring_power"].optional(Node.number, low=0, high=1.99) or 0.0,
        node["exposure"].optional(Node.integer, high=n_inputs - 1),
        node["mean_exposure"].optional(Node.number, low=POSITIVE) or 1.0,
        node["mean_weight"].optional(Node.number, low=POSITIVE) or 1.0,
    )


_SCORES = "rmse method rows truth held_out weights stds exposures"


@record("scores", Scores, _SCORES)
@record("scores", ClassScores, _SCORES)
@record("scores", ScoresWithoutStds, _SCORES)
def _scores(node: Node, predictor: Predictor, *, calibrates: bool = True) -> Scores:
    truth = node["truth"].floats(None, predictor.n_targets)
    node["truth"].require(len(truth), "have a row")
    stds = node["stds"].optional(Node.floats, *truth.shape, low=0, high=np.inf)
    kind = ClassScores if isinstance(predictor.link, Softmax) else Scores
    return (ScoresWithoutStds if calibrates and stds is None and predictor.variance else kind)(
        node["rmse"].number(low=0, high=np.inf),
        node["method"].text(),
        node["rows"].optional(Node.integers, len(truth)),
        truth,
        node["held_out"].floats(*truth.shape, low=-np.inf, high=np.inf),
        node["weights"].floats(len(truth), low=0, high=np.inf),
        stds,
        node["exposures"].optional(Node.floats, len(truth), low=POSITIVE),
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
