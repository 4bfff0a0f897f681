"""Version 1's records, as version 2 writes them."""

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
    """Records and tuples, from the innermost outwards."""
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
    """Scaling and lifting were flags of the kernel, and are now transforms before it."""
    kernel: JSON = {"kind": "profile", "name": name}
    if name in _ANGULAR and not lifts:
        return kernel
    if name in _ANGULAR:
        kernel = {"kind": "transformed", "kernel": kernel, "transform": {"kind": "lift"}}
    scale = {"kind": "scale", "length": length_scale}
    return {"kind": "transformed", "kernel": kernel, "transform": scale}


def _taken_apart(kernel: JSON) -> tuple[list[JSON], str]:
    """A converted kernel's transforms, in the order that they act, and its profile's name."""
    transforms = []
    while kernel["kind"] == "transformed":
        transforms.append(kernel["transform"])
        kernel = kernel["kernel"]
    return transforms, kernel["name"]


def _random_features(kernel: JSON, **fields: Any) -> JSON:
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
    "random_features": _random_features,
    "predictor": _predictor,
    "harmonics": lambda d, degree: {"kind": "harmonics", "degree": degree},
    "degree_selection": lambda **fields: {"kind": "degree_test"} | fields,
}
