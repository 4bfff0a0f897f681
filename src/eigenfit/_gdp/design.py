"""The user's settings, and the rank, projection, schedule and width that they imply."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

import numpy as np

from eigenfit._arguments import choice, integer, integer_or_auto, is_auto, number, number_or_auto
from eigenfit._backend.progress import listening
from eigenfit._data.training_set import TrainingSet
from eigenfit._gdp.descent import Schedule
from eigenfit._gdp.network import paired_width
from eigenfit._gdp.projection import (
    EXACT,
    Projection,
    Subspace,
    Tabulated,
    eigenvectors,
    nystrom_eigenvectors,
    orthonormalised,
    whole_degree,
)
from eigenfit._gdp.smoother import tune_limit
from eigenfit._gdp.sphere_data import SphereData
from eigenfit._gdp.threshold import paper_steps
from eigenfit._messages import InputError, Remedy, holding_warnings, warn
from eigenfit._solvers.solution import Solution
from eigenfit._solvers.spectrum import WORKSPACE, basis_size_within, require_basis
from eigenfit._solvers.tuning import FilterChoice
from eigenfit._sphere.degrees import degree_within, projection_rank
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array

_PROJECTIONS = "auto", "ntk", "harmonic", "population", None
_TABLE_WIDTH = 8192
_TRIAL_WIDTH, _TRIAL_ROWS = 4096, 1000
_NEURONS_PER_DIRECTION = 16  # with fewer, training is slow and the error is well above c/m
_ROUNDING = 256


@dataclass(frozen=True)
class Settings:
    """Those of `GDPRegressor`. A degree or a learning rate that is left to the data is None."""

    degree: int | None
    rank: int | None
    width: int | Literal["auto"] | None
    projection: str | Projection | None
    precondition: bool
    n_steps: int | Literal["auto", "paper"]
    learning_rate: float | None
    init_scale: float
    augmented: bool
    normalize_y: bool
    dtype: str

    @classmethod
    def checked(cls, given: dict[str, Any]) -> "Settings":
        width, projection, n_steps = given["width"], given["projection"], given["n_steps"]
        if not isinstance(projection, Projection):
            choice("projection", projection, _PROJECTIONS, also=", or a spectral_projection")
        if width is not None and not is_auto(width):
            width = paired_width(width, also=", 'auto' or None")
        if n_steps not in ("auto", "paper"):
            n_steps = integer("n_steps", n_steps, 1, also=", 'auto' or 'paper'")
        dtype = getattr(given["dtype"], "__name__", str(given["dtype"]))
        choice("dtype", dtype, ("float64", "float32"))
        return cls(
            integer_or_auto("degree", given["degree"], 0),
            None if given["rank"] is None else integer("rank", given["rank"], 1, also=", or None"),
            width,
            projection,
            bool(given["precondition"]) and projection is not None,
            n_steps,
            number_or_auto("learning_rate", given["learning_rate"]),
            number("init_scale", given["init_scale"]),
            bool(given["augmented"]),
            bool(given["normalize_y"]),
            dtype,
        )


class HarmonicModel(Protocol):
    """What the network needs of regression on harmonics."""

    @property
    def degree(self) -> int:
        """The target's, by a test."""

    def require_rows(self, needed: int, setting: str) -> None: ...

    def fit(self, data: TrainingSet, degree: int) -> tuple[Solution, float]:
        """The fit, and the variance of the noise. In other groups it is still the same function."""


def settled(data: SphereData, settings: Settings, harmonics: HarmonicModel) -> Settings:
    """With the rank and the degree filled in, and what follows from them."""
    if data.lift:
        settings = _for_a_table(settings)
    rank = _rank(data, settings, harmonics)
    if rank is None:
        return replace(settings, degree=None)
    degree = degree_within(data.d, rank)
    is_whole = projection_rank(data.d, degree) == rank
    if settings.projection in ("harmonic", "population"):
        whole_degree(data.d, rank)
    if settings.projection == "auto" and settings.width == "auto" and is_whole:
        settings = replace(settings, projection="population")
    if settings.n_steps == "paper":
        settings = replace(settings, n_steps=paper_steps(data.source.count, data.d, degree))
    by_degree = settings.degree is not None or settings.rank is not None or not data.lift
    has_degree = is_whole and (by_degree or settings.projection == "harmonic")
    if isinstance(settings.projection, Projection):
        has_degree = has_degree and settings.projection.is_of_ntk
    return replace(settings, rank=rank, degree=degree if has_degree else None)


def _for_a_table(settings: Settings) -> Settings:
    if settings.projection == "population":
        raise InputError(
            "The population projection needs sites on a sphere, and these rows are a table.",
            Remedy("use {}", "projection='auto'"),
            "give rows of unit length",
        )
    return replace(settings, width=_TABLE_WIDTH) if settings.width == "auto" else settings


def _rank(data: SphereData, settings: Settings, harmonics: HarmonicModel) -> int | None:
    """A projection overrides a rank, and a rank a degree. Plain gradient descent needs none."""
    if isinstance(settings.projection, Projection):
        return int(settings.projection.basis.shape[1])
    if settings.rank is not None:
        harmonics.require_rows(settings.rank, f"rank={settings.rank}")
        return settings.rank
    if settings.degree is not None:
        rank = projection_rank(data.d, settings.degree)
        harmonics.require_rows(rank, f"degree={settings.degree}")
        return rank
    if settings.projection is None and settings.n_steps != "paper" and settings.width != "auto":
        return None
    if not data.lift:
        return projection_rank(data.d, harmonics.degree)
    rank = _tuned_rank(data, settings.width if isinstance(settings.width, int) else math.inf)
    if settings.projection == "harmonic":
        return projection_rank(data.d, degree_within(data.d, max(rank, data.d + 1)))
    return rank


