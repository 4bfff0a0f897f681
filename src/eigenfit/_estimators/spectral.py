"""Kernel regression that tunes itself."""

from typing import Any, Literal, Self

from sklearn.utils import Tags

from eigenfit._arguments import (
    choice,
    integer,
    integer_or_auto,
    is_auto,
    number_or_auto,
    sampling_seed,
)
from eigenfit._compute.resources import Resources
from eigenfit._data.training import TrainingSet, prepare
from eigenfit._estimators.base import Predictor, Regressor, results_table
from eigenfit._estimators.inputs import training_rows
from eigenfit._kernels.formulas import NAMES
from eigenfit._kernels.kernel import KernelName
from eigenfit._messages import warn
from eigenfit._solve.routes import (
    QUICK_EXACT_ROWS,
    ExactRoute,
    LandmarkRoute,
    default_route,
    exact_rows_within,
    require_basis,
    require_exact,
)
from eigenfit._solve.search import AUTO_KERNELS, select, starting_kernels
from eigenfit._solve.tuning import FilterChoice
from eigenfit._solve.uncertainty import KernelVariance
from eigenfit._types import Seed

_SETTINGS = {"ridge": "alpha", "gradient_descent": "n_steps", "cutoff": "rank"}
_VARIANCE_ROWS = 2000  # that shape the error bars of a landmark fit


class SpectralRegressor(Regressor):
    """Kernel regression that chooses its kernel, scale and smoothing by leave-one-out.

    Parameters
    ----------
    kernel : "auto", "ntk", "relu", "rbf", "matern52", "laplace", "laplace_l1", or k(X, Y)
        A function gets the scaled rows, and returns the matrix between them.
    length_scale : float or "auto"
        In standard deviations if the table is standardised.
    filter : "ridge", "gradient_descent" or "cutoff"
        How eigenvalues are damped. These are set by `alpha`, `n_steps` and `rank` in turn.
    alpha, n_steps, rank : number or "auto"
    n_landmarks : int, None or "auto"
        None is exact. "auto" is exact up to 5,000 different rows, and uses landmarks beyond.
    geometry : "sphere", "table" or "auto"
    standardize, fit_intercept : bool
    max_memory : bytes, a size such as "2GB", or None for half of the machine's
    random_state : int, generator or None
        Picks the rows for screening and landmarks. None picks the same ones every time.
    verbose : bool
        Show progress and the time remaining on standard error.

    Attributes
    ----------
    kernel_, length_scale_, geometry_, and one of alpha_, n_steps_ and rank_ : what was chosen
    route_ : "exact" or "landmarks"
    n_landmarks_ : int or None
    cv_rmse_, cv_method_ : the validation error, and how it was obtained
    cv_results_ : dict of lists, with an entry for each fit tried
    """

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
        max_memory: int | str | None = None,
        random_state: Seed = None,
        verbose: bool = False,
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
        self.max_memory = max_memory
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to an array, a data frame or a Dask array. y may have several columns."""
        if not callable(self.kernel):
            choice("kernel", self.kernel, ("auto", *NAMES))
        length_scale, smoothing = number_or_auto("length_scale", self.length_scale), self._filter()
        with self._begin_fit():
            rows, is_flat = training_rows(self, X, y, sample_weight, multi_output=True)
            resources = Resources.of(self.max_memory)
            data = prepare(
                rows,
                resources=resources,
                geometry=self.geometry,
                sample_size=self._sample_size(rows.shape[0], resources),
                seed=sampling_seed(self.random_state),
                standardize=self.standardize,
                centre_y=self.fit_intercept,
            )
            route = self._route(data, smoothing)
            names = AUTO_KERNELS if is_auto(self.kernel) else [self.kernel]
            kernels = starting_kernels(names, length_scale, data)
            fit, trials = select(route, kernels, tune_scale=length_scale is None)

        is_exact, setting = isinstance(route, ExactRoute), _SETTINGS[self.filter]
        self.kernel_, self.length_scale_ = fit.kernel.name, fit.kernel.length_scale
        self.geometry_ = data.scaling.geometry
        self.route_ = "exact" if is_exact else "landmarks"
        self.n_landmarks_ = None if is_exact else fit.expansion.basis.size
        setattr(self, f"{setting}_", getattr(fit.tuned.filter, setting))
        self.cv_results_ = results_table(trials, setting, data.scaling)
        self._record_score(data, fit.tuned, fit.spectrum)
        shaping = route.size if is_exact else min(_VARIANCE_ROWS, exact_rows_within(resources))
        variance = KernelVariance.of(fit, data.sample[:shaping])
        self._predictor = Predictor(data.scaling, fit.expansion, variance, is_flat=is_flat)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict. `return_std` adds a new measurement's standard deviation, noise included."""
        return self._predict(X, return_std=return_std)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _filter(self) -> FilterChoice:
        choice("filter", self.filter, _SETTINGS)
        values = {
            "ridge": number_or_auto("alpha", self.alpha, zero=True),
            "gradient_descent": integer_or_auto("n_steps", self.n_steps, 1),
            "cutoff": integer_or_auto("rank", self.rank, 1),
        }
        for kind, value in values.items():
            if value is not None and kind != self.filter:
                # No error: a search over filters, like scikit-learn's checks, sets alpha anyway.
                warn(
                    f"{_SETTINGS[kind]} is ignored: it sets filter={kind!r}, but the filter is "
                    f"{self.filter!r}. Change the filter, or leave {_SETTINGS[kind]} at 'auto'."
                )
        return FilterChoice(self.filter, values[self.filter])

    def _sample_size(self, n: int, resources: Resources) -> int:
        """The sample must hold the rows that the model keeps. Refuse before drawing too many."""
        if self.n_landmarks is None:
            require_exact(resources, n, "Set n_landmarks to 'auto' or to a number")
            return n
        if is_auto(self.n_landmarks):
            return QUICK_EXACT_ROWS
        size = min(integer("n_landmarks", self.n_landmarks, 1, also=", None or 'auto'"), n)
        require_basis(resources, size, "landmarks", "Lower n_landmarks")
        return max(size, QUICK_EXACT_ROWS)

    def _route(self, data: TrainingSet, smoothing: FilterChoice) -> ExactRoute | LandmarkRoute:
        route: ExactRoute | LandmarkRoute
        if self.n_landmarks is None:
            route = ExactRoute(data, smoothing, self.fit_intercept)
        elif isinstance(self.n_landmarks, str):
            route = default_route(data, smoothing, intercept=self.fit_intercept)
        else:
            size = min(int(self.n_landmarks), len(data.sample))
            route = LandmarkRoute(data, smoothing, self.fit_intercept, size)
        if smoothing.kind == "cutoff" and (smoothing.setting or 0) > route.size:
            raise ValueError(
                f"rank={self.rank} is more than the {route.size:,} different rows or landmarks "
                "that the fit has. Lower the rank."
            )
        return route
