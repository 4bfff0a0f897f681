"""What training needs to know of a family of kernels, and how two families are joined."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any, Protocol, TypeAlias

import numpy as np

from eigenfit._kernels.profiles import Profile
from eigenfit._kernels.sum import Sum, Term
from eigenfit._kernels.transforms import Transform
from eigenfit._types import Array


@dataclass(frozen=True)
class Examples:
    """The rows on which a kernel is learned, with targets of unit spread and weights near 1."""

    X: Array
    y: Array  # (rows, targets)
    weights: Array
    groups: Array | None = None
    basis: Array | None = None  # of the trend's slopes, at each row
    pure_error: float = 0.0  # the noise variance among replicates, which merging them has hidden
    chances: Array | None = None  # each row's relative chance of joining a batch, if uneven

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: Array | slice) -> "Examples":
        arrays: dict[str, Any] = {
            name: part[rows] for name, part in vars(self).items() if isinstance(part, np.ndarray)
        }
        return replace(self, **arrays)


_GAUSSIAN = 1e9  # degrees of freedom, at which Student's t is a normal distribution

# From the gradients in each term's rows to the gradient in theta.
Pullback: TypeAlias = Callable[[Sequence[Array]], Array]


@dataclass(frozen=True)
class Prior:
    """Independent Student's t priors on parameters, with each one's relative learning rate."""

    means: Array
    deviations: Array
    rates: Array
    freedoms: Array

    @classmethod
    def block(
        cls,
        size: int,
        mean: float | Array,
        deviation: float,
        rate: float = 1.0,
        freedom: float = _GAUSSIAN,
    ) -> "Prior":
        """Return the prior of `size` parameters of one kind."""
        values = mean, deviation, rate, freedom
        return cls(*(np.full(size, value, dtype=float) for value in values))

    @classmethod
    def joined(cls, *blocks: "Prior") -> "Prior":
        return cls(*map(np.concatenate, zip(*map(astuple, blocks), strict=True)))

    def penalty(self, point: Array) -> tuple[float, Array]:
        """Return the negative log density, up to a constant, and its gradient."""
        z, freedoms = (point - self.means) / self.deviations, self.freedoms
        gradient = (freedoms + 1) * z / (freedoms + z**2) / self.deviations
        return float((freedoms + 1) @ np.log1p(z**2 / freedoms) / 2), gradient


@dataclass(frozen=True)
class Parameters:
    """Everything that is learned for a kernel: its maps of the rows, and its variances."""

    profiles: tuple[Profile, ...]  # one for each term
    theta: Array  # the parameters of the maps of the rows
    amplitudes: Array  # each term's variance
    noise: float  # the variance of a row of weight 1, beyond the pure error
    group_variance: float = 0.1  # of an offset that a group's rows share, and predictions lack
    slope_variance: float = 0.3  # that the trend adds, if it has slopes

    @property
    def variances(self) -> Array:
        return np.append(self.amplitudes, [self.slope_variance, self.group_variance, self.noise])

    @property
    def vector(self) -> Array:
        """The point that an optimiser moves: theta, and then the logs of the variances."""
        return np.append(self.theta, np.log(self.variances))

    def at(self, vector: Array) -> "Parameters":
        """Return the parameters that an optimiser's point stands for."""
        theta, variances = vector[: len(self.theta)], np.exp(vector[len(self.theta) :])
        slope_variance, group_variance, noise = variances[-3:].tolist()
        return Parameters(
            self.profiles, theta, variances[:-3], noise, group_variance, slope_variance
        )


class Family(Protocol):
    """A learnable family of kernels: sums of profiles, each on its own map of the rows."""

    @property
    def prior(self) -> Prior:
        """The prior of theta."""

    @property
    def start(self) -> Parameters:
        """The parameters from which learning starts."""

    def embed(self, theta: Array, X: Array) -> tuple[list[Array], Pullback]:
        """Return each term's mapped rows, and the map from their gradients to theta's."""

    def transforms(self, theta: Array) -> Sequence[tuple[Transform, ...]]:
        """Return each term's map of the rows, in the form that the finished kernel keeps."""


def kernel_of(family: Family, parameters: Parameters) -> Sum:
    """Return the kernel at these parameters, scaled so that k(x, x) = 1 like a named one."""
    shares = (parameters.amplitudes / parameters.amplitudes.sum()).tolist()
    return Sum(tuple(map(Term, shares, parameters.profiles, family.transforms(parameters.theta))))


@dataclass(frozen=True)
class Combined:
    """The family whose kernels are the sum of one from each of two families."""

    first: Family
    second: Family

    @property
    def prior(self) -> Prior:
        return Prior.joined(self.first.prior, self.second.prior)

    @property
    def start(self) -> Parameters:
        first, second = self.first.start, self.second.start
        amplitudes = np.append(first.amplitudes, second.amplitudes) / 2
        profiles, theta = first.profiles + second.profiles, np.append(first.theta, second.theta)
        return Parameters(profiles, theta, amplitudes, first.noise)

    def embed(self, theta: Array, X: Array) -> tuple[list[Array], Pullback]:
        own, others = self._split(theta)
        first, into_first = self.first.embed(own, X)
        second, into_second = self.second.embed(others, X)

        def pullback(gradients: Sequence[Array]) -> Array:
            terms = len(first)
            return np.append(into_first(gradients[:terms]), into_second(gradients[terms:]))

        return [*first, *second], pullback

    def transforms(self, theta: Array) -> list[tuple[Transform, ...]]:
        own, others = self._split(theta)
        return [*self.first.transforms(own), *self.second.transforms(others)]

    def _split(self, theta: Array) -> list[Array]:
        return np.split(theta, [len(self.first.prior.means)])
