"""The memory that a sample brings with it, which matters with thousands of columns or targets.

A solver sizes its matrices by the limit. The sample may take a small allowance on top, and
whatever it takes past that is withheld from the solver.
"""

from eigenfit._compute.resources import FLOAT_BYTES, Resources
from eigenfit._compute.rows import Rows

# The most arrays of a sample's size that a fit holds at once. Of inputs: landmarks, and their
# copies for each term of a kernel. Of targets: coefficients, residuals and held-out predictions.
_OF_INPUTS, _OF_TARGETS = 10, 12
_FEWEST_ROWS = 50


def footprint(rows: Rows, count: int) -> int:
    """The floats that go with this many of the rows."""
    return count * (_OF_INPUTS * rows.shape[1] + _OF_TARGETS * rows.n_targets)


def rows_within(resources: Resources, rows: Rows, *, is_solve_fixed: bool) -> int:
    """A solve whose size the user has fixed may need the whole limit."""
    withheld = 0 if is_solve_fixed else _half(resources)
    return max((_allowance(resources) + withheld) // footprint(rows, 1), _FEWEST_ROWS)


def require_sample(resources: Resources, rows: Rows, count: int) -> None:
    """Refuse a solve of fixed size whose rows alone are too large. Few of them need be scored."""
    floats = count * (4 * rows.shape[1] + 9 * rows.n_targets)
    if not resources.fits(floats - _allowance(resources)):
        purpose = f"Keeping {count:,} rows of {rows.shape[1] + rows.n_targets:,} inputs and targets"
        resources.require(floats, purpose, "ask for a smaller solve", "fit fewer targets at a time")


def beside_sample(resources: Resources, rows: Rows, count: int) -> Resources:
    excess = footprint(rows, count) - _allowance(resources)
    return resources.holding(min(max(excess, 0), _half(resources)))


def _half(resources: Resources) -> int:
    return resources.memory // (2 * FLOAT_BYTES)


def _allowance(resources: Resources) -> int:
    return (resources.memory // 4 + 8 * 10**6) // FLOAT_BYTES
