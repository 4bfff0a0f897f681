"""Choosing a kernel and its length scale, with any solver.

On a few hundred rows, each kernel's scale moves downhill until the best value is bracketed. A
larger sample ranks the kernels, and only the finalists are solved on all the rows.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

import numpy as np

from eigenfit._backend.progress import task
from eigenfit._backend.threads import thread_map
from eigenfit._data.training_set import TrainingSet, footprint
from eigenfit._kernels.kernel import Kernel
from eigenfit._kernels.named import KernelFamily, KernelName, LearnedKernel
from eigenfit._messages import Remedy, warn
from eigenfit._solvers.solution import Solution, Solver
from eigenfit._solvers.spectrum import WORKSPACE, Filter
from eigenfit._types import Array

_NO_SIGNAL = 0.9  # a score this close to the variance says nothing about the scale
_PLATEAU = 1e-3  # a smaller gain in squared error does not justify another step
_NEAR = 0.02  # the first, small sample cannot tell scores this close apart
_MAX_OCTAVES = 14  # from the starting scale


@dataclass(frozen=True)
class Candidate:
    family: KernelFamily
    length_scale: float
    # The scale that its search began from, or None if the scale is fixed.
    start: float | None = field(default=None, compare=False)

    @property
    def kernel(self) -> Kernel:
        return self.family.at(self.length_scale)

    @property
    def octaves_from_start(self) -> float:
        return abs(math.log2(self.length_scale / (self.start or self.length_scale)))

    def moved(self, octaves: float) -> "Candidate":
        return replace(self, length_scale=_on_grid(self.length_scale * 2**octaves))


class Trial(NamedTuple):
    candidate: Candidate
    solution: Solution

    @property
    def score(self) -> float:
        return self.solution.validation.score

    def summary(self, rows: int) -> "Tried":
        filter, validation = self.solution.filter, self.solution.validation
        squares = (validation.residuals**2).mean(axis=1)
        return Tried(self.candidate, rows, filter, validation.mean_square, squares)


class Tried(NamedTuple):
    """What is kept of every trial. Only the winner's solution is, since each may be large."""

    candidate: Candidate
    rows: int
    filter: Filter
    mean_square: Array  # for each target
    squared_errors: Array  # for each scored row

    @property
    def score(self) -> float:
        return float(self.mean_square.mean())


def candidates(
    names: Iterable[KernelName], length_scale: float | None, data: TrainingSet
) -> list[Candidate]:
    """Each kernel at the given scale, or at the typical size of a centred row."""
    sample = data.sample
    centred = sample.X - np.average(sample.X, axis=0, weights=sample.weights)
    spreads = np.sqrt(np.average(centred**2, axis=0, weights=sample.weights))
    found = []
    for name in names:
        if isinstance(name, LearnedKernel):
            name = name.rescaled(data.scaling, data.width, data.labels)
        family = KernelFamily(name, lifts=data.scaling.geometry != "sphere")
        if length_scale is None and family.has_scale and family.profile:
            start = _on_grid(float(np.linalg.norm(spreads, ord=family.profile.norm)))
            found.append(Candidate(family, start, start))
        else:
            found.append(Candidate(family, length_scale or 1.0))
    return found


def _on_grid(length_scale: float) -> float:
    """Scales lie on a fixed grid, so that rounding in the data cannot move them."""
    return float(2 ** (round(4 * math.log2(length_scale)) / 4))


