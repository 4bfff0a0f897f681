"""The paper's network, trained by Gradient Descent with Projection."""

from dataclasses import replace
from typing import Any, Literal, Self, cast

import numpy as np

from eigenfit._arguments import (
    choice,
    generator,
    integer,
    integer_or_auto,
    number,
    number_or_auto,
    sampling_seed,
)
from eigenfit._compute.arrays import is_dask
from eigenfit._compute.resources import Resources
from eigenfit._compute.rows import ArrayRows, read
from eigenfit._compute.threads import spans
from eigenfit._data.training import prepare
from eigenfit._estimators.base import Regressor, adopt
from eigenfit._estimators.fitted import Choice, Evidence, Filtering, Fitted, Predictor, Scores
from eigenfit._estimators.inputs import training_inputs
from eigenfit._estimators.outcome import chosen, filtering_of, geometry_choice, scores_of
from eigenfit._gdp.design import Design
from eigenfit._gdp.fitting import Trained, fit_limit, fit_network, share_learnt
from eigenfit._gdp.network import Network, NetworkFunction, Sites
from eigenfit._gdp.projection import Projection
from eigenfit._gdp.threshold import paper_steps
from eigenfit._gdp.training import MAX_PLAIN_STEPS, Schedule
from eigenfit._messages import warn
from eigenfit._solve.solution import Composed
from eigenfit._solve.tuning import FilterChoice
from eigenfit._sphere.degrees import degree_within
from eigenfit._types import Array, Seed

_SCORED_ROWS = 2000


