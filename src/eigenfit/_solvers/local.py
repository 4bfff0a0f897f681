"""Local kriging: exact solves on overlapping neighbourhoods, joined by a partition of unity.

In each cell, rows g that are left out have the residuals r_g of `posterior.py`, and the fit without
them has the coefficients c − P_·g r_g. The trend is fitted once, and the cells krige its residuals.
Each cell is a job that holds only its own rows, so it runs on a thread or on a Dask worker alike.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from eigenfit._backend.linalg import solve_by_factor
from eigenfit._backend.progress import task
from eigenfit._backend.resources import Resources
from eigenfit._backend.rows import Rows, map_array
from eigenfit._backend.threads import serially, spans, thread_map
from eigenfit._data.sample import Sample
from eigenfit._data.training_set import TrainingSet
from eigenfit._kernels.kernel import Kernel, KernelColumns, Precision
from eigenfit._kernels.transforms import Matrix, transformed
from eigenfit._kernels.trend import NO_TREND, Trend, Trended
from eigenfit._solvers.cells import MOST_CELLS, OVERLAP, Blending, Cells, Share, distances
from eigenfit._solvers.error_bars import Expected, KernelBars
from eigenfit._solvers.exact import ExactSolver
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.posterior import Factorised, Posterior, leave_out_by_factor
from eigenfit._solvers.solution import Function, Solution, Tilted
from eigenfit._solvers.spectrum import Filter, Ridge, exact_rows_within
from eigenfit._solvers.tuning import FilterChoice
from eigenfit._types import Array

_BLOCK_ROWS = 128  # predicted at a time in one cell, so that their columns are smaller than its K
_MATRICES = 4  # of a cell's order, for each thread: its factor, a corner's inverse, and columns
_THREADED_ROWS = 32  # to predict in an average cell, from which threads are worth their overhead
_PATCHES = 8  # on which a kernel's scale and ridge are tuned
_PROBES = 12  # rows at which the sizes of neighbourhood are compared
_TOLERANCE = 0.02  # how far the kriging variance may exceed that of the largest neighbourhood
_CENTRED = 2  # a cell's neighbourhood serves a point about as well as half as many nearest rows


class CellJob(NamedTuple):
    """One cell's rows: the members on which it is solved, and the rows that it is to score."""

    sites: Posterior
    y: Array
    folds: Array
    positions: Array  # of these rows among all the rows
    members: Array  # indices into these rows
    scored: Array  # likewise. Most of them are members too


class CellFit(NamedTuple):
    members: Array  # among all the rows, in the order of the coefficients
    coefficients: Array
    predictions: Array  # of the scored rows, each without its fold
    variances: Array  # of those predictions' errors; zero where the row is not a member


def fit_cell(job: CellJob) -> CellFit:
    """Solve on a cell's members, and predict each scored row without its fold."""
    sites, y, folds, positions, members, scored = job
    # With the rows to leave out last, their corner of P comes from that corner of L alone.
    is_left_out = _find(folds[members], np.sort(folds[scored]))[0]
    kept, left_out = members[~is_left_out], np.sort(members[is_left_out])
    members = np.concatenate([kept, left_out])
    cell = sites[members]
    predictions, variances = np.empty((len(scored), y.shape[1])), np.zeros(len(scored))
    corner = slice(len(kept), None)
    groups = None if (np.diff(folds[left_out]) > 0).all() else folds[left_out]
    whole = cell.fastest_factor() if groups is None else cell.factor
    coefficients = solve_by_factor(whole, y[members]).astype(float)
    factor, lost = np.array(whole[corner, corner], order="F"), np.zeros(len(left_out))
    residuals, spreads = leave_out_by_factor(factor, coefficients[corner], groups, lost)

    inside, places = _find(scored, left_out)
    predictions[inside], variances[inside] = y[scored[inside]] - residuals[places], spreads[places]

    if len(outside := scored[~inside]):
        columns = sites.kernel(sites.X[outside], sites.X[members])
        fitted, same_fold = columns @ coefficients, folds[outside, None] == folds[left_out]
        if (affected := same_fold.any(axis=1)).any():
            influence = solve_by_factor(whole, columns[affected].T)[corner].T
            fitted[affected] -= (influence * same_fold[affected]) @ residuals
        predictions[~inside] = fitted
    return CellFit(positions[members], coefficients, predictions, variances)


def _find(values: Array, ordered: Array) -> tuple[Array, Array]:
    """Return which values are among the sorted ones, and where. It is quicker than `np.isin`."""
    places = np.minimum(np.searchsorted(ordered, values), len(ordered) - 1)
    is_found = ordered[places] == values
    return is_found, places[is_found]


