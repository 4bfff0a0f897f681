"""Errors and warnings, whose remedies name an argument in Python and a flag in a command."""

import inspect
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime


def quoted(text: str) -> str:
    """Return the user's text in quotes, cut short and with control characters made visible."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(texts: Sequence[str], most: int = 8) -> str:
    """Return the first few texts in quotes, and a count of the rest."""
    shown = ", ".join(map(quoted, texts[:most]))
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def spelled(value: object) -> str:
    """Return a setting's value as text, without Python's brackets."""
    if isinstance(value, dict):
        return "; ".join(f"{name}: {spelled(item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(spelled, value))
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def summarised(notices: Mapping[str, str], summary: str) -> list[str]:
    """Return each column's notice, or for many columns, `summary` followed by their names."""
    if len(notices) <= 3:
        return list(notices.values())
    return [f"{summary} {counted(len(notices), 'column')}: {listed(list(notices))}."]


def printable(text: str) -> str:
    """Spell out control characters, so that a file's text cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf") else c for c in text)


GIVEN = "Set by the caller, or left at its default"  # the reason that is shown for such a setting


@dataclass(frozen=True)
class Remedy:
    """Something to try, as a clause in which {} stands for a setting.

    The setting has its name in Python, or its flag if only the command line has it.
    """

    text: str
    setting: str


def _in_python(setting: str) -> str | None:
    return None if setting.startswith("--") else setting


def _by_position(rows: Sequence[int]) -> str:
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows))}"


class Advice(Exception):
    """A problem and its remedies. In `cause`, {rows} stands for the numbers of `rows`."""

    def __init__(self, cause: str = "", *remedies: Remedy | str, rows: Sequence[int] = ()) -> None:
        self.cause, self.remedies, self.rows = cause, remedies, rows
        super().__init__(self.worded())

    def worded(
        self,
        spell: Callable[[str], str | None] = _in_python,
        place: Callable[[Sequence[int]], str] = _by_position,
    ) -> str:
        """Return the message, without any remedy whose setting `spell` has no name for."""
        cause = self.cause.replace("{rows}", place(self.rows)) if self.rows else self.cause
        clauses = [
            remedy if isinstance(remedy, str) else remedy.text.replace("{}", name)
            for remedy in self.remedies
            if (name := remedy if isinstance(remedy, str) else spell(remedy.setting))
        ]
        if not clauses:
            return cause
        *others, last = clauses
        options = f"{', '.join(others)}, or {last}" if others else last
        return f"{cause} {options[0].upper()}{options[1:]}."


class InputError(Advice, ValueError):
    """Bad input whose remedy names a setting. Other bad input is a plain ValueError."""


class EigenfitWarning(Advice, UserWarning):
    """The class of every warning that eigenfit gives."""


_held: ContextVar[list[EigenfitWarning] | None] = ContextVar("held", default=None)


@contextmanager
def holding_warnings() -> Iterator[list[EigenfitWarning]]:
    """Collect this thread's warnings in a list instead of giving them, as for a trial fit."""
    held: list[EigenfitWarning] = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """Delay the block's warnings until it ends, and yield a list that then holds their texts."""
    texts: list[str] = []
    try:
        with holding_warnings() as held:
            yield texts
    finally:
        texts += dict.fromkeys(map(str, held))
        for warning in held:
            issue(warning)


def warn(cause: str, *remedies: Remedy | str, rows: Sequence[int] = ()) -> None:
    issue(EigenfitWarning(cause, *remedies, rows=rows))


def issue(warning: EigenfitWarning) -> None:
    """Warn, pointing at the first caller outside this package."""
    if (held := _held.get()) is not None:
        held.append(warning)
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("eigenfit.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)
