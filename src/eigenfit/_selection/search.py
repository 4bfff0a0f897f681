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
from eigenfit._kernels.transforms import transformed
from eigenfit._messages import Remedy, warn
from eigenfit._selection.categories import level_vectors
from eigenfit._solvers.solution import Solution, Solver
from eigenfit._solvers.spectrum import WORKSPACE, Filter
from eigenfit._types import Array

_NO_SIGNAL = 0.9  # of the target's variance: a higher error says nothing about the scale
_PLATEAU = 1e-3  # a smaller gain in squared error does not justify another step
_NEAR = 0.02  # the first, small sample cannot tell scores this close apart
_MAX_OCTAVES = 14  # how far a scale may move from its start, in doublings
_REFINED_KERNELS = 3  # the best kernels, whose scales are searched again on more rows
_FINALISTS = 2  # the candidates that are solved on all the rows
_FINALIST_FLOPS = 2e11  # if a solve costs more than this, only the best candidate gets one


@dataclass(frozen=True)
class Candidate:
    """A kernel at one length scale."""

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
    """A candidate, and its solution."""

    candidate: Candidate
    solution: Solution

    @property
    def score(self) -> float:
        return self.solution.validation.score

    def summary(self, rows: int) -> "Tried":
        solution = self.solution
        return Tried(
            self.candidate, rows, solution.filter, solution.validation.mean_square, self.score
        )


class Tried(NamedTuple):
    """The summary of a trial. Solutions are large, so only the winner's is kept."""

    candidate: Candidate
    rows: int
    filter: Filter
    mean_square: Array  # for each target
    score: float


def candidates(
    names: Iterable[KernelName], length_scale: float | None, data: TrainingSet
) -> list[Candidate]:
    """Return each kernel at the given scale, or else at the typical norm of a centred row."""
    sample, to_numbers = data.sample, level_vectors(data)
    X = transformed(sample.X, to_numbers)
    centred = X - np.average(X, axis=0, weights=sample.weights)
    spreads = np.sqrt(np.average(centred**2, axis=0, weights=sample.weights))
    found = []
    for name in names:
        if isinstance(name, LearnedKernel):
            name = name.rescaled(data.scaling, data.width, data.labels)
        family = KernelFamily(name, not data.scaling.geometry.is_sphere, to_numbers)
        if length_scale is None and family.has_scale and family.profile:
            start = _on_grid(float(np.linalg.norm(spreads, ord=family.profile.norm)))
            found.append(Candidate(family, start, start))
        else:
            found.append(Candidate(family, length_scale or 1.0))
    return found


def _on_grid(length_scale: float) -> float:
    """Round a scale to a quarter of an octave, so that rounding in the data cannot move it."""
    return float(2 ** (round(4 * math.log2(length_scale)) / 4))


