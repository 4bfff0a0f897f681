"""Writing harmonic coefficients as text, in the layout that SHTOOLS and NumPy both read."""

from typing import BinaryIO

import numpy as np

from eigenfit._estimators.harmonic import HarmonicRegressor
from eigenfit._harmonics.dense import Normalization


def write_coefficients(
    model: HarmonicRegressor, normalization: Normalization, stream: BinaryIO, *, with_std: bool
) -> None:
    tables = np.reshape(model.coefficients(normalization, with_std), (-1, *[model.degree_ + 1] * 2))
    degrees, orders = np.tril_indices(model.degree_ + 1)
    header = (
        f"Real spherical harmonics, normalization {normalization}, no Condon-Shortley phase\n"
        f"l m C S{' std_C std_S' * with_std}"
    )
    lines = np.column_stack([degrees, orders, *tables[:, degrees, orders]])
    np.savetxt(stream, lines, ["%4d"] * 2 + ["% .16e"] * len(tables), header=header)
