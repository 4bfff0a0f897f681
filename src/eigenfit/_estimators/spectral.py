"""Kernel regression that tunes itself."""

from dataclasses import replace
from typing import Literal

from sklearn.utils import Tags

from eigenfit._arguments import choice, integer_or_auto, number_or_auto, sampling_seed
from eigenfit._backend.resources import Resources
from eigenfit._data.training_set import TrainingSet, prepare
from eigenfit._estimators.base import fitted_of
from eigenfit._estimators.fitted import Choice
from eigenfit._estimators.inputs import Inputs
from eigenfit._estimators.intervals import IntervalRegressor
from eigenfit._estimators.kernel_choice import KernelChoice, Subject
from eigenfit._estimators.lengths import length_choices
from eigenfit._estimators.outcome import Outcome, chosen, geometry_choice
from eigenfit._estimators.routing import RouteRequest, Routing
from eigenfit._estimators.searched import evidence_of, scale_choice
from eigenfit._estimators.target import TARGET_TRANSFORMS
from eigenfit._kernels.named import LEARNED, KernelName
from eigenfit._kernels.profiles import NAMES
from eigenfit._messages import warn
from eigenfit._solvers.exact import ExactSolver
from eigenfit._solvers.posterior import CholeskySolver, KernelVariance
from eigenfit._solvers.solution import Solver
from eigenfit._solvers.spectrum import exact_rows_within
from eigenfit._solvers.tuning import FilterChoice
from eigenfit._types import Array, Seed
from eigenfit._validation.explanation import example_rows

_SETTINGS = {"ridge": "alpha", "gradient_descent": "n_steps", "cutoff": "rank"}
_SMOOTHING = {
    "ridge": "a ridge",
    "gradient_descent": "stopping gradient descent early",
    "cutoff": "keeping only the top eigenvalues",
}


