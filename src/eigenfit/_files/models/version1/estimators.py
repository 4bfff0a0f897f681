"""Version 1's estimators, which were stored as all their attributes."""

from typing import Any

from eigenfit._files.models.version1.choices import EXPLAINED
from eigenfit._files.models.version1.records import JSON, converted


def migrated(node: JSON) -> JSON:
    kind, parameters, attributes = node["estimator"]
    model: JSON = {"kind": kind, "requests": {}}
    if kind == "table":
        model["estimator"] = migrated(parameters["estimator"])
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
    """Whether an attribute came from the user, and not from the fit."""
    private = ("_data", "_degree_selection", "_diagnostics", "_predictor")
    return not name.endswith("_") and name not in private


def _fitted(kind: str, parameters: JSON, attributes: JSON) -> JSON:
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
