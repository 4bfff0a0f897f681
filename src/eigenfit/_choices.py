"""The settings that a fit chose or was given, each with its reason."""

from dataclasses import dataclass
from typing import Any

from eigenfit._messages import GIVEN


@dataclass(frozen=True)
class Choice:
    """The value of a setting, and why it has that value."""

    value: Any
    reason: str = GIVEN


def chosen(value: object, given: object, reason: str = "Lowest held-out error") -> Choice:
    """Return the choice of a setting, which the data decided if `given` is None."""
    return Choice(value, reason if given is None else GIVEN)
