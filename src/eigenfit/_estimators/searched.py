"""The outcome of a search over kernels, for the regressors that make one."""

from typing import Any

from eigenfit._estimators.fitted import Choice, Evidence
from eigenfit._estimators.outcome import chosen, filtering_of
from eigenfit._solve.search import Search, Trial


def scale_choice(best: Trial, given: float | None) -> Choice:
    scale = best.candidate.length_scale
    if given is None and not best.candidate.family.has_scale:
        return Choice(scale, "This kernel has no scale to choose")
    return chosen(scale, given)


def evidence_of(search: Search, best: Trial, setting: str) -> Evidence:
    """`cv_results_` has one entry for each fit tried, with the filter's best `setting` in it."""
    trials, scaling = search.tried, search.solver.data.scaling
    names = [trial.candidate.family.name for trial in trials]
    results: dict[str, list[Any]] = {
        "kernel": [name if isinstance(name, str) else "callable" for name in names],
        "length_scale": [trial.candidate.length_scale for trial in trials],
        setting: [trial.setting for trial in trials],
        "rows": [trial.rows for trial in trials],
        "cv_rmse": [scaling.rmse(trial.mean_square) for trial in trials],
    }
    return Evidence(filtering_of(best.solution), results)
