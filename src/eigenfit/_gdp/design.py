"""The settings of `GDPRegressor`, and the rank, projection and schedule that they imply."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

import numpy as np

from eigenfit._arguments import choice, integer, integer_or_auto, is_auto, number, number_or_auto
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
from eigenfit._messages import InputError, Remedy
from eigenfit._solvers.solution import Solution
from eigenfit._solvers.spectrum import WORKSPACE, basis_size_within, require_basis
from eigenfit._solvers.tuning import FilterChoice
from eigenfit._sphere.degrees import column_degrees, degree_within, ntk_eigenvalues, projection_rank
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array

_PROJECTIONS = "auto", "ntk", "harmonic", "population", None
_TABLE_WIDTH = 8192
_REGIONAL_SPREAD = 10  # of a harmonic fit over the whole sphere, over the target's at the sites
_MOST_TUNED_RANK = 1500
_MOST_LANDMARKS = 2000
# Up to these sizes, a table's eigenvectors are computed on all its rows, and not on landmarks.
_DENSE_ROWS, _KRYLOV_ROWS = 5000, 16_000
_KRYLOV_FLOPS = 4e10  # n² r, the cost of one product with the kernel matrix


@dataclass(frozen=True)
class Settings:
    """The checked settings of `GDPRegressor`. An automatic degree or learning rate is None."""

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
    """The regression on harmonics that gives the network its degree, noise and target."""

    @property
    def degree(self) -> int:
        """Return the target's degree, as the degree test finds it."""

    def require_rows(self, needed: int, setting: str) -> None: ...

    def coefficients(self, degree: int) -> Array:
        """Return the coefficients of the fit to the training rows' standardised target."""

    def fit(self, data: TrainingSet, degree: int) -> tuple[Solution, float]:
        """Return the fit and the noise variance.

        `data` may group the training rows differently, which changes only the validation.
        """


def resolve_settings(data: SphereData, settings: Settings, harmonics: HarmonicModel) -> Settings:
    """Return the settings with the rank, the degree, the projection and the steps filled in."""
    if data.lift:
        settings = _for_a_table(settings)
    is_global = not data.lift and (
        settings.projection != "auto" or _sites_span_the_sphere(data, settings, harmonics)
    )
    rank = _rank(data, settings, harmonics, is_global=is_global)
    if rank is None:
        return replace(settings, degree=None)
    degree = degree_within(data.d, rank)
    is_whole = projection_rank(data.d, degree) == rank
    if settings.projection in ("harmonic", "population"):
        whole_degree(data.d, rank)
    if settings.projection == "auto" and is_whole and is_global:
        settings = replace(settings, projection="population")
    if settings.n_steps == "paper":
        settings = replace(settings, n_steps=paper_steps(data.source.count, data.d, degree))
    by_degree = settings.degree is not None or settings.rank is not None or is_global
    has_degree = is_whole and (by_degree or settings.projection == "harmonic")
    if isinstance(settings.projection, Projection):
        has_degree = has_degree and settings.projection.is_of_ntk
    return replace(settings, rank=rank, degree=degree if has_degree else None)


def _sites_span_the_sphere(data: SphereData, settings: Settings, harmonics: HarmonicModel) -> bool:
    """Return whether the sites determine the harmonic fit everywhere, as "population" needs.

    They do not if they are fewer than the harmonics, or if they lie in one region. A regional fit
    has huge coefficients that cancel there, and a network trained to equal it over the whole sphere
    would have an error of their size.
    """
    rank = _rank(data, settings, harmonics, is_global=True) or 1
    if rank >= data.source.distinct:
        return False
    coefficients = harmonics.coefficients(degree_within(data.d, rank))
    return bool(np.linalg.norm(coefficients[1:]) <= _REGIONAL_SPREAD)


def with_scaled_target(
    data: SphereData, settings: Settings, harmonics: HarmonicModel
) -> SphereData:
    """Return the data with the population projection's target scaled to a unit NTK norm or less.

    Training moves each neuron by about that norm over √m. It is large for a target of high degree,
    and neurons that move far from their start take hundreds of steps to settle, not three.
    """
    if settings.projection != "population" or not settings.normalize_y:
        return data
    degree = settings.degree or 0
    mu = ntk_eigenvalues(data.d, degree)[column_degrees(data.d, degree)]
    norm = math.sqrt(np.sum(harmonics.coefficients(degree) ** 2 / mu))
    return replace(data, target_spread=1 / max(norm, 1))


