"""Categories, added to any family of kernels at one comparison for each pair of rows.

In each term, all the levels of a category are one learned gap apart. A further term, of the
categories alone, gives each level an offset. Gaps and offsets have one size for all the levels, so
a level with few rows is shrunk towards the rest, as a random effect is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eigenfit._data.training_set import TrainingSet
from eigenfit._kernels.profiles import PROFILES
from eigenfit._kernels.transforms import (
    Affine,
    Lookup,
    Matrix,
    Rounded,
    SideBySide,
    Transform,
    transformed,
)
from eigenfit._selection.families import Family, Parameters, Prior, Pullback
from eigenfit._types import Array

_GAP_DEVIATION = 2.0  # the prior standard deviation of the log of a gap
_OFFSETS = 0.3  # the starting amplitude of the term of offsets
_APART = 3.0  # the starting sum of that term's gaps, over the categories
_INTERACTION = 0.05  # the starting gaps in the other terms, over a typical column's spread
_RARE = 0.005  # the share of the rows below which an indicator's level is rare
_VECTOR_SIZE = 128  # the most columns that stand for one category in `level_vectors`


@dataclass(frozen=True)
class Categories:
    """The categorical columns, whose values a kernel only compares for equality."""

    transforms: tuple[Transform, ...]  # from the rows to a code for each category
    mask: Affine  # the rows with zeros in place of those columns
    count: int

    @classmethod
    def of(cls, data: TrainingSet, X: Array) -> "Categories":
        """Find the categories: columns of codes, and runs of indicators of rare levels."""
        levels, scale, centre = data.level_counts, data.scaling.x_scale, data.scaling.x_centre
        columns = np.flatnonzero(levels).tolist()
        coded = [(np.eye(1, data.d, c)[0] * scale[c], centre[c], levels[c]) for c in columns]
        found = [*coded, *_rare_levels(X * (levels == 0))]
        matrix = np.reshape([weights for weights, _, _ in found], (-1, data.d)).T
        shifts, counts = (np.array([each[k] for each in found], float) for k in (1, 2))
        every, ones = np.arange(len(found)), np.ones(len(found))
        # Scaled so, a level is about as far from the rest as its standardised indicator would be.
        spacing = Affine(every, counts**-0.5, np.zeros(len(found)))
        mask = Affine(np.arange(data.d), np.where(matrix.any(axis=1), 0.0, 1.0), np.zeros(data.d))
        return cls(
            (Matrix(matrix), Affine(every, ones, shifts), Rounded(), spacing), mask, len(found)
        )


def level_vectors(data: TrainingSet) -> tuple[Transform, ...]:
    """Return the map that replaces each coded category by a unit vector for its level.

    It serves the kernels and networks that cannot compare codes. The vectors are orthogonal, as
    indicators are, or for many levels random and so nearly orthogonal.
    """
    counts, scaling, rng = data.level_counts, data.scaling, np.random.default_rng(0)
    if not counts.any():
        return ()
    numbers = np.flatnonzero(counts == 0)
    chains: list[tuple[Transform, ...]] = [(Affine(numbers, 1.0 + 0 * numbers, 0.0 * numbers),)]
    for column in np.flatnonzero(counts)[:, None]:
        code = Affine(column, scaling.x_scale[column], scaling.x_centre[column])
        if (levels := counts[column].item()) <= _VECTOR_SIZE:
            table = np.eye(levels)
        else:
            table = rng.choice([-1, 1], (levels, _VECTOR_SIZE)) / np.sqrt(_VECTOR_SIZE)
        chains.append((code, Lookup(table)))
    return (SideBySide(tuple(chains if len(numbers) else chains[1:])),)


def _rare_levels(X: Array) -> Iterator[tuple[Array, float, int]]:
    """Yield (weights, shift, levels) for each run of rare indicators that exclude one another.

    x · weights + shift is the code of a row's level. Left as a standardised indicator, a rare level
    would lie so far from the other rows that it could share nothing with them, and a batch holds
    too few of its rows to learn otherwise.
    """
    usual, ends = np.median(X, axis=0), np.array([X.min(axis=0), X.max(axis=0)])
    steps, is_on = ends.sum(axis=0) - 2 * usual, usual != X
    is_binary = (ends[:, None] == X).any(axis=0).all(axis=0) & (steps != 0)
    runs: list[list[int]] = []
    is_taken = np.ones(len(X), bool)
    for column in np.flatnonzero(is_binary & (is_on.mean(axis=0) < _RARE)):
        if is_taken[is_on[:, column]].any():
            runs.append([])
            is_taken[:] = False
        runs[-1].append(int(column))
        is_taken |= is_on[:, column]
    for run in runs:
        weights = np.zeros(X.shape[1])
        # No two codes add up to a third, so a new row with two levels is taken for neither.
        weights[run] = (2 * np.arange(len(run)) + 1) / steps[run]
        yield weights, -float(usual @ weights), len(run)


@dataclass(frozen=True)
class WithCategories:
    """A family of kernels for numbers, extended to categories.

    theta holds the parameters of the family for numbers, and then each term's log gaps.
    """

    numbers: Family  # of the masked rows
    categories: Categories
    kept: list[Array]  # for each term, the columns of the family's rows that vary
    prior: Prior

    @classmethod
    def of(cls, numbers: Family, categories: Categories, X: Array) -> "WithCategories":
        """Return the family, starting with levels that act as offsets and hardly interact.

        The starting gaps grow with a category's variety, which is the square root of the chance
        that two rows differ in it.
        """
        terms = numbers.embed(numbers.start.theta, categories.mask(X))[0]
        kept = [np.flatnonzero(np.ptp(Z, axis=0)) for Z in (*terms, X[:, :0])]
        gaps = np.full((len(kept), categories.count), _APART / categories.count)
        codes = transformed(X, categories.transforms)
        varieties = np.sqrt(np.mean(codes != np.roll(codes, 1, axis=0), axis=0) + 1 / len(X))
        for own, Z, columns in zip(gaps, terms, kept, strict=False):
            if len(columns):
                own[:] = _INTERACTION * varieties * np.median(Z[:, columns].std(axis=0))
        prior = Prior.joined(
            numbers.prior, Prior.block(gaps.size, np.log(gaps).ravel(), _GAP_DEVIATION)
        )
        return cls(numbers, categories, kept, prior)

    @property
    def start(self) -> Parameters:
        start, count = self.numbers.start, self.categories.count
        profiles = *start.profiles, PROFILES["laplace_l1"]
        return replace(
            start,
            profiles=tuple(replace(profile, categories=count) for profile in profiles),
            theta=np.append(start.theta, self.prior.means[len(start.theta) :]),
            amplitudes=np.append(start.amplitudes, _OFFSETS),
        )

    def embed(self, theta: Array, X: Array) -> tuple[list[Array], Pullback]:
        (own, gaps), codes = self._split(theta), transformed(X, self.categories.transforms)
        terms, into_numbers = self.numbers.embed(own, self.categories.mask(X))

        def pullback(gradients: Sequence[Array]) -> Array:
            in_terms = [np.zeros_like(Z) for Z in terms]
            for whole, kept, gradient in zip(in_terms, self.kept, gradients, strict=False):
                whole[:, kept] = gradient[:, : len(kept)]
            in_gaps = [gradient[:, -codes.shape[1] :].sum(axis=0) for gradient in gradients]
            return np.append(into_numbers(in_terms), gaps * in_gaps)

        return [
            np.hstack([Z[:, kept], codes, np.broadcast_to(gap, codes.shape)])
            for Z, kept, gap in zip((*terms, X), self.kept, gaps, strict=True)
        ], pullback

    def transforms(self, theta: Array) -> list[tuple[Transform, ...]]:
        (own, gaps), categories = self._split(theta), self.categories

        def of_term(chain: tuple[Transform, ...], kept: Array, gap: Array) -> tuple[Transform]:
            varying = Affine(kept, np.ones(len(kept)), np.zeros(len(kept)))
            constant = Affine(np.zeros(len(gap), int), np.zeros(len(gap)), gap)
            numbers = [(categories.mask, *chain, varying)] if len(kept) else []
            return (SideBySide((*numbers, categories.transforms, (constant,))),)

        return list(map(of_term, [*self.numbers.transforms(own), ()], self.kept, gaps))

    def _split(self, theta: Array) -> tuple[Array, Array]:
        own, logs = np.split(theta, [len(self.numbers.prior.means)])
        return own, np.exp(logs).reshape(len(self.kept), -1)
