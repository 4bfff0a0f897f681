"""What reaches the terminal: results on standard output, and all else on standard error."""

import io
import json
import os
import re
import signal
import sys
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

from eigenfit._messages import EigenfitWarning

_BAD_INPUT, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141

# The library's remedies name its arguments. Here they should name flags.
_IN_FLAGS = {
    "max_memory": "--max-memory",
    "n_components": "--components",
    "sample_weight": "weight",
    "return_std": "--std",
    "SpectralRegressor": "--model kernel",
    "HarmonicRegressor": "--model harmonic",
    " or a larger max_degree": "",
    "Lower max_degree": "Give a lower --degree",
    "kernel must": "--kernel must",
    "tolerance must": "--tolerance must",
    "convert degrees with from_lat_lon": "give degrees with --lat and --lon",
    "fit a model with geometry='table'": "fit with --model kernel",
}


@contextmanager
def running() -> Iterator[None]:
    """Show progress, and end with one message for bad input and none for an interruption."""
    from eigenfit._terminal import showing_progress

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Unwinding, unlike dying, removes half-written files.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with showing_progress():
            yield
        sys.stdout.flush()
    except KeyboardInterrupt:
        raise typer.Exit(_INTERRUPTED) from None
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the last flush fails
        raise typer.Exit(_PIPE_CLOSED) from None
    except (ValueError, OSError) as error:
        tell([f"Error: {error}"])
        raise typer.Exit(_BAD_INPUT) from None
    except MemoryError:
        tell(["Error: the machine ran out of memory. Set --max-memory to what is free."])
        raise typer.Exit(_BAD_INPUT) from None
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def calling_library() -> Iterator[list[str]]:
    """Collect the library's warnings, and word them and its errors for the command line."""
    messages: list[str] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", EigenfitWarning)
            yield messages
    except ValueError as error:
        raise ValueError(_in_flags(str(error))) from error
    messages += dict.fromkeys(f"Warning: {_in_flags(str(warning.message))}" for warning in caught)


def tell(notices: Iterable[str]) -> None:
    for notice in notices:
        print(printable(notice), file=sys.stderr)


def show(result: dict[str, Any], *, as_json: bool) -> None:
    """Print a result as JSON, or as aligned lines without what does not apply."""
    if as_json:
        print(json.dumps(result))
        return
    lines = {name: value for name, value in result.items() if isinstance(value, str | int | float)}
    width = max(map(len, lines))
    for name, value in lines.items():
        text = f"{value:.6g}" if isinstance(value, float) else str(value)
        print(f"{name:<{width}}  {printable(text)}")


def printable(text: str) -> str:
    """Spell out control characters, so that a file's text cannot drive the terminal."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf") else c for c in text)


def _in_flags(message: str) -> str:
    return re.sub("|".join(_IN_FLAGS), lambda match: _IN_FLAGS[match[0]], message)
