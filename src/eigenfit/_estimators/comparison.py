"""Choosing between fitted models: the simplest whose error is within one standard error."""

import numpy as np

from eigenfit._backend.tolerances import NEGLIGIBLE_ERROR
from eigenfit._estimators.base import Regressor, fitted_of


def simplest_adequate(models: dict[str, Regressor], n_rows: int) -> tuple[str, str]:
    """The name of the model to keep, and why. `models` run from the simplest."""
    best = min(models, key=lambda name: models[name].cv_rmse_)
    evidence, error = fitted_of(models[best]).scores, models[best].cv_rmse_
    squares = evidence.weights * ((evidence.truth - evidence.held_out) ** 2).mean(axis=1)
    relative_error = squares.std() / (squares.mean() or 1) / np.sqrt(n_rows)
    limit = max(error * np.sqrt(1 + relative_error), NEGLIGIBLE_ERROR * evidence.truth.std())
    chosen = next(name for name, model in models.items() if model.cv_rmse_ <= limit)
    scores = ", ".join(f"{name} {model.cv_rmse_:.4g}" for name, model in models.items())
    if chosen != best:
        reason = f"it is simpler than the {best} model, and within one standard error of it"
    elif chosen == next(iter(models)):
        reason = "it is the simplest, and has the lowest validation error"
    else:
        reason = "its validation error is the lowest by more than one standard error"
    return chosen, f"Chose the {chosen} model: {reason} (RMSE: {scores})."