@dataclass(frozen=True)
class Neighbourhoods:
    """The posterior of the local route: a blend of those of its cells."""

    sites: Posterior  # on all the rows, and never factorised whole
    blending: Blending
    members: Array  # the rows of each cell's neighbourhood, end to end
    starts: Array  # where each begins, and where the last ends

    factor_floats = 0

    @property
    def kernel(self) -> Kernel:
        return self.sites.kernel

    @property
    def largest(self) -> int:
        return int(np.diff(self.starts).max())

    @property
    def floats_per_row(self) -> int:
        return 4 * MOST_CELLS + 2 * int(self.blending.centres.shape[1])

    @property
    def floats_per_draw(self) -> int:
        return self.sites.floats_per_draw

    def blend(
        self,
        of_cell: Callable[[slice, Array], Array],
        X: Array,
        columns: int,
        mapped: Array | None = None,
    ) -> Array:
        """Return the weighted mean over the cells of `of_cell(its span of members, its rows)`.

        The rows are taken from `mapped` if that is given, and otherwise from X.
        """
        rows = X if mapped is None else mapped

        def weighted(share: Share) -> Array:
            span = slice(self.starts[share.cell], self.starts[share.cell + 1])
            return np.asarray(share.weights[:, None] * of_cell(span, rows[share.rows]))

        total = np.zeros((len(X), columns))
        shares = self.blending.shares(self.sites.kernel.embed(X))
        for share, part in zip(shares, thread_map(weighted, shares), strict=True):
            total[share.rows] += part
        return total

    def ready(self) -> None:
        """Do nothing. The cells' factors are too large to keep, so each is made when needed."""

    def variance(self, X: Array) -> Array:
        def of_cell(span: slice, X: Array) -> Array:
            cell, blocks = self.sites[self.members[span]], spans(len(X), _BLOCK_ROWS)
            return np.concatenate([cell.variance(X[rows]) for rows in blocks])[:, None]

        return self.blend(of_cell, X, 1)[:, 0]

    def draws(self, X: Array, count: int, rng: np.random.Generator, resources: Resources) -> Array:
        """Draw the fit's error. All cells krige one path from the prior, so there are no seams."""
        blocks = spans(len(X), resources.block_rows(self.floats_per_row + 3 * count))
        is_used = np.zeros(len(self.sites.X), dtype=bool)
        for rows in blocks:
            for cell, *_ in self.blending.shares(self.kernel.embed(X[rows])):
                is_used[self.members[self.starts[cell] : self.starts[cell + 1]]] = True
        new, observed = self.sites[is_used].prior_draws(X, count, rng, resources)
        places = np.cumsum(is_used) - 1

        def kriged(span: slice, X: Array) -> Array:
            cell = self.sites[self.members[span]]
            coefficients = cell.solve(observed[places[self.members[span]]])
            parts = (cell.columns.apply(coefficients, X[i]) for i in spans(len(X), _BLOCK_ROWS))
            return np.vstack([*parts])

        for rows in blocks:
            new[rows] -= self.blend(kriged, X[rows], count)
        return new


@dataclass(frozen=True)
class LocalFunction(Factorised):
    """f(x) = Σ_cells w_cell(x) Σ_members coefficient · k(member, x)."""

    neighbourhoods: Neighbourhoods
    coefficients: Array  # (members, targets)
    precision: Precision = "float64"  # of the kernel's values

    @property
    def size(self) -> int:
        return self.neighbourhoods.floats_per_row + 2 * int(self.coefficients.shape[1])

    def __call__(self, X: Array) -> Array:
        sites, cells = self._sites.prepared, self.neighbourhoods

        def predict(span: slice, mapped: Array) -> Array:
            return sites.apply_chosen(cells.members[span], self.coefficients[span], mapped)

        arguments = predict, X, self.coefficients.shape[1], sites.mapped(X)
        # With a few rows in each cell, handing the cells to threads would cost more than it saves.
        is_sparse = len(X) < _THREADED_ROWS * len(cells.blending.centres)
        return serially(cells.blend, *arguments) if is_sparse else cells.blend(*arguments)

    @cached_property
    def _sites(self) -> KernelColumns:
        sites = self.neighbourhoods.sites
        return KernelColumns(sites.kernel, sites.X, self.precision)


