"""Migrations of a model file's JSON, from each format to the next.

They use none of the package's classes, so that a change to those cannot break them.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

JSON: TypeAlias = dict[str, Any]

_ANGULAR = ("ntk", "ntk_unaugmented", "relu")
# The keys that records have gained, with the values that keep their meaning. Null is left out.
_ADDED: dict[str, JSON] = {
    "number_input": {"had_blanks": False},
    "date_input": {"had_blanks": False},
    "preparation": {"other_targets": [], "from_frame": False},
}


def converted(node: Any) -> Any:
    """Return format 1's records and tuples in the form of format 2, innermost first."""
    match node:
        case {"record": [kind, fields]}:
            fields = {key: converted(value) for key, value in fields.items()}
            if kind in _CHANGED:
                return _CHANGED[kind](**fields)
            return {"kind": kind} | fields | _ADDED.get(kind, {})
        case {"tuple": items}:
            return [converted(item) for item in items]
    return node


def _kernel(name: str, length_scale: float, lifts: bool) -> JSON:
    """Return format 1's kernel, with its flags for scaling and lifting turned into transforms."""
    kernel: JSON = {"kind": "profile", "name": name}
    if name in _ANGULAR and not lifts:
        return kernel
    if name in _ANGULAR:
        kernel = {"kind": "transformed", "kernel": kernel, "transform": {"kind": "lift"}}
    scale = {"kind": "scale", "length": length_scale}
    return {"kind": "transformed", "kernel": kernel, "transform": scale}


def _taken_apart(kernel: JSON) -> tuple[list[JSON], str]:
    """Return a converted kernel's transforms, in the order that they act, and its profile."""
    transforms = []
    while kernel["kind"] == "transformed":
        transforms.append(kernel["transform"])
        kernel = kernel["kernel"]
    return transforms, kernel["name"]


def _feature_map(kernel: JSON, **fields: Any) -> JSON:
    transforms, name = _taken_apart(kernel)
    activation = {"ntk": "gated", "relu": "relu"}.get(name, "cosine")
    return {
        "kind": "feature_map",
        "activation": activation,
        "transforms": transforms,
        "weights": None,
    } | fields


def _predictor(function: JSON, lift: JSON | None, **fields: Any) -> JSON:
    if function["kind"] == "network":
        function = {"kind": "network_function", "network": function, "target_spread": 1.0}
    if lift is not None:
        function = {"kind": "composed", "function": function, "transforms": _taken_apart(lift)[0]}
    return {"kind": "predictor", "function": function} | fields


_CHANGED: dict[str, Callable[..., JSON]] = {
    "kernel": _kernel,
    "random_features": _feature_map,
    "predictor": _predictor,
    "harmonics": lambda d, degree: {"kind": "harmonics", "degree": degree},
    "degree_selection": lambda **fields: {"kind": "degree_test"} | fields,
}


Choice: TypeAlias = tuple[Any, str]  # a value and its reason
Explained: TypeAlias = tuple[str, dict[str, Choice]]  # a description, and the choices

_GIVEN = "Set by the caller, or left at its default"
_VALIDATED = "Lowest leave-one-out error"
_TESTED = "The highest degree that an F-test tells from noise"
_SMOOTHING = {
    "alpha": "a ridge",
    "n_steps": "stopping gradient descent early",
    "rank": "keeping only the top eigenvalues",
}


def _spectral(given: JSON, found: JSON) -> Explained:
    (setting,) = (name for name in _SMOOTHING if f"{name}_" in found)
    route = "There are too many rows for an exact fit"
    if found["route_"] == "exact":
        route = "The rows are few enough for an exact fit"
    return f"Kernel regression, smoothed by {_SMOOTHING[setting]}.", {
        "geometry": _geometry(found),
        "kernel": _chosen("kernel", given, found),
        "length_scale": _length_scale(given, found),
        setting: _chosen(setting, given, found),
        "route": (found["route_"], route if given["n_landmarks"] == "auto" else _GIVEN),
        "n_landmarks": _chosen("n_landmarks", given, found, route),
    }


def _random_features(given: JSON, found: JSON) -> Explained:
    effective = "On average, the model equals kernel regression with this ridge"
    return "Ridge regression on random features of a kernel.", {
        "geometry": _geometry(found),
        "kernel": (given["kernel"], _GIVEN),
        "length_scale": _length_scale(given, found),
        "n_components": (given["n_components"], _GIVEN),
        "n_estimators": (given["n_estimators"], _GIVEN),
        "alpha": _chosen("alpha", given, found),
        "effective_alpha": (found["effective_alpha_"], effective),
    }


def _harmonic(given: JSON, found: JSON) -> Explained:
    return "Spherical harmonics, with the higher degrees damped by a ridge.", {
        "geometry": _geometry(found),
        "degree": _chosen("degree", given, found, _TESTED),
        "alpha": _chosen("alpha", given, found, "Highest marginal likelihood"),
        "noise_std": (found["noise_std_"], "A standard deviation, from the residuals"),
    }


