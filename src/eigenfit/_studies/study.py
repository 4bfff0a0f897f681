"""What a study returns."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

from eigenfit._studies.curves import Curve


@dataclass(frozen=True)
class Claim:
    statement: str
    test: str  # what the measurements must show for the claim to hold
    measured: str
    holds: bool


@dataclass(frozen=True)
class Study:
    name: str  # of its files
    title: str
    setup: str
    claims: Sequence[Claim]
    curves: Sequence[Curve]
    figure: Figure
