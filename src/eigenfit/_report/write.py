"""Choosing the page for a model, and writing it to a file."""

import os
from collections.abc import Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from eigenfit._atomic import atomic_write
from eigenfit._estimators.base import Estimator, Regressor
from eigenfit._estimators.random_features import RandomFeaturePlan
from eigenfit._estimators.table_model import TableModel
from eigenfit._report.classification import classifier_page
from eigenfit._report.plan import plan_page
from eigenfit._report.regression import regressor_page


def fit_page(
    model: Estimator, X: Any, y: Any, *, target: str = "y", notes: Sequence[str] = ()
) -> str:
    """Return the HTML that explains `model`. X and y may be its training rows, or new ones."""
    if isinstance(model, Regressor):
        return regressor_page(model, X, y, target=target, notes=notes)
    return classifier_page(model, X, y, target=target, notes=notes)


def write_report(model: Any, X: Any, y: Any, path: str | os.PathLike[str]) -> None:
    """Write one self-contained HTML page that explains a fitted model.

    X and y may be the training rows or new ones. `model` may also be a pipeline that ends in one
    of eigenfit's estimators, or a plan from `plan_random_features`, which needs no rows.

    The page shows no single row, and names no category or class that has fewer than 10 rows.
    """
    name = getattr(y, "name", None)
    target = name if isinstance(name, str) and name and not hasattr(y, "dask") else "y"
    if isinstance(model, Pipeline):
        model, X = model[-1], model[:-1].transform(X) if len(model) > 1 else X
    if isinstance(model, TableModel):
        model, X, target = model.estimator, model.matrix(X), model.preparation.targets[0]
    if isinstance(model, RandomFeaturePlan):
        page = plan_page(model, target=target)
    elif isinstance(model, Estimator):
        page = fit_page(model, X, y, target=target)
    else:
        raise ValueError(
            f"write_report takes an eigenfit regressor, a classifier or a plan, not a "
            f"{type(model).__name__}."
        )
    with atomic_write(path) as stream:
        stream.write(page.encode())
