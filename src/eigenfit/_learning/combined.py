"""The terms of two families, learned as one sum."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eigenfit._kernels.profiles import Profile
from eigenfit._kernels.transforms import Transform
from eigenfit._learning.family import Family, Parameters, Prior, Pullback
from eigenfit._types import Array


@dataclass(frozen=True)
class Combined:
    first: Family
    second: Family

    @property
    def profiles(self) -> Sequence[Profile]:
        return (*self.first.profiles, *self.second.profiles)

    @property
    def prior(self) -> Prior:
        return Prior.joined(self.first.prior, self.second.prior)

    @property
    def start(self) -> Parameters:
        first, second = self.first.start, self.second.start
        amplitudes = np.append(first.amplitudes, second.amplitudes) / 2
        return Parameters(np.append(first.theta, second.theta), amplitudes, first.noise)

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
