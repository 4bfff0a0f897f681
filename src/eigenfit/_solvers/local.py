"""Local kriging: exact solves on overlapping neighbourhoods, joined by a partition of unity.

Exact solves on some of the rows, and what each would predict with a fold left out.

With A = K + ridges and the coefficients c = A⁻¹y, the rows g of a fold have the held-out residuals
r_g = ([A⁻¹]_gg)⁻¹ c_g, and the fit without them has the coefficients c − [A⁻¹]_·g r_g.

How many rows a neighbourhood needs.

Order the rows by their distance from a probe, and factorise once. Running sums then give the
kriging variance at the probe from its k nearest rows, for every k. Near rows screen far ones, so
the variance soon levels off: after a few dozen rows in two dimensions, and thousands in twenty.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.linalg

from eigenfit._backend.linalg import factorise, invert_factor
from eigenfit._backend.progress import task
from eigenfit._backend.resources import Resources
from eigenfit._backend.threads import spans, thread_map
from eigenfit._backend.tolerances import LEAST_RIDGE
from eigenfit._data.sample import Sample
from eigenfit._data.training_set import TrainingSet
from eigenfit._kernels.kernel import Kernel
from eigenfit._solvers.cells import MOST_CELLS, OVERLAP, Blending, Cells, Share, distances
from eigenfit._solvers.exact import ExactSolver
from eigenfit._solvers.held_out import Validation, group_members
from eigenfit._solvers.posterior import STRIP, upper_gram
from eigenfit._solvers.solution import Solution
from eigenfit._solvers.spectrum import Filter, Ridge, exact_rows_within
from eigenfit._solvers.tuning import FilterChoice
from eigenfit._types import Array


@dataclass(frozen=True)
class Sites:
    """A Gaussian process, and where it was measured."""

    kernel: Kernel
    X: Array
    ridges: Array  # α over each row's weight

    def factor(self, rows: Array) -> Array:
        """L, where L Lᵀ = K + ridges on these rows. Only its lower triangle is set."""
        X = self.X[rows]
        matrix = (upper_gram(self.kernel, X) if len(X) > STRIP else self.kernel.gram(X)).T
        diagonal = np.einsum("ii->i", matrix)
        diagonal += np.maximum(self.ridges[rows], LEAST_RIDGE * diagonal.sum())
        try:
            factorise(matrix)
        except np.linalg.LinAlgError:
            raise ValueError(
                "The kernel is not positive definite on neighbouring rows. Check it, and compute "
                "it in float64, or raise alpha."
            ) from None
        return matrix

    def whitened(self, factor: Array, rows: Array, X: Array) -> Array:
        """L⁻¹ k(rows, X). A column's sum of squares is the variance that the rows explain."""
        columns = self.kernel(X, self.X[rows]).T
        options = {"lower": True, "overwrite_b": True, "check_finite": False}
        return np.asarray(scipy.linalg.solve_triangular(factor, columns, **options))


@dataclass(frozen=True)
class CellFit:
    members: Array
    coefficients: Array
    predictions: Array  # of the scored rows, each without its fold
    variances: Array  # of those predictions' errors; zero where the row is not a member


def fit_cell(sites: Sites, y: Array, folds: Array, members: Array, scored: Array) -> CellFit:
    """Solve on the rows `members`, and predict the rows `scored`, some of which are among them."""
    # With the rows to leave out last, their corner of A⁻¹ comes from that corner of L alone.
    is_left_out = _find(folds[members], np.sort(folds[scored]))[0]
    kept, left_out = members[~is_left_out], np.sort(members[is_left_out])
    members = np.concatenate([kept, left_out])
    factor = sites.factor(members)
    coefficients = _solve(factor, y[members])
    predictions, variances = np.empty((len(scored), y.shape[1])), np.zeros(len(scored))
    corner = slice(len(kept), None)
    residuals, spreads = _leave_out(factor[corner, corner], coefficients[corner], folds[left_out])

    inside, places = _find(scored, left_out)
    predictions[inside], variances[inside] = y[scored[inside]] - residuals[places], spreads[places]

    if len(outside := scored[~inside]):
        columns = sites.kernel(sites.X[outside], sites.X[members])
        fitted, same_fold = columns @ coefficients, folds[outside, None] == folds[left_out]
        if (affected := same_fold.any(axis=1)).any():
            influence = _solve(factor, columns[affected].T)[corner].T
            fitted[affected] -= (influence * same_fold[affected]) @ residuals
        predictions[~inside] = fitted
    return CellFit(members, coefficients, predictions, variances)


