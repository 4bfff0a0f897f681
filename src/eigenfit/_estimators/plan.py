"""How many random features a data set needs, before any are fitted."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from eigenfit._arguments import choice, generator, number, number_or_auto, sampling_seed
from eigenfit._compute.resources import Resources
from eigenfit._data.training import prepare
from eigenfit._estimators.features import RandomFeatureRidge
from eigenfit._estimators.inputs import training_inputs
from eigenfit._estimators.kernel_choice import Subject
from eigenfit._features.plan import error_model
from eigenfit._kernels.learned import LEARNED, LearnedKernel
from eigenfit._kernels.profiles import NAMES
from eigenfit._messages import Remedy, warn
from eigenfit._solve.exact import ExactSolver
from eigenfit._solve.search import Search, candidates
from eigenfit._solve.sizes import exact_rows_within
from eigenfit._solve.tuning import FilterChoice
from eigenfit._types import Array, Seed

_CURVE_POINTS = 60


@dataclass(frozen=True)
class RandomFeaturePlan:
    """A number of features, the ridge to use with them, and the predicted curve.

    Attributes
    ----------
    n_components, alpha, kernel, length_scale : the settings that `estimator` uses
    tolerance, reached : what was asked, and whether a practical number of features achieves it
    predicted_mse : the predicted mean squared error at these settings
    kernel_mse : the leave-one-out mean squared error of the best kernel ridge
    curve_components, curve_mse, curve_alpha : the least error, and its ridge, for each count
    planned_rows : the rows that the plan was made from; fewer than were given, if it is a sample
    """

    n_components: int
    alpha: float
    kernel: str
    length_scale: float
    tolerance: float
    reached: bool
    predicted_mse: float
    kernel_mse: float
    planned_rows: int
    curve_components: Array = field(repr=False)
    curve_mse: Array = field(repr=False)
    curve_alpha: Array = field(repr=False)
    _settings: dict[str, Any] = field(repr=False)

    def estimator(self) -> RandomFeatureRidge:
        """An unfitted model with the planned settings."""
        return RandomFeatureRidge(
            self.kernel,
            length_scale=self.length_scale,
            n_components=self.n_components,
            alpha=self.alpha,
            **self._settings,
        )


def plan_random_features(
    X: Any,
    y: Any,
    *,
    kernel: str = "rbf",
    length_scale: float | Literal["auto"] = "auto",
    tolerance: float = 0.05,
    geometry: str = "auto",
    standardize: bool = True,
    random_state: Seed = None,
) -> RandomFeaturePlan:
    """The fewest random features whose error is within `tolerance` of the best kernel ridge.

    The error is the mean squared error on new rows, averaged over draws of the features. Past
    5,000 different rows the plan is made from a sample, and a warning says what that changes.
    `kernel` may be "learned", or a fitted `SpectralRegressor`'s `kernel_`, to shrink that model.
    """
    choice("kernel", kernel, (LEARNED, *NAMES))
    scale, tolerance = number_or_auto("length_scale", length_scale), number("tolerance", tolerance)
    inputs = training_inputs(None, X, y)
    resources, seed = Resources.of(None), sampling_seed(random_state)
    everything = prepare(
        inputs.rows,
        resources,
        geometry=geometry,
        seed=seed,
        owners=inputs.owners,
        labels=inputs.labels,
        standardize=standardize,
    )
    subject = Subject.choose(everything, kernel, "auto", intercept=True)
    name = subject.settled(kernel)
    data = subject.target.data.head(exact_rows_within(resources))
    if data.count < everything.count:
        warn(
            f"The plan was made from {data.count:,} of the {everything.count:,} rows, so it "
            "promises the accuracy of kernel ridge on that many. Fitting all the rows will do "
            "better than that, but matching kernel ridge on all of them may take more features."
        )
    solver = ExactSolver(data, FilterChoice("ridge"), intercept=True)
    (chosen,) = candidates([name], scale, data)
    if chosen.start is not None:
        search = Search(solver)
        chosen = search.solve(search.choose([chosen])).candidate
    problem = solver.decompose(chosen.kernel)
    model = error_model(problem, chosen.kernel, tolerance, generator(seed, "pilots"))

    units, best = data.scaling.y_scale.item() ** 2, float(model.kernel_error[-1])
    if subject.target.log is not None:
        units *= subject.target.exchange_rate(solver.choice.tune(problem)[1]) ** 2
    if isinstance(name, LearnedKernel):
        units *= name.optimism**2
    needed = float(model.features_needed((1 + tolerance) * best).min()) if best > 0 else 1
    P = max(1, math.ceil(min(needed, resources.effort.practical_features)))
    error, alpha = model.best(P)
    if needed > P:
        warn(
            f"No practical number of features comes within {tolerance:.0%} of kernel ridge: "
            f"{P:,} are predicted to lose {error / best - 1:.0%}.",
            Remedy("loosen {}", "tolerance"),
            Remedy("try another {}", "kernel"),
            Remedy("use {}", "SpectralRegressor"),
        )
    counts = np.union1d(np.geomspace(1, 16 * P, _CURVE_POINTS).astype(int), [P])
    errors, alphas = np.transpose([model.best(count) for count in counts])
    return RandomFeaturePlan(
        n_components=P,
        alpha=alpha,
        kernel=name,
        length_scale=chosen.length_scale,
        tolerance=tolerance,
        reached=needed <= P,
        predicted_mse=units * error,
        kernel_mse=units * best,
        planned_rows=data.count,
        curve_components=counts,
        curve_mse=units * errors,
        curve_alpha=alphas,
        _settings={
            "geometry": data.scaling.geometry,
            "standardize": standardize,
            "random_state": random_state,
        },
    )
