"""What to train on: the rows on a sphere, the subspace, and the number of steps."""

import math
from dataclasses import dataclass, replace

from eigenfit._compute.rows import read
from eigenfit._data.training import TrainingSet
from eigenfit._gdp.network import Sites
from eigenfit._gdp.projection import (
    Projection,
    eigenvector_projection,
    harmonic_projection,
    landmark_projection,
)
from eigenfit._harmonics.degree import DegreeSelection, find_degree, require_rows, warn_if_saturated
from eigenfit._kernels.transforms import Lift, Scale, Transform, transformed
from eigenfit._solve.routes import default_solver
from eigenfit._solve.search import Candidate, candidates
from eigenfit._solve.sizes import basis_size_within, require_basis
from eigenfit._solve.solution import Solution
from eigenfit._solve.spectrum import WORKSPACE
from eigenfit._solve.tuning import FilterChoice
from eigenfit._sphere.degrees import degree_within, projection_rank
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array


@dataclass(frozen=True)
class _LazySites:
    X: Array
    data: TrainingSet
    lift: tuple[Transform, ...]

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: slice, /) -> Array:
        return transformed(self.data.scaling.inputs(read(self.X, rows)), self.lift)


@dataclass(frozen=True)
class Design:
    data: TrainingSet
    ntk: Candidate
    degree: int | None = None
    rank: int | None = None
    selection: DegreeSelection | None = None
    stopping: Solution | None = None  # for plain gradient descent, its fit at infinite width

    @classmethod
    def of(cls, data: TrainingSet, degree: int | None, rank: int | None) -> "Design":
        """The settings that the user fixed. A rank overrides a degree."""
        design = cls(data, candidates(["ntk"], None, data)[0])
        if rank is not None:
            require_rows(data, rank, f"rank={rank}")
            degree = degree_within(design.d, rank)
            return replace(
                design,
                rank=rank,
                degree=degree if projection_rank(design.d, degree) == rank else None,
            )
        if degree is not None:
            require_rows(data, projection_rank(design.d, degree), f"degree={degree}")
            return design.at_degree(degree)
        return design

    @property
    def lift(self) -> tuple[Transform, ...]:
        """What puts scaled rows on the sphere."""
        return (Scale(self.ntk.length_scale), Lift()) if self.ntk.family.lifts else ()

    @property
    def d(self) -> int:
        return self.data.d + bool(self.lift)

    def at_degree(self, degree: int) -> "Design":
        return replace(self, degree=degree, rank=projection_rank(self.d, degree))

    def with_rank(self, width: int | None, *, whole_degrees: bool) -> "Design":
        """On the sphere the rank follows from the degree; on a table, from prediction error."""
        design = self
        if self.rank is None and self.lift:
            # A network holds a fit close to its limit only with several neurons to a direction.
            limit = min(
                self.data.resources.effort.most_directions,
                (width or math.inf) / 4,
                basis_size_within(self.data.resources),
            )
            rank = int(self.tune(FilterChoice("cutoff", limit=limit)).filter.setting)
            design = replace(self, rank=rank)
            if whole_degrees:
                design = self.at_degree(degree_within(self.d, max(rank, self.d + 1)))
        elif self.rank is None:
            selection, _ = find_degree(self.data, None)
            warn_if_saturated(selection, self.data)
            design = replace(self.at_degree(selection.degree), selection=selection)
        if whole_degrees and design.degree is None:
            below = degree_within(self.d, design.rank or 0)
            raise ValueError(
                f"The harmonic projection takes whole degrees, and rank={design.rank} is none: use "
                f"{projection_rank(self.d, below)} or {projection_rank(self.d, below + 1)}, or "
                "projection='ntk'."
            )
        return design

    def tune(self, choice: FilterChoice) -> Solution:
        """Tune the filter on the network's infinite-width limit."""
        # With the setting given, only the score is wanted, and a sample will do for that.
        data = self.data if choice.setting is None else self.data.head(1500)
        return default_solver(data, choice, intercept=False).solve(self.ntk.kernel)

    def sites(self, X: Array) -> Sites:
        """The user's rows on the sphere: held if they are few, and read in place if not."""
        sites = _LazySites(X, self.data, self.lift)
        return sites[: len(X)] if self.data.resources.may_cache(4 * X.size) else sites

    def projection(self, X: Sites, kind: str, *, tolerance: float) -> Projection:
        n, rank, resources = len(X), self.rank or len(X), self.data.resources
        if kind == "ntk" or (kind == "auto" and self._eigenvectors_are_quick(n, rank)):
            return eigenvector_projection(X[:n], rank, resources, tolerance)
        require_basis(resources, rank, "directions", "lower the degree or the rank")
        if self.degree is not None and (kind == "harmonic" or not self.lift):
            return harmonic_projection(X, Harmonics(self.d, self.degree), resources)
        size = max(
            rank, min(resources.effort.projection_landmarks, 4 * rank, basis_size_within(resources))
        )
        return landmark_projection(
            X, self.ntk.kernel.embed(self.data.sample.X[:size]), rank, resources
        )

    def _eigenvectors_are_quick(self, n: int, rank: int) -> bool:
        fits, effort = self.data.resources.fits, self.data.resources.effort
        if n <= effort.dense_eigenvector_rows and fits(WORKSPACE * n * n):
            return True
        quick = n <= effort.krylov_rows and n * n * rank <= effort.krylov_flops
        return quick and 10 * (rank + 8) < n and fits(20 * n * (rank + 8))