def neighbourhood_size(
    sites: Posterior, points: Array, folds: Array, sizes: Sequence[int], workers: int
) -> int:
    """Return the least of `sizes` that predicts nearly as well as the last.

    With the rows ordered by their distance from a probe, one factor gives the kriging variance
    there from the k nearest, for every k. Near rows screen far ones, so it soon levels off: after
    a few dozen rows in two dimensions, and thousands in twenty.
    """
    counts = np.minimum(np.array(sizes) // _CENTRED, len(points) - 1)

    def log_variances(probe: int) -> Array:
        far = distances(points, points[probe])
        nearest = np.argpartition(far, counts[-1])[: counts[-1] + 1]
        nearest = nearest[np.argsort(far[nearest])]
        is_used = folds[nearest] != folds[probe]
        # Last comes the probe, whose row of L holds what each other row explains.
        row = sites[np.append(nearest[is_used], probe)].factor[-1]
        unexplained = np.cumsum(row[::-1] ** 2)[::-1]
        return np.asarray(np.log(unexplained[np.cumsum(is_used)[counts]]))

    probes = range(min(_PROBES, len(points)))  # The rows are in random order.
    curve = np.mean(list(thread_map(log_variances, probes, workers=workers)), axis=0)
    return sizes[int(np.argmax(curve <= curve[-1] + _TOLERANCE))]


@dataclass(frozen=True)
class LocalFit:
    """The cells' blended function, and its held-out residuals."""

    function: LocalFunction
    residuals: Array  # of the first rows, each with its fold left out of every cell
    variances: Array  # that the kernel expects of them; zero where no blended cell holds the row
    unblended: Array  # the held-out residual of every row in its own cell, which costs little


def fit_cells(
    sites: Posterior,
    y: Array,
    folds: Array,
    cells: Cells,
    source: Rows,
    *,
    scored: int,
    workers: int,
) -> LocalFit:
    """Solve every cell on the workers of `source`, and validate on the first `scored` rows."""
    blending = Blending(cells.centres)
    shares = blending.every_share(sites.kernel.embed(sites.X[:scored]))

    def job(share: Share) -> CellJob:
        wanted = cells.neighbourhood(share.cell), np.append(share.rows, cells.rows(share.cell))
        rows = np.union1d(wanted[0], share.rows)
        members, held_out = (np.searchsorted(rows, each) for each in wanted)
        return CellJob(sites[rows], y[rows], folds[rows], rows, members, held_out)

    members = np.empty(len(cells) * cells.size, dtype=np.int32)
    coefficients, starts = np.empty((len(members), y.shape[1])), [0]
    residuals, unblended, (variances, counted) = y[:scored].copy(), y.copy(), np.zeros((2, scored))
    with task("Solving cells", len(cells)) as advance:
        fits = source.map_jobs(job, fit_cell, shares, workers)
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


@dataclass(frozen=True)
class LocalSolver:
    """The local route. Cells have no intercept: far from its rows, each predicts the mean."""

    data: TrainingSet
    choice: FilterChoice
    trend: Trend = NO_TREND
    noise: float | None = None
    name = "local"

    @property
    def takes_noise(self) -> bool:
        return self.noise is not None and self.choice.setting is None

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
        """Return an exact solver on a few patches, whose rows are as dense as the cells' are."""
        rows, is_taken = self.rows, np.zeros(len(self.rows), dtype=bool)
        size = min(size, exact_rows_within(self.spare), len(rows))
        for patch in range(_PATCHES):
            far = np.where(is_taken, np.inf, distances(rows.X, rows.X[is_taken.argmin()]))
            wanted = size * (patch + 1) // _PATCHES - int(is_taken.sum())
            is_taken[np.argpartition(far, wanted - 1)[:wanted]] = True
        data = replace(self.data, sample=rows[is_taken], resources=self.spare).head(size)
        return ExactSolver(data, self.choice, replace(self.trend, has_constant=False))

    def fixed(self, filter: Filter, data: TrainingSet) -> "LocalSolver":
        return replace(self, data=data, choice=replace(self.choice, setting=filter.setting))

    def solve(self, kernel: Kernel, start: Filter | None = None) -> Solution:
        rows, resources, alpha = self.rows, self.data.resources, self._ridge(kernel)
        y, basis = rows.y, self.trend.slopes
        if basis:
            centre, slopes, kernel = self._fit_trend(kernel, alpha)
            y = y - map_array(
                lambda X, _: (transformed(X, basis) - centre) @ slopes,
                rows.X,
                columns=y.shape[1],
                block_rows=resources.block_rows(4 * len(centre)),
                label="Removing the trend",
            )
        sites, points = Posterior(kernel, rows.X, alpha / rows.weights), kernel.embed(rows.X)
        folds = np.arange(len(rows)) if rows.groups is None else rows.groups
        workers = self.spare.workers(_MATRICES * self.size**2)
        cells = Cells.of(points, neighbourhood_size(sites, points, folds, self._sizes, workers))
        del points  # the cells have their own copy
        scored = rows[np.arange(min(len(rows), resources.effort.exact_rows))]
        workers = self.spare.workers(_MATRICES * cells.size**2)
        fit = fit_cells(sites, y, folds, cells, self.data.rows, scored=len(scored), workers=workers)
        validation = _validation(rows, scored, fit)
        function: Function = Tilted(fit.function, basis, centre, slopes) if basis else fit.function
        every_row = Validation(rows, fit.unblended, rows.mean_square(fit.unblended))
        return Solution(function, validation, Ridge(alpha), None, every_row)

    def error_bars(self, kernel: Kernel, solution: Solution) -> tuple[KernelBars, Expected]:
        function, validation = solution.function, solution.validation
        function = function.function if isinstance(function, Tilted) else function
        cells = cast(LocalFunction, function).neighbourhoods
        return KernelBars.of(cells, validation, solution.alpha, is_exact=False)

    def _fit_trend(self, kernel: Kernel, alpha: float) -> tuple[Array, Array, Kernel]:
        """Return the mean of the trend's basis, and its slopes, as a sample estimates them.

        Last comes the kernel for the cells, which includes the uncertainty left in those slopes.
        """
        size = min(self.data.resources.effort.variance_rows, exact_rows_within(self.spare))
        sample = self.data.sample
        basis = transformed(sample.X, self.trend.slopes)
        centre = np.average(basis, axis=0, weights=sample.weights)
        sample, basis = sample[:size], basis[:size] - centre
        solved = Posterior(kernel, sample.X, alpha / sample.weights).solve(basis)
        precisions, axes = np.linalg.eigh(np.eye(basis.shape[1]) + basis.T @ solved)
        root = axes / np.sqrt(np.maximum(precisions, 1))
        slopes = root @ (root.T @ (solved.T @ sample.y))
        return centre, slopes, Trended(kernel, (*self.trend.slopes, Matrix(root)))

    def _ridge(self, kernel: Kernel) -> float:
        if self.choice.setting is not None:
            return self.choice.setting
        if self.noise is not None:
            return self.noise
        patches = self.shrunk(self.data.resources.effort.ridge_rows)
        return patches.solve(kernel).filter.setting

    @cached_property
    def rows(self) -> Sample:
        """All the distinct rows, in random order."""
        data = self.data
        return (
            data.sample if data.is_all_sampled else data.sampler.everything(data.rows.in_memory())
        )

    @property
    def spare(self) -> Resources:
        """The resources that are left for the cells' matrices."""
        return self.data.resources.holding(self.floats)

    @property
    def _sizes(self) -> list[int]:
        """The sizes of neighbourhood that time and memory allow."""
        effort = self.data.resources.effort
        free, quick = (math.sqrt(flops / self.data.distinct) for flops in effort.local_flops)
        least, *others = effort.neighbourhood_rows
        fitting = [size for size in others if self.spare.fits(_MATRICES * size**2)]
        sizes = [least, *(size for size in fitting if size <= max(quick, effort.ample_rows))]
        return sizes[max(bisect_right(sizes, free) - 1, 0) :]


def _validation(rows: Sample, scored: Sample, fit: LocalFit) -> Validation:
    """Return the validation of the scored rows, with a mean square that stands for all the rows.

    Every row's error in its own cell is known, so the ratio of all rows' to the scored rows'
    removes most of the sampling error.
    """
    sampled = scored.mean_square(fit.unblended[: len(scored)])
    everywhere = rows.mean_square(fit.unblended)
    correction = np.divide(everywhere, sampled, out=np.ones_like(sampled), where=sampled > 0)
    mean_square = correction * scored.mean_square(fit.residuals)
    if rows.groups is not None:
        return Validation(scored, fit.residuals, mean_square, variances=fit.variances)
    # 1 − H_ii is a row's ridge over the variance of its held-out residual.
    ridges = fit.function.neighbourhoods.sites.noise[: len(scored)]
    rest = np.divide(ridges, fit.variances, out=np.ones(len(scored)), where=fit.variances > 0)
    return Validation(scored, fit.residuals, mean_square, 1 - rest, variances=fit.variances)