class GDPRegressor(Regressor):
    """A two-layer ReLU network whose gradient steps are projected onto the low degrees.

    The defaults train to convergence with preconditioning. For Algorithm 1 to the letter, pass
    projection="ntk", precondition=False and normalize_y=False, with n_steps and learning_rate.

    Parameters
    ----------
    degree : int or "auto"
        "auto" uses `select_degree` on the sphere. On a table it picks a rank by prediction error.
    rank : int or None
        The dimension of the projection. It overrides `degree`.
    width : even int, or None for the infinite-width limit
    projection : "ntk", "harmonic", "auto" or None
        "ntk" is the paper's, and "auto" uses it while it is quick. None is plain gradient
        descent, stopped early and never preconditioned.
    precondition : bool
    n_steps : int, "auto" (to convergence) or "paper" (n / d^degree)
    learning_rate : float or "auto"
        "auto" shortens the step when it overshoots. A given rate that diverges is an error.
    init_scale : float
        κ, the standard deviation of the initial weights.
    augmented : bool
        Whether the network has the paper's augmented feature.
    normalize_y : bool
        Train on the centred and scaled target.
    geometry : "sphere", "table" or "auto"
    dtype : "float64" or "float32"
        Of the network's passes. Solves are always in float64.
    max_memory : bytes, a size such as "2GB", or None for half of the machine's
    random_state : int, generator or None
    verbose : bool
        Show progress and the time remaining on standard error.

    Attributes
    ----------
    degree_ : int, or None where the projection is not that of a degree
    rank_, n_steps_, geometry_ : what was used
    loss_curve_ : half the mean squared training error after each step, in y's units
    network_ : at finite width, with initial_weights, weights, signs and augmented_weights
    cv_rmse_, cv_method_ : the validation error, and how it was obtained
    """

    _published = ("geometry", "degree", "rank", "n_steps")

    def __init__(
        self,
        degree: int | Literal["auto"] = "auto",
        *,
        rank: int | None = None,
        width: int | None = 8192,
        projection: str | None = "auto",
        precondition: bool = True,
        n_steps: int | Literal["auto", "paper"] = "auto",
        learning_rate: float | Literal["auto"] = "auto",
        init_scale: float = 1.0,
        augmented: bool = True,
        normalize_y: bool = True,
        geometry: str = "auto",
        dtype: str = "float64",
        max_memory: int | str | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.degree = degree
        self.rank = rank
        self.width = width
        self.projection = projection
        self.precondition = precondition
        self.n_steps = n_steps
        self.learning_rate = learning_rate
        self.init_scale = init_scale
        self.augmented = augmented
        self.normalize_y = normalize_y
        self.geometry = geometry
        self.dtype = dtype
        self.max_memory = max_memory
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:  # type: ignore[override]
        """Choose the projection, and train the network."""
        schedule = self._checked_schedule()
        degree = integer_or_auto("degree", self.degree, 0)
        rank = None if self.rank is None else integer("rank", self.rank, 1, also=", or None")
        if is_dask(X):
            raise ValueError(
                "GDPRegressor trains on one machine. Pass X.compute() or a memory-mapped array, "
                "or use HarmonicRegressor, which takes Dask arrays."
            )
        self._forget()
        with self._progress():
            inputs = training_inputs(self, X, y)
            rows = cast(ArrayRows, inputs.rows)
            data = prepare(
                rows,
                Resources.of(self.max_memory),
                geometry=self.geometry,
                sample_size=rank or 0,
                seed=sampling_seed(self.random_state),
                centre_y=self.normalize_y,
            )
            design, schedule = self._settle(Design.of(data, degree, rank), schedule)
            scaling = (
                data.scaling if self.normalize_y else replace(data.scaling, y_scale=np.ones(1))
            )
            sites, targets = design.sites(rows.X), scaling.targets(read(rows.y, slice(None)))[:, 0]
            trained = self._train(design, schedule, sites, targets)

        inner = trained.function
        function = NetworkFunction(inner) if isinstance(inner, Network) else inner
        predictor = Predictor(scaling, Composed(function, design.lift))
        filtering: Filtering | None
        if design.stopping is not None:
            method = "approximate leave-one-out of the infinite-width limit"
            scores = replace(scores_of(data, design.stopping.validation), method=method)
            filtering = filtering_of(design.stopping)
        else:
            projection = cast(Projection, trained.projection)
            scores, filtering = self._score(predictor, rows, projection, schedule, data.resources)
        method = "Gradient Descent with Projection"
        method = "gradient descent, stopped early" if self.projection is None else method
        fitted = Fitted(
            f"A two-layer ReLU network, trained by {method}.",
            predictor,
            scores,
            self._choices(design, trained, len(targets)),
            Evidence(filtering, None, design.selection, trained.losses * scaling.y_scale**2),
            inputs.target,
            inputs.preparation,
        )
        adopt(self, fitted)
        return self

    def _choices(self, design: Design, trained: Trained, n: int) -> dict[str, Choice]:
        degree = integer_or_auto("degree", self.degree, 0)
        tested = "The highest degree that an F-test tells from noise"
        rank = Choice(design.rank or n, "The number of harmonics up to that degree")
        if self.rank is not None or design.degree is None:
            rank = chosen(rank.value, self.rank)
        steps = chosen(trained.n_steps, None if self.n_steps == "auto" else self.n_steps)
        if self.n_steps == "paper":
            steps = Choice(trained.n_steps, "The paper's count: n / d to the power of the degree")
        elif self.n_steps == "auto" and self.projection is not None:
            steps = Choice(trained.n_steps, "Trained until it stopped improving")
        reason = "Follows from the rank" if design.selection is None else tested
        return {
            "geometry": geometry_choice(design.data),
            "degree": chosen(design.degree, degree, reason),
            "rank": rank,
            "width": Choice("infinite" if self.width is None else int(self.width)),
            "n_steps": steps,
        }

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        attributes = super()._attributes(fitted) | {"loss_curve_": fitted.evidence.losses}
        function = cast(Composed, fitted.predictor.function).function
        if isinstance(function, NetworkFunction):
            attributes["network_"] = function.network
        return attributes

    def predict(self, X: Any) -> Any:
        """Predict. On a Dask array the result is lazy."""
        return self._predict(X)

    def _checked_schedule(self) -> Schedule:
        choice("projection", self.projection, ("auto", "ntk", "harmonic", None))
        choice("dtype", getattr(self.dtype, "__name__", str(self.dtype)), ("float64", "float32"))
        number("init_scale", self.init_scale)
        if self.width is not None and integer("width", self.width, 2, also=", or None") % 2:
            raise ValueError(
                f"width must be even, since the neurons start in pairs; {self.width} is odd. "
                f"Use {self.width + 1}."
            )
        n_steps = None
        if self.n_steps not in ("auto", "paper"):
            n_steps = integer("n_steps", self.n_steps, 1, also=", 'auto' or 'paper'")
        rate = number_or_auto("learning_rate", self.learning_rate)
        return Schedule(self.precondition and self.projection is not None, n_steps, rate)

    def _settle(self, design: Design, schedule: Schedule) -> tuple[Design, Schedule]:
        """Fill in the rank and the steps that were left to the data."""
        if self.projection is not None or self.n_steps == "paper":
            design = design.with_rank(self.width, whole_degrees=self.projection == "harmonic")
        if self.n_steps == "paper":
            degree = degree_within(design.d, design.rank or 1)
            schedule = replace(schedule, n_steps=paper_steps(design.data.count, design.d, degree))
        if self.projection is None:
            limit = np.inf if self.width is None else MAX_PLAIN_STEPS // 4
            rate = min(schedule.rate, 1)
            stopping = design.tune(FilterChoice("gradient_descent", schedule.n_steps, limit, rate))
            design = replace(design, rank=None, stopping=stopping)
            if schedule.n_steps is None:
                schedule = replace(schedule, n_steps=int(stopping.filter.setting))
                if schedule.n_steps == limit:
                    warn(
                        f"Plain gradient descent was still improving at its limit of {limit:,} "
                        "steps. Give n_steps, or use a projection or width=None."
                    )
        return design, schedule

    def _train(self, design: Design, schedule: Schedule, X: Sites, y: Array) -> Trained:
        if self.width is None:
            return fit_limit(design, schedule, X, y, kind=self.projection, augmented=self.augmented)
        floats = self.width * (8 * design.d + (design.rank or 0))
        design.data.resources.require(
            floats, f"A network of width {self.width:,}", "lower the width"
        )
        rng = generator(self.random_state, "network")
        start = Network.symmetric(self.width, design.d, self.init_scale, self.dtype, rng)
        return fit_network(
            start, design, schedule, X, y, kind=self.projection, augmented=self.augmented
        )

    def _score(
        self,
        predictor: Predictor,
        rows: ArrayRows,
        projection: Projection,
        schedule: Schedule,
        resources: Resources,
    ) -> tuple[Scores, Filtering]:
        """Correct the training residuals of evenly spaced rows by the projection's leverages."""
        n, e = len(rows.y), cast(Array, projection.eigenvalues)
        passed = share_learnt(e, n, schedule)
        stride = -(-n // _SCORED_ROWS)
        block_rows = resources.block_rows(
            predictor.floats_per_row(with_std=False) + len(projection.transform)
        )
        blocks = [slice(part.start, part.stop, stride) for part in spans(n, stride * block_rows)]
        truth = read(rows.y, slice(0, n, stride))
        fitted = np.vstack([predictor(read(rows.X, part), 0, with_std=False) for part in blocks])
        leverage = np.concatenate([projection[part] ** 2 @ passed for part in blocks])
        residuals = (truth - fitted) / np.maximum(1 - leverage, 1e-3)[:, None]
        scores = Scores(
            float(np.sqrt(np.mean(residuals**2))),
            "approximate leave-one-out",
            np.arange(0, n, stride),
            truth,
            truth - residuals,
            np.ones(len(truth)),
        )
        return scores, Filtering(e / n, passed)
