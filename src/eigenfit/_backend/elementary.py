"""exp, cos and arcsin as plain polynomials, accurate to a few units in the last place.

A call into the C library stops a compiled loop from vectorising; these do not. Each polynomial
is interpolated at import, so there is no table of coefficients to trust.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from eigenfit._backend.jit import inlined
from eigenfit._types import Array

Coefficients = tuple[float, ...]


def _fit(function: Callable[[Array], Array], low: float, high: float, degree: int) -> Coefficients:
    """Coefficients, highest power first, of the Chebyshev interpolant on [low, high]."""
    interpolant = Chebyshev.interpolate(function, degree, domain=[low, high])
    return tuple(interpolant.convert(kind=Polynomial).coef[::-1].tolist())


_LOG_2 = math.log(2)
_EXP = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
# Both are fitted as corrections to their value at zero, so that this value is exact.
_SINE = _fit(lambda z: (np.sinc(2 * np.sqrt(z)) - 1) / z, 0, 1 / 16, 7)
_ARCSINE = _fit(lambda z: (np.arcsin(np.sqrt(z)) / np.sqrt(z) - 1) / z, 0, 1 / 4, 11)
# Adding this rounds to an integer and leaves it, plus the exponent's bias, in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023


@inlined
def _horner(coefficients: Coefficients, x: float) -> float:
    total = coefficients[0]
    for k in range(1, len(coefficients)):
        total = total * x + coefficients[k]
    return total


@inlined
def decay(x: float) -> float:
    """exp(−x) for x ≥ 0. Tiny results flush to zero: their products would be slow subnormals."""
    shifted = _ROUNDER - x * (1 / _LOG_2)
    remainder = -x - (shifted - _ROUNDER) * _LOG_2
    power_of_two = np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64)
    return 0.0 if x > 300 else _horner(_EXP, remainder) * float(power_of_two)


@inlined
def cosine_of_turns(turns: float) -> float:
    """cos(2π · turns)."""
    t: float = 0.25 - abs(turns - np.rint(turns))
    return 2 * math.pi * t * (1 + t * t * _horner(_SINE, t * t))


@inlined
def angle_and_sine(squared_chord: float) -> tuple[float, float]:
    """The angle between unit vectors, and its sine, from their squared distance.

    The distance keeps the digits that arccos of an inner product loses for close vectors.
    """
    half_sine_squared = min(squared_chord / 4, 1.0)
    cosine = 1 - 2 * half_sine_squared
    # Each third of the range has an arcsine whose argument is at most 1/2.
    middle = abs(cosine) <= 0.5
    z = cosine * cosine if middle else min(half_sine_squared, 1 - half_sine_squared)
    arcsine = (cosine if middle else math.sqrt(z)) * (1 + z * _horner(_ARCSINE, z))
    outer = 2 * arcsine if cosine > 0 else math.pi - 2 * arcsine
    sine = 2 * math.sqrt(half_sine_squared * (1 - half_sine_squared))
    return (math.pi / 2 - arcsine if middle else outer), sine
