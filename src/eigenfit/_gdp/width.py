"""The automatic width: the narrowest at which the network adds little to the risk.

A finite network has an error of its own, which is its variance over the initial weights. Measuring
it needs no labels, and it falls as a known power of the width. So two narrow trial networks predict
it at every width. All variances here are those of the standardised target.
"""

import math
from collections.abc import Callable

import numpy as np

from eigenfit._backend.progress import listening
from eigenfit._gdp.descent import Trained
from eigenfit._gdp.sphere_data import SphereData
from eigenfit._messages import Remedy, holding_warnings, warn

_ERROR_SHARE = 1 / 20  # of the minimax risk σ²r/n, which the network's own error may add to it
_TRIAL_WIDTH, _TRIAL_ROWS = 4096, 1000
_NEURONS_PER_DIRECTION = 16  # with fewer, training is slow and the error follows no power law
_WIDEST = 2**20
_MOST_WORK = 1e10  # width × steps × `step_cost`: several seconds of training
_ROUNDING = 256


def choose_width(
    data: SphereData,
    train: Callable[[int], Trained],
    *,
    noise_variance: float,
    rank: int,
    decay: float,
    step_cost: int,
    within_memory: int,
) -> int:
    """Return the width, and warn if a limit leaves the network's own error above the noise's.

    `train(width)` trains a network from new initial weights, whose error falls as width^−decay.
    `step_cost` is what one step spends on one neuron, in units of evaluating it at one row.
    """
    within_memory = max(2, within_memory // 2 * 2)
    narrowest = _NEURONS_PER_DIRECTION * rank
    trial_width = min(max(_TRIAL_WIDTH, _rounded(narrowest)), within_memory, _WIDEST)
    with listening(None), holding_warnings():
        trials = train(trial_width), train(trial_width)
    trial_error = _variance_between(data, *trials)

    minimax_risk = noise_variance * rank / data.source.count
    excess = trial_error / max(_ERROR_SHARE * minimax_risk, 1e-30)
    needed = max(trial_width * excess ** (1 / decay), narrowest)
    affordable = max(_MOST_WORK / max(step_cost * trials[0].n_steps, 1), 2 * trial_width)
    width = min(_rounded(min(needed, affordable, _WIDEST)), within_memory)

    own_error = trial_error * (trial_width / width) ** decay
    if width < needed and own_error > minimax_risk:
        _warn_too_narrow(data, width, own_error, minimax_risk, by_memory=width == within_memory)
    return width


def _rounded(width: float) -> int:
    return _ROUNDING * math.ceil(width / _ROUNDING)


def _variance_between(data: SphereData, first: Trained, second: Trained) -> float:
    """Return the variance of two networks' outputs, averaged over some of the training rows."""
    sample = data.source.sample[:_TRIAL_ROWS]
    gap = data.function_of(first.function)(sample.X) - data.function_of(second.function)(sample.X)
    return float(np.average(gap[:, 0] ** 2, weights=sample.weights)) / 2


def _warn_too_narrow(
    data: SphereData, width: int, own_error: float, minimax_risk: float, *, by_memory: bool
) -> None:
    scale = data.source.scaling.y_scale.item()
    limit = "fits in memory" if by_memory else "is chosen automatically"
    warn(
        f"At width {width:,}, the widest that {limit}, the network has an error of its own of "
        f"about {scale * math.sqrt(own_error):.3g} RMS, beside the "
        f"{scale * math.sqrt(minimax_risk):.3g} that the noise leaves.",
        Remedy("raise {}", "max_memory") if by_memory else Remedy("give a larger {}", "width"),
        Remedy("use {}, which has no such error", "HarmonicRegressor"),
    )