def _leave_out(factor: Array, coefficients: Array, folds: Array) -> tuple[Array, Array]:
    """The held-out residuals of the last rows, and their variances."""
    inverse = np.array(factor, order="F")
    invert_factor(inverse)
    columns = np.triu(inverse.T)  # of L⁻¹, whose inner products are the entries of A⁻¹
    variances = 1 / np.einsum("ij,ij->i", columns, columns)
    residuals = variances[:, None] * coefficients
    if (folds[1:] > folds[:-1]).all():  # each row is a fold of its own
        return residuals, variances
    for rows in group_members(folds):
        covariances = np.linalg.inv(columns[rows] @ columns[rows].swapaxes(1, 2))
        residuals[rows] = covariances @ coefficients[rows]
        variances[rows] = np.einsum("gii->gi", covariances)
    return residuals, variances


def _find(values: Array, ordered: Array) -> tuple[Array, Array]:
    """Which values are among the ordered ones, and where. It is quicker than `np.isin`."""
    places = np.minimum(np.searchsorted(ordered, values), len(ordered) - 1)
    is_found = ordered[places] == values
    return is_found, places[is_found]


def _solve(factor: Array, right: Array) -> Array:
    return np.asarray(scipy.linalg.lapack.dpotrs(factor, right, lower=True)[0])


_BLOCK_ROWS = 128  # of one cell's points, so that their columns are smaller than its matrix
_WIDEST = 1.25  # error bars in a gap, over the spread of the targets


@dataclass(frozen=True)
class Neighbourhoods:
    sites: Sites
    blending: Blending
    members: Array  # the rows of each, end to end
    starts: Array  # where each begins, and where the last ends

    @classmethod
    def single(cls, sites: Sites) -> "Neighbourhoods":
        n, centre = len(sites.X), sites.kernel.embed(sites.X[:1])
        return cls(sites, Blending(centre), np.arange(n, dtype=np.int32), np.array([0, n]))

    @property
    def largest(self) -> int:
        return int(np.diff(self.starts).max())

    @property
    def floats_per_row(self) -> int:
        return 4 * MOST_CELLS + 2 * int(self.blending.centres.shape[1])

    def blend(self, of_cell: Callable[[slice, Array], Array], X: Array, columns: int) -> Array:
        """The weighted mean of `of_cell(its span of members, its rows of X)` over the cells."""

        def weighted(share: Share) -> Array:
            span = slice(self.starts[share.cell], self.starts[share.cell + 1])
            return np.asarray(share.weights[:, None] * of_cell(span, X[share.rows]))

        total = np.zeros((len(X), columns))
        shares = self.blending.shares(self.sites.kernel.embed(X))
        for share, part in zip(shares, thread_map(weighted, shares), strict=True):
            total[share.rows] += part
        return total

    def posterior_variance(self, X: Array) -> Array:
        """Each cell is factorised again: the factors would be hundreds of times the model."""

        def explained(span: slice, X: Array) -> Array:
            members = self.members[span]
            factor, blocks = self.sites.factor(members), spans(len(X), _BLOCK_ROWS)
            parts = (self.sites.whitened(factor, members, X[rows]) for rows in blocks)
            return np.concatenate([np.einsum("ij,ij->j", part, part) for part in parts])[:, None]

        prior = self.sites.kernel.diagonal(X)
        return np.asarray(np.maximum(prior - self.blend(explained, X, 1)[:, 0], 0))


@dataclass(frozen=True)
class LocalFunction:
    """f(x) = Σ_cells w_cell(x) Σ_members coefficient · k(member, x)."""

    neighbourhoods: Neighbourhoods
    coefficients: Array  # (members, targets)

    @property
    def size(self) -> int:
        return self.neighbourhoods.floats_per_row + 2 * int(self.coefficients.shape[1])

    def __call__(self, X: Array) -> Array:
        sites, members = self.neighbourhoods.sites, self.neighbourhoods.members

        def predict(span: slice, X: Array) -> Array:
            centres, coefficients = sites.X[members[span]], self.coefficients[span]
            blocks = spans(len(X), _BLOCK_ROWS)
            return np.vstack([sites.kernel(X[rows], centres) @ coefficients for rows in blocks])

        return self.neighbourhoods.blend(predict, X, self.coefficients.shape[1])


