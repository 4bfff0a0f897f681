"""Profiles together with their derivatives, which learning needs."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from eigenfit._compute.elementary import decay
from eigenfit._compute.jit import compiled
from eigenfit._types import Array


@dataclass(frozen=True)
class Differentiable:
    # Turns distances into kernel values in place, and writes d value / d distance.
    with_slope: Callable[[Array, Array], None]
    l1: bool = False  # the distance is L1, not the squared Euclidean one


@compiled
def _matern52(values: Array, slopes: Array) -> None:
    for i in range(values.size):
        s = math.sqrt(5 * values[i])
        e = decay(s)
        values[i], slopes[i] = (1 + s + s * s * (1 / 3)) * e, (-5 / 6) * (1 + s) * e


@compiled
def _matern32(values: Array, slopes: Array) -> None:
    for i in range(values.size):
        s = math.sqrt(3 * values[i])
        e = decay(s)
        values[i], slopes[i] = (1 + s) * e, -1.5 * e


@compiled
def _laplace_l1(values: Array, slopes: Array) -> None:
    for i in range(values.size):
        e = decay(values[i])
        values[i], slopes[i] = e, -e


@compiled
def _laplace(values: Array, slopes: Array) -> None:
    for i in range(values.size):
        r = math.sqrt(values[i])
        e = decay(r)
        values[i], slopes[i] = e, -e / (2 * r) if r > 0 else 0.0


@compiled
def _rbf(values: Array, slopes: Array) -> None:
    for i in range(values.size):
        e = decay(values[i] / 2)
        values[i], slopes[i] = e, -e / 2


RBF = Differentiable(_rbf)
LAPLACE = Differentiable(_laplace)
MATERN52 = Differentiable(_matern52)
MATERN32 = Differentiable(_matern32)
LAPLACE_L1 = Differentiable(_laplace_l1, l1=True)
