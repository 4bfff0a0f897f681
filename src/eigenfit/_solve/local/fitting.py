"""One solve for each cell, and the blend of their held-out predictions."""

from dataclasses import dataclass

import numpy as np

from eigenfit._compute.progress import task
from eigenfit._compute.threads import thread_map
from eigenfit._solve.local.blending import Blending, Share
from eigenfit._solve.local.cells import Cells
from eigenfit._solve.local.function import LocalFunction, Neighbourhoods
from eigenfit._solve.local.kriging import CellFit, Sites, fit_cell
from eigenfit._types import Array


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