class SpectralRegressor(IntervalRegressor):
    """Kernel regression that learns or chooses its kernel, and tunes itself by leave-one-out.

    Parameters
    ----------
    kernel : "auto", "learned", "ntk", "relu", "rbf", "matern52", "laplace", "laplace_l1", k(X, Y)
        "learned" fits each column's relevance (ARD) and warping by marginal likelihood. "auto"
        keeps that kernel where it beats the fixed ones. A function gets the scaled rows, and
        returns the matrix between them.
    target_transform : "auto", "log" or None
        "auto" tries the log of a skewed target, if the kernel is "auto" or "learned". Predictions
        are means in the target's own units either way.
    length_scale : float or "auto"
        In standard deviations if the table is standardised.
    filter : "ridge", "gradient_descent" or "cutoff"
        How eigenvalues are damped. These are set by `alpha`, `n_steps` and `rank` in turn.
    alpha, n_steps, rank : number or "auto"
    n_landmarks : int, None or "auto"
        A number takes that many random rows as landmarks. None is an exact solve.
    route : "exact", "landmarks", "local" or "auto"
        "auto" is exact up to 5,000 different rows. Beyond, held-out error chooses between
        landmarks (Nyström) and exact solves on overlapping neighbourhoods (local kriging).
    geometry : "sphere", "globe", "table" or "auto"
        "globe" takes the three columns of `from_lat_lon`, and then any other inputs.
    standardize, fit_intercept : bool
    loss : "squared" or "huber"
        "huber" discounts outliers, in choosing the settings too, and leaves them out of `cv_rmse_`.
    max_memory : bytes, a size such as "2GB", or None for half of the machine's
    random_state : int, generator or None
        Picks the rows for learning, screening and landmarks. None picks the same ones every time.
    verbose : bool
        Show progress and the time remaining on standard error.

    Attributes
    ----------
    kernel_, length_scale_, geometry_, and one of alpha_, n_steps_ and rank_ : what was chosen
    feature_importances_ : each input's share of the total effects, worked out on first use
    target_transform_ : "log" or None
    route_ : "exact", "landmarks" or "local"
    n_landmarks_ : int or None
    cv_rmse_, cv_method_ : the validation error, and how it was obtained
    cv_predictions_, cv_rows_ : the held-out predictions, and the positions of their rows
    cv_results_ : dict of lists, with an entry for each fit tried
    """

    _published = (
        "geometry",
        "kernel",
        "length_scale",
        *_SETTINGS.values(),
        "route",
        "n_landmarks",
        "target_transform",
    )

    def __init__(
        self,
        kernel: KernelName = "auto",
        *,
        length_scale: float | Literal["auto"] = "auto",
        filter: str = "ridge",
        alpha: float | Literal["auto"] = "auto",
        n_steps: int | Literal["auto"] = "auto",
        rank: int | Literal["auto"] = "auto",
        n_landmarks: int | Literal["auto"] | None = "auto",
        geometry: str = "auto",
        standardize: bool = True,
        fit_intercept: bool = True,
        loss: Literal["squared", "huber"] = "squared",
        max_memory: int | str | None = None,
        random_state: Seed = None,
        verbose: bool = False,
        route: str = "auto",
        target_transform: Literal["auto", "log"] | None = "auto",
    ) -> None:
        self.kernel = kernel
        self.length_scale = length_scale
        self.filter = filter
        self.alpha = alpha
        self.n_steps = n_steps
        self.rank = rank
        self.n_landmarks = n_landmarks
        self.geometry = geometry
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.loss = loss
        self.max_memory = max_memory
        self.random_state = random_state
        self.verbose = verbose
        self.route = route
        self.target_transform = target_transform

    @property
    def feature_importances_(self) -> Array:
        explanation = fitted_of(self).explanation
        if explanation is None:
            raise AttributeError("A model from a version 1 file has no importances. Fit it again.")
        return explanation.importances.copy()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _check_settings(self) -> None:
        if not callable(self.kernel):
            choice("kernel", self.kernel, ("auto", LEARNED, *NAMES))
        choice("target_transform", self.target_transform, TARGET_TRANSFORMS)
        number_or_auto("length_scale", self.length_scale)
        choice("filter", self.filter, _SETTINGS)
        for kind, value in self._filter_settings().items():
            if value is not None and kind != self.filter:
                # No error: a search over filters, like scikit-learn's checks, sets alpha anyway.
                warn(
                    f"{_SETTINGS[kind]} is ignored: it sets filter={kind!r}, but the filter is "
                    f"{self.filter!r}. Change the filter, or leave {_SETTINGS[kind]} at 'auto'."
                )

    def _filter_settings(self) -> dict[str, float | None]:
        return {
            "ridge": number_or_auto("alpha", self.alpha, zero=True),
            "gradient_descent": integer_or_auto("n_steps", self.n_steps, 1),
            "cutoff": integer_or_auto("rank", self.rank, 1),
        }

    def _prepare(self, inputs: Inputs, resources: Resources) -> TrainingSet:
        return prepare(
            inputs.rows,
            resources,
            geometry=self.geometry,
            seed=sampling_seed(self.random_state),
            groups=inputs.groups,
            owners=inputs.owners,
            labels=inputs.labels,
            sample_size=self._request.kept_rows(inputs.rows.shape[0], resources),
            standardize=self.standardize,
            centre_y=self.fit_intercept,
        )

    def _solve(self, data: TrainingSet) -> Outcome:
        length_scale = number_or_auto("length_scale", self.length_scale)
        smoothing = FilterChoice(self.filter, self._filter_settings()[self.filter])
        subject = Subject.choose(
            data,
            self.kernel,
            self.target_transform,
            intercept=self.fit_intercept,
            may_learn=length_scale is None and smoothing.setting is None,
        )
        target, setting = subject.target, _SETTINGS[self.filter]
        routing = self._routing(target.data, smoothing)
        best = KernelChoice(subject, routing, self.kernel, length_scale).solve()
        kernel, solver, solution = best.candidate.kernel, best.route.solver, best.route.solution
        choices = {
            "geometry": geometry_choice(data),
            "kernel": Choice(best.candidate.family.name, best.reason),
            "length_scale": scale_choice(best.candidate, length_scale),
            **length_choices(best.candidate, target.data.scaling),
            setting: chosen(solution.filter.setting, smoothing.setting, best.smoothing_reason),
            **self._request.choices(best.route),
        }
        evidence = evidence_of(best.tried, solution, target, setting)
        outcome = Outcome(
            f"Kernel regression, smoothed by {_SMOOTHING[self.filter]}.",
            target.data,
            solution,
            choices,
            refit=lambda rows: solver.fixed(solution.filter, rows).solve(kernel),
            variance=solution.variance
            or KernelVariance.of(kernel, solution, _shaping_rows(solver)),
            evidence=replace(evidence, examples=example_rows(data)),
            replicates="nugget" if smoothing.setting is None else "together",
        )
        return target.restored(outcome)

    def _routing(self, data: TrainingSet, smoothing: FilterChoice) -> Routing:
        routing = self._request.routing(data, smoothing, intercept=self.fit_intercept)
        if smoothing.kind == "cutoff" and (smoothing.setting or 0) > routing.solver.size:
            raise ValueError(
                f"rank={self.rank} is more than the {routing.solver.size:,} different rows or "
                "landmarks that the fit has. Lower the rank."
            )
        return routing

    @property
    def _request(self) -> RouteRequest:
        return RouteRequest.of(self.route, self.n_landmarks)


def _shaping_rows(solver: Solver) -> int:
    """How many rows give the error bars their shape."""
    if isinstance(solver, ExactSolver | CholeskySolver):
        return solver.size
    resources = solver.data.resources
    return min(resources.effort.variance_rows, exact_rows_within(resources))
