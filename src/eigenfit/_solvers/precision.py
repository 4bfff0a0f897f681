"""The choice, once for each model, of the precision in which it predicts.

A kernel's values take half the time in float32. Their rounding errors are multiplied by the
coefficients, which are huge where there is little noise. So the two precisions are compared on some
training rows, and float32 is taken only if it changes the predictions by far less than their error.
"""

from dataclasses import replace

import numpy as np

from eigenfit._backend.tolerances import FLOAT32_ROUNDING
from eigenfit._kernels.kernel import Kernel, KernelColumns
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.local import LocalFunction
from eigenfit._solvers.posterior import FLOAT32_ROWS
from eigenfit._solvers.solution import Composed, Expansion, Function, Tilted

_COMPARED_ROWS = 64


def in_fastest_precision(function: Function, validation: Validation) -> Function:
    """Return the function with its kernel in float32 if that is accurate enough, else as it is."""
    if (rounded := _in_float32(function)) is None:
        return function
    X = validation.sample.X[:_COMPARED_ROWS]
    rounding = np.mean((rounded(X) - function(X)) ** 2, axis=0)
    errors = validation.mean_square[-len(rounding) :]  # Two classes have one process.
    return rounded if (rounding <= FLOAT32_ROUNDING**2 * errors).all() else function


def _in_float32(function: Function) -> Function | None:
    match function:
        case Expansion(basis=KernelColumns() as basis) if _is_slow(basis.kernel, basis.size):
            return replace(function, basis=replace(basis, precision="float32"))
        case LocalFunction(neighbourhoods=cells) if _is_slow(cells.kernel, len(cells.sites.X)):
            return replace(function, precision="float32")
        case Composed() | Tilted() if inner := _in_float32(function.function):
            return replace(function, function=inner)
    return None


def _is_slow(kernel: Kernel, centres: int) -> bool:
    """A kernel of one term is quick anyway, and stays smooth enough for finite differences."""
    return kernel.n_terms > 1 and centres > FLOAT32_ROWS
