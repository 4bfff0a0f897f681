"""Choosing between models, by a paired test of their held-out losses."""

import math
from collections.abc import Mapping

import numpy as np

from eigenfit._backend.tolerances import NEGLIGIBLE_ERROR
from eigenfit._solvers.held_out import Losses

_TIE = 0.01  # a smaller relative gain in the loss is a tie, however significant it is


def preferred(options: Mapping[str, Losses]) -> tuple[str, str]:
    """Return the first option that is within one standard error of the best, and the reason.

    This is Breiman's rule. The options are in order of preference, for use in a tie.
    """
    best, *others = options
    for name in others:
        if _excess(options[name], options[best])[0] < 0:
            best = name
    for name, losses in options.items():
        excess, standard_error = _excess(losses, options[best])
        if name != best and excess <= max(standard_error, _TIE):
            return name, f"Held-out rows cannot tell it from {best}, so it is kept as the default"
        if name == best:
            break
    rest = {name: _excess(options[name], options[best])[0] for name in options if name != best}
    if not rest:
        return best, "It is the only candidate"
    second = min(rest, key=rest.__getitem__)
    gain = rest[second] / (1 + rest[second])
    return best, f"Its held-out loss is {gain:.1%} below that of {second}"


def _excess(losses: Losses, reference: Losses) -> tuple[float, float]:
    """Return the mean loss above the reference's and its standard error, both relative to it."""
    _, own, theirs = np.intersect1d(losses.positions, reference.positions, return_indices=True)
    floor = NEGLIGIBLE_ERROR**2
    if len(own) < 2:
        return (losses.values.mean() + floor) / (reference.values.mean() + floor) - 1, 0.0
    baseline = reference.values[theirs]
    gaps = (losses.values[own] - baseline) / (baseline.mean() + floor)
    # Rows of one group err together, so their deviations add up before they are squared.
    units = own if losses.groups is None else losses.groups[own]
    deviations = np.bincount(np.unique(units, return_inverse=True)[1], gaps - gaps.mean())
    return float(gaps.mean()), math.sqrt(deviations @ deviations) / len(gaps)
