"""The paper's own rule for the degree."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_X_y

from eigenfit._arguments import finite, fixed_seed, integer, number
from eigenfit._estimators.base import fitted_of
from eigenfit._estimators.gdp import GDPRegressor
from eigenfit._gdp.threshold import search_by_threshold
from eigenfit._types import Array, Seed


@dataclass(frozen=True)
class ThresholdSelection:
    """The degree and its trained network, both None where no degree passes, and the losses E_l."""

    degree: int | None
    model: GDPRegressor | None
    losses: dict[int, float]


def select_degree_by_threshold(
    X: Any,
    y: Any,
    *,
    max_degree: int,
    beta0: float,
    noise_std: float | None = None,
    target: Callable[[Array], Any] | None = None,
    width: int | None = 8192,
    learning_rate: float = 0.9,
    random_state: Seed = None,
) -> ThresholdSelection:
    """Algorithm 2 of the paper. For real data, prefer `select_degree`.

    It needs `beta0`, a lower bound on |coefficient| / √μ_l, and its loss needs either the
    noise-free `target`, a function of unit rows, or `noise_std`, from which it is estimated.
    The result has `.degree`, `.model`, and `.losses`, which maps each degree tried to its loss.
    """
    max_degree, beta0 = integer("max_degree", max_degree, 0), number("beta0", beta0)
    if target is None and noise_std is None:
        raise ValueError(
            "Algorithm 2 measures its loss against the noise-free target. Give target, or "
            "noise_std (HarmonicRegressor estimates it), or use select_degree, which needs neither."
        )
    noise = 0.0 if noise_std is None else number("noise_std", noise_std, zero=True) ** 2
    rows, truth = check_X_y(X, y, dtype=np.float64, y_numeric=True)
    if target is not None:
        truth, noise = finite("target(X)", np.asarray(target(rows), dtype=np.float64)), 0.0
        if truth.shape != (len(rows),):
            raise ValueError(f"target(X) must give one value a row; got the shape {truth.shape}.")
    seed = fixed_seed(random_state)  # every degree starts from the same weights
    models: dict[int, GDPRegressor] = {}

    def loss_at(degree: int) -> float:
        model = models[degree] = GDPRegressor(
            degree,
            width=width,
            projection="ntk",
            precondition=False,
            n_steps="paper",
            learning_rate=learning_rate,
            normalize_y=False,
            geometry="sphere",
            random_state=seed,
        ).fit(X, y)
        # Stein's unbiased estimate, in which Σg counts the degrees of freedom.
        filtering = fitted_of(model).evidence.filtering
        freedom = filtering.passed.sum() if filtering else 0.0
        return float(
            np.mean((model.predict(X) - truth) ** 2) - noise * (1 - 2 * freedom / len(rows))
        )

    degree, losses = search_by_threshold(loss_at, rows.shape[1], max_degree, beta0)
    return ThresholdSelection(degree, None if degree is None else models[degree], losses)
