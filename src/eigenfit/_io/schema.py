"""The model file's schema: how a kind of record is declared, written, and checked as it is read.

A kind has a name, the keys that are written, and a reader:

    @TRANSFORMS.record("scale", Scale, "length")
    def _scale(node: Node, d: int) -> Scale:
        return Scale(node["length"].number(low=POSITIVE))

Names and keys never change within a version, and nothing undeclared is ever written or built.
Where a value's type is not known beforehand, as a parameter's is not, scalars and lists stand for
themselves. Anything else is an object whose one key says what it is.
"""

import hashlib
import io
import math
import zipfile
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from operator import attrgetter
from typing import Any, Concatenate, Generic, Literal, ParamSpec, TypeAlias, TypeVar, cast

import numpy as np

from eigenfit._backend.basis import Basis
from eigenfit._kernels.kernel import Kernel
from eigenfit._kernels.transforms import Transform
from eigenfit._likelihoods.links import Link
from eigenfit._solvers.error_bars import ErrorBars, Uncertain
from eigenfit._solvers.solution import Function
from eigenfit._types import Array

# A few bytes of zip can unpack to gigabytes. So only this much of a file is ever compressed, and a
# file that would grow by more is refused unread.
COMPRESSED_BYTES = 2**28


def add_entry(archive: zipfile.ZipFile, name: str, data: bytes) -> None:
    """Add a file to the zip, compressed unless that would pass `COMPRESSED_BYTES`."""
    written = sum(entry.file_size for entry in archive.infolist() if entry.compress_type)
    is_allowed = written + len(data) <= COMPRESSED_BYTES
    # A bare ZipInfo has a fixed date, so that equal models give equal files.
    entry = zipfile.ZipInfo(name)
    archive.writestr(entry, data, zipfile.ZIP_DEFLATED if is_allowed else zipfile.ZIP_STORED)


class ArrayWriter:
    """Stores arrays in the zip, as .npy entries."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self._names: dict[bytes, str] = {}  # by a hash of the contents

    def __call__(self, array: Array) -> dict[str, str]:
        """Store an array, unless an equal one is there. Return the JSON that stands for it."""
        if array.dtype.kind not in "fiub":
            raise ValueError(f"A model file cannot hold an array of {array.dtype}. Remove it.")
        stream = io.BytesIO()
        # A table's values repeat down its columns, so that order compresses far better.
        np.lib.format.write_array(stream, np.asarray(array, order="F"), version=(1, 0))
        data = stream.getvalue()
        digest = hashlib.sha256(data).digest()
        if digest not in self._names:
            self._names[digest] = f"arrays/{len(self._names)}.npy"
            add_entry(self.archive, self._names[digest], data)
        # The order in memory decides how BLAS rounds, so it is restored.
        order = {} if array.flags.f_contiguous or array.ndim < 2 else {"order": "C"}
        return {"array": self._names[digest]} | order


class ArrayReader:
    """Reads the zip's arrays, each only once."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self._arrays: dict[tuple[str, str | None], Array] = {}

    def header(self, name: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
        """Return an entry's shape and type, after checking that they match its size."""
        with self.archive.open(name) as entry:
            np.lib.format.read_magic(entry)
            shape, _, dtype = np.lib.format.read_array_header_1_0(entry)
            size = self.archive.getinfo(name).file_size - entry.tell()
        if dtype.kind not in "fiub" or math.prod(shape) * dtype.itemsize != size:
            raise ValueError(f"{name} does not match its header")
        return shape, dtype.newbyteorder("=")

    def read(self, name: str, order: Literal["C"] | None) -> Array:
        if (name, order) not in self._arrays:
            _, dtype = self.header(name)
            with self.archive.open(name) as entry:
                array = np.lib.format.read_array(entry, allow_pickle=False)
            self._arrays[name, order] = array.astype(dtype, order=order or "K", copy=False)
        return self._arrays[name, order]


P = ParamSpec("P")
T = TypeVar("T")

POSITIVE = math.ulp(0.0)  # the lower bound of a number that must be above zero
_LARGE = 1e152  # above any value that a fit accepts, and yet the product of two is finite
_LONG = 2**63 - 1


class Damaged(ValueError):
    """A value that no release would have written."""


@dataclass(frozen=True)
class Node:
    """A value in the file's JSON, with methods that check it and return it as a given type.

    A failed check raises `Damaged`, with the value's path. Bounds include their ends. In a shape,
    None stands for any length.
    """

    value: Any
    path: str
    arrays: ArrayReader

    def require(self, condition: object, expectation: str) -> None:
        if not condition:
            raise Damaged(f"{self.path} must {expectation}")

    def __getitem__(self, key: str) -> "Node":
        """Return a member of an object. One that is absent reads as null."""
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
        """Return an array of float64. With `single`, float32 is accepted too."""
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


Member = TypeVar("Member")
Reader: TypeAlias = Callable[Concatenate[Node, P], T]
Getter: TypeAlias = Callable[[Any], Any]

FORMAT = "eigenfit-model"
VERSION = 4


@dataclass(frozen=True)
class Kind:
    """The name under which a class is written, and the fields that are written."""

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
    """The kinds of record that may stand in one place, such as all the kernels.

    P is the arguments that their readers take after the node, such as the number of columns.
    """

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
    """Return a value as JSON. Its arrays go to `store`, and the JSON refers to them."""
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


# Records that a parameter or a choice may hold. Their readers take only the node.
VALUES: Family[[], Any] = Family()

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def tagged(value: Any) -> Any:
    """Return the value with tags from which `read_value` can restore its type."""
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
        case dict() if not all(isinstance(key, str) for key in value):
            return {"pairs": tagged(list(value.items()))}
        case dict():
            return {"dict": tagged_by_name(value)}
        case timedelta() | np.timedelta64():  # pandas's is a subclass
            return timedelta(seconds=float(value / np.timedelta64(1, "s")))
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
    """Return the value that `tagged` wrote."""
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
        case {"pairs": _}:
            return dict(node["pairs"].each(read_value))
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
    """Return a new bit generator of the kind that a saved state names."""
    name = state["bit_generator"].one_of(_BIT_GENERATORS)
    # NumPy indexes with these unchecked.
    if name == "MT19937":
        state["state"]["dict"]["pos"].integer(high=624)
    if name == "Philox":
        state["buffer_pos"].integer(high=4)
    return getattr(np.random, name)()


MODELS: Family[[], Any] = Family()

# The readers of these take d, the number of columns in the rows that they will be given.
TRANSFORMS: Family[[int], Transform] = Family()
KERNELS: Family[[int], Kernel] = Family()
POSTERIORS: Family[[int], Uncertain] = Family()
BASES: Family[[int], Basis] = Family()

# The readers of these take the number of targets.
LINKS: Family[[int], Link] = Family()

# The readers of these take d, and the number of targets.
FUNCTIONS: Family[[int, int], Function] = Family()
VARIANCES: Family[[int, int], ErrorBars] = Family()
