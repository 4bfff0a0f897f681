"""The narrowest width whose own error is small beside the minimax risk σ²r/n.

A network's own error is its variance over the initial weights, which needs no labels to measure
and falls as 1/m. So a few narrow pilot networks predict it at every width.
"""

import math
from collections.abc import Callable

import numpy as np

from eigenfit._compute.progress import listening
from eigenfit._gdp.rows import SphereData
from eigenfit._messages import Remedy, holding_warnings, warn
from eigenfit._types import Array

_PILOT_WIDTH = 4096
_PILOT_ROWS = 1000
_NEURONS_PER_DIRECTION = 16  # with fewer, training is slow and the error is well above c/m
_ROUNDING = 256


def choose_width(
    data: SphereData,
    pilot: Callable[[int], Callable[[Array], Array]],
    *,
    noise_variance: float,
    rank: int,
    within_memory: int,
) -> int:
    """`pilot(width)` trains a fresh network. Variances are those of the standardised target."""
    effort = data.source.resources.effort
    widest = max(2, min(effort.widest_network, within_memory // 2 * 2))
    narrowest = _NEURONS_PER_DIRECTION * rank
    pilot_width = min(max(_PILOT_WIDTH, narrowest), widest)
    constant = pilot_width * _variance_over_draws(data, lambda: pilot(pilot_width))
    minimax_risk = noise_variance * rank / data.source.count
    allowed = effort.width_error_share * minimax_risk
    if constant > allowed * widest:
        _warn_too_narrow(data, widest, constant / widest, minimax_risk)
        return widest
    needed = max(narrowest, constant / allowed if constant else 0)
    return min(_ROUNDING * math.ceil(needed / _ROUNDING), widest)


def _variance_over_draws(data: SphereData, train: Callable[[], Callable[[Array], Array]]) -> float:
    """Averaged over some of the rows, since those are where predictions will be wanted."""
    sample, effort = data.source.sample[:_PILOT_ROWS], data.source.resources.effort
    with listening(None), holding_warnings():
        outputs = [train()(sample.X)[:, 0] for _ in range(effort.pilot_networks)]
    return float(np.average(np.var(outputs, axis=0, ddof=1), weights=sample.weights))


def _warn_too_narrow(data: SphereData, width: int, own_error: float, minimax_risk: float) -> None:
    scale = data.source.scaling.y_scale.item()
    is_memory_bound = width < data.source.resources.effort.widest_network
    bound = "fits in memory" if is_memory_bound else "is chosen automatically"
    warn(
        f"At width {width:,}, the widest that {bound}, the network has an error of its own of "
        f"about {scale * math.sqrt(own_error):.3g} RMS, beside the "
        f"{scale * math.sqrt(minimax_risk):.3g} that the noise leaves.",
        Remedy("raise {}", "max_memory")
        if is_memory_bound
        else Remedy("give a larger {}", "width"),
        Remedy("use {}, which has no such error", "HarmonicRegressor"),
    )
