"""Ridge regression on random features."""

from typing import Any, Literal

from sklearn.utils import Tags

from eigenfit._arguments import choice, fixed_seed, integer, number_or_auto, sampling_seed
from eigenfit._compute.resources import Resources
from eigenfit._data.training import TrainingSet, prepare
from eigenfit._estimators.base import Regressor
from eigenfit._estimators.fitted import Choice
from eigenfit._estimators.inputs import Inputs
from eigenfit._estimators.kernel_choice import Subject
from eigenfit._estimators.outcome import Outcome, chosen, geometry_choice
from eigenfit._estimators.searched import evidence_of, scale_choice
from eigenfit._features.solver import FeatureSolver
from eigenfit._kernels.learned import LEARNED, LearnedKernel
from eigenfit._kernels.profiles import NAMES
from eigenfit._learning.learner import corrected
from eigenfit._messages import Remedy
from eigenfit._solve.search import Search, candidates
from eigenfit._solve.sizes import require_basis
from eigenfit._solve.tuning import FilterChoice
from eigenfit._types import Seed


class RandomFeatureRidge(Regressor):
    """Ridge regression on random features of a kernel, with the ridge tuned by leave-one-out.

    Parameters
    ----------
    kernel : "rbf", "matern52", "laplace", "laplace_l1", "relu", "ntk" or "learned"
        Or a `SpectralRegressor`'s learned `kernel_`, which brings its log target, if it has one.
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
    cv_predictions_, cv_rows_ : the held-out predictions, and the positions of their rows
    cv_results_ : dict of lists, with an entry for each fit tried
    """

    _published = ("geometry", "length_scale", "alpha", "effective_alpha")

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

    def predict(self, X: Any) -> Any:
        """Predict. On a Dask array the result is lazy."""
        return self._predict(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _check_settings(self) -> None:
        choice("kernel", self.kernel, (LEARNED, *NAMES))
        number_or_auto("length_scale", self.length_scale)
        number_or_auto("alpha", self.alpha, zero=True)
        integer("n_components", self.n_components, 1)
        integer("n_estimators", self.n_estimators, 1)

    def _prepare(self, inputs: Inputs, resources: Resources) -> TrainingSet:
        (n, d), P, fewer = inputs.rows.shape, self.n_components, Remedy("lower {}", "n_components")
        require_basis(resources, min(n, P), "features" if n > P else "rows", fewer)
        drawn = int(self.n_estimators) * int(P)
        resources.require(4 * drawn * (d + 2), f"Drawing {drawn:,} features", fewer)
        return prepare(
            inputs.rows,
            resources,
            geometry=self.geometry,
            seed=sampling_seed(self.random_state),
            groups=inputs.groups,
            owners=inputs.owners,
            labels=inputs.labels,
            sample_size=min(n, P),
            standardize=self.standardize,
            centre_y=self.fit_intercept,
        )

    def _solve(self, data: TrainingSet) -> Outcome:
        length_scale = number_or_auto("length_scale", self.length_scale)
        ridge = FilterChoice("ridge", number_or_auto("alpha", self.alpha, zero=True))
        P, n_draws = int(self.n_components), int(self.n_estimators)
        seed = fixed_seed(self.random_state)
        subject = Subject.choose(data, self.kernel, "auto", intercept=self.fit_intercept)
        target, name = subject.target, subject.settled(self.kernel)
        solver = FeatureSolver(target.data, ridge, self.fit_intercept, P, n_draws, seed)
        search = Search(solver)
        best = search.solve(search.choose(candidates([name], length_scale, data)))

        kernel, solution = best.candidate.kernel, best.solution
        if isinstance(name, LearnedKernel):
            solution = corrected(solution, name.optimism)
        solver.warn_near_peak(solution)
        choices = {
            "geometry": geometry_choice(data),
            "kernel": Choice(name),
            "length_scale": scale_choice(best.candidate, length_scale),
            "n_components": Choice(P),
            "n_estimators": Choice(n_draws),
            "alpha": chosen(solution.filter.setting, ridge.setting),
            "effective_alpha": Choice(
                solver.effective_alpha(kernel, solution),
                "On average, the model equals kernel regression with this ridge",
            ),
        }
        outcome = Outcome(
            "Ridge regression on random features of a kernel.",
            target.data,
            solution,
            choices,
            refit=lambda rows: solver.fixed(solution.filter, rows).solve(kernel),
            evidence=evidence_of(search.tried, solution, target, "alpha"),
            replicates="nugget" if ridge.setting is None else "together",
        )
        return target.restored(outcome) if target.log is not None else outcome
