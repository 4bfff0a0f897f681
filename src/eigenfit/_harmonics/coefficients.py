"""Coefficients at d = 3 as geodesy and geomagnetism lay them out: by degree and order."""

from typing import Literal, TypeAlias, get_args

import numpy as np

from eigenfit._harmonics.dense import HarmonicVariance
from eigenfit._harmonics.posterior import Posterior
from eigenfit._solve.solution import Function
from eigenfit._sphere.degrees import column_degrees, column_orders, degree_within
from eigenfit._types import Array

Normalization: TypeAlias = Literal["4pi", "schmidt", "ortho"]
NORMALIZATIONS = get_args(Normalization)


def by_degree_and_order(values: Array, normalization: Normalization) -> Array:
    """(cosine or sine, l, m), from the column order of `Harmonics`, whose mean square is 1."""
    degree = degree_within(3, len(values))
    degrees, (orders, is_sine) = column_degrees(3, degree), column_orders(degree)
    mean_squares = {"4pi": 1, "schmidt": 1 / (2 * degrees + 1), "ortho": 1 / (4 * np.pi)}
    table = np.zeros((2, degree + 1, degree + 1))
    table[is_sine.astype(int), degrees, orders] = values / np.sqrt(mean_squares[normalization])
    return table


def coefficient_variances(variance: Function | None, noise: float) -> Array:
    if isinstance(variance, Posterior):
        return variance.coefficient_variances()
    if not isinstance(variance, HarmonicVariance):
        raise ValueError("This model holds no covariance for its coefficients. Fit it again.")
    # As version 1 files hold it. The constant's error is that of the level and of all the others.
    level = max(variance.floor - noise, 0) + np.sum((variance.mean @ variance.factor) ** 2)
    return np.append(level, np.sum(variance.factor**2, axis=1))
