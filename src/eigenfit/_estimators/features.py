"""Ridge regression on random features."""

from typing import Any, Literal, Self

from sklearn.utils import Tags

from eigenfit._arguments import choice, fixed_seed, integer, number_or_auto, sampling_seed
from eigenfit._compute.resources import Resources
from eigenfit._data.training import prepare
from eigenfit._estimators.base import Predictor, Regressor, results_table
from eigenfit._estimators.inputs import training_rows
from eigenfit._features.route import FeatureRoute
from eigenfit._kernels.formulas import NAMES
from eigenfit._solve.routes import QUICK_EXACT_ROWS, require_basis
from eigenfit._solve.search import select, starting_kernels
from eigenfit._solve.tuning import FilterChoice
from eigenfit._types import Seed


class RandomFeatureRidge(Regressor):
    """Ridge regression on random features of a kernel, with the ridge tuned by leave-one-out.

    Parameters
    ----------
    kernel : "rbf", "matern52", "laplace", "laplace_l1", "relu" or "ntk"
    length_scale : float or "auto"
        In standard deviations if the table is standardised.
    n_components : int
        The features in each draw. `plan_random_features` says how many are needed.
    alpha : float or "auto"
        The ridge, on features scaled by 1/√n_components.
    n_estimators : int
        The number of independent draws whose predictions are averaged.
    geometry : "sphere", "table" or "auto"
    standardize, fit_intercept : bool
    max_memory : bytes, a size such as "2GB", or None for half of the machine's
    random_state : int, generator or None
    verbose : bool
        Show progress and the time remaining on standard error.

    Attributes
    ----------
    length_scale_, alpha_, geometry_ : what was chosen
    effective_alpha_ : the ridge of the kernel regression that this model equals on average
    cv_rmse_, cv_method_ : the validation error, and how it was obtained
    cv_results_ : dict of lists, with an entry for each fit tried
    """

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        length_scale: float | Literal["auto"] = "auto",
        n_components: int = 1000,
        alpha: float | Literal["auto"] = "auto",
        n_estimators: int = 1,
        geometry: str = "auto",
        standardize: bool = True,
        fit_intercept: bool = True,
        max_memory: int | str | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.length_scale = length_scale
        self.n_components = n_components
        self.alpha = alpha
        self.n_estimators = n_estimators
        self.geometry = geometry
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.max_memory = max_memory
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to an array, a data frame or a Dask array. y may have several columns."""
        choice("kernel", self.kernel, NAMES)
        length_scale = number_or_auto("length_scale", self.length_scale)
        smoothing = FilterChoice("ridge", number_or_auto("alpha", self.alpha, zero=True))
        P = integer("n_components", self.n_components, 1)
        n_draws = integer("n_estimators", self.n_estimators, 1)
        with self._begin_fit():
            rows, is_flat = training_rows(self, X, y, sample_weight, multi_output=True)
            (n, d), resources = rows.shape, Resources.of(self.max_memory)
            require_basis(
                resources, min(n, P), "features" if n > P else "rows", "Lower n_components"
            )
            resources.require(
                4 * n_draws * P * (d + 2), f"Drawing {n_draws * P:,} features", "Lower n_components"
            )
            data = prepare(
                rows,
                resources=resources,
                geometry=self.geometry,
                sample_size=max(QUICK_EXACT_ROWS, min(n, P)),
                seed=sampling_seed(self.random_state),
                standardize=self.standardize,
                centre_y=self.fit_intercept,
            )
            seed = fixed_seed(self.random_state)
            route = FeatureRoute(data, smoothing, self.fit_intercept, P, n_draws, seed)
            kernels = starting_kernels([self.kernel], length_scale, data)
            fit, trials = select(route, kernels, tune_scale=length_scale is None)

        self.length_scale_, self.geometry_ = fit.kernel.length_scale, data.scaling.geometry
        self.alpha_ = fit.tuned.setting
        self.effective_alpha_ = route.effective_alpha(fit)
        self.cv_results_ = results_table(trials, "alpha", data.scaling)
        self._record_score(data, fit.tuned, fit.spectrum)
        self._predictor = Predictor(data.scaling, fit.expansion, is_flat=is_flat)
        route.warn_near_peak(fit)
        return self

    def predict(self, X: Any) -> Any:
        """Predict. On a Dask array the result is lazy."""
        return self._predict(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
