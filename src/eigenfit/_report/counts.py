"""The parts of a report that suit a count or an amount, whose single rows are mostly chance."""

from collections.abc import Iterator

import numpy as np

from eigenfit._estimators.fitted import Fitted
from eigenfit._report import plots
from eigenfit._report.page import Block, Picture, Table, rounded
from eigenfit._report.privacy import GROUP_ROWS

_BANDS = 10


def actual_against_expected(fitted: Fitted, name: str) -> Iterator[Block]:
    """Yield the measured and the predicted rate in each tenth of the held-out predictions."""
    scores = fitted.calibration
    if not fitted.predictor.scoring_power or len(scores.truth) < 2 * GROUP_ROWS:
        return
    exposures = np.ones(len(scores.truth)) if scores.exposures is None else scores.exposures
    columns = scores.weights * np.array([exposures, scores.held_out[:, 0], scores.truth[:, 0]])
    order = np.argsort(columns[1] / columns[0], kind="stable")
    bands = np.array_split(order, min(_BANDS, len(order) // GROUP_ROWS))
    totals, expected, actual = np.transpose([columns[:, rows].sum(axis=1) for rows in bands])
    quantity = f"mean {name}" if scores.exposures is None else f"{name} per unit of exposure"
    yield (
        "The held-out rows are sorted by their predicted rate, and cut into equal bands. In a good "
        "model the actual rate rises from band to band, and stays near the expected one."
    )
    figure, (axes,) = plots.panels(1)
    numbers = np.arange(1, len(bands) + 1)
    axes.bar(numbers, actual / totals, color=plots.COLOURS[0], alpha=0.6, label="Actual")
    axes.plot(numbers, expected / totals, "o-", color=plots.COLOURS[1], label="Expected")
    axes.set_xticks(numbers)
    plots.describe(
        axes, "By decile of the prediction", "band, from the lowest prediction", quantity
    )
    yield Picture(plots.png(figure), f"The actual and the expected {quantity}, by decile")
    yield Table(
        ["Band", "Rows", "Expected total", "Actual total", "Actual over expected"],
        [
            [str(n), f"{len(rows):,}", rounded(e, 3), rounded(a, 3), f"{a / e:.2f}" if e else ""]
            for n, rows, e, a in zip(numbers, bands, expected, actual, strict=True)
        ],
    )