class Search:
    """`choose` narrows the candidates down, and `solve` fits the finalists to all the rows."""

    def __init__(self, solver: Solver) -> None:
        self.solver, self.effort = solver, solver.data.resources.effort
        self.tried: list[Tried] = []
        self.pilots: dict[KernelFamily, Tried] = {}  # each kernel's best in the last screening
        self._final = _Round(solver, self.tried, self.pilots)

    def choose(self, options: Sequence[Candidate]) -> list[Candidate]:
        """The finalists, likeliest first."""
        is_open = len(options) > 1 or options[0].start is not None
        sizes = self._screening_sizes() if is_open else []
        for size in sizes:
            screen = _Round(self.solver.shrunk(size), self.tried, self.pilots)
            screen.explore(options)
            leaders = screen.ranking()
            searches_again = size != sizes[-1] or self._is_cheap
            options = list(map(screen.restart if searches_again else screen.interpolate, leaders))
            self.pilots.clear()
            self.pilots.update({trial.candidate.family: trial for trial in leaders})
        if not self._is_cheap:
            is_costly = self._pass_flops > self.effort.finalist_flops
            return list(options[: 1 if is_costly else self.effort.finalists])
        self._final.explore(options)
        return list(map(self._final.interpolate, self._final.leaders()[: self.effort.finalists]))

    def solve(self, finalists: Iterable[Candidate]) -> Trial:
        """The best of all that has been fitted to all the rows."""
        self._final.run(finalists)
        best = cast(Trial, self._final.winner)
        if best.candidate.octaves_from_start >= _MAX_OCTAVES - 1:
            warn(
                f"The best length scale, {best.candidate.length_scale:.3g}, lies at the edge of "
                "the range searched. A huge scale suggests a nearly linear target, and a tiny one "
                "outliers among the inputs.",
                Remedy("set {} to go further", "length_scale"),
            )
        return best

    @property
    def _pass_flops(self) -> float:
        return self.solver.data.distinct * self.solver.size**2

    @property
    def _is_cheap(self) -> bool:
        return self._pass_flops <= self.effort.second_screen_rows**3

    def _screening_sizes(self) -> list[int]:
        size, first = self.solver.size, self.effort.first_screen_rows
        if self._is_cheap:
            return [first] if size > 1.5 * first else []
        second = min(size // 2, self.effort.second_screen_rows if size > 2000 else 1000)
        return [min(size, first)] if second < 1.5 * first else [first, second]


class _Round:
    """The trials on one set of rows."""

    def __init__(
        self, solver: Solver, tried: list[Tried], pilots: dict[KernelFamily, Tried]
    ) -> None:
        self.solver, self.tried, self.pilots = solver, tried, pilots
        self.trials: dict[Candidate, Tried] = {}
        self.winner: Trial | None = None

    def run(self, options: Iterable[Candidate]) -> None:
        new = [option for option in dict.fromkeys(options) if option not in self.trials]
        data = self.solver.data
        # Small decompositions do not scale over threads, so they run side by side.
        floats = 2 * WORKSPACE * self.solver.size * len(data.sample)
        floats += footprint(data.rows, len(data.sample))
        workers = data.resources.workers(floats) if data.is_all_sampled else 1

        def trial_of(candidate: Candidate) -> Trial:
            pilot = self.pilots.get(candidate.family)
            solution = self.solver.solve(candidate.kernel, pilot.filter if pilot else None)
            return Trial(candidate, solution)

        with task(f"Fitting kernels on {data.count:,} rows", len(new)) as advance:
            for trial in thread_map(trial_of, new, workers=workers):
                if self.winner is None or trial.score < self.winner.score:
                    self.winner = trial
                self.trials[trial.candidate] = trial.summary(data.count)
                self.tried.append(self.trials[trial.candidate])
                del trial  # or it would last through the next solve
                advance(1)

    def explore(self, options: Sequence[Candidate]) -> None:
        """Search every kernel's scale coarsely, or after a pilot with signal, the best finely."""
        if all(pilot.score > _NO_SIGNAL for pilot in self.pilots.values()):
            # In few dimensions, structure can hide far below the data's size: look down to the
            # spacing of the rows.
            data = self.solver.data
            spacing = math.log2(len(data.sample)) / (data.d - (data.scaling.geometry == "sphere"))
            starts = [replace(c, length_scale=c.start or c.length_scale) for c in options]
            self._bracket(starts, octaves=2, steps_down=max(1, int(spacing / 2)))
            return
        if len(options) > (refined := self.solver.data.resources.effort.refined_kernels):
            self.run(options)
            options = [trial.candidate for trial in self.leaders()[:refined]]
        self._bracket(options, octaves=1, steps_down=1)

    def leaders(self) -> list[Tried]:
        """Each kernel's best trial, best first."""
        best: dict[KernelFamily, Tried] = {}
        for trial in sorted(self.trials.values(), key=lambda trial: trial.score):
            best.setdefault(trial.candidate.family, trial)
        return list(best.values())

    def ranking(self) -> list[Tried]:
        """The best trial, then the others by a lower bound on their error with more rows."""
        best, *others = self.leaders()

        def improvement(trial: Tried) -> float:
            pilot = self.pilots.get(trial.candidate.family)
            return trial.score / pilot.score if pilot and pilot.score else 1.0

        def lower_bound(trial: Tried) -> float:
            # Rough kernels often overtake smooth ones: allow up to 5% for a steeper learning curve.
            factor = min(max(improvement(trial) / (improvement(best) or 1), 0.95), 1)
            # Subtract two standard errors of the paired difference in squared error.
            gaps = trial.squared_errors - best.squared_errors
            return factor * trial.score - 2 * float(gaps.std()) / math.sqrt(len(gaps))

        return [best, *sorted(others, key=lower_bound)]

    def restart(self, best: Tried) -> Candidate:
        """Where a search on more rows should begin: more rows favour shorter scales."""
        near = [t.candidate for t in self._same_kernel(best) if t.score <= (1 + _NEAR) * best.score]
        return min([self.interpolate(best), *near], key=lambda candidate: candidate.length_scale)

    def interpolate(self, best: Tried) -> Candidate:
        """The lowest point of a parabola through the best scale and its neighbours."""
        below, above = self._neighbours(best)
        if below is None or above is None or best.score <= 0:
            return best.candidate
        scales, scores = np.transpose(
            [(trial.candidate.length_scale, trial.score) for trial in (below, best, above)]
        )
        curvature, slope, _ = np.polyfit(np.log2(scales / scales[1]), np.log(scores), 2)
        is_convex = curvature > 1e-9
        return best.candidate.moved(-slope / (2 * curvature)) if is_convex else best.candidate

    def _bracket(self, options: Sequence[Candidate], *, octaves: int, steps_down: int) -> None:
        """Try each scale and its neighbours, and go on while the best lies at an edge."""
        steps = [octaves, *range(-octaves * steps_down, 0, octaves)]
        frontier = [
            candidate
            for option in options
            for candidate in (option, *map(option.moved, steps if option.start else []))
        ]
        while frontier:
            self.run(frontier)
            frontier = [wider for t in self.leaders() if (wider := self._past_edge(t, octaves))]

    def _past_edge(self, best: Tried, octaves: float) -> Candidate | None:
        below, above = self._neighbours(best)
        inner = below or above
        if inner is None or (below and above) or best.score >= inner.score * (1 - _PLATEAU):
            return None
        wider = best.candidate.moved(octaves if below else -octaves)
        return wider if wider.octaves_from_start <= _MAX_OCTAVES else None

    def _same_kernel(self, trial: Tried) -> list[Tried]:
        """By rising scale."""
        same = (t for t in self.trials.values() if t.candidate.family is trial.candidate.family)
        return sorted(same, key=lambda other: other.candidate.length_scale)

    def _neighbours(self, trial: Tried) -> tuple[Tried | None, Tried | None]:
        padded = [None, *self._same_kernel(trial), None]
        place = next(i for i, other in enumerate(padded) if other is trial)
        return padded[place - 1], padded[place + 1]
