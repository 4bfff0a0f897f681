"""Choosing a filter's setting from one spectrum, by leave-one-out."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from eigenfit._compute.basis import Basis
from eigenfit._kernels.kernel import Kernel
from eigenfit._solve.filters import LEARNING_RATE, CutOff, Filter, GradientDescent, Ridge
from eigenfit._solve.problems import HeldOut
from eigenfit._solve.spectrum import Spectrum
from eigenfit._types import Array

_PER_DECADE = 4
_MAX_WOBBLE = 1e-6  # what rounding may do to a tuned fit, for a target of unit spread
_TIE = 1e-4  # scores this close are equal, and the smoother fit wins


@dataclass(frozen=True)
class FilterChoice:
    """A kind of filter, with its setting fixed, or None for one tuned up to `limit`."""

    kind: str
    setting: float | None = None
    limit: float = math.inf  # on the steps or the rank
    learning_rate: float = LEARNING_RATE

    def candidates(self, spectrum: Spectrum) -> list[Filter]:
        """The settings to score, smoothest first."""
        if self.kind == "ridge":
            alphas = ridge_grid(spectrum).tolist() if self.setting is None else [self.setting]
            return [Ridge(alpha) for alpha in alphas]
        if self.kind == "cutoff":
            # The score is only an estimate, and a poor one when few directions are left out.
            most = max(1, min(spectrum.rank, 0.9 * len(spectrum.eigenvalues), self.limit))
            ranks = _every_rank(spectrum, int(most)) if self.setting is None else [self.setting]
            return [CutOff(int(rank)) for rank in ranks]
        rate = self.learning_rate / max(1.0, spectrum.rates.max(initial=0))
        # t steps smooth about as much as a ridge of n / ηt.
        steps = np.clip(
            np.rint(spectrum.n / (rate * ridge_grid(spectrum))), 1, min(self.limit, 1e15)
        )
        counts = np.unique(steps).tolist() if self.setting is None else [self.setting]
        return [GradientDescent(int(count), rate) for count in counts]


def ridge_grid(spectrum: Spectrum, per_decade: int = _PER_DECADE) -> Array:
    """Every ridge that matters, so that none lies past an edge: from a flat fit to rounding."""
    high = math.ceil(per_decade * math.log10(1e3 * spectrum.norm))
    low = math.ceil(per_decade * math.log10(spectrum.rounding))
    return 10.0 ** (np.arange(high, low - 1, -1) / per_decade)


def _every_rank(spectrum: Spectrum, most: int) -> list[int]:
    """Ranks a few percent apart, and those at the widest gaps, where a degree may end."""
    e = spectrum.eigenvalues[: most + 1]
    gaps = np.argsort(e[1:] / np.maximum(e[:-1], spectrum.rounding))[:20] + 1
    return [int(rank) for rank in np.union1d(np.rint(np.geomspace(1, most, 100)), gaps)]


@dataclass(frozen=True)
class Expansion:
    """f(x) = intercept + Σ_j coefficients[j] φ_j(x), for each target."""

    basis: Basis
    coefficients: Array
    intercept: Array


@dataclass(frozen=True)
class Tuned:
    """The best of several filters, and how it scored."""

    filter: Filter
    mean_square: Array  # for each target
    residuals: Array  # leave-one-out, on the first rows of the sample

    @classmethod
    def best(cls, filters: Sequence[Filter], held_out: HeldOut, spectrum: Spectrum) -> "Tuned":
        mean_square = held_out.mean_square
        scores = np.nan_to_num(mean_square.mean(axis=1), nan=np.inf, posinf=np.inf)
        # A huge scale with a tiny ridge may score well and yet predict with only a few digits.
        wobble = np.sqrt(scores) * [spectrum.fragility(filter) for filter in filters]
        scores[1:][wobble[1:] > _MAX_WOBBLE] = np.inf
        best = int(np.argmax(scores <= scores.min() * (1 + _TIE)))
        return cls(filters[best], mean_square[best], held_out.residuals[:, best].copy())

    @property
    def setting(self) -> float:
        """The filter's ridge, steps or rank."""
        return float(astuple(self.filter)[0])

    @property
    def score(self) -> float:
        """Targets are standardised, so that each counts the same."""
        return float(self.mean_square.mean())


@dataclass(frozen=True)
class Fit:
    """A kernel model, tuned and solved."""

    kernel: Kernel
    expansion: Expansion
    tuned: Tuned
    spectrum: Spectrum  # without its eigenvectors
