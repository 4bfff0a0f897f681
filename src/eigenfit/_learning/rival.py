"""The best fixed kernel on the screening rows, found cheaply, and whether it is worth a search."""

from dataclasses import dataclass

from eigenfit._data.training import TrainingSet
from eigenfit._learning.learner import Learned, Learner
from eigenfit._messages import holding_warnings
from eigenfit._solve.exact import ExactSolver
from eigenfit._solve.search import Search, Trial, Tried, candidates
from eigenfit._solve.tuning import FilterChoice
from eigenfit._solve.validation import Validation
from eigenfit._types import Array

_KERNELS = ("rbf", "laplace", "laplace_l1")  # the others lie between these in smoothness
# The learned kernel's squared error over the rival's. A tie on few rows is settled by the full
# search of fixed kernels. On many, where that is slow and learning gains more, learning takes it.
_CLEAR_WIN, _NO_LOSS, _HOPELESS = 0.85, 1.08, 2.0
_OVERFITTING = 1.05  # an optimism
# Without noise, a smooth kernel gains so fast from rows that a few cannot rank it. The signs are
# a tiny squared error, or one that falls faster than this power of the rows.
_TINY, _STEEP = 1e-4, 1.2


@dataclass(frozen=True)
class Rival:
    best: Trial  # on the screening rows
    tried: list[Tried]
    is_noise_free: bool = False

    @classmethod
    def of(cls, screen: TrainingSet, *, intercept: bool) -> "Rival":
        solver = ExactSolver(screen, FilterChoice("ridge"), intercept)
        few = solver.shrunk(screen.resources.effort.rival_rows)
        first, second = Search(few), Search(solver)
        with holding_warnings():
            finalists = first.choose(candidates(_KERNELS, None, screen))
            earlier = first.solve(finalists)
            best = second.solve([earlier.candidate])
        is_steep = best.score < earlier.score * (few.size / solver.size) ** _STEEP
        return cls(best, first.tried + second.tried, is_steep or best.score < _TINY)

    def is_far_ahead(self, learner: Learner) -> bool:
        """Whether the pilot does so badly, on the rows it never saw, that training should stop."""
        return self._leads(learner, [learner.pilot], _HOPELESS)

    def is_safer(self, learner: Learner, learned: Learned) -> bool:
        """Whether learning overfits, and shows no gain on unseen rows.

        The corrected score is then too uncertain to go by: on pure noise it sometimes wins.
        """
        return learned.optimism > _OVERFITTING and self._leads(learner, learner.pilots, 1.0)

    def is_beaten(self, learned: Learned, data: TrainingSet) -> bool:
        is_many = data.distinct > data.resources.effort.contested_rows
        bar = (_NO_LOSS if is_many else _CLEAR_WIN) * self.best.score
        return learned.cautious_score(learned.screened) < bar and not self.is_noise_free

    def _leads(self, learner: Learner, pilots: list[Learned], factor: float) -> bool:
        """Whether the pilots' squared error, each on its own fold, is over `factor` times ours."""
        own = theirs = 0.0
        for fold, pilot in enumerate(pilots):
            own += _mean_square(self.best.solution.validation, learner.judged(fold))
            theirs += _mean_square(pilot.screened.validation, learner.judged(fold))
        return theirs > factor * own


def _mean_square(validation: Validation, rows: Array) -> float:
    return float(validation.sample[rows].mean_square(validation.residuals[rows]).mean())
