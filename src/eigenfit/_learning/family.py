"""What training needs to know of a family of kernels."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from typing import Protocol, TypeAlias

import numpy as np

from eigenfit._kernels.profiles import Profile
from eigenfit._kernels.sum import Sum, Term
from eigenfit._kernels.transforms import Transform
from eigenfit._types import Array

Pullback: TypeAlias = Callable[[Sequence[Array]], Array]


@dataclass(frozen=True)
class Prior:
    """Independent Gaussians, and the relative rate at which each parameter learns."""

    means: Array
    deviations: Array
    rates: Array

    @classmethod
    def block(cls, size: int, mean: float | Array, deviation: float, rate: float = 1.0) -> "Prior":
        return cls(*(np.full(size, value, dtype=float) for value in (mean, deviation, rate)))

    @classmethod
    def joined(cls, *blocks: "Prior") -> "Prior":
        return cls(*map(np.concatenate, zip(*map(astuple, blocks), strict=True)))


@dataclass(frozen=True)
class Parameters:
    theta: Array  # of the maps of the rows
    amplitudes: Array  # each term's variance
    noise: float  # the variance of a row of weight 1
    group_variance: float = 0.1  # of an offset that a group's rows share, and predictions lack

    @property
    def vector(self) -> Array:
        return np.append(self.theta, np.log([*self.amplitudes, self.group_variance, self.noise]))

    def at(self, vector: Array) -> "Parameters":
        theta, logs = np.split(vector, [len(self.theta)])
        *amplitudes, group_variance, noise = np.exp(logs).tolist()
        return Parameters(theta, np.array(amplitudes), noise, group_variance)


class Family(Protocol):
    """Sums of profiles, each on its own map of the rows."""

    @property
    def profiles(self) -> Sequence[Profile]: ...

    @property
    def prior(self) -> Prior:
        """Of theta."""

    @property
    def start(self) -> Parameters: ...

    def embed(self, theta: Array, X: Array) -> tuple[list[Array], Pullback]:
        """Each term's rows, and the map from gradients in those to the gradient in theta."""

    def transforms(self, theta: Array) -> Sequence[tuple[Transform, ...]]:
        """Each term's map of the rows, as the finished kernel keeps it."""


def kernel_and_noise(family: Family, parameters: Parameters) -> tuple[Sum, float]:
    """Scaled so that k(x, x) = 1, as the named kernels are."""
    total = float(parameters.amplitudes.sum())
    shares = (parameters.amplitudes / total).tolist()
    terms = map(Term, shares, family.profiles, family.transforms(parameters.theta))
    return Sum(tuple(terms)), parameters.noise / total
