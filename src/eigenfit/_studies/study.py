"""What a study returns."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

from eigenfit._studies.curves import Curve, span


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


def matches(
    statement: str, curve: Curve, rival: Curve, *, rival_name: str, places: Sequence[str]
) -> Claim:
    """That a curve's risk is nowhere much above a rival's. `places` names each point."""
    ratios = curve.mean / rival.mean
    return Claim(
        statement,
        f"At most 1.25 times the risk of {rival_name} in every setting",
        f"{span(ratios)} times that risk; worst at {places[int(ratios.argmax())]}",
        bool(ratios.max() <= 1.25),
    )
