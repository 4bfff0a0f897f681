"""How large a dense solve may be within the memory limit, and refusing one that is larger."""

import math

from eigenfit._compute.resources import FLOAT_BYTES, Resources
from eigenfit._messages import Remedy
from eigenfit._solve.spectrum import WORKSPACE

_PRIMAL_WORKSPACE = WORKSPACE + 2  # the sums, and a factor or a second thread's share
_FEWEST_TARGETS = 100


def exact_rows_within(resources: Resources) -> int:
    """The most rows that an exact solve takes unasked."""
    within_memory = math.isqrt(resources.memory // (FLOAT_BYTES * WORKSPACE))
    return max(2, min(resources.effort.exact_rows, within_memory))


def basis_size_within(resources: Resources) -> int:
    return math.isqrt(resources.memory // (FLOAT_BYTES * _PRIMAL_WORKSPACE))


def targets_within(resources: Resources, size: int) -> int:
    """How many targets may be summed with a basis, in a square matrix that is held twice over."""
    spare = max(resources.memory // FLOAT_BYTES - 2 * size**2, 0)  # less a factor and eigenvectors
    return max(math.isqrt(spare // 3) - size, _FEWEST_TARGETS)


def require_exact(resources: Resources, rows: int, remedy: Remedy | str) -> None:
    resources.require(WORKSPACE * rows**2, f"An exact solve on {rows:,} rows", remedy)


def require_basis(resources: Resources, size: int, functions: str, remedy: Remedy | str) -> None:
    resources.require(_PRIMAL_WORKSPACE * size**2, f"A fit on {size:,} {functions}", remedy)
