"""The library's errors and warnings, with their remedies worded as flags."""

import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from eigenfit._messages import Advice, EigenfitWarning

# A remedy whose setting is neither here nor a flag is for Python alone, and is left out.
_FLAGS = {
    "max_memory": "--max-memory",
    "n_components": "--components",
    "sample_weight": "--weights",
    "return_std": "--std",
    "degree": "--degree",
    "max_degree": "--max-degree",
    "kernel": "--kernel",
    "tolerance": "--tolerance",
    "groups": "--groups",
    "loss='huber'": "--robust",
    "from_lat_lon": "--lat and --lon",
    "SpectralRegressor": "--model kernel",
    "SpectralRegressor(geometry='table')": "--model kernel",
    "HarmonicRegressor": "--model harmonic",
    "RandomFeatureRidge": "--model features",
}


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
