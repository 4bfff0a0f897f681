"""What keeps single rows out of a page, which is made to be passed around.

A figure draws the means of groups of rows, and never one row. A category's level or a class is
named only if many rows have it.
"""

import re
from collections.abc import Sequence

import numpy as np

from eigenfit._estimators.fitted import Fitted
from eigenfit._estimators.labels import class_names
from eigenfit._messages import quoted
from eigenfit._tables.preparation import CategoryInput
from eigenfit._types import Array
from eigenfit._validation.backtest import taken
from eigenfit._validation.scores import Scores

GROUP_ROWS = 5  # the fewest behind one mark in a figure
NAMED_ROWS = 10  # the fewest that a level or a class must have to be named


def groups_of(points: Array, least: int = GROUP_ROWS) -> list[Array]:
    """Split (rows, coordinates) into groups of neighbours, and return each group's row numbers.

    A group has at least `least` rows, if there are that many. Along one coordinate, the groups
    come in order.
    """

    def split(rows: Array) -> list[Array]:
        if (count := len(rows) // least) < 2:
            return [rows]
        widest = np.ptp(points[rows], axis=0).argmax()
        rows = rows[np.argsort(points[rows, widest], kind="stable")]
        middle = len(rows) * (count // 2) // count
        return split(rows[:middle]) + split(rows[middle:])

    return split(np.arange(len(points))) if len(points) else []


def group_means(points: Array, values: Array) -> tuple[Array, Array]:
    """Return the mean point and the mean value of each group of neighbours that are not blank."""
    points, values = points[is_known := np.isfinite(values)], values[is_known]
    groups = groups_of(points)
    centres = np.reshape([points[rows].mean(axis=0) for rows in groups], (-1, points.shape[1]))
    return centres, np.array([values[rows].mean() for rows in groups])


def once_each(scores: Scores) -> Scores:
    """Return the scores with each row once. One that recurs in a backtest could fill a group."""
    return (
        scores
        if scores.rows is None
        else taken(scores, np.unique(scores.rows, return_index=True)[1])
    )


def public_class_names(fitted: Fitted) -> list[str]:
    """Return the names of a classifier's classes, with a number in place of a rare one's."""
    names = list(class_names(fitted))
    counts = np.count_nonzero(fitted.calibration.truth, axis=0)[: len(names)]
    for number, k in enumerate(np.flatnonzero(counts < NAMED_ROWS), 1):
        names[k] = f"rare class {number}"
    return names


def without_labels(texts: Sequence[str], fitted: Fitted) -> list[str]:
    """Return warnings or notices without any rare class or category level that they quote."""
    inputs = fitted.preparation.inputs if fitted.preparation else ()
    levels = {level for each in inputs if isinstance(each, CategoryInput) for level in each.levels}
    hidden = dict.fromkeys(levels - {each.name for each in inputs}, "a level")
    for k, (name, public) in enumerate(
        zip(class_names(fitted), public_class_names(fitted), strict=True)
    ):
        if name != public and fitted.classes is not None:  # A file may spell it another way.
            hidden |= {name: public, str(fitted.classes[k]): public}
    for label, public in hidden.items():
        texts = [text.replace(quoted(label), f"({public})") for text in texts]
    return list(texts)


def without_days(notices: Sequence[str]) -> list[str]:
    """Return notices with each date cut to its month, since the first and last are rows' own."""
    return [re.sub(r"\b(\d{4}-\d\d)-\d\d\b", r"\1", text) for text in notices]
