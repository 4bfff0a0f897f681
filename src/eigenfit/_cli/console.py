"""What reaches the terminal: results, and the library's messages with their remedies as flags."""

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

from eigenfit._messages import Advice, EigenfitWarning, Remedy, printable, spelled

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
    """Offer only those remedies that a command with these `parameters` can take."""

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
    """Yield a list that holds the block's warnings, each once, when it ends."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", EigenfitWarning)
        yield messages
    messages += dict.fromkeys(f"Warning: {worded(w.message, parameters, place)}" for w in caught)


@contextmanager
def running(context: typer.Context) -> Iterator[None]:
    """Show progress, and end with one message for bad input and none for an interruption."""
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
            # Or the last flush would fail too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(_PIPE_CLOSED) from None
        tell([f"Error: {worded(error, context.params)}"])
        raise typer.Exit(_BAD_INPUT) from None
    except MemoryError:
        tell([f"Error: {worded(_OUT_OF_MEMORY, context.params)}"])
        raise typer.Exit(_BAD_INPUT) from None


def _is_closed_pipe(error: Exception) -> bool:
    """Windows calls it an invalid argument, as it does a bad path, but then names the file."""
    is_invalid = isinstance(error, OSError) and error.errno == errno.EINVAL and not error.filename
    return isinstance(error, BrokenPipeError) or (is_invalid and sys.platform == "win32")


def tell(notices: Iterable[str]) -> None:
    for notice in notices:
        print(printable(notice), file=sys.stderr)


def _fits_a_line(value: object) -> bool:
    """Lists of numbers do. Lists of names may be very long."""
    is_numbers = isinstance(value, list) and bool(value) and not isinstance(value[0], str)
    return is_numbers or isinstance(value, str | int | float)


def show(result: dict[str, Any], *, as_json: bool, remarks: Mapping[str, str] = {}) -> None:
    """Print a result as JSON, or as aligned lines without what does not apply."""
    if as_json:
        print(json.dumps(result, default=str))
        return
    lines = {name: value for name, value in result.items() if _fits_a_line(value)}
    width = max(map(len, lines))
    for name, value in lines.items():
        line = f"{name:<{width}}  {spelled(value):<12}  {remarks.get(name, '')}"
        print(printable(line).rstrip())
