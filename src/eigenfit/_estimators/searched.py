"""The outcome of a search over kernels, for the regressors that make one."""

from collections.abc import Sequence
from typing import Any

from eigenfit._estimators.fitted import Choice, Evidence
from eigenfit._estimators.outcome import chosen, filtering_of
from eigenfit._estimators.target import Target
from eigenfit._selection.search import Candidate, Tried
from eigenfit._solvers.solution import Solution


def scale_choice(best: Candidate, given: float | None) -> Choice:
    if given is None and not best.family.has_scale:
        return Choice(best.length_scale, "This kernel has no one scale to choose")
    return chosen(best.length_scale, given)


def evidence_of(trials: Sequence[Tried], best: Solution, target: Target, setting: str) -> Evidence:
    """`cv_results_` has one entry for each fit tried, with the filter's best `setting` in it.

    Errors in a log target are given in the user's units, at the rate that holds for the best fit.
    """
    scaling, rate = target.data.scaling, target.exchange_rate(best.validation)
    names = [trial.candidate.family.name for trial in trials]
    results: dict[str, list[Any]] = {
        "kernel": [str(name) if isinstance(name, str) else "callable" for name in names],
        "length_scale": [trial.candidate.length_scale for trial in trials],
        setting: [trial.filter.setting for trial in trials],
        "rows": [trial.rows for trial in trials],
        "cv_rmse": [rate * scaling.rmse(trial.mean_square) for trial in trials],
    }
    return Evidence(filtering_of(best), results)
