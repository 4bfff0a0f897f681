"""Choosing a kernel and its scale, for every estimator and every route.

Each kernel is tried on a few hundred rows, walking its scale downhill until the best value is
bracketed. A larger sample ranks the kernels, and only the finalists meet all the rows.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from eigenfit._compute.progress import task
from eigenfit._compute.threads import thread_map
from eigenfit._data.training import TrainingSet
from eigenfit._kernels.formulas import FORMULAS
from eigenfit._kernels.kernel import Kernel, KernelName
from eigenfit._messages import warn
from eigenfit._solve.filters import Filter
from eigenfit._solve.routes import Route
from eigenfit._solve.spectrum import WORKSPACE
from eigenfit._solve.tuning import Fit
from eigenfit._types import Array

AUTO_KERNELS = ("ntk", "rbf", "matern52", "laplace", "laplace_l1")

_FIRST_SIZE = 400
_SECOND_SIZE = 1500  # the largest decomposition that is cheap enough to repeat freely
_REFINED = 3  # kernels whose scale is walked again on more rows
_FINALISTS = 2
_NO_SIGNAL = 0.9  # a score this close to the variance says nothing about the scale
_PLATEAU = 1e-3  # a smaller gain in squared error does not justify another step
_NEAR = 0.02  # the first, small sample cannot tell scores this close apart
_DOUBT = 2  # standard errors
_MAX_OCTAVES = 14  # from the starting scale
_FINALIST_FLOPS = 2e11  # past this for a pass, only the winner meets all the rows


@dataclass(frozen=True)
class Trial:
    """One line of the table of what was tried."""

    kernel: Kernel
    rows: int
    filter: Filter
    mean_square: Array


def starting_kernels(
    names: Iterable[KernelName], length_scale: float | None, data: TrainingSet
) -> list[Kernel]:
    """Each kernel at the given scale, or at the typical size of a centred row."""
    sample = data.sample
    centred = sample.X - np.average(sample.X, axis=0, weights=sample.weights)
    spreads = np.sqrt(np.average(centred**2, axis=0, weights=sample.weights))
    kernels = []
    for name in names:
        kernel = Kernel(name, length_scale or 1.0, lifts=data.scaling.geometry == "table")
        if length_scale is None and kernel.has_scale:
            size = np.linalg.norm(spreads, ord=1 if FORMULAS[str(name)].l1 else 2)
            kernel = _scaled(replace(kernel, length_scale=float(size)), 0)
        kernels.append(kernel)
    return kernels


def select(route: Route, kernels: Sequence[Kernel], *, tune_scale: bool) -> tuple[Fit, list[Trial]]:
    """The best fit on all the rows, and the table of every fit tried."""
    tuned = {kernel.name: kernel for kernel in kernels if tune_scale and kernel.has_scale}
    trials: list[Trial] = []
    pilots: dict[KernelName, Fit] = {}
    sizes = _screening_sizes(route) if tuned or len(kernels) > 1 else []
    for size in sizes:
        screen = _Round(route.shrunk(size), tuned, pilots, trials)
        screen.explore(kernels)
        leaders = screen.ranking()
        walks_again = size != sizes[-1] or _is_cheap(route)
        kernels = [
            screen.restart(fit) if walks_again else screen.interpolate(fit) for fit in leaders
        ]
        pilots = {fit.kernel.name: fit for fit in leaders}
    final = _Round(route, tuned, pilots, trials)
    if _is_cheap(route):
        final.explore(kernels)
        final.run([final.interpolate(fit) for fit in final.leaders()[:_FINALISTS]])
    else:
        final.run(kernels[: _FINALISTS if _pass_flops(route) <= _FINALIST_FLOPS else 1])
    best = final.leaders()[0]
    origin = tuned.get(best.kernel.name, best.kernel)
    if abs(_octaves(best.kernel, origin)) >= _MAX_OCTAVES - 1:
        warn(
            f"The best length scale, {best.kernel.length_scale:.3g}, lies at the edge of the range "
            "searched. A huge scale suggests a nearly linear target, and a tiny one outliers among "
            "the inputs. Set length_scale to go further."
        )
    return best, trials


def _pass_flops(route: Route) -> float:
    return route.data.distinct * route.size**2


def _is_cheap(route: Route) -> bool:
    return _pass_flops(route) <= _SECOND_SIZE**3


def _screening_sizes(route: Route) -> list[int]:
    if _is_cheap(route):
        return [_FIRST_SIZE] if route.size > 1.5 * _FIRST_SIZE else []
    second = min(route.size // 2, _SECOND_SIZE if route.size > 2000 else 1000)
    if second < 1.5 * _FIRST_SIZE:
        return [min(route.size, _FIRST_SIZE)]
    return [_FIRST_SIZE, second]


@dataclass
class _Round:
    """The fits made on one set of rows."""

    route: Route
    origins: dict[KernelName, Kernel]  # where each kernel whose scale is tuned began
    pilots: dict[KernelName, Fit]
    trials: list[Trial]
    fits: dict[Kernel, Fit] = field(default_factory=dict)

    def run(self, kernels: Iterable[Kernel]) -> None:
        new = [kernel for kernel in dict.fromkeys(kernels) if kernel not in self.fits]
        data, size = self.route.data, self.route.size
        # Small decompositions do not scale over threads, so they run side by side.
        workers = (
            data.resources.workers(2 * WORKSPACE * size * len(data.sample))
            if data.is_all_sampled
            else 1
        )

        def fit(kernel: Kernel) -> Fit:
            return self.route.fit(kernel, self.pilots.get(kernel.name))

        with task(f"Fitting kernels on {data.count:,} rows", len(new)) as advance:
            for result in thread_map(fit, new, workers=workers):
                self.fits[result.kernel] = result
                self.trials.append(
                    Trial(result.kernel, data.count, result.tuned.filter, result.tuned.mean_square)
                )
                advance(1)

    def explore(self, kernels: Sequence[Kernel]) -> None:
        """At first walk every kernel in long steps. Later try each, and walk only the best."""
        if all(pilot.tuned.score > _NO_SIGNAL for pilot in self.pilots.values()):
            # In few dimensions, structure can hide far below the data's size: look down to the
            # spacing of the rows.
            data = self.route.data
            spacing = math.log2(len(data.sample)) / (data.d - (data.scaling.geometry == "sphere"))
            starts = [self.origins.get(kernel.name, kernel) for kernel in kernels]
            self._walk(starts, octaves=2, steps_down=max(1, int(spacing / 2)))
            return
        if len(kernels) > _REFINED:
            self.run(kernels)
            kernels = [fit.kernel for fit in self.leaders()[:_REFINED]]
        self._walk(kernels, octaves=1, steps_down=1)

    def ranking(self) -> list[Fit]:
        """The best fit, then the others by how well each might do on more rows.

        A kernel gets a little credit for gaining faster from rows, as rough ones often overtake
        smooth ones. It also gets the benefit of the doubt, of which the leader's twin has none.
        """
        best, *others = self.leaders()

        def shrinkage(fit: Fit) -> float:
            pilot = self.pilots.get(fit.kernel.name)
            return fit.tuned.score / pilot.tuned.score if pilot and pilot.tuned.score else 1.0

        def outlook(fit: Fit) -> float:
            credit = min(max(shrinkage(fit) / (shrinkage(best) or 1), 0.95), 1)
            gaps = (fit.tuned.residuals**2 - best.tuned.residuals**2).mean(axis=1)
            return credit * fit.tuned.score - _DOUBT * float(gaps.std()) / math.sqrt(len(gaps))

        return [best, *sorted(others, key=outlook)]

    def _walk(self, kernels: Sequence[Kernel], *, octaves: int, steps_down: int) -> None:
        """Try each scale and its neighbours, and go on while the best lies at an edge."""
        steps = [0, octaves, *range(-octaves * steps_down, 0, octaves)]
        frontier = [
            _scaled(kernel, step) if step else kernel
            for kernel in kernels
            for step in (steps if kernel.name in self.origins else steps[:1])
        ]
        while frontier:
            self.run(frontier)
            frontier = [wider for fit in self.leaders() if (wider := self._widen(fit, octaves))]

    def leaders(self) -> list[Fit]:
        """Each kernel's best fit, best first."""
        best: dict[KernelName, Fit] = {}
        for fit in sorted(self.fits.values(), key=lambda fit: fit.tuned.score):
            best.setdefault(fit.kernel.name, fit)
        return list(best.values())

    def restart(self, best: Fit) -> Kernel:
        """Where a walk on more rows should begin: more rows favour shorter scales."""
        near = [
            kernel
            for kernel, fit in self.fits.items()
            if kernel.name == best.kernel.name and fit.tuned.score <= (1 + _NEAR) * best.tuned.score
        ]
        return min([self.interpolate(best), *near], key=lambda kernel: kernel.length_scale)

    def interpolate(self, best: Fit) -> Kernel:
        """The lowest point of a parabola through the best scale and its neighbours."""
        below, above = self._neighbours(best)
        if below is None or above is None or best.tuned.score <= 0:
            return best.kernel
        x = [_octaves(fit.kernel, best.kernel) for fit in (below, best, above)]
        curvature, slope, _ = np.polyfit(
            x, np.log([fit.tuned.score for fit in (below, best, above)]), 2
        )
        return _scaled(best.kernel, -slope / (2 * curvature)) if curvature > 1e-9 else best.kernel

    def _widen(self, best: Fit, octaves: float) -> Kernel | None:
        below, above = self._neighbours(best)
        inner = below or above
        if (
            inner is None
            or (below and above)
            or best.tuned.score >= inner.tuned.score * (1 - _PLATEAU)
        ):
            return None
        wider = _scaled(best.kernel, octaves if below else -octaves)
        return wider if abs(_octaves(wider, self.origins[wider.name])) <= _MAX_OCTAVES else None

    def _neighbours(self, fit: Fit) -> tuple[Fit | None, Fit | None]:
        """The same kernel's fits at the next scale down and the next scale up."""
        others = {
            k.length_scale: other for k, other in self.fits.items() if k.name == fit.kernel.name
        }
        below = max((scale for scale in others if scale < fit.kernel.length_scale), default=None)
        above = min((scale for scale in others if scale > fit.kernel.length_scale), default=None)
        return others[below] if below else None, others[above] if above else None


def _scaled(kernel: Kernel, octaves: float) -> Kernel:
    """Scales lie on a fixed grid, so that rounding in the data cannot move them."""
    return replace(
        kernel, length_scale=2 ** (round(4 * (math.log2(kernel.length_scale) + octaves)) / 4)
    )


def _octaves(kernel: Kernel, origin: Kernel) -> float:
    return math.log2(kernel.length_scale / origin.length_scale)
