"""How a kind of record is declared: a name, the keys that are written, and a reader.

    @TRANSFORMS.record("scale", Scale, "length")
    def _scale(node: Node, d: int) -> Scale:
        return Scale(node["length"].number(low=POSITIVE))

Names and keys never change within a version, and nothing undeclared is ever written or built.
"""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Concatenate, Generic, ParamSpec, TypeAlias, TypeVar, cast

import numpy as np

from eigenfit._files.models.arrays import ArrayWriter
from eigenfit._files.models.node import Node

P = ParamSpec("P")
T = TypeVar("T")
Member = TypeVar("Member")
Reader: TypeAlias = Callable[Concatenate[Node, P], T]
Getter: TypeAlias = Callable[[Any], Any]

FORMAT = "eigenfit-model"
VERSION = 2


@dataclass(frozen=True)
class Kind:
    name: str
    fields: dict[str, Getter]  # each key, and how to get its value from a record


KINDS: dict[type, Kind] = {}


def record(
    name: str, cls: type, keys: str = "", /, **computed: Getter
) -> Callable[[Reader[P, T]], Reader[P, T]]:
    """Declare the decorated function the reader of `cls`.

    `keys` are the attributes to write, between spaces. Any other key comes with its own getter.
    """
    kind = KINDS[cls] = Kind(name, {key: attrgetter(key) for key in keys.split()} | computed)

    def declare(read: Reader[P, T]) -> Reader[P, T]:
        def checked(node: Node, /, *args: P.args, **options: P.kwargs) -> T:
            node["kind"].one_of([name])
            unknown = sorted(node.members().keys() - kind.fields.keys() - {"kind"})
            node.require(not unknown, f"not have the keys {unknown}")
            return read(node, *args, **options)

        return checked

    return declare


class Family(Generic[P, T]):
    """The kinds that may stand in one place. P is what their readers are told of that place."""

    def __init__(self) -> None:
        self.readers: dict[str, Reader[P, T]] = {}

    def record(
        self, name: str, cls: type, keys: str = "", /, **computed: Getter
    ) -> Callable[[Reader[P, Member]], Reader[P, Member]]:
        def declare(read: Reader[P, Member]) -> Reader[P, Member]:
            checked = record(name, cls, keys, **computed)(read)
            self.readers[name] = cast(Reader[P, T], checked)
            return checked

        return declare

    def read(self, node: Node, /, *args: P.args, **options: P.kwargs) -> T:
        return self.readers[node["kind"].one_of(self.readers)](node, *args, **options)


def written(value: Any, store: ArrayWriter) -> Any:
    """A record as JSON, with its arrays set aside."""
    if kind := KINDS.get(type(value)):
        fields = {key: get(value) for key, get in kind.fields.items()}
        return {"kind": kind.name} | written(fields, store)
    match value:
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case np.ndarray():
            return store(value)
        case list() | tuple():
            return [written(item, store) for item in value]
        case dict():
            return {key: written(item, store) for key, item in value.items()}
    if callable(value):
        raise ValueError(
            "A model whose kernel is a callable cannot be saved, since a model file holds no code. "
            "Use a named kernel, or pickle the model yourself."
        )
    raise ValueError(
        f"A model file cannot hold a {type(value).__name__}. Remove it from the model."
    )
