"""A model as a tree of JSON values, with its arrays set aside, and back.

Scalars and lists stand for themselves. Anything else is an object whose one key says its kind.
"""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np

from eigenfit._files.models.schema import ESTIMATORS, RECORDS
from eigenfit._types import Array

_ESTIMATOR_NAMES = {kind: name for name, kind in ESTIMATORS.items()}
_RECORD_NAMES = {kind: name for name, kind in RECORDS.items()}
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def encode(value: Any, store: Callable[[Array], str]) -> Any:
    """`store` keeps an array, and returns the name to find it by."""

    def each(items: dict[str, Any]) -> dict[str, Any]:
        return {name: encode(item, store) for name, item in items.items()}

    if type(value) in _ESTIMATOR_NAMES:
        parameters = value.get_params(deep=False)
        fitted = {name: item for name, item in vars(value).items() if name not in parameters}
        return {"estimator": [_ESTIMATOR_NAMES[type(value)], each(parameters), each(fitted)]}
    if type(value) in _RECORD_NAMES:
        contents = {field.name: getattr(value, field.name) for field in fields(value)}
        return {"record": [_RECORD_NAMES[type(value)], each(contents)]}
    match value:
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case np.ndarray():
            return {"strings": value.tolist()} if value.dtype == object else {"array": store(value)}
        case list():
            return [encode(item, store) for item in value]
        case tuple():
            return {"tuple": [encode(item, store) for item in value]}
        case dict():
            return {"dict": each(value)}
        case np.random.Generator():
            return {"generator": each(dict(value.bit_generator.state))}
        case np.random.RandomState():
            return {"random_state": each(dict(value.get_state(legacy=False)))}
    if isinstance(value, np.dtype) or value in (np.float32, np.float64):
        return np.dtype(value).name
    if callable(value):
        raise ValueError(
            "A model whose kernel is a callable cannot be saved, since a model file holds no code. "
            "Use a named kernel, or pickle the model yourself."
        )
    raise ValueError(
        f"A model file cannot hold a {type(value).__name__}. Remove it from the model."
    )


def decode(node: Any, fetch: Callable[[str], Array]) -> Any:
    """Only the classes in the schema are ever built."""

    def each(items: dict[str, Any]) -> dict[str, Any]:
        return {name: decode(item, fetch) for name, item in items.items()}

    match node:
        case None | bool() | int() | float() | str():
            return node
        case list():
            return [decode(item, fetch) for item in node]
        case {"estimator": [name, parameters, fitted]}:
            estimator = ESTIMATORS[name](**each(parameters))
            if any(hasattr(type(estimator), attribute) for attribute in fitted):
                raise ValueError("a fitted attribute would hide a method")
            vars(estimator).update(each(fitted))
            return estimator
        case {"record": [name, contents]}:
            return RECORDS[name](**each(contents))
        case {"array": name}:
            return fetch(name)
        case {"strings": list(items)}:
            return np.array([str(item) for item in items], dtype=object)
        case {"tuple": list(items)}:
            return tuple(decode(items, fetch))
        case {"dict": items}:
            return each(items)
        case {"generator": state}:
            generator = np.random.Generator(_bit_generator(state))
            generator.bit_generator.state = each(state)
            return generator
        case {"random_state": state}:
            legacy = np.random.RandomState(_bit_generator(state))
            legacy.set_state(each(state))
            return legacy
    raise ValueError("an entry is of no known kind")


def _bit_generator(state: dict[str, Any]) -> Any:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise ValueError("a random generator is of no known kind")
    return getattr(np.random, state["bit_generator"])()
