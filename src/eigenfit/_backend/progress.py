"""Reports the progress of long work to a listener, so that the maths needs no terminal."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeAlias

Advance: TypeAlias = Callable[[float], None]
Listener: TypeAlias = Callable[[str, float | None], AbstractContextManager[Advance]]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send the progress of work that this thread starts to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def task(label: str, total: float | None) -> Iterator[Advance]:
    """Announce work of size `total`. Any thread may call what this yields with an amount done."""
    listener = _listener.get()
    if listener is None:
        yield lambda amount: None
    else:
        with listener(label, total) as advance:
            yield advance