def search(solver: Solver, options: Sequence[Candidate]) -> tuple[Trial, list[Tried]]:
    """Return the best trial among those on all the rows, and a summary of every trial."""
    effort, flops = solver.data.resources.effort, solver.data.distinct * solver.size**2
    is_cheap = flops <= effort.second_screen_rows**3
    first = min(solver.size, effort.first_screen_rows)
    second = min(solver.size // 2, effort.second_screen_rows if solver.size > 2000 else 1000)
    sizes = [first] if is_cheap or second < 1.5 * first else [first, second]
    if is_settled(options) or (is_cheap and solver.size <= 1.5 * first):
        sizes = []

    tried: list[Tried] = []
    earlier: dict[KernelFamily, Tried] = {}  # each kernel's best in the last screening
    for size in sizes:
        screen = _Round(solver.shrunk(size), tried, earlier)
        screen.explore(options)
        earlier = {trial.candidate.family: trial for trial in screen.leaders()}
        onward = screen.restart if size != sizes[-1] or is_cheap else screen.interpolate
        options = list(map(onward, earlier.values()))
    final = _Round(solver, tried, earlier)
    if is_cheap:
        final.explore(options)
        options = list(map(final.interpolate, final.leaders()))
    final.run(options[: 1 if flops > _FINALIST_FLOPS else _FINALISTS])

    best = cast(Trial, final.winner)
    if best.candidate.octaves_from_start >= _MAX_OCTAVES - 1:
        warn(
            f"The best length scale, {best.candidate.length_scale:.3g}, lies at the edge of the "
            "range searched. A huge scale suggests a nearly linear target, and a tiny one outliers "
            "among the inputs.",
            Remedy("set {} to go further", "length_scale"),
        )
    return best, tried


def is_settled(options: Sequence[Candidate]) -> bool:
    """Return whether there is nothing to search: one kernel, at a fixed scale."""
    return len(options) == 1 and options[0].start is None


@dataclass
class _Round:
    """The trials on one set of rows."""

    solver: Solver
    tried: list[Tried]
    earlier: dict[KernelFamily, Tried]  # each kernel's best trial on fewer rows
    trials: dict[Candidate, Tried] = field(default_factory=dict)
    winner: Trial | None = None

    def run(self, options: Iterable[Candidate]) -> None:
        """Solve each candidate that this round has not tried yet."""
        new = [option for option in dict.fromkeys(options) if option not in self.trials]
        data = self.solver.data
        # Small decompositions do not scale over threads, so they run side by side.
        floats = 2 * WORKSPACE * self.solver.size * len(data.sample)
        floats += footprint(data.rows, len(data.sample))
        workers = data.resources.workers(floats) if data.is_all_sampled else 1

        def trial_of(candidate: Candidate) -> Trial:
            trial = self.earlier.get(candidate.family)
            solution = self.solver.solve(candidate.kernel, trial.filter if trial else None)
            return Trial(candidate, replace(solution, leave_out=None))  # which holds a factor

        with task(f"Fitting kernels on {data.count:,} rows", len(new)) as advance:
            for trial in thread_map(trial_of, new, workers=workers):
                if self.winner is None or trial.score < self.winner.score:
                    self.winner = trial
                self.trials[trial.candidate] = trial.summary(data.count)
                self.tried.append(self.trials[trial.candidate])
                del trial  # or it would last through the next solve
                advance(1)

    def explore(self, options: Sequence[Candidate]) -> None:
        """Search the length scales.

        If the round on fewer rows found signal, the best kernels are searched in fine steps.
        Otherwise every kernel is searched in coarse ones.
        """
        if all(trial.score > _NO_SIGNAL for trial in self.earlier.values()):
            # In few dimensions, structure can hide far below the data's size: look down to the
            # spacing of the rows.
            data = self.solver.data
            spacing = math.log2(len(data.sample)) / (data.d - data.scaling.geometry.is_sphere)
            starts = [replace(c, length_scale=c.start or c.length_scale) for c in options]
            self._bracket(starts, octaves=2, steps_down=max(1, int(spacing / 2)))
            return
        if len(options) > _REFINED_KERNELS:
            self.run(options)
            options = [trial.candidate for trial in self.leaders()[:_REFINED_KERNELS]]
        self._bracket(options, octaves=1, steps_down=1)

    def leaders(self) -> list[Tried]:
        """Return each kernel's best trial, starting with the best of all."""
        best: dict[KernelFamily, Tried] = {}
        for trial in sorted(self.trials.values(), key=lambda trial: trial.score):
            best.setdefault(trial.candidate.family, trial)
        return list(best.values())

    def restart(self, best: Tried) -> Candidate:
        """Return the start for a search on more rows: the shortest scale that nearly ties."""
        near = [t.candidate for t in self._same_kernel(best) if t.score <= (1 + _NEAR) * best.score]
        return min([self.interpolate(best), *near], key=lambda candidate: candidate.length_scale)

    def interpolate(self, best: Tried) -> Candidate:
        """Return the scale at the bottom of a parabola through a trial and its neighbours."""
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
        """Return the next scale outwards, if the best is at an edge and is still improving."""
        below, above = self._neighbours(best)
        inner = below or above
        if inner is None or (below and above) or best.score >= inner.score * (1 - _PLATEAU):
            return None
        wider = best.candidate.moved(octaves if below else -octaves)
        return wider if wider.octaves_from_start <= _MAX_OCTAVES else None

    def _same_kernel(self, trial: Tried) -> list[Tried]:
        """Return the trials of this trial's kernel, in order of rising scale."""
        same = (t for t in self.trials.values() if t.candidate.family is trial.candidate.family)
        return sorted(same, key=lambda other: other.candidate.length_scale)

    def _neighbours(self, trial: Tried) -> tuple[Tried | None, Tried | None]:
        """Return the trials at the next scale below and above, or None where there is none."""
        padded = [None, *self._same_kernel(trial), None]
        place = next(i for i, other in enumerate(padded) if other is trial)
        return padded[place - 1], padded[place + 1]