@dataclass(frozen=True)
class KrigingVariance:
    """The variance of a new measurement: s² (the posterior variance + the ridge).

    s² makes the held-out errors, divided by their own such variance, average 1. It is measured
    near the rows, and says little of a gap, where the variance goes to that of the targets.
    """

    neighbourhoods: Neighbourhoods
    noise: float  # the ridge of a new row of average weight
    scale: Array  # s², for each target
    spread: Array  # the mean square of each target, or of its errors if that is more

    @classmethod
    def of(
        cls, neighbourhoods: Neighbourhoods, validation: Validation, alpha: float, expected: Array
    ) -> "KrigingVariance":
        """`expected` is the variance of each held-out residual, or zero where it is not known."""
        sample, known = validation.sample, expected > 0
        squares = validation.residuals**2 + sample.scatter / sample.weights[:, None]
        # A residual is of a mean over copies. One copy is noisier.
        variances = expected + (sample.copies - 1) * alpha / sample.weights
        ratios = squares[known] / variances[known, None]
        noise = alpha * float(sample.copies.sum() / sample.weights.sum())
        scale = np.average(ratios, axis=0, weights=sample.copies[known])
        spread = np.maximum(sample.mean_square(sample.y), validation.mean_square)
        return cls(neighbourhoods, noise, scale, spread)

    @property
    def size(self) -> int:
        return self.neighbourhoods.floats_per_row + 2 * len(self.scale)

    def __call__(self, X: Array) -> Array:
        posterior = self.neighbourhoods.posterior_variance(X)
        prior = self.neighbourhoods.sites.kernel.diagonal(X)
        unexplained = np.divide(posterior, prior, out=np.zeros(len(X)), where=prior > 0)
        variance = np.outer(posterior + self.noise, self.scale)
        return np.asarray(
            variance.clip(np.outer(unexplained**4, self.spread), _WIDEST**2 * self.spread)
        )


_PROBES = 12
_TOLERANCE = 0.02  # of the variance, over that of the largest size
_CENTRED = 2  # a cell's neighbourhood serves a point about as well as half as many nearest rows