def _tuned_rank(data: SphereData, width: float) -> int:
    resources = data.source.resources
    # A network stays close to its limit only with several neurons to a direction.
    limit = min(resources.effort.most_directions, width / 4, basis_size_within(resources))
    choice = FilterChoice("cutoff", limit=limit)
    return int(tune_limit(data.source, data.ntk.kernel, choice).filter.setting)


def schedule_of(settings: Settings) -> Schedule:
    n_steps = settings.n_steps if isinstance(settings.n_steps, int) else None
    schedule = Schedule(settings.precondition, n_steps, settings.learning_rate)
    if settings.projection == "population":  # its eigenvalues are exact, so a full step is safe
        return replace(schedule, preconditioned_rate=1.0)
    return schedule


def subspace_of(data: SphereData, settings: Settings) -> Subspace:
    """The range of the projection, at the rows."""
    kind, resources = settings.projection, data.source.resources
    if isinstance(kind, Projection):
        return _given_subspace(data, kind, is_finite=settings.width is not None)
    rank = settings.rank or data.source.count
    if kind == "ntk" or (kind == "auto" and _eigenvectors_are_quick(data.source, rank)):
        # Exact eigenvectors are for following the paper; the defaults only need them close.
        is_exact = not settings.precondition or data.source.count <= 1000
        return eigenvectors(data, rank, EXACT if is_exact else 1e-3)
    require_basis(resources, rank, "directions", "lower the degree or the rank")
    if settings.degree is not None and (kind == "harmonic" or not data.lift):
        return orthonormalised(Harmonics(data.d, settings.degree), data.rows, resources)
    landmarks = min(resources.effort.projection_landmarks, 4 * rank, basis_size_within(resources))
    return nystrom_eigenvectors(data, rank, max(rank, landmarks))


def _given_subspace(data: SphereData, projection: Projection, *, is_finite: bool) -> Subspace:
    """Its eigenvalues may precondition a finite network; the limit needs more than they say."""
    n, given = data.source.rows.shape[0], len(projection.basis)
    if n != given:
        raise ValueError(
            f"The projection was made from {given:,} rows, but X has {n:,}. Make it from the same "
            "rows, in the same order, or name one, such as projection='ntk'."
        )
    is_even = data.source.count == n and not np.ptp(data.gathered.weights)
    if is_finite and is_even and projection.is_of_ntk:
        basis = Tabulated(projection.basis * math.sqrt(n))
        return Subspace(basis, eigenvalues=projection.eigenvalues)
    return orthonormalised(Tabulated(projection.basis), data.rows, data.source.resources)


def _eigenvectors_are_quick(data: TrainingSet, rank: int) -> bool:
    n, fits, effort = data.count, data.resources.fits, data.resources.effort
    rows = 6 * n * data.d  # all are gathered, and copied to evaluate kernels and harmonics
    if n <= effort.dense_eigenvector_rows and fits(WORKSPACE * n * n + rows):
        return True
    quick = n <= effort.krylov_rows and n * n * rank <= effort.krylov_flops
    return quick and 10 * (rank + 8) < n and fits(20 * n * (rank + 8) + rows)


def choose_width(
    data: SphereData,
    train: Callable[[int], Callable[[Array], Array]],
    *,
    noise_variance: float,
    rank: int,
    within_memory: int,
) -> int:
    """The narrowest width whose own error is small beside the minimax risk σ²r/n.

    That error is the variance over the initial weights, which needs no labels and falls as 1/m. So
    a few narrow networks, each from `train(width)`, predict it at every width. Variances are those
    of the standardised target.
    """
    effort = data.source.resources.effort
    widest = max(2, min(effort.widest_network, within_memory // 2 * 2))
    narrowest = _NEURONS_PER_DIRECTION * rank
    trial_width = min(max(_TRIAL_WIDTH, narrowest), widest)
    constant = trial_width * _variance_over_draws(data, lambda: train(trial_width))
    minimax_risk = noise_variance * rank / data.source.count
    allowed = effort.width_error_share * minimax_risk
    if constant > allowed * widest:
        _warn_too_narrow(data, widest, constant / widest, minimax_risk)
        return widest
    needed = max(narrowest, constant / allowed if constant else 0)
    return min(_ROUNDING * math.ceil(needed / _ROUNDING), widest)


def _variance_over_draws(
    data: SphereData, trained: Callable[[], Callable[[Array], Array]]
) -> float:
    """Averaged over some of the rows, since those are where predictions will be wanted."""
    sample, effort = data.source.sample[:_TRIAL_ROWS], data.source.resources.effort
    with listening(None), holding_warnings():
        outputs = [trained()(sample.X)[:, 0] for _ in range(effort.pilot_networks)]
    return float(np.average(np.var(outputs, axis=0, ddof=1), weights=sample.weights))


def _warn_too_narrow(data: SphereData, width: int, own_error: float, minimax_risk: float) -> None:
    scale = data.source.scaling.y_scale.item()
    is_memory_bound = width < data.source.resources.effort.widest_network
    bound = "fits in memory" if is_memory_bound else "is chosen automatically"
    warn(
        f"At width {width:,}, the widest that {bound}, the network has an error of its own of "
        f"about {scale * math.sqrt(own_error):.3g} RMS, beside the "
        f"{scale * math.sqrt(minimax_risk):.3g} that the noise leaves.",
        Remedy("raise {}", "max_memory")
        if is_memory_bound
        else Remedy("give a larger {}", "width"),
        Remedy("use {}, which has no such error", "HarmonicRegressor"),
    )
