"""The search for a high degree at d = 3, in stages that each raise the degree by half."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from eigenfit._backend.progress import task
from eigenfit._data.sample import Sample
from eigenfit._data.training_set import TrainingSet, count_records
from eigenfit._harmonics.conjugate_gradients import Folds, Gram, Refits, preconditioned_degree
from eigenfit._harmonics.normal_equations import Equations, sum_equations
from eigenfit._harmonics.prior import PenalisedFit, learn
from eigenfit._harmonics.synthesis import Field
from eigenfit._sphere.degrees import column_degrees, degree_within
from eigenfit._types import Array

_GROWTH = 1.5
_FIRST_DEGREE = 40
_TOP_SHARE = 0.15  # if the damping keeps less of the top degrees, higher ones are not tried
_LEAST_SHARE = 0.08  # a degree of which it keeps less adds nothing to the predictions
_AREA_NEIGHBOURS = 32
_HARMONICS_PER_ROW = 8  # finer detail than this does not show between a sample's rows
_NEIGHBOUR_Z = 4  # standard errors
_GROUP_GAIN = 0.02  # the least fall in the held-out squared error that is worth another step
_TUNING_FOLDS = 4
_DAMPING_STEP = 4


@dataclass(frozen=True)
class Stage:
    """The fit at one degree, with a penalty learned for each band of degrees."""

    equations: Equations
    damped: PenalisedFit
    coverage: float  # the share of the sphere with sites, which bounds every degree's share
    score: float = math.nan  # the squared error on held-out groups, if there are any

    @property
    def useful_degree(self) -> int:
        """Return the highest degree that adds to the predictions."""
        main = degree_within(3, len(self.equations.main))
        return max(self.damped.useful_degree(_LEAST_SHARE * self.coverage), main)

    @property
    def is_saturated(self) -> bool:
        """Return whether the top degrees still carry signal, so that higher ones may too."""
        top = self.damped.degree - self.damped.degree // 20
        share = self.damped.shares[top:].mean()
        return bool(self.useful_degree >= top and share > _TOP_SHARE * self.coverage)


def learn_damping(data: TrainingSet, degree: int) -> Stage:
    """Return the fit at a given degree, with its penalties learned.

    Lower degrees are fitted first, since each gives the next a close start at a third of its cost.
    """
    steps = max(int(math.log(max(degree, 1) / _FIRST_DEGREE, _GROWTH)), 0)
    degrees = [round(degree / _GROWTH**k) for k in range(steps, -1, -1)]
    *_, stage = _stages(data, degrees, summed_degree=degree)
    return stage if data.groups is None else _damped_for_groups(data, Folds.of(data), stage)


def search_degrees(data: TrainingSet, tried: int, ceiling: int) -> Stage:
    """Fit ever higher degrees above `tried`, and return the last stage that is worth it."""
    degrees = [tried]
    while degrees[-1] < ceiling:
        degrees.append(min(math.ceil(_GROWTH * degrees[-1]), ceiling))
    if data.groups is not None:
        return _best_for_groups(data, _stages(data, degrees))
    for stage in _stages(data, degrees[1:]):
        if not stage.is_saturated and not _has_finer_detail(data.sample, stage.damped):
            break
    return stage


def coverage_of(sites: Array) -> float:
    """Return the share of the sphere that the sites cover.

    Each site counts for its part of the cap that holds its neighbours, whose area is π chord².
    """
    count = min(_AREA_NEIGHBOURS, len(sites) - 1)
    chords = KDTree(sites).query(sites[:: 1 + len(sites) // 500], k=[count + 1])[0]
    return min(float(len(sites) * np.mean(chords**2) / (4 * count)), 1.0)


def neighbours_agree(sites: Array, residuals: Array) -> bool:
    """Return whether residuals share their nearest neighbour's sign too often to be noise."""
    nearest = KDTree(sites).query(sites, k=2)[1][:, 1]
    signs = np.sign(residuals - np.median(residuals))
    # Most pairs are counted from both ends, which doubles the variance.
    return bool(signs @ signs[nearest] > _NEIGHBOUR_Z * np.sqrt(2 * len(sites)))


