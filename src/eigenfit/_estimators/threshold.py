"""The paper's own rule for the degree."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sklearn.utils import check_X_y

from eigenfit._arguments import finite, fixed_seed, integer, number
from eigenfit._estimators.base import fitted_of
from eigenfit._estimators.gdp import GDPRegressor
from eigenfit._gdp.threshold import ThresholdSearch, search_by_threshold
from eigenfit._messages import warn
from eigenfit._types import Array, Seed


@dataclass(frozen=True)
class ThresholdSelection(ThresholdSearch):
    """What Algorithm 2 found, and `model`, the network trained at that degree, or None."""

    model: GDPRegressor | None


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
    n_steps: int | Literal["auto", "paper"] = "paper",
) -> ThresholdSelection:
    """Algorithm 2 of the paper. For real data, prefer `select_degree`.

    It needs `beta0`, a lower bound on |coefficient| / √μ_l, and its loss needs either the
    noise-free `target`, a function of unit rows, or `noise_std`, from which it is estimated.
    Each degree l trains for `n_steps`: "paper" is n / d^l, and "auto" is until convergence.

    The result has `.degree` and `.model`, which are None, with a warning, if no degree passes.
    `.losses` and `.ratios` map each degree tried to E_l and to E_l / μ_(l+1), and `.thresholds`
    holds β₀²/8 and β₀²/4, with which the ratios were compared.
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
            n_steps=n_steps,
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

    search = search_by_threshold(loss_at, rows.shape[1], max_degree, beta0)
    if search.degree is None:
        _warn_of_no_degree(search)
        return ThresholdSelection(**vars(search), model=None)
    return ThresholdSelection(**vars(search), model=models[search.degree])


def _warn_of_no_degree(search: ThresholdSearch) -> None:
    ratios = ", ".join(f"{ratio:.3g} at degree {k}" for k, ratio in sorted(search.ratios.items()))
    low, high = search.thresholds
    warn(
        f"Algorithm 2 found no degree. It needs a ratio of loss to μ of at most {low:.3g}, and one "
        f"of at least {high:.3g} at the degree below; the ratios were {ratios}.",
        "train for longer with n_steps",
        "raise max_degree",
        "check beta0",
        "use select_degree",
    )
