"""How loops are compiled: lazily, serially, without the GIL, and cached on disk if possible.

Numba's own `parallel=True` is unsafe after a fork and from two threads, so loops stay serial and
`threads.py` runs them side by side.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

from eigenfit._compute.jit_cache import SafeCache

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
