"""Expectation propagation for labels whose chance is Φ(f) (Rasmussen and Williams, section 3.6).

Each row's likelihood is replaced by a site: a Gaussian observation ν/τ with noise 1/τ. The site is
chosen to do to the row's cavity, which is the posterior without it, what the label would do. So a
sweep is one weighted Gaussian solve, and the cavities are its leave-one-out predictions.

A row has two counts, of labels for and against. A count of w repeats a label's site w times.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.special

from eigenfit._backend.jit import compiled
from eigenfit._backend.linalg import call, factorise, mirror_lower, solve_by_factor, square_factor
from eigenfit._backend.rows import Block
from eigenfit._data.sample import Sample
from eigenfit._solvers.posterior import leave_out_by_factor
from eigenfit._types import Array

_SIGNS = np.array([1.0, -1.0])  # of a label for a class, and of one against it
_DAMPING = 0.85  # the share of its way that a site moves, since all of them move at once
_SWEEPS = 3  # over the first rows
_REPEAT_STEPS = 12  # of the iteration that matches the sites of a row with several labels
_INVERSE_STEPS = 4  # of the iteration that recovers the sites from a posterior
_MOST_LEVERAGE = 0.999  # the largest share of a posterior's precision that one site may hold
_SUREST = 5.0  # the cap on a label's margin, in standard deviations, so that no site vanishes
_FIRST_ROWS = 500  # the most rows in the first sweeps
_WIDEST = 200.0  # the cap on the variance of the first cavities
_SETTLED = 0.5  # the median variance of the cavities below which a repeated sweep is skipped
_FEW_ROWS = 150  # up to this many, float32 saves no time
_SINGLE_RANGE = 3e4  # the largest prior variance times a count that float32 can bear


def for_and_against(rows: Block | Sample) -> Array:
    """Return the counts of labels for and against each process, from the rows' class shares."""
    return tallied(rows.weights[:, None] * rows.y)


def tallied(counts: Array) -> Array:
    """Return (processes, rows, 2) counts for and against, from (rows, classes) counts."""
    own = counts[:, 1:] if counts.shape[1] == 2 else counts
    return np.stack([own.T, np.maximum(counts.sum(axis=1) - own.T, 0)], axis=2)


class Normal(NamedTuple):
    """Independent normal distributions, one for each row."""

    means: Array
    variances: Array

    def at(self, rows: Array | slice) -> "Normal":
        return Normal(self.means[rows], self.variances[rows])

    def times(self, sites: "Sites") -> "Normal":
        """Return these distributions with the sites multiplied in."""
        shrinkage = 1 / (1 + self.variances * sites.precisions)
        means = shrinkage * (self.means + self.variances * sites.shifts)
        return Normal(means, shrinkage * self.variances)

    def over(self, sites: "Sites") -> "Normal":
        """Return these distributions with the sites divided out.

        An estimated site may claim more than all of the precision, so its share is capped.
        """
        shares = -_MOST_LEVERAGE / np.maximum(self.variances * sites.precisions, _MOST_LEVERAGE)
        return self.times(Sites(shares * sites.precisions, shares * sites.shifts))


class Sites(NamedTuple):
    """Gaussian factors exp(νf − τf²/2), which stand in for the labels' likelihoods."""

    precisions: Array  # τ
    shifts: Array  # ν


def _site(cavity: Normal) -> Sites:
    """Return the sites of one label for and one against, along the last axis.

    These are equations 3.58 and 3.59 of Rasmussen and Williams.
    """
    means, variances = cavity
    spread = np.sqrt(1 + variances)
    z = np.minimum(_SIGNS * means / spread, _SUREST)
    hazard = math.sqrt(2 / math.pi) / scipy.special.erfcx(-z / math.sqrt(2))
    curvature = np.minimum(hazard * (z + hazard), 1)
    precisions = curvature / (1 + variances * (1 - curvature))
    gradient = _SIGNS * hazard / spread
    return Sites(precisions, precisions * means + gradient * (1 + precisions * variances))


def matched(cavity: Normal, counts: Array) -> Sites:
    """Return the sum of each row's sites, given its cavity and its counts of labels.

    Where a row has several labels, the cavity of each includes the sites of the others.
    """
    outer = Normal(cavity.means[:, None], cavity.variances[:, None])
    each = np.array(_site(outer))
    if len(rows := np.flatnonzero(counts.sum(axis=1) > 1 + 1e-6)):
        outer, own, repeats = outer.at(rows), each[:, rows], counts[rows]
        for _ in range(_REPEAT_STEPS):
            others = (repeats * own).sum(axis=2, keepdims=True) - np.minimum(repeats, 1) * own
            own = (own + _site(outer.times(Sites(*others)))) / 2
        each[:, rows] = own
    return Sites(*(counts * each).sum(axis=2))


def within(posterior: Normal, counts: Array) -> Sites:
    """Return the sum of each row's sites, given a posterior that already includes them."""
    both = Normal(posterior.means[:, None], posterior.variances[:, None])
    each = _site(both)
    for _ in range(_INVERSE_STEPS):
        each = _site(both.over(Sites(*np.minimum(counts, 1) * each)))
    return Sites(*(counts * each).sum(axis=2))


