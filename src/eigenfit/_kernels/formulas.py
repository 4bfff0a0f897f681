"""The named kernels. Each is a distance, and a profile that turns it into the kernel in place."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from eigenfit._compute.elementary import angle_and_sine, decay
from eigenfit._compute.jit import compiled
from eigenfit._types import Array


@dataclass(frozen=True)
class Formula:
    profile: Callable[[Array], None]
    l1: bool = False  # the profile takes the L1 distance, not the squared Euclidean one
    angular: bool = False  # defined on unit rows


@compiled
def _rbf(values: Array) -> None:
    """exp(−r²/2)"""
    for i in range(values.size):
        values[i] = decay(values[i] / 2)


@compiled
def _matern52(values: Array) -> None:
    """(1 + s + s²/3) exp(−s), with s = √5 r"""
    for i in range(values.size):
        s = math.sqrt(5 * values[i])
        values[i] = (1 + s + s * s * (1 / 3)) * decay(s)


@compiled
def _laplace(values: Array) -> None:
    """exp(−r)"""
    for i in range(values.size):
        values[i] = decay(math.sqrt(values[i]))


@compiled
def _laplace_l1(values: Array) -> None:
    """exp(−r), with r the L1 distance"""
    for i in range(values.size):
        values[i] = decay(values[i])


@compiled
def _ntk(values: Array) -> None:
    """(1 + cos θ)(π − θ) / 2π, which is equation 2"""
    for i in range(values.size):
        angle, _ = angle_and_sine(values[i])
        values[i] = max(1 - values[i] / 4, 0.0) * (1 - angle * (1 / math.pi))


@compiled
def _ntk_unaugmented(values: Array) -> None:
    """cos θ (π − θ) / 2π"""
    for i in range(values.size):
        angle, _ = angle_and_sine(values[i])
        values[i] = (0.5 - values[i] / 4) * (1 - angle * (1 / math.pi))


@compiled
def _relu(values: Array) -> None:
    """(sin θ + (π − θ) cos θ) / π"""
    for i in range(values.size):
        angle, sine = angle_and_sine(values[i])
        values[i] = sine * (1 / math.pi) + (1 - angle * (1 / math.pi)) * (1 - values[i] / 2)


FORMULAS = {
    "rbf": Formula(_rbf),
    "matern52": Formula(_matern52),
    "laplace": Formula(_laplace),
    "laplace_l1": Formula(_laplace_l1, l1=True),
    "ntk": Formula(_ntk, angular=True),
    "relu": Formula(_relu, angular=True),
    "ntk_unaugmented": Formula(_ntk_unaugmented, angular=True),
}
# The last serves the network without its augmented feature, and is not offered by name.
NAMES = tuple(name for name in FORMULAS if name != "ntk_unaugmented")
