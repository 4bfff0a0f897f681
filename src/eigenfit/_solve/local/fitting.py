"""One solve for each cell, and the blend of their held-out predictions."""

from dataclasses import dataclass

import numpy as np

from eigenfit._compute.progress import task
from eigenfit._compute.threads import thread_map
from eigenfit._solve.local.blending import Blending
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
    shares = {share.cell: share for share in blending.shares(cells.points[:scored])}

    def fit(cell: int) -> CellFit:
        rows = np.concatenate([cells.rows[cell], *([shares[cell].rows] if cell in shares else [])])
        return fit_cell(sites, y, folds, cells.neighbourhood(cell), rows)

    members = np.empty(len(cells) * cells.size, dtype=np.int32)
    coefficients, starts = np.empty((len(members), y.shape[1])), [0]
    residuals, (variances, counted) = y[:scored].copy(), np.zeros((2, scored))
    unblended = y.copy()
    with task("Solving cells", len(cells)) as advance:
        for cell, fitted in enumerate(thread_map(fit, range(len(cells)), workers=workers)):
            starts.append(starts[-1] + len(fitted.members))
            span = slice(*starts[-2:])
            members[span], coefficients[span] = fitted.members, fitted.coefficients
            own = cells.rows[cell]
            unblended[own] -= fitted.predictions[: len(own)]
            if cell in shares:
                _, rows, weights = shares[cell]
                residuals[rows] -= weights[:, None] * fitted.predictions[len(own) :]
                variances[rows] += weights * fitted.variances[len(own) :]
                counted[rows] += weights * (fitted.variances[len(own) :] > 0)
            advance(1)
    used = slice(starts[-1])
    neighbourhoods = Neighbourhoods(sites, blending, members[used], np.array(starts))
    function = LocalFunction(neighbourhoods, coefficients[used])
    return LocalFit(function, residuals, variances / np.where(counted, counted, 1), unblended)
