"""What `GDPRegressor` borrows from the harmonics, and how it explains its choices."""

from functools import cached_property

from eigenfit._compute.basis import Moments
from eigenfit._data.training import TrainingSet
from eigenfit._estimators.fitted import Choice
from eigenfit._estimators.outcome import chosen, geometry_choice
from eigenfit._gdp.network import Network
from eigenfit._gdp.projection import Projection
from eigenfit._gdp.schedule import Trained
from eigenfit._gdp.settings import Settings
from eigenfit._harmonics.degree import (
    DegreeSelection,
    find_degree,
    harmonic_moments,
    require_rows,
    warn_if_saturated,
)
from eigenfit._harmonics.dense import fit_harmonics
from eigenfit._solve.solution import Solution
from eigenfit._sphere.harmonics import Harmonics


class HarmonicRegression:
    """The degree test and the dense fit, each run on the training rows at most once."""

    def __init__(self, data: TrainingSet) -> None:
        self.data = data
        self.selection: DegreeSelection | None = None
        self._sums: Moments | None = None
        self._fits: dict[int, tuple[Solution, float]] = {}

    @cached_property
    def degree(self) -> int:
        self.selection, sums = find_degree(self.data, None)
        warn_if_saturated(self.selection, self.data)
        self._sums = sums.subset(slice(Harmonics(self.data.d, self.selection.degree).size))
        return self.selection.degree

    def require_rows(self, needed: int, setting: str) -> None:
        require_rows(self.data, needed, setting)

    def fit(self, data: TrainingSet, degree: int) -> tuple[Solution, float]:
        if degree not in self._fits:
            self._fits[degree] = _fit(self.data, degree, self._sums, None)
        if data is self.data:
            return self._fits[degree]
        return _fit(data, degree, None, self._fits[degree][0].filter.setting)


def _fit(
    data: TrainingSet, degree: int, sums: Moments | None, alpha: float | None
) -> tuple[Solution, float]:
    sums = sums or harmonic_moments(data, degree, setting="degree")
    fit = fit_harmonics(data, Harmonics(data.d, degree), sums, alpha)
    return fit.solution, fit.noise_variance


def description_of(settings: Settings) -> str:
    method = "Gradient Descent with Projection"
    if settings.projection is None:
        method = "gradient descent, stopped early"
    elif settings.projection == "population":
        method = "gradient descent with the population projection"
    return f"A two-layer ReLU network, trained by {method}."


def choices_of(
    data: TrainingSet, given: Settings, used: Settings, trained: Trained
) -> dict[str, Choice]:
    is_sphere, has_rank = data.scaling.geometry == "sphere", given.rank is not None
    tested = "The highest degree that an F-test tells from noise"
    degree = chosen(used.degree, given.degree, tested if is_sphere else "Follows from the rank")
    rank = Choice(used.rank, "The number of harmonics up to that degree")
    if isinstance(given.projection, Projection) or has_rank:
        degree, rank = Choice(used.degree, "Follows from the rank"), Choice(used.rank)
    elif used.degree is None:
        rank = chosen(used.rank, None)
    if used.projection is None:
        rank = Choice(data.count, "Without a projection, every direction is trained")
    width = trained.function.width if isinstance(trained.function, Network) else "infinite"
    narrowest = "The narrowest that adds little to the noise's error, or else the widest allowed"
    reason = narrowest if is_sphere else "The default for a table"
    return {
        "geometry": geometry_choice(data),
        "degree": degree,
        "rank": rank,
        "width": Choice(width, reason) if given.width == "auto" else Choice(width),
        "n_steps": _steps_choice(given, trained),
    }


def _steps_choice(given: Settings, trained: Trained) -> Choice:
    if trained.is_partial:
        return Choice(trained.n_steps, "Stopped by the monitor")
    if given.n_steps == "paper":
        return Choice(trained.n_steps, "The paper's count: n / d to the power of the degree")
    if given.n_steps != "auto":
        return Choice(trained.n_steps)
    if given.projection is None:
        return chosen(trained.n_steps, None)
    return Choice(trained.n_steps, "Trained until it stopped improving")
