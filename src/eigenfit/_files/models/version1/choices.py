"""Why each setting had its value. Version 1 stored no reasons, but its parameters imply them."""

from collections.abc import Callable
from typing import Any, TypeAlias

from eigenfit._files.models.version1.records import JSON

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
