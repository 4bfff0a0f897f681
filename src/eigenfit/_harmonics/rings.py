"""The harmonics' normal matrix, written out. At d = 3 a row costs degree², not degree⁴."""

from dataclasses import dataclass

import numpy as np

from eigenfit._compute.basis import Moments, moments
from eigenfit._compute.resources import Resources
from eigenfit._compute.rows import Rows
from eigenfit._harmonics.equations import Equations, sum_equations_exactly
from eigenfit._harmonics.gram import gram_matrix
from eigenfit._sphere.harmonics import Harmonics


@dataclass(frozen=True)
class RingMoments(Moments):
    equations: Equations  # which the matrix was made from, and which are far smaller


def sum_moments(rows: Rows, degree: int, resources: Resources) -> Moments:
    if rows.shape[1] == 3:
        return moments_by_rings(rows, degree, resources)
    return moments(rows, Harmonics(rows.shape[1], degree), resources)


def moments_by_rings(rows: Rows, degree: int, resources: Resources) -> RingMoments:
    """What `moments` gives for `Harmonics(3, degree)` and one target."""
    equations, size = sum_equations_exactly(rows, degree, resources), (degree + 1) ** 2
    matrix = np.empty((size + 2, size + 2))
    matrix[:size, :size] = gram_matrix(equations.weight_sums)
    matrix[-1] = matrix[:, -1] = np.append(equations.target_sums, [0, equations.squares])
    matrix[size] = matrix[0]  # the constant is the first harmonic
    matrix[:, size] = matrix[:, 0]
    return RingMoments(matrix, size, equations)
