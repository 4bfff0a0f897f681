"""How loops are compiled: lazily, serially, without the GIL, and cached on disk if possible.

Numba's own `parallel=True` is unsafe after a fork and from two threads, so loops stay serial and
`threads.py` runs them side by side.

Every new environment waits for the compiler, and a NumPy function inside a loop is compiled too:
`np.zeros` costs as much as a small loop, and a sum along an axis thirty times that. So a loop takes
its output as an argument and works on single elements, and its caller does the rest.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile with fused multiply-adds. NaN, infinity and the order of sums are kept."""
    return _compile(function, {"contract"})


def compiled_sum(function: Function) -> Function:
    """Compile a loop whose sums may be reordered, which is what lets a reduction vectorise."""
    return _compile(function, {"contract", "reassoc", "nsz"})


def inlined(function: Function) -> Function:
    """Compile a scalar function into the loops that call it: a call would not vectorise."""
    return _compile(function, {"contract"}, inline=True)


def _compile(function: Function, flags: set[str], *, inline: bool = False) -> Function:
    options = {
        "nogil": True,
        "error_model": "numpy",
        "forceinline": inline,
        "no_cfunc_wrapper": True,  # only a loop that is passed to another as a value needs one
    }
    dispatcher = numba.njit(fastmath=flags, **options)(function)
    # No folder is writable, the source is not a file, or Numba's private hooks have changed.
    with suppress(Exception):
        inputs = repr((options, sorted(flags))), _fingerprint(function.__module__)
        dispatcher._cache = _safe_cache(function, inputs)
    return cast(Function, dispatcher)


def _safe_cache(function: Callable[..., Any], inputs: tuple[str, str]) -> Any:
    """Return Numba's disk cache, changed so that after any fault the function is compiled again."""
    from numba.core.caching import FunctionCache
    from numba.core.runtime import rtsys

    def or_emptied(method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(Exception):
                disk.flush()
            return None

    def load(signature: Any, context: Any) -> Any:
        # Numba's own method first imports its whole compiler, which takes longer than a prediction.
        rtsys.initialize(context)
        return disk._load_overload(signature, context)

    disk = FunctionCache(function)
    disk._cache_file = _CheckedFiles(disk._cache_file, inputs)
    disk.load_overload = partial(or_emptied, load)
    disk.save_overload = partial(or_emptied, disk.save_overload)
    return disk


class _CheckedFiles:
    """The cache's files, with each one's key stored inside it and checked when it is loaded.

    Numba's index can name another key's file, if two processes save at once or the disk fills.
    And it watches only the function's own source, so `inputs` adds the rest to the key.
    """

    def __init__(self, files: Any, inputs: tuple[str, str]) -> None:
        self._load, self._save, self.flush = files.load, files.save, files.flush
        self._inputs = inputs

    def save(self, key: Any, code: Any) -> None:
        key = key, self._inputs
        self._save(key, (key, code))

    def load(self, key: Any) -> Any:
        key = key, self._inputs
        entry = self._load(key)
        return entry[1] if entry and entry[0] == key else None


@cache
def _fingerprint(module: str) -> str:
    """Return a hash of the source and the constants that a module's loops can reach."""
    digest = hashlib.sha256()
    for name in sorted(_reached(module, set())):
        members = vars(sys.modules[name]).items()
        constants = [item for item in members if isinstance(item[1], int | float)]
        source = Path(inspect.getfile(sys.modules[name])).read_bytes()
        digest.update(source + repr(constants).encode())
    return digest.hexdigest()


def _reached(module: str, seen: set[str]) -> Iterator[str]:
    """Yield a module, and those whose compiled functions it imports, directly or not."""
    seen.add(module)
    yield module
    for value in vars(sys.modules[module]).values():
        is_compiled = type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__")
        if is_compiled and value.__module__ not in seen:
            yield from _reached(value.__module__, seen)
