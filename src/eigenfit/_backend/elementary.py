"""exp, cos and arcsin as plain polynomials, accurate to a few units in the last place.

A call into the C library stops a compiled loop from vectorising; these do not. Each polynomial
is interpolated at import, so there is no table of coefficients to trust.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from eigenfit._backend.jit import inlined
from eigenfit._backend.simd import by_precision, low_bits_as_exponent
from eigenfit._types import Array

Coefficients = tuple[float, ...]


def _fit(function: Callable[[Array], Array], low: float, high: float, degree: int) -> Coefficients:
    """Return the coefficients of the Chebyshev interpolant on [low, high], highest power first."""
    interpolant = Chebyshev.interpolate(function, degree, domain=[low, high])
    return tuple(interpolant.convert(kind=Polynomial).coef[::-1].tolist())


_LOG_2 = math.log(2)
# Each is fitted as a correction to its value at zero, so that this value is exact.
_EXP_32, _EXP_64 = (_fit(lambda r: np.expm1(r) / r, -_LOG_2 / 2, _LOG_2 / 2, n) for n in (5, 11))
_SINE = _fit(lambda z: (np.sinc(2 * np.sqrt(z)) - 1) / z, 0, 1 / 16, 7)
_ARCSINE = _fit(lambda z: (np.arcsin(np.sqrt(z)) / np.sqrt(z) - 1) / z, 0, 1 / 4, 11)
# Adding one of these rounds a number to an integer, and leaves it in the lowest bits with the bias
# of an exponent added.
_ROUNDER_32, _ROUNDER_64 = 1.5 * 2.0**23 + 127, 1.5 * 2.0**52 + 1023


@inlined
def _horner(coefficients: Coefficients, x: Any) -> Any:
    total = coefficients[0] * x + coefficients[1]
    for k in range(2, len(coefficients)):
        total = total * x + coefficients[k]
    return total


@inlined
def exp_of_minus(x: Any) -> Any:
    """Return exp(−x) for a SIMD vector x ≥ 0, for as long as that is a normal number."""
    rounder = by_precision(x, _ROUNDER_32, _ROUNDER_64)
    shifted = x * (-1 / _LOG_2) + rounder
    remainder = (rounder - shifted) * _LOG_2 - x
    near_one = _horner(by_precision(x, _EXP_32, _EXP_64), remainder) * remainder + 1.0
    return near_one * low_bits_as_exponent(shifted)


@inlined
def cosine_of_turns(turns: float) -> float:
    """Return cos(2π · turns)."""
    t: float = 0.25 - abs(turns - np.rint(turns))
    correction: float = _horner(_SINE, t * t)
    return 2 * math.pi * t * (1 + t * t * correction)


@inlined
def angle_and_sine(squared_chord: float) -> tuple[float, float]:
    """Return the angle between unit vectors, and its sine, from their squared distance.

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
