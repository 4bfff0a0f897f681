"""A sum of harmonics at d = 3, evaluated at a cost per site that does not grow with its degree."""

import math
from dataclasses import dataclass
from functools import cached_property

from eigenfit._harmonics.fourier import at_sites, fourier_modes
from eigenfit._harmonics.legendre import LegendreTransform
from eigenfit._solve.uncertainty import Factorised
from eigenfit._types import Array


@dataclass(frozen=True)
class Field(Factorised):
    coefficients: Array  # in the column order of `Harmonics`

    @property
    def degree(self) -> int:
        return math.isqrt(len(self.coefficients)) - 1

    @property
    def size(self) -> int:
        return 8

    @property
    def factor_floats(self) -> int:
        return 24 * len(self.coefficients)

    @cached_property
    def factorised(self) -> Array:
        """Its Fourier modes in colatitude and longitude."""
        transform = LegendreTransform.of(self.degree, self.degree + 1)
        return fourier_modes(transform.synthesise(self.coefficients))

    def __call__(self, X: Array) -> Array:
        return at_sites(self.factorised, X)[:, None]