@dataclass(frozen=True)
class Sweep:
    """The result of one weighted Gaussian solve, with the sites as its observations."""

    rows: Array  # those that took part
    root: Array  # L⁻¹, where L Lᵀ = K + diag(1 / τ) on them
    coefficients: Array  # of every row
    cavities: Normal

    def precision(self) -> Array:
        """Return (K + diag(1 / τ))⁻¹, overwriting `root`."""
        square_factor(self.root)
        return mirror_lower(self.root)


def sweep(gram: Array, sites: Sites, rows: Array, variances: Array, groups: Array | None) -> Sweep:
    """Solve with the sites of `rows` alone, and return every row's cavity.

    The cavity of any other row is the posterior itself. Its variance is costly, so it is taken from
    `variances`, and computed only where that holds NaN.
    """
    noise = 1 / np.maximum(sites.precisions[rows], 1e-12)
    y, band = noise * sites.shifts[rows], gram if len(rows) == len(gram) else gram[rows]
    factor = _upper_triangle(band, rows, noise).T
    factorise(factor)
    solved = solve_by_factor(factor, y[:, None])
    residuals, spreads = leave_out_by_factor(factor, solved, groups, np.zeros(len(rows)))

    coefficients, means = np.zeros(len(gram)), (solved[:, 0] @ band).astype(np.float64)
    coefficients[rows], variances = solved[:, 0], variances.copy()
    means[rows], variances[rows] = y - residuals[:, 0], spreads - noise
    if len(others := np.flatnonzero(np.isnan(variances))):
        columns = band.take(others, axis=1)
        call("blas", "trmm", b"R", b"L", b"T", b"N", *columns.T.shape, 1.0, factor, columns.T)
        variances[others] = gram.diagonal()[others] - np.einsum("ij,ij->j", columns, columns)
    return Sweep(rows, factor, coefficients, Normal(means, np.maximum(variances, 0)))


def _upper_triangle(band: Array, columns: Array, noise: Array) -> Array:
    """Return the upper triangle of K + diag(noise) on some rows, given those rows of K."""
    matrix = np.zeros((len(band), len(band)), band.dtype)
    _gather(np.ascontiguousarray(band), columns, matrix)
    np.einsum("ii->i", matrix)[:] += noise
    return matrix


@compiled
def _gather(band: Array, columns: Array, out: Array) -> None:
    for i in range(len(out)):
        for j in range(i, len(out)):
            out[i, j] = band[i, columns[j]]


def propagate(
    gram: Array, counts: Array, groups: Array | None = None, ignored: float = 0.0
) -> Sweep:
    """Run expectation propagation for one process, and return its last sweep.

    The rows are in random order. The first sweeps use a few hundred, and each later one twice as
    many as the one before.

    Rows far from the class boundary have negligible sites, and leaving them out of the factor makes
    a rare or well-separated class cheap. Together they may hold the share `ignored` of the labels'
    total gradient. With groups, the last cavities leave out a row's whole group.
    """
    n, sizes = len(gram), [len(gram)]
    while sizes[0] > _FIRST_ROWS:
        sizes.insert(0, sizes[0] // 2)
    sizes = [sizes[0]] * (_SWEEPS - 1) + sizes[1:] + [n] * (1 + (n > _FIRST_ROWS))
    cavities = first_cavities(counts, float(gram.diagonal().mean()))
    sites = np.array(matched(cavities, counts))
    for size, following in pairwise(sizes):
        is_repeat = size == following > _FIRST_ROWS
        if is_repeat and np.median(cavities.variances) < _SETTLED:
            break
        rows = _influential(cavities.at(slice(size)), counts[:size], ignored)
        known = cavities.variances if is_repeat else np.full(following, np.nan)
        cavities = sweep(gram[:following, :following], Sites(*sites), rows, known, None).cavities
        new = np.array(matched(cavities, counts[:following]))
        new[:, rows] += (1 - _DAMPING) * (sites[:, rows] - new[:, rows])
        sites[:, :following] = new
    rows = _influential(cavities, counts, ignored) if groups is None else np.arange(n)
    return sweep(gram, Sites(*sites), rows, cavities.variances, groups)


def first_cavities(counts: Array, variance: float) -> Normal:
    """Return the cavities to start from: the prior, shifted to match the share of labels for.

    From a narrower start the sites fade too slowly, and the amplitude is learned too low. From a
    very wide one they stay too faint, and it runs away.
    """
    totals, variance = counts.sum(axis=0) + 0.5, min(variance, _WIDEST)
    mean = scipy.special.ndtri(totals[0] / totals.sum()) * math.sqrt(1 + variance)
    return Normal(np.full(len(counts), mean), np.full(len(counts), variance))


def _influential(cavities: Normal, counts: Array, ignored: float) -> Array:
    """Return all the rows but those with the smallest gradients. The first sweeps keep them all."""
    if len(counts) <= _FIRST_ROWS:
        return np.arange(len(counts))
    z = _SIGNS * (cavities.means / np.sqrt(1 + cavities.variances))[:, None]
    gradients = (counts / scipy.special.erfcx(-z / math.sqrt(2))).sum(axis=1)
    order = np.argsort(gradients, kind="stable")
    return np.sort(order[np.cumsum(gradients[order]) >= ignored * gradients.sum()])


def in_precision(gram: Array, counts: Array) -> Array:
    """Return K in float32, which halves the time, if the sites' noise dwarfs its rounding."""
    reach = gram.diagonal().max() * max(counts.max(), 1)
    return gram.astype(np.float32) if len(gram) > _FEW_ROWS and reach < _SINGLE_RANGE else gram
