"""Printing results, and the library's messages with their remedies worded as flags."""

import errno
import io
import json
import os
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import typer

from eigenfit._messages import Advice, EigenfitWarning, InputError, Remedy, printable, spelled

_BAD_INPUT, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141
# A remedy whose setting is neither here nor a flag is for Python alone, and is left out.
_FLAGS = {
    "max_memory": "--max-memory",
    "n_components": "--components",
    "sample_weight": "--weights",
    "return_std": "--std",
    "degree": "--degree",
    "max_degree": "--max-degree",
    "kernel": "--kernel",
    "trend": "--trend",
    "tolerance": "--tolerance",
    "groups": "--groups",
    "spacing": "--spacing",
    "region": "--region",
    "at": "--at",
    "crs": "--crs",
    "missing": "--missing",
    "loss": "--loss",
    "bounds": "--bounds",
    "bounds=None": "--bounds none",
    "horizon": "--horizon",
    "missing=()": "--missing none",
    "max_distance": "--max-distance",
    "samples": "--samples",
    "loss='huber'": "--robust",
    "from_lat_lon": "--lat and --lon",
    "SpectralRegressor": "--model kernel",
    "SpectralRegressor(geometry='table')": "--model kernel",
    "HarmonicRegressor": "--model harmonic",
    "RandomFeatureRidge": "--model features",
}
_OUT_OF_MEMORY = Advice(
    "the machine ran out of memory.",
    Remedy("set {} to what is free", "max_memory"),
    Remedy("give a wider {}", "spacing"),
    "close other programs",
)


def worded(
    problem: BaseException | str,
    parameters: Collection[str],
    place: Callable[[Sequence[int]], str] | None = None,
) -> str:
    """Return the message, with only the remedies that a command with `parameters` can take."""

    def spell(setting: str) -> str | None:
        flag = _FLAGS.get(setting, setting)
        name = flag.split()[0].removeprefix("--").removeprefix("no-").replace("-", "_")
        return flag if flag.startswith("--") and name in parameters else None

    if not isinstance(problem, Advice):
        return str(problem)
    return problem.worded(spell) if place is None else problem.worded(spell, place)


@contextmanager
def collecting_warnings(
    parameters: Collection[str], place: Callable[[Sequence[int]], str] | None = None
) -> Iterator[list[str]]:
    """Yield a list that is filled with the block's distinct warnings when the block ends."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", EigenfitWarning)
        for category in (DeprecationWarning, PendingDeprecationWarning):  # are for developers
            warnings.simplefilter("ignore", category)
        try:
            yield messages
        except InputError as error:  # It names rows as the warnings do.
            raise ValueError(worded(error, parameters, place)) from None
    messages += dict.fromkeys(f"Warning: {worded(w.message, parameters, place)}" for w in caught)


@contextmanager
def running(context: typer.Context) -> Iterator[None]:
    """Run a command with a progress display. Bad input ends it with one line, and no traceback."""
    from eigenfit._terminal import showing_progress

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with nullcontext() if context.params.get("quiet") else showing_progress():
            yield
        sys.stdout.flush()
    except KeyboardInterrupt:
        raise typer.Exit(_INTERRUPTED) from None
    except (ValueError, OSError) as error:
        if _is_closed_pipe(error):
            # Otherwise Python's flush at exit would fail on the same pipe.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(_PIPE_CLOSED) from None
        tell([f"Error: {worded(error, context.params)}"])
        raise typer.Exit(_BAD_INPUT) from None
    except MemoryError:
        tell([f"Error: {worded(_OUT_OF_MEMORY, context.params)}"])
        raise typer.Exit(_BAD_INPUT) from None


def _is_closed_pipe(error: Exception) -> bool:
    """Return whether the reader has gone. Windows reports that as EINVAL with no file name."""
    is_invalid = isinstance(error, OSError) and error.errno == errno.EINVAL and not error.filename
    return isinstance(error, BrokenPipeError) or (is_invalid and sys.platform == "win32")


def tell(notices: Iterable[str]) -> None:
    for notice in notices:
        print(printable(notice), file=sys.stderr)


def _fits_a_line(value: object) -> bool:
    """Return whether to print a value. A list of names may be very long, and is left out."""
    is_numbers = isinstance(value, list | tuple) and bool(value) and not isinstance(value[0], str)
    return is_numbers or isinstance(value, str | int | float)


def show(
    result: dict[str, Any],
    *,
    as_json: bool,
    remarks: Mapping[str, str] = {},
    closing: Sequence[str] = (),
) -> None:
    """Print a result as JSON, or as aligned lines of the entries that have a short value."""
    if as_json:
        print(json.dumps(result, default=str))
        return
    lines = {name: value for name, value in result.items() if _fits_a_line(value)}
    width = max(map(len, lines))
    for name, value in lines.items():
        line = f"{name:<{width}}  {spelled(value):<12}  {remarks.get(name, '')}"
        print(printable(line).rstrip())
    if closing:
        print("", *map(printable, closing), sep="\n")
