"""How loops are compiled: lazily, serially, without the GIL, and cached on disk if possible.

Numba's own `parallel=True` is unsafe after a fork and from two threads, so loops stay serial and
`threads.py` runs them side by side.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache


class SafeCache(FunctionCache):  # type: ignore[misc]
    """Whatever goes wrong with the cache, the function is simply compiled again."""

    def __init__(self, function: Any, options: str) -> None:
        super().__init__(function)
        self._inputs = options, _fingerprint(function.__module__)

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        # Numba watches only the function's own file, but compiles into it all that it calls.
        return *super()._index_key(signature, codegen), *self._inputs

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            self._discard()
            return None

    def save_overload(self, signature: Any, code: Any) -> None:
        try:
            super().save_overload(signature, code)
        except Exception:
            self._discard()  # the index is written first, and may now point at older code

    def _discard(self) -> None:
        with suppress(OSError):
            Path(self._cache_file._index_path).unlink()


@cache
def _fingerprint(module: str) -> str:
    """A hash of the source and the constants that a module's loops can reach."""
    digest = hashlib.sha256()
    for name in sorted(_reached(module, set())):
        members = vars(sys.modules[name]).items()
        constants = [item for item in members if isinstance(item[1], int | float)]
        source = Path(inspect.getfile(sys.modules[name])).read_bytes()
        digest.update(source + repr(constants).encode())
    return digest.hexdigest()


def _reached(module: str, seen: set[str]) -> Iterator[str]:
    """A module, and those whose compiled functions it imports, at any remove."""
    seen.add(module)
    yield module
    for value in vars(sys.modules[module]).values():
        is_compiled = type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__")
        if is_compiled and value.__module__ not in seen:
            yield from _reached(value.__module__, seen)


Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, flags: set[str], *, inline: bool = False) -> Function:
    options = {"nogil": True, "fastmath": flags, "error_model": "numpy", "forceinline": inline}
    dispatcher = numba.njit(**options)(function)
    with suppress(RuntimeError, OSError):  # no folder is writable, or the source is not a file
        dispatcher._cache = SafeCache(function, repr(options | {"fastmath": sorted(flags)}))
    return cast(Function, dispatcher)


def compiled(function: Function) -> Function:
    """Compile with fused multiply-adds. NaN, infinity and the order of sums are kept."""
    return _compile(function, {"contract"})


def compiled_sum(function: Function) -> Function:
    """Compile a loop whose sums may be reordered, which is what lets a reduction vectorise."""
    return _compile(function, {"contract", "reassoc", "nsz"})


def inlined(function: Function) -> Function:
    """Compile a scalar function into the loops that call it: a call would not vectorise."""
    return _compile(function, {"contract"}, inline=True)