def _gdp(given: JSON, found: JSON) -> Explained:
    is_plain = given["projection"] is None
    degree = _chosen("degree", given, found, "Follows from the rank")
    if found.get("_degree_selection") is not None:
        degree = found["degree_"], _TESTED
    rank = _VALIDATED
    if is_plain:
        rank = "Without a projection, every row counts"
    elif given["rank"]:
        rank = _GIVEN
    elif found["geometry_"] == "sphere" or given["degree"] != "auto":
        rank = "The number of harmonics up to that degree"
    stopping = _VALIDATED if is_plain else "Trained until it stopped improving"
    steps = _chosen("n_steps", given, found, stopping)
    if given["n_steps"] == "paper":
        steps = steps[0], "The paper's count: the rows, divided by d to the power of the degree"
    method = "gradient descent, stopped early" if is_plain else "Gradient Descent with Projection"
    return f"A two-layer ReLU network, trained by {method}.", {
        "geometry": _geometry(found),
        "degree": degree,
        "rank": (found["rank_"], rank),
        "width": (given["width"] or "infinite", _GIVEN),
        "n_steps": steps,
    }


def _chosen(name: str, given: JSON, found: JSON, if_auto: str = _VALIDATED) -> Choice:
    return found[f"{name}_"], if_auto if given[name] == "auto" else _GIVEN


def _geometry(found: JSON) -> Choice:
    if found["geometry_"] == "sphere":
        return "sphere", "The rows are sites on a sphere"
    return "table", "The inputs are ordinary columns, not sites on a sphere"


def _length_scale(given: JSON, found: JSON) -> Choice:
    was_searched = len(set(found["cv_results_"]["dict"]["length_scale"])) > 1
    reason = _VALIDATED if was_searched else "This kernel has no scale to choose"
    return _chosen("length_scale", given, found, reason)


EXPLAINED: dict[str, Callable[[JSON, JSON], Explained]] = {
    "spectral": _spectral,
    "random_features": _random_features,
    "harmonic": _harmonic,
    "gdp": _gdp,
}


def _from_version_1(node: JSON) -> JSON:
    """Convert format 1, which held an estimator's attributes, to records."""
    kind, parameters, attributes = node["estimator"]
    model: JSON = {"kind": kind, "requests": {}}
    if kind == "table":
        model["estimator"] = _from_version_1(parameters["estimator"])
        model["estimator"]["fitted"]["preparation"] = converted(parameters["preparation"])
    else:
        model["parameters"] = parameters
        model["n_features_in_"] = attributes.get("n_features_in_")
        model["feature_names_in_"] = attributes.get("feature_names_in_", {}).get("strings")
    if kind == "random_feature_theory":
        model["data"] = converted(attributes["_data"])
    if kind in EXPLAINED:
        model["fitted"] = _fitted(kind, parameters, attributes)
    model["attributes"] = {name: value for name, value in attributes.items() if _is_added(name)}
    return model


def _is_added(name: str) -> bool:
    """Return whether an attribute was set by the user, and not by the fit."""
    private = ("_data", "_degree_selection", "_diagnostics", "_predictor")
    return not name.endswith("_") and name not in private


def _fitted(kind: str, parameters: JSON, attributes: JSON) -> JSON:
    """Return the record of a fit, with the reasons for its choices, which format 1 did not hold."""
    description, choices = EXPLAINED[kind](parameters, attributes)
    diagnostics, predictor = map(converted, (attributes["_diagnostics"], attributes["_predictor"]))
    if network := predictor["function"].get("function", {}).get("network"):
        network["augmented"] = bool(parameters["augmented"])

    def part(kind: str, *keys: str) -> dict[str, Any]:
        return {"kind": kind} | {key: diagnostics[key] for key in keys}

    validation = {"rmse": attributes["cv_rmse_"], "method": attributes["cv_method_"]}
    return {
        "kind": "fitted",
        "description": description,
        "predictor": predictor,
        "scores": part("scores", "truth", "held_out", "weights") | validation,
        "choices": {
            name: {"kind": "choice", "value": value, "reason": reason}
            for name, (value, reason) in choices.items()
        },
        "evidence": {
            "kind": "evidence",
            "filtering": part("filtering", "eigenvalues", "passed"),
            "trials": attributes.get("cv_results_", {}).get("dict"),
            "degree_test": converted(attributes.get("_degree_selection")),
            "losses": attributes.get("loss_curve_"),
            "examples": None,
        },
    }


def _from_version_2(model: JSON) -> JSON:
    """Move the link of a log target out of the function and the variance, to the predictor."""
    predictor = model.get("estimator", model).get("fitted", {}).get("predictor")
    if predictor is None:
        return model
    if predictor["function"]["kind"] == "exponentiated":
        predictor["link"] = predictor["function"]["link"]
        predictor["function"] = predictor["function"]["function"]
    variance = predictor.get("variance") or {"kind": None}
    if variance["kind"] == "log_normal_variance":
        variance = predictor["variance"] = variance["variance"]
    if variance["kind"] == "kriging_variance":
        variance |= {"kind": "kernel_bars", "posterior": variance.pop("neighbourhoods")}
    return model


def _from_version_3(model: JSON) -> JSON:
    """Make the command line's classifier a `table` like any other, and kernels' names plain."""
    model = dict(_with_plain_names(model))
    return model | {"kind": "table"} if model["kind"] == "table_classifier" else model


def _with_plain_names(node: Any) -> Any:
    """Drop the mark that formats 2 and 3 put on the name of a kernel chosen for a log target."""
    match node:
        case {"kind": "chosen_for_log", "name": name}:
            return name
        case dict():
            return {key: _with_plain_names(value) for key, value in node.items()}
        case list():
            return [*map(_with_plain_names, node)]
    return node


# Each converts the JSON of its version to that of the next.
MIGRATIONS = {1: _from_version_1, 2: _from_version_2, 3: _from_version_3}