def _for_a_table(settings: Settings) -> Settings:
    """Return the settings for rows that were lifted onto a sphere, which have no harmonic fit."""
    if settings.projection == "population":
        raise InputError(
            "The population projection needs sites on a sphere, and these rows are a table.",
            Remedy("use {}", "projection='auto'"),
            "give rows of unit length",
        )
    return replace(settings, width=_TABLE_WIDTH) if settings.width == "auto" else settings


def _rank(
    data: SphereData, settings: Settings, harmonics: HarmonicModel, *, is_global: bool
) -> int | None:
    """Return the projection's rank, or None for plain gradient descent.

    A given projection overrides a given rank, which overrides a given degree. With none of them,
    the degree test decides if `is_global`, and otherwise the held-out error does.
    """
    if isinstance(settings.projection, Projection):
        return int(settings.projection.basis.shape[1])
    if settings.rank is not None:
        harmonics.require_rows(settings.rank, f"rank={settings.rank}")
        return settings.rank
    if settings.degree is not None:
        rank = projection_rank(data.d, settings.degree)
        harmonics.require_rows(rank, f"degree={settings.degree}")
        return rank
    if settings.projection is None and settings.n_steps != "paper":
        return None
    if is_global:
        return projection_rank(data.d, harmonics.degree)
    rank = _tuned_rank(data, settings.width if isinstance(settings.width, int) else math.inf)
    if settings.projection == "harmonic":
        return projection_rank(data.d, degree_within(data.d, max(rank, data.d + 1)))
    return rank


def _tuned_rank(data: SphereData, width: float) -> int:
    """Return the rank with the lowest held-out error at infinite width."""
    resources = data.source.resources
    # A network stays close to its limit only with several neurons to a direction.
    limit = min(_MOST_TUNED_RANK, width / 4, basis_size_within(resources))
    choice = FilterChoice("cutoff", limit=limit)
    return int(tune_limit(data, choice).filter.setting)


def schedule_of(settings: Settings) -> Schedule:
    n_steps = settings.n_steps if isinstance(settings.n_steps, int) else None
    schedule = Schedule(settings.precondition, n_steps, settings.learning_rate)
    if settings.projection == "population":  # its eigenvalues are exact, so a full step is safe
        return replace(schedule, preconditioned_rate=1.0)
    return schedule


def subspace_of(data: SphereData, settings: Settings) -> Subspace:
    """Return the subspace of values at the rows onto which training projects its residuals."""
    kind, resources = settings.projection, data.source.resources
    if isinstance(kind, Projection):
        return _given_subspace(data, kind, is_finite=settings.width is not None)
    rank = settings.rank or data.source.count
    if kind == "ntk" or (kind == "auto" and _eigenvectors_are_quick(data, rank)):
        # Exact eigenvectors are for following the paper; the defaults only need them close.
        is_exact = not settings.precondition or data.source.count <= 1000
        return eigenvectors(data, rank, EXACT if is_exact else 1e-3)
    require_basis(resources, rank, "directions", "lower the degree or the rank")
    if kind == "harmonic":
        return orthonormalised(Harmonics(data.d, whole_degree(data.d, rank)), data.rows, resources)
    landmarks = min(_MOST_LANDMARKS, 4 * rank, basis_size_within(resources))
    return nystrom_eigenvectors(data, rank, max(rank, landmarks))


def _given_subspace(data: SphereData, projection: Projection, *, is_finite: bool) -> Subspace:
    """Return the subspace of a user's projection.

    Its own eigenvalues serve only a finite network on unweighted rows. In other cases it is made
    orthonormal again, and training finds the eigenvalues.
    """
    n, given = data.source.rows.shape[0], len(projection.basis)
    if n != given:
        raise ValueError(
            f"The projection was made from {given:,} rows, but X has {n:,}. Make it from the same "
            "rows, in the same order, or name one, such as projection='ntk'."
        )
    is_even = data.source.count == n and not np.ptp(data.all_rows.weights)
    if is_finite and is_even and projection.is_of_ntk:
        basis = Tabulated(projection.basis * math.sqrt(n))
        return Subspace(basis, eigenvalues=projection.eigenvalues)
    return orthonormalised(Tabulated(projection.basis), data.rows, data.source.resources)


def _eigenvectors_are_quick(data: SphereData, rank: int) -> bool:
    """Return whether the NTK's eigenvectors on all the rows are affordable in time and memory."""
    n, fits = data.source.count, data.source.resources.fits
    rows = 6 * n * data.d  # all are held at once, and copied to evaluate kernels and harmonics
    if n <= _DENSE_ROWS and fits(WORKSPACE * n * n + rows):
        return True
    quick = n <= _KRYLOV_ROWS and n * n * rank <= _KRYLOV_FLOPS
    return quick and 10 * (rank + 8) < n and fits(20 * n * (rank + 8) + rows)