def _stages(data: TrainingSet, degrees: list[int], summed_degree: int = 0) -> Iterator[Stage]:
    """Yield the fit at each of the degrees, starting each from the last."""
    records, summed, damped = count_records(data), None, None
    coverage = coverage_of(data.sample.X)
    for degree in degrees:
        if summed is None or summed.degree < degree:
            ahead = min(max(math.ceil(_GROWTH**2 * degree) + 2, summed_degree), degrees[-1])
            summed = sum_equations(data, ahead, lowest=degree)
        equations = summed.up_to(degree)
        gram = Gram.of(equations.weight_sums, preconditioned_degree(data.resources))
        with task(f"Learning the damping up to degree {degree}", None):
            damped = learn(
                equations, gram, _first_guess(equations, records, damped), records, damped
            )
        yield Stage(equations, damped, coverage)


def _first_guess(equations: Equations, records: int, lower: PenalisedFit | None) -> Array:
    """Return the penalties from which learning starts.

    They rise as degree³, as the NTK's do, and are low enough for new degrees to show their signal.
    """
    degrees, weight = np.arange(equations.degree + 1), equations.total_weight
    if lower is None:
        # The prior variance σ²/λ must allow for the main field. σ² is at most the mean square left.
        power = np.bincount(column_degrees(3, equations.degree), equations.origin**2)
        room = (2 * degrees + 1) * equations.squares / records
        most = np.divide(room, power, out=np.full(len(power), np.inf), where=power > 0)
        return np.asarray(np.minimum(weight * (degrees / max(equations.degree, 1)) ** 3, most))
    top = lower.penalties[-max(lower.degree // 10, 1) :]
    level = min(np.exp(np.log(top).mean()), 3 * weight)
    return np.append(lower.penalties, level * (degrees[lower.degree + 1 :] / lower.degree) ** 3)


def _has_finer_detail(sample: Sample, damped: PenalisedFit) -> bool:
    """Return whether the residuals hold finer structure than this fit's degree.

    A field may be empty at some degrees and resume above them, as a filtered one does.
    """
    if damped.degree**2 >= _HARMONICS_PER_ROW * len(sample):
        return False
    return neighbours_agree(sample.X, (sample.y - Field(damped.coefficients)(sample.X))[:, 0])


def _best_for_groups(data: TrainingSet, stages: Iterator[Stage]) -> Stage:
    """Return the last stage that clearly lowers the error on held-out groups."""
    folds = Folds.of(data)
    best = _damped_for_groups(data, folds, next(stages))
    for stage in stages:
        stage = _damped_for_groups(data, folds, stage)
        if stage.score > (1 - _GROUP_GAIN) * best.score:
            break
        best = stage
        if not best.is_saturated:
            break
    return best


def _damped_for_groups(data: TrainingSet, folds: Folds, stage: Stage) -> Stage:
    """Return the stage with its penalties raised while that helps held-out groups.

    The marginal likelihood takes an error that a group's rows share for signal, and damps too
    little.
    """
    equations, folds, resources = stage.equations, folds.first(_TUNING_FOLDS), data.resources
    gram = Gram.of(equations.weight_sums, preconditioned_degree(resources))

    def scored(damped: PenalisedFit) -> Stage:
        field = Field(damped.coefficients)
        refits = Refits.of(folds, equations.weight_sums, gram.damped(damped.penalties), field)
        score = folds.sample.mean_square(refits.residuals[:, None]).item()
        return replace(stage, damped=damped, score=score)

    best = scored(stage.damped)
    while True:
        damped = best.damped
        penalties = _DAMPING_STEP * damped.penalties
        trial = scored(PenalisedFit.solved(equations, gram, penalties, damped.records, damped))
        if trial.score > (1 - _GROUP_GAIN / 4) * best.score:
            return best
        best = trial
