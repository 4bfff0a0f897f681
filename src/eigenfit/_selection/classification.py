"""What a classifier decides once it has its kernels: the scale, the noise and the route."""

from functools import cache

from eigenfit._backend.threads import thread_map
from eigenfit._kernels.kernel import Kernel
from eigenfit._kernels.named import LearnedKernel
from eigenfit._selection.auto import Model
from eigenfit._selection.comparison import preferred
from eigenfit._selection.learning import absolute_errors
from eigenfit._selection.probit_learning import NOISE, solved
from eigenfit._selection.routes import Routes
from eigenfit._selection.search import Candidate, candidates
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.probit_routes import Processes, conditioned
from eigenfit._solvers.spectrum import WORKSPACE, exact_rows_within
from eigenfit._types import Array

_NOISE_STEP = 4.0
_NOISES = 1e-3, 100  # the least and the most, over the kernel's variance
_PLATEAU = 5e-3  # a smaller share of the loss does not justify another step
_MOST_OCTAVES = 6


def tuned(model: Model) -> tuple[Candidate, float]:
    """The kernel and the noise with the lowest held-out loss on some of the rows.

    A learned noise may yet fall: a batch is sparser than the rows, so its labels look noisier. It
    may rise only with groups, since it was learned within them.
    """
    data = model.likelihood.data
    effort, options = data.resources.effort, candidates(model.kernels, None, data)
    size = effort.screening_rows if options[0].start is None else 2 * effort.first_screen_rows
    is_screened = model.learned is not None and data.groups is None
    screen = data.head(min(size, exact_rows_within(data.resources)))

    @cache
    def loss(candidate: Candidate, noise: float) -> float:
        if model.learned and is_screened and noise == model.noise:
            solution = model.learned.learned.screened
        else:
            solution = solved(screen, candidate.kernel, model.trend, noise)
        return float(solution.validation.losses.values.mean())

    def descended(candidate: Candidate) -> tuple[Candidate, float]:
        best = candidate, model.noise or NOISE
        moves = [(0, 1 / _NOISE_STEP)] + [(0, _NOISE_STEP)] * (not is_screened)
        moves += [(1, 1 / _NOISE_STEP), (1, 1), (-1, 1)] * (candidate.start is not None)
        while True:
            steps = ((best[0].moved(octaves), best[1] * factor) for octaves, factor in moves)
            gains = (
                (kernel, noise)
                for kernel, noise in steps
                if _NOISES[0] <= noise <= _NOISES[1]
                and kernel.octaves_from_start <= _MOST_OCTAVES
                and loss(kernel, noise) < (1 - _PLATEAU) * loss(*best)
            )
            if (better := next(gains, None)) is None:
                return best
            best = better

    workers = data.resources.workers(WORKSPACE * len(screen.sample) ** 2)
    kernel, noise = min(thread_map(descended, options, workers=workers), key=lambda b: loss(*b))
    # A long table bears less noise than these few rows, so there a tie goes to the lower one.
    lower = max(noise / _NOISE_STEP, min(noise, _NOISES[0]))
    if not data.is_all_sampled and loss(kernel, lower) < (1 + _PLATEAU) * loss(kernel, noise):
        return kernel, lower
    return kernel, noise


def screened(model: Model, kernel: Kernel, noise: float, groups: Array | None) -> Validation:
    """Of a few of the rows, under these groups: all of them would take as long as the fit."""
    data = model.likelihood.data
    data = data if groups is None else data.regrouped(groups)
    rows = data.head(min(data.resources.effort.screening_rows, exact_rows_within(data.resources)))
    return solved(rows, kernel, model.trend, noise).validation


def optimism_of(model: Model) -> float:
    """How much larger the held-out residuals would be, had their rows not taught the kernel."""
    if model.learned and (unseen := model.learned.of_pilots):
        seen = model.learned.learned.screened.validation
        return float(absolute_errors(unseen).sum() / absolute_errors(seen).sum())
    kernel = model.kernels[0]
    return kernel.optimism if isinstance(kernel, LearnedKernel) else 1.0


def on_best_route(routes: Routes, kernel: Kernel) -> tuple[Processes, str]:
    first = conditioned(routes.first, kernel)
    if routes.local is None:
        return first, routes.reason
    fits = {
        f"{first.function.size:,} landmarks": first,
        "the local route": conditioned(routes.local, kernel),
    }
    name, reason = preferred({name: fit.validation.losses for name, fit in fits.items()})
    return fits[name], reason
