"""Choosing a filter's setting from one spectrum, by held-out error."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from eigenfit._backend.threads import spans
from eigenfit._backend.tolerances import NEGLIGIBLE_ERROR
from eigenfit._data.sample import Sample
from eigenfit._solvers.held_out import HeldOut, Validation
from eigenfit._solvers.spectrum import (
    LEARNING_RATE,
    CutOff,
    Filter,
    GradientDescent,
    Ridge,
    Spectrum,
)
from eigenfit._types import Array

_PER_DECADE = 4  # the ridges that are tried in each factor of 10
_RESIDUALS_AT_ONCE = 2**19  # the most that are held, over rows, filters and targets
_TIE = 1e-4  # scores this close are equal, and the smoother fit wins


class Scorer(Protocol):
    """A decomposed problem that can validate any filter."""

    @property
    def sample(self) -> Sample: ...

    @property
    def spectrum(self) -> Spectrum: ...

    def held_out(self, filters: Sequence[Filter]) -> HeldOut: ...


@dataclass(frozen=True)
class FilterChoice:
    """A kind of filter, and its setting. A setting of None is to be tuned, up to `limit`."""

    kind: str
    setting: float | None = None
    limit: float = math.inf  # on the steps or the rank
    learning_rate: float = LEARNING_RATE

    def tune(self, scorer: Scorer) -> tuple[Filter, Validation]:
        """Return the filter with the lowest held-out error, and its validation."""
        return _best_of(self.shortlist(scorer), scorer)

    def shortlist(self, scorer: Scorer) -> list[Filter]:
        """Return the filters to score.

        That is all of them, unless there are groups. Those make each score costly, so a coarse grid
        is scored first, and only the filters around its best are returned.
        """
        filters = self._candidates(scorer.spectrum)
        if scorer.sample.groups is None or len(filters) <= 2 * _PER_DECADE:
            return filters
        middle = filters.index(_best_of(filters[::_PER_DECADE], scorer)[0])
        return filters[max(middle - _PER_DECADE + 1, 0) : middle + _PER_DECADE]

    def _candidates(self, spectrum: Spectrum) -> list[Filter]:
        """Return every filter that may be chosen, starting with the smoothest."""
        if self.kind == "ridge":
            alphas = ridge_grid(spectrum).tolist() if self.setting is None else [self.setting]
            return [Ridge(alpha) for alpha in alphas]
        if self.kind == "cutoff":
            # The score is only an estimate, and a poor one when few directions are left out.
            most = max(1, min(spectrum.rank, 0.9 * len(spectrum.eigenvalues), self.limit))
            ranks = _rank_grid(spectrum, int(most)) if self.setting is None else [self.setting]
            return [CutOff(int(rank)) for rank in ranks]
        rate = self.learning_rate / max(1.0, spectrum.rates.max(initial=0))
        # t steps smooth about as much as a ridge of n / ηt.
        steps = np.rint(spectrum.n / (rate * ridge_grid(spectrum))).clip(1, min(self.limit, 1e15))
        counts = np.unique(steps).tolist() if self.setting is None else [self.setting]
        return [GradientDescent(int(count), rate) for count in counts]


def best_filter(
    filters: Sequence[Filter], held_out: HeldOut, spectrum: Spectrum
) -> tuple[Filter, Validation]:
    """Return the best of the filters that `held_out` has scored, and its validation."""
    best = _lowest(filters, held_out.mean_square, spectrum)
    return filters[best], held_out.of_filter(best, is_exact=isinstance(filters[best], Ridge))


def filters_at_once(scorer: Scorer) -> int:
    """Return how many filters to score at a time, since each has residuals for every row."""
    return max(1, _RESIDUALS_AT_ONCE // scorer.sample.y.size)


def _best_of(filters: Sequence[Filter], scorer: Scorer) -> tuple[Filter, Validation]:
    parts = spans(len(filters), filters_at_once(scorer))
    if len(parts) > 1:
        squares = np.vstack([scorer.held_out(filters[part]).mean_square for part in parts])
        filters = [filters[_lowest(filters, squares, scorer.spectrum)]]
    return best_filter(filters, scorer.held_out(filters), scorer.spectrum)


def _lowest(filters: Sequence[Filter], mean_squares: Array, spectrum: Spectrum) -> int:
    """Return the index of the smoothest filter that ties for the lowest error."""
    scores = np.nan_to_num(mean_squares.mean(axis=1), nan=np.inf, posinf=np.inf)
    # A huge scale with a tiny ridge may score well and yet predict with only a few digits.
    rounding_errors = np.sqrt(scores) * [spectrum.rounding_gain(filter) for filter in filters]
    scores[1:][rounding_errors[1:] > NEGLIGIBLE_ERROR] = np.inf
    return int(np.argmax(scores <= scores.min() * (1 + _TIE)))


def ridge_grid(spectrum: Spectrum, per_decade: int = _PER_DECADE) -> Array:
    """Return ridges in falling order, from one that gives a flat fit down to rounding error."""
    high = math.ceil(per_decade * math.log10(1e3 * spectrum.norm))
    low = math.ceil(per_decade * math.log10(spectrum.rounding))
    return 10.0 ** (np.arange(high, low - 1, -1) / per_decade)


def _rank_grid(spectrum: Spectrum, most: int) -> list[int]:
    """Return ranks a few percent apart, and those at the widest gaps between eigenvalues.

    On a sphere, such a gap is where the harmonics of one degree end.
    """
    e = spectrum.eigenvalues[: most + 1]
    gaps = np.argsort(e[1:] / np.maximum(e[:-1], spectrum.rounding))[:20] + 1
    return [int(rank) for rank in np.union1d(np.rint(np.geomspace(1, most, 100)), gaps)]