def neighbourhood_size(
    sites: Sites, points: Array, folds: Array, sizes: Sequence[int], workers: int
) -> int:
    """The least of `sizes` that predicts nearly as well as the last. Rows are in random order."""
    counts = np.minimum(np.array(sizes) // _CENTRED, len(points) - 1)

    def log_variances(probe: int) -> Array:
        far = distances(points, points[probe])
        nearest = np.argpartition(far, counts[-1])[: counts[-1] + 1]
        nearest = nearest[np.argsort(far[nearest])]
        is_used = folds[nearest] != folds[probe]
        # Last comes the probe, whose row of L holds what each other row explains.
        row = sites.factor(np.append(nearest[is_used], probe))[-1]
        unexplained = np.cumsum(row[::-1] ** 2)[::-1]
        return np.asarray(np.log(unexplained[np.cumsum(is_used)[counts]]))

    probes = range(min(_PROBES, len(points)))
    curve = np.mean(list(thread_map(log_variances, probes, workers=workers)), axis=0)
    return sizes[int(np.argmax(curve <= curve[-1] + _TOLERANCE))]


@dataclass(frozen=True)
class LocalFit:
    function: LocalFunction
    residuals: Array  # of the first rows, each with its fold left out of every cell
    variances: Array  # that the kernel expects of them; zero where no blended cell holds the row
    unblended: Array  # the held-out residual of every row in its own cell, which costs little


def fit_cells(
    sites: Sites, y: Array, folds: Array, cells: Cells, *, scored: int, workers: int
) -> LocalFit:
    blending = Blending(cells.centres)
    shares = [Share(cell, np.empty(0, np.intp), np.empty(0)) for cell in range(len(cells))]
    for share in blending.shares(sites.kernel.embed(sites.X[:scored])):
        shares[share.cell] = share

    def fit(share: Share) -> CellFit:
        rows = np.append(share.rows, cells.rows(share.cell))
        return fit_cell(sites, y, folds, cells.neighbourhood(share.cell), rows)

    members = np.empty(len(cells) * cells.size, dtype=np.int32)
    coefficients, starts = np.empty((len(members), y.shape[1])), [0]
    residuals, unblended, (variances, counted) = y[:scored].copy(), y.copy(), np.zeros((2, scored))
    with task("Solving cells", len(cells)) as advance:
        fits = thread_map(fit, shares, workers=workers)
        for (cell, rows, weights), fitted in zip(shares, fits, strict=True):
            starts.append(starts[-1] + len(fitted.members))
            span, blended = slice(*starts[-2:]), slice(len(rows))
            members[span], coefficients[span] = fitted.members, fitted.coefficients
            unblended[cells.rows(cell)] -= fitted.predictions[len(rows) :]
            residuals[rows] -= weights[:, None] * fitted.predictions[blended]
            variances[rows] += weights * fitted.variances[blended]
            counted[rows] += weights * (fitted.variances[blended] > 0)
            advance(1)
    used = slice(starts[-1])
    neighbourhoods = Neighbourhoods(sites, blending, members[used], np.array(starts))
    function = LocalFunction(neighbourhoods, coefficients[used])
    return LocalFit(function, residuals, variances / np.where(counted, counted, 1), unblended)


_MATRICES = 4  # of a cell's order, for each thread: its factor, a corner's inverse, and columns
_PATCHES = 8


@dataclass(frozen=True)
class LocalSolver:
    """Targets are centred already, and each cell falls back to that mean far from its rows."""

    data: TrainingSet
    choice: FilterChoice

    @property
    def size(self) -> int:
        return min(self._sizes[-1], self.data.distinct)

    @property
    def floats(self) -> int:
        """The working memory for sorting the rows, and then their embedding and coefficients."""
        targets = len(self.data.scaling.y_scale)
        return self.data.count * (9 * self.data.d + (8 + OVERLAP) * targets + 30)

    @property
    def least_floats(self) -> int:
        return self.floats + _MATRICES * self._sizes[0] ** 2

    def shrunk(self, size: int) -> ExactSolver:
        """A few patches at the full density of the rows, which is what the cells will see."""
        rows, is_taken = self._rows, np.zeros(len(self._rows), dtype=bool)
        size = min(size, exact_rows_within(self._spare), len(rows))
        for patch in range(_PATCHES):
            far = np.where(is_taken, np.inf, distances(rows.X, rows.X[is_taken.argmin()]))
            wanted = size * (patch + 1) // _PATCHES - int(is_taken.sum())
            is_taken[np.argpartition(far, wanted - 1)[:wanted]] = True
        data = replace(self.data, sample=rows[is_taken], resources=self._spare).head(size)
        return ExactSolver(data, self.choice, intercept=False)

    def fixed(self, filter: Filter, data: TrainingSet) -> "LocalSolver":
        return LocalSolver(data, replace(self.choice, setting=filter.setting))

    def solve(self, kernel: Kernel, pilot: Filter | None = None) -> Solution:
        rows, resources, alpha = self._rows, self.data.resources, self._ridge(kernel)
        sites, points = Sites(kernel, rows.X, alpha / rows.weights), kernel.embed(rows.X)
        folds = np.arange(len(rows)) if rows.groups is None else rows.groups
        workers = self._spare.workers(_MATRICES * self.size**2)
        cells = Cells.of(points, neighbourhood_size(sites, points, folds, self._sizes, workers))
        del points  # the cells have their own copy
        scored = rows[np.arange(min(len(rows), resources.effort.exact_rows))]
        workers = self._spare.workers(_MATRICES * cells.size**2)
        fit = fit_cells(sites, rows.y, folds, cells, scored=len(scored), workers=workers)
        validation = _validation(rows, scored, fit)
        variance = KrigingVariance.of(fit.function.neighbourhoods, validation, alpha, fit.variances)
        every_row = Validation(rows, fit.unblended, rows.mean_square(fit.unblended))
        return Solution(fit.function, validation, Ridge(alpha), None, variance, every_row)

    def _ridge(self, kernel: Kernel) -> float:
        if self.choice.setting is not None:
            return self.choice.setting
        patches = self.shrunk(self.data.resources.effort.ridge_rows)
        return patches.solve(kernel).filter.setting

    @cached_property
    def _rows(self) -> Sample:
        data = self.data
        return data.sample if data.is_all_sampled else data.sampler.everything(data.rows)

    @property
    def _spare(self) -> Resources:
        return self.data.resources.holding(self.floats)

    @property
    def _sizes(self) -> list[int]:
        """The neighbourhoods that time and memory allow."""
        effort = self.data.resources.effort
        free, quick = (math.sqrt(flops / self.data.distinct) for flops in effort.local_flops)
        least, *others = effort.neighbourhood_rows
        fitting = [size for size in others if self._spare.fits(_MATRICES * size**2)]
        sizes = [least, *(size for size in fitting if size <= max(quick, effort.ample_rows))]
        return sizes[max(bisect_right(sizes, free) - 1, 0) :]


def _validation(rows: Sample, scored: Sample, fit: LocalFit) -> Validation:
    """The unblended error is known at every row, which removes most of the sampling error."""
    sampled = scored.mean_square(fit.unblended[: len(scored)])
    everywhere = rows.mean_square(fit.unblended)
    correction = np.divide(everywhere, sampled, out=np.ones_like(sampled), where=sampled > 0)
    mean_square = correction * scored.mean_square(fit.residuals)
    if rows.groups is not None:
        return Validation(scored, fit.residuals, mean_square)
    # 1 − H_ii is a row's ridge over the variance of its held-out residual.
    ridges = fit.function.neighbourhoods.sites.ridges[: len(scored)]
    rest = np.divide(ridges, fit.variances, out=np.ones(len(scored)), where=fit.variances > 0)
    return Validation(scored, fit.residuals, mean_square, 1 - rest)
