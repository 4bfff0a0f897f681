"""The setting `target_transform`: which targets to try, and the way back to the user's units."""

from dataclasses import dataclass, replace
from functools import cached_property

from eigenfit._data.training_set import TrainingSet
from eigenfit._estimators.fitted import GIVEN, Choice
from eigenfit._estimators.outcome import Outcome
from eigenfit._kernels.named import LEARNED, ChosenForLog, KernelName, LearnedKernel
from eigenfit._messages import InputError, Remedy
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.log_link import Exponentiated, LogNormalVariance, LogTarget, is_skewed
from eigenfit._solvers.solution import Solution

TARGET_TRANSFORMS = ("auto", "log", None)


@dataclass(frozen=True)
class Target:
    original: TrainingSet
    log: LogTarget | None
    reason: str

    @property
    def name(self) -> str | None:
        return None if self.log is None else "log"

    @cached_property
    def data(self) -> TrainingSet:
        """What the solvers fit."""
        return self.original if self.log is None else self.log.applied(self.original)

    def rmse(self, validation: Validation) -> float:
        """In the user's units."""
        if self.log is not None:
            validation = self.log.validated(validation, self.original)[1]
        return self.original.scaling.rmse(validation.mean_square)

    def exchange_rate(self, validation: Validation) -> float:
        """The error in the user's units, over that of the fitted targets read as if unlogged."""
        unlogged = self.original.scaling.rmse(validation.mean_square)
        return self.rmse(validation) / unlogged if unlogged else 1.0

    def restored(self, fitted: Outcome) -> Outcome:
        """From an outcome for `data` to one for the user's target."""
        choices = fitted.choices | {"target_transform": Choice(self.name, self.reason)}
        if (log := self.log) is None:
            return replace(fitted, choices=choices)

        def refit(rows: TrainingSet) -> Solution:
            return log.restored(fitted.refit(log.applied(rows)), rows)

        solution = log.restored(fitted.solution, self.original)
        assert isinstance(solution.function, Exponentiated)
        variance = fitted.variance and LogNormalVariance(solution.function, fitted.variance)
        restored = replace(fitted, data=self.original, solution=solution, variance=variance)
        return replace(restored, refit=refit, choices=choices)


def targets_to_try(data: TrainingSet, setting: str | None, kernel: KernelName) -> list[Target]:
    """One, or the plain target and its log for held-out error to choose between."""
    if setting is None:
        return [Target(data, None, GIVEN)]
    if setting == "log":
        if (log := LogTarget.of(data)) is None:
            raise InputError(
                "A log target must be zero or more in every row, and above zero in some.",
                Remedy("leave {} at 'auto'", "target_transform"),
            )
        return [Target(data, log, GIVEN)]
    if isinstance(kernel, LearnedKernel) and kernel.target_transform is None:
        return [Target(data, None, "The kernel was learned for the target as it is")]
    is_inherited = isinstance(kernel, LearnedKernel | ChosenForLog)
    if not is_inherited and kernel not in ("auto", LEARNED):
        return [Target(data, None, "Only an automatic or learned kernel tries the log")]
    if not is_inherited and not is_skewed(data):
        return [Target(data, None, "The target has no long upper tail")]
    if (log := LogTarget.of(data)) is None:
        return [Target(data, None, "The target has negative values, so no log")]
    if is_inherited:
        return [Target(data, log, "The kernel was found for the log")]
    reason = "Lower held-out error, in the target's own units"
    return [Target(data, None, reason), Target(data, log, reason)]
