"""`kernel_matrix`: the values of a named or learned kernel between arrays or data frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eigenfit._arguments import number
from eigenfit._estimators.reading import inputs_for
from eigenfit._kernels.named import KernelName, LearnedKernel, named_family
from eigenfit._tables.encoder import encoder_of
from eigenfit._tables.frame_inputs import Rules
from eigenfit._tables.frames import by_name, is_frame, read
from eigenfit._tables.preparation import Preparation
from eigenfit._types import Array


def kernel_matrix(
    X: ArrayLike, Y: ArrayLike | None = None, *, kernel: KernelName, length_scale: float = 1.0
) -> Array:
    """Return the kernel between each row of X and each row of Y, which defaults to X.

    With r = distance / length_scale: "rbf" is exp(−r²/2), "matern52" is Matérn 5/2, "laplace" is
    exp(−r), and "laplace_l1" is the same with the L1 distance. "ntk" and "relu" depend only on the
    angle between unit rows, and have no scale. `kernel` may also be a function k(X, Y), or a fitted
    model's learned `kernel_`. As that model did, standardise the rows first; but if it was fitted
    on a data frame with text or blanks, give such frames as they are.
    """
    family = named_family(kernel)
    function = family.with_trend(number("length_scale", length_scale))
    if isinstance(kernel, LearnedKernel) and kernel.is_of_table and is_frame(X):
        X, Y = _scaled_rows(kernel, [X, X if Y is None else Y])
    X = family.checked_rows("X", X)
    Y = X if Y is None else family.checked_rows("Y", Y)
    if X.shape[1] != Y.shape[1]:
        raise ValueError(
            f"A kernel compares rows of one length; got {X.shape[1]} and {Y.shape[1]} columns."
        )
    return np.asarray(function(X, Y))


def _scaled_rows(kernel: LearnedKernel, frames: Sequence[Any]) -> list[Array]:
    """Return frames encoded and scaled for a learned kernel.

    The first one's medians fill blanks.
    """
    inputs = inputs_for(kernel, frames[0], Rules(seeks_placeholders=True))
    preparation = Preparation(None, inputs, from_frame=True, seeks_placeholders=True)
    sources = kernel.sources(len(preparation.labels), preparation.labels)
    matrices = (
        encoder_of(preparation).matrix(read(by_name(X, preparation), preparation)) for X in frames
    )
    return [kernel.scaling.inputs(np.where(sources < 0, 0, X[:, sources])) for X in matrices]
