"""The population projection: onto the harmonics, which are the NTK's true eigenfunctions.

By the Funk–Hecke formula, the network's coefficient on the harmonic Y_lj is

    c_lj = m^(−1/2) Σ_r [a_r ‖w_r‖ ρ_l Y_lj(ŵ_r) + v_r s_l Y_lj(ŵ_r(0))],

where a are the signs, v the augmented weights, ŵ = w/‖w‖, and ρ_l and s_l the Legendre
coefficients of the ReLU and of the step. Training drives c to ĉ, the harmonic fit to the rows,
so a step never reads the rows. This extends the paper; it is not Algorithm 1.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from eigenfit._backend.resources import Resources
from eigenfit._backend.threads import spans, thread_each, thread_sum
from eigenfit._data.geometry import lengths, normalised
from eigenfit._gdp.descent import Objective, State
from eigenfit._gdp.limit import Limit
from eigenfit._gdp.network import Gradient, Network
from eigenfit._gdp.sphere_data import SphereData
from eigenfit._sphere.degrees import (
    column_degrees,
    ntk_eigenvalues,
    relu_coefficients,
    step_coefficients,
)
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array

_PAIR_BLOCK = 4096


@dataclass(frozen=True)
class NetworkHarmonics:
    """The map from a network's weights to its harmonic coefficients, and its gradient."""

    basis: Harmonics
    relu: Array  # ρ_l, for each harmonic
    step: Array  # s_l
    resources: Resources

    @classmethod
    def of(cls, basis: Harmonics, resources: Resources) -> "NetworkHarmonics":
        d, degree = basis.d, basis.degree
        degrees = column_degrees(d, degree)
        relu, step = relu_coefficients(d, degree), step_coefficients(d, degree)
        return cls(basis, relu[degrees], step[degrees], resources)

    def coefficients(self, network: Network) -> Array:
        """Return c_lj = E[f(x) Y_lj(x)] for each harmonic."""

        def of_block(neurons: slice) -> Array:
            weights = network.weights[neurons].astype(np.float64, copy=False)
            norms = lengths(weights)
            sums = self.relu * self.basis.adjoint(
                network.signs[neurons] * norms, weights / norms[:, None]
            )
            if network.augmented:
                directions = _directions(network.pair_weights(neurons))
                sums += self.step * self.basis.adjoint(network.pair_outputs(neurons), directions)
            return np.asarray(sums)

        return thread_sum(of_block, self._blocks(network)) / math.sqrt(network.width)

    def gradient(self, network: Network, errors: Array) -> Gradient:
        """Return Σ errors_lj ∇c_lj."""
        errors = errors / math.sqrt(network.width)
        weights = np.empty_like(network.weights)
        pairs = np.zeros(network.width // 2, weights.dtype)

        def fill(neurons: slice) -> None:
            directions = _directions(network.weights[neurons])
            gradients = self.basis.homogeneous_gradient(self.relu * errors, directions)
            weights[neurons] = network.signs[neurons, None] * gradients
            if network.augmented:
                pairs[neurons.start // 2 : neurons.stop // 2] = self.basis.apply(
                    self.step * errors, _directions(network.pair_weights(neurons))
                )

        thread_each(fill, self._blocks(network))
        return Gradient(weights, pairs)

    def _blocks(self, network: Network) -> list[slice]:
        pairs = min(_PAIR_BLOCK, self.resources.block_rows(8 * self.basis.d))
        return spans(network.width, 2 * pairs)


def _directions(weights: Array) -> Array:
    return normalised(weights.astype(np.float64, copy=False))


def harmonic_eigenvalues(basis: Harmonics, *, augmented: bool) -> Array:
    """Return μ_l for each harmonic. Without the augmented feature it is 0 on odd degrees from 3."""
    mu = ntk_eigenvalues(basis.d, basis.degree, augmented=augmented)
    return np.asarray(mu[column_degrees(basis.d, basis.degree)])


@dataclass(frozen=True)
class HarmonicTarget:
    """The polynomial that the network is trained to equal, in the degrees for which μ_l > 0."""

    data: SphereData
    basis: Harmonics
    coefficients: Array  # ĉ
    mu: Array

    def objective(self, *, precondition: bool) -> Objective:
        """Return the objective ½ Σ (c_lj − ĉ_lj)². Preconditioning divides each term by μ_l."""
        analysis, is_learnable = (
            NetworkHarmonics.of(self.basis, self.data.source.resources),
            self.mu > 0,
        )
        divisor = np.where(is_learnable & precondition, self.mu, 1.0)

        def evaluate(network: Network) -> State:
            c = analysis.coefficients(network)
            residuals = is_learnable * (c - self.coefficients)
            errors = residuals / divisor
            norm, objective = float(np.linalg.norm(residuals)), float(residuals @ errors) / 2
            gradient = partial(analysis.gradient, network, errors)
            return State(network, self._loss(c), norm, objective, gradient)

        return evaluate

    def limit(self) -> Limit:
        """Return the infinitely wide network, which is itself a polynomial."""
        is_learnable = self.mu > 0

        def padded(learned: Array) -> Array:
            c = np.zeros(self.basis.size)
            c[is_learnable] = learned
            return c

        mu, targets = self.mu[is_learnable], self.coefficients[is_learnable]
        return Limit(mu, targets, self.basis, padded, lambda learned: self._loss(padded(learned)))

    def _loss(self, c: Array) -> float:
        """Return the loss of equation 7 for the polynomial with the coefficients c.

        It is taken on the sample, so that more rows cost no more.
        """
        sample, spread = self.data.source.sample, self.data.target_spread
        residuals = sample.y - self.basis.apply(c[:, None] / spread, sample.X)
        return float(spread**2 * sample.mean_square(residuals).item() / 2)
