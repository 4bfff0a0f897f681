"""Choosing a target and a kernel, learned or fixed, and solving with them on all the rows."""

from dataclasses import dataclass, replace
from functools import cached_property

from eigenfit._data.training_set import TrainingSet
from eigenfit._estimators.fitted import GIVEN
from eigenfit._estimators.routing import Routing, takes_learned_noise
from eigenfit._estimators.target import Target, targets_to_try
from eigenfit._kernels.named import LEARNED, ChosenForLog, KernelFamily, KernelName, LearnedKernel
from eigenfit._kernels.profiles import AUTOMATIC
from eigenfit._messages import EigenfitWarning, holding_warnings, issue
from eigenfit._selection.learning import Learned, Learner, Rival, corrected, screening_rows
from eigenfit._selection.routes import Route
from eigenfit._selection.search import Candidate, Search, Trial, Tried, candidates
from eigenfit._solvers.exact import ExactSolver
from eigenfit._solvers.posterior import CholeskySolver
from eigenfit._solvers.tuning import FilterChoice

_NEAR_TIE = 1.05  # in squared error
_NOISE_FREE = 1e-7  # a squared error, over the target's variance
_LOWEST = "Lowest held-out error"
_LEARNED_WINS = "It beats the fixed kernels, judged on rows that did not teach it"
_FIXED_WINS = "Lowest held-out error, among the fixed kernels and a learned one"


@dataclass(frozen=True)
class Subject:
    """A target, and the learner that has begun on it if a kernel is to be learned."""

    target: Target
    learner: Learner | None

    @classmethod
    def choose(
        cls,
        data: TrainingSet,
        kernel: KernelName,
        transform: str | None,
        *,
        intercept: bool,
        may_learn: bool = False,
    ) -> "Subject":
        """`may_learn` is whether the other settings leave `kernel="auto"` free to learn one."""
        is_asked = kernel == LEARNED and not isinstance(kernel, LearnedKernel)
        learns = is_asked or (kernel == "auto" and may_learn and _is_worth_learning(data))
        options = [
            cls(target, Learner(target.data, intercept=intercept) if learns else None)
            for target in targets_to_try(data, transform, kernel)
        ]
        if len(options) == 1:
            return options[0]
        return min(options, key=lambda option: option._early_error(intercept))

    def named(self, learned: Learned) -> LearnedKernel:
        data = self.target.data
        return LearnedKernel.of(
            learned.kernel,
            data.scaling,
            data.width,
            self.target.name,
            learned.optimism,
            data.labels,
        )

    def settled(self, kernel: str) -> str:
        """The kernel as it was given, or the one learned in its place."""
        return kernel if self.learner is None else self.named(self.learner.finish())

    def _early_error(self, intercept: bool) -> float:
        if self.learner is not None:
            return self.target.rmse(self.learner.preview())
        rival = Rival.of(screening_rows(self.target.data), intercept=intercept)
        return self.target.rmse(rival.best.solution.validation)


def _is_worth_learning(data: TrainingSet) -> bool:
    """Not on a sphere other than the globe: no coordinate should be special there."""
    is_enough = len(data.sample) >= data.resources.effort.fewest_learning_rows
    has_family = data.scaling.has_sites or data.scaling.geometry == "table"
    return is_enough and has_family and bool(data.sample.y.any())


@dataclass(frozen=True)
class Chosen:
    candidate: Candidate
    route: Route
    tried: list[Tried]
    reason: str
    warnings: tuple[EigenfitWarning, ...] = ()  # held back until this kernel is known to be kept

    @property
    def score(self) -> float:
        return self.route.solution.validation.score

    @property
    def smoothing_reason(self) -> str:
        is_noise = takes_learned_noise(self.route.solver)
        return "From the noise that was learned with the kernel" if is_noise else _LOWEST


@dataclass(frozen=True)
class KernelChoice:
    subject: Subject
    routing: Routing
    kernel: KernelName
    length_scale: float | None

    def solve(self) -> Chosen:
        learner = self.subject.learner
        if learner is None:
            chosen = self._fixed
        elif self.kernel == LEARNED:
            chosen = self._learned(learner.finish())
        else:
            chosen = self._contest(learner)
        if self.kernel != LEARNED and chosen.score < _NOISE_FREE:
            chosen = self._with_more_landmarks(chosen)
        for warning in chosen.warnings:
            issue(warning)
        return chosen

    @cached_property
    def _fixed(self) -> Chosen:
        names, reason = [self.kernel], GIVEN
        if self.kernel == "auto":
            kind = str if self.subject.target.log is None else ChosenForLog
            names, reason = [kind(name) for name in AUTOMATIC], _LOWEST
        search = Search(self.routing.solver)
        with holding_warnings() as warnings:
            options = candidates(names, self.length_scale, self.subject.target.data)
            best = search.solve(search.choose(options))
        route = self.routing.settle(best.candidate.kernel, best.solution)
        if isinstance(self.kernel, LearnedKernel):
            route = replace(route, solution=corrected(route.solution, self.kernel.optimism))
        return Chosen(best.candidate, route, search.tried, reason, tuple(warnings))

    def _learned(self, learned: Learned) -> Chosen:
        candidate = Candidate(KernelFamily(self.subject.named(learned)), self.length_scale or 1.0)
        routing, solver = self.routing, self.routing.solver
        alpha = learned.alpha if candidate.length_scale == 1 else None
        if alpha and isinstance(solver, ExactSolver) and solver.choice == FilterChoice("ridge"):
            routing = replace(routing, solver=CholeskySolver(solver.data, alpha, solver.intercept))
        route = routing.settle(candidate.kernel, noise=alpha)
        solution = corrected(route.solution, learned.optimism)
        tried = Trial(candidate, solution).summary(solver.data.count)
        return Chosen(candidate, replace(route, solution=solution), [tried], GIVEN)

    def _with_more_landmarks(self, chosen: Chosen) -> Chosen:
        """Without noise, one smooth expansion over all the rows can be ten times more precise."""
        routing = self.routing.without_rival()
        if routing is None:
            return chosen
        return min(chosen, replace(self, routing=routing)._fixed, key=lambda option: option.score)

    def _contest(self, learner: Learner) -> Chosen:
        data = learner.data
        is_small = len(data.sample) <= data.resources.effort.rival_rows
        if is_small and isinstance(self.routing.solver, ExactSolver):
            rival = Rival(
                Trial(self._fixed.candidate, self._fixed.route.solution), self._fixed.tried
            )
        else:
            rival = Rival.of(learner.screen, intercept=learner.intercept)
        if rival.is_far_ahead(learner):
            return replace(self._fixed, reason=_FIXED_WINS)
        learned = learner.finish()
        if rival.is_safer(learner, learned):
            return replace(self._fixed, reason=_FIXED_WINS)
        own = self._learned(learned)
        if rival.is_beaten(learned, data):
            return replace(own, tried=rival.tried + own.tried, reason=_LEARNED_WINS)
        fixed = self._fixed
        # Past the sample, few rare rows are scored, and only the learned kernel was taught by them.
        bar = fixed.score * (1 if data.is_all_sampled else _NEAR_TIE)
        if learned.cautious_score(own.route.solution) < bar:
            return replace(own, tried=fixed.tried + own.tried, reason=_LEARNED_WINS)
        return replace(fixed, tried=own.tried + fixed.tried, reason=_FIXED_WINS)
