"""Functions drawn from a kernel's prior, as sums of random features with Gaussian coefficients.

After a fit to many rows, the remaining uncertainty lies in the prior's rare high frequencies. So
those are drawn far more often than they occur, and are weighted down to match.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from eigenfit._kernels.feature_map import FeatureMap
from eigenfit._kernels.kernel import Kernel, Transformed
from eigenfit._kernels.profiles import Profile
from eigenfit._kernels.sum import Sum, Term
from eigenfit._kernels.trend import Trended
from eigenfit._types import Array

Paths: TypeAlias = Callable[[Array], Array]  # from rows to (rows, paths)

WAVES = 2048  # for each term
_EMPHASIS = 6


def prior_paths(kernel: Kernel, d: int, count: int, rng: np.random.Generator) -> Paths:
    match kernel:
        case Trended():
            rest = prior_paths(kernel.kernel, d, count, rng)
            slopes = rng.standard_normal((kernel.basis(np.ones((1, d))).shape[1], count))
            return lambda X: rest(X) + kernel.basis(X) @ slopes
        case Transformed():
            width = kernel.transform(np.ones((1, d))).shape[1]
            inner = prior_paths(kernel.kernel, width, count, rng)
            return lambda X: inner(kernel.transform(X))
        case Sum():
            maps = [_waves(term, d, rng) for term in kernel.terms]
        case Profile(is_angular=False):
            maps = [_waves(Term(1.0, kernel, ()), d, rng)]
        case _:
            maps = [kernel.features(d, 2 * WAVES, rng)]
    draws = [(each, rng.standard_normal((each.size, count))) for each in maps]
    return lambda X: np.sum([each.apply(coefficients, X) for each, coefficients in draws], axis=0)


def _waves(term: Term, d: int, rng: np.random.Generator) -> FeatureMap:
    frequencies, ratios = term.frequencies(d, WAVES, rng, _EMPHASIS)
    features = FeatureMap.fourier(frequencies, rng)
    return replace(features, transforms=term.transforms, weights=np.sqrt(term.amplitude * ratios))
