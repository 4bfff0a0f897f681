"""Kernel regression on all the rows, a neighbourhood at a time."""

import math
from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eigenfit._compute.resources import Resources
from eigenfit._data.sample import Sample
from eigenfit._data.training import TrainingSet
from eigenfit._kernels.kernel import Kernel
from eigenfit._solve.exact import ExactSolver
from eigenfit._solve.filters import Filter, Ridge
from eigenfit._solve.local.cells import OVERLAP, Cells, distances
from eigenfit._solve.local.fitting import LocalFit, fit_cells
from eigenfit._solve.local.function import KrigingVariance
from eigenfit._solve.local.kriging import Sites
from eigenfit._solve.local.size import neighbourhood_size
from eigenfit._solve.sizes import exact_rows_within
from eigenfit._solve.solution import Solution
from eigenfit._solve.tuning import FilterChoice
from eigenfit._solve.validation import Validation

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
