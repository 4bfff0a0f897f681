"""A place in a model's JSON. Its value is given out only as the type, shape and range asked for."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from eigenfit._files.models.arrays import ArrayReader
from eigenfit._types import Array

P = ParamSpec("P")
T = TypeVar("T")

POSITIVE = math.ulp(0.0)  # as a lower bound
_LARGE = 1e152  # past any value that a fit accepts, and the product of two is finite
_LONG = 2**63 - 1


class Damaged(ValueError):
    """A value that no release would have written."""


@dataclass(frozen=True)
class Node:
    """Bounds include their ends. In a shape, None stands for any length."""

    value: Any
    path: str
    arrays: ArrayReader

    def require(self, condition: object, expectation: str) -> None:
        if not condition:
            raise Damaged(f"{self.path} must {expectation}")

    def __getitem__(self, key: str) -> "Node":
        """A member of an object. One that is absent is null."""
        self.require(isinstance(self.value, dict), "be an object")
        return Node(self.value.get(key), f"{self.path}.{key}", self.arrays)

    def members(self) -> dict[str, "Node"]:
        self.require(isinstance(self.value, dict), "be an object")
        return {key: self[key] for key in self.value}

    def items(self, length: int | None = None) -> list["Node"]:
        self.require(isinstance(self.value, list), "be a list")
        self.require(length in (None, len(self.value)), f"have {length} items")
        return [Node(item, f"{self.path}[{i}]", self.arrays) for i, item in enumerate(self.value)]

    def optional(
        self, read: Callable[Concatenate["Node", P], T], /, *args: P.args, **options: P.kwargs
    ) -> T | None:
        return None if self.value is None else read(self, *args, **options)

    def each(
        self, read: Callable[Concatenate["Node", P], T], /, *args: P.args, **options: P.kwargs
    ) -> tuple[T, ...]:
        return tuple(read(item, *args, **options) for item in self.items())

    def flag(self) -> bool:
        self.require(isinstance(self.value, bool), "be true or false")
        return bool(self.value)

    def text(self) -> str:
        self.require(isinstance(self.value, str), "be text")
        return str(self.value)

    def one_of(self, options: Collection[str]) -> Any:
        self.require(self.text() in options, f"be one of {', '.join(options)}")
        return self.value

    def integer(self, low: int = 0, high: int = _LONG) -> int:
        self.require(type(self.value) is int, "be an integer")
        self.require(low <= self.value <= high, f"be from {low:,} to {high:,}")
        return int(self.value)

    def number(self, low: float = -_LARGE, high: float = _LARGE) -> float:
        self.require(type(self.value) in (int, float), "be a number")
        self._require_within(self.value, self.value, low, high)
        return float(self.value)

    def floats(
        self, *shape: int | None, low: float = -_LARGE, high: float = _LARGE, single: bool = False
    ) -> Array:
        """An array of float64, or if `single`, of either that or float32."""
        return self._array(shape, ("float64", "float32") if single else ("float64",), low, high)

    def integers(self, *shape: int | None, low: int = 0, high: int = _LONG) -> Array:
        return self._array(shape, ("int64", "int32"), low, high)

    def any_array(self) -> Array:
        return self.arrays.read(self["array"].text(), self["order"].optional(Node.one_of, ["C"]))

    def _array(
        self, shape: tuple[int | None, ...], dtypes: tuple[str, ...], low: float, high: float
    ) -> Array:
        found, dtype = self.arrays.header(self["array"].text())
        self.require(dtype.name in dtypes, f"be of {' or '.join(dtypes)}, not {dtype.name}")
        self.require(
            len(found) == len(shape)
            and all(wanted in (None, size) for wanted, size in zip(shape, found, strict=True)),
            f"have the shape {shape}, not {found}".replace("None", "any"),
        )
        array = self.any_array()
        if array.size:
            self._require_within(np.min(array).item(), np.max(array).item(), low, high)
        return array

    def _require_within(self, least: float, most: float, low: float, high: float) -> None:
        self.require(low <= least and most <= high, f"be from {low:.3g} to {high:.3g}")
