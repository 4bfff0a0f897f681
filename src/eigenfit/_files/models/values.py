"""Values whose type is not known beforehand: parameters, choices and a user's own attributes.

Scalars and lists stand for themselves. Anything else is an object whose one key says what it is.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from eigenfit._files.models.node import Node
from eigenfit._files.models.schema import KINDS, Family

# Records that a parameter or a choice may hold. Their readers are told nothing.
VALUES: Family[[], Any] = Family()

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def tagged(value: Any) -> Any:
    """The value, marked so that `read_value` can give back its type."""
    if type(value) in KINDS:
        return value
    match value:
        case float() | np.floating() if not math.isfinite(value):
            return {"float": str(value)}
        case np.ndarray() if value.dtype.kind in "OU":
            return {"strings": [str(item) for item in value]}
        case list():
            return [tagged(item) for item in value]
        case tuple():
            return {"tuple": tagged(list(value))}
        case dict():
            return {"dict": tagged_by_name(value)}
        case np.random.Generator():
            return {"generator": tagged_by_name(value.bit_generator.state)}
        case np.random.RandomState():
            return {"random_state": tagged_by_name(value.get_state(legacy=False))}
    if isinstance(value, np.dtype) or value is np.float32 or value is np.float64:
        return np.dtype(value).name
    return value


def tagged_by_name(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tagged(value) for name, value in values.items()}


def read_value(node: Node) -> Any:
    match node.value:
        case list():
            return list(node.each(read_value))
        case {"array": _}:
            return node.any_array()
        case {"float": _}:
            return float(node["float"].one_of(("inf", "-inf", "nan")))
        case {"strings": _}:
            return np.array(node["strings"].each(Node.text), dtype=object)
        case {"tuple": _}:
            return node["tuple"].each(read_value)
        case {"dict": _}:
            return read_by_name(node["dict"])
        case {"generator": _}:
            generator = np.random.Generator(_bit_generator(node["generator"]))
            generator.bit_generator.state = read_by_name(node["generator"])
            return generator
        case {"random_state": _}:
            legacy = np.random.RandomState(_bit_generator(node["random_state"]))
            legacy.set_state(read_by_name(node["random_state"]))
            return legacy
        case dict():
            return VALUES.read(node)
    return node.value


def read_by_name(node: Node) -> dict[str, Any]:
    return {name: read_value(member) for name, member in node.members().items()}


def _bit_generator(state: Node) -> Any:
    name = state["bit_generator"].one_of(_BIT_GENERATORS)
    # NumPy indexes with these unchecked.
    if name == "MT19937":
        state["state"]["dict"]["pos"].integer(high=624)
    if name == "Philox":
        state["buffer_pos"].integer(high=4)
    return getattr(np.random, name)()
