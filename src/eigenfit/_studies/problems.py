"""The generated regression problems that the studies share."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

import eigenfit
from eigenfit._types import Array

LEARNING_RATE = 0.9
# Added to a trial's seed, so that new sites and weights do not repeat the draws of the data.
_TEST_SEED, _NETWORK_SEED, _SITES_SEED = 1_000_000, 2_000_000, 3_000_000


@dataclass(frozen=True)
class Problem:
    """Noisy measurements of a random polynomial on the sphere, and new sites to score it on."""

    X: Array
    y: Array
    target: Callable[[Array], Array]
    X_test: Array

    @classmethod
    def draw(
        cls,
        n: int,
        d: int,
        degree: int,
        noise: float,
        seed: int,
        *,
        spectrum: str = "flat",
        test_rows: int = 2000,
    ) -> "Problem":
        X, y, target = eigenfit.make_spherical_polynomial(
            n, d, degree, noise_std=noise, spectrum=spectrum, random_state=seed
        )
        sites = eigenfit.make_spherical_polynomial(test_rows, d, 0, random_state=_TEST_SEED + seed)
        return cls(X, y, target, sites[0])

    def shifted(self, shift: float, seed: int) -> "Problem":
        """Return the same target and noise, at the directions of a normal around (shift, 0, …)."""
        n, d = self.X.shape
        sites = np.random.default_rng(_SITES_SEED + seed).standard_normal((n + len(self.X_test), d))
        sites[:, 0] += shift
        X, X_test = np.split(sites / np.linalg.norm(sites, axis=1, keepdims=True), [n])
        return Problem(X, self.y - self.target(self.X) + self.target(X), self.target, X_test)

    def errors(self, model: Any) -> Array:
        """Fit `model`, and return its error against the noise-free target at each new site."""
        return np.asarray(model.fit(self.X, self.y).predict(self.X_test) - self.target(self.X_test))

    def risk(self, model: Any) -> float:
        return float(np.mean(self.errors(model) ** 2))


def ideal_risk(n: int, d: int, degree: int, noise: float) -> float:
    """Return σ²r/n, which is about the risk of least squares on the true basis."""
    return noise**2 * eigenfit.projection_rank(d, degree) / n


def converged(degree: int, width: int | None = None, seed: int = 0) -> eigenfit.GDPRegressor:
    """Return GDP with the paper's projection, preconditioned and trained to convergence."""
    return eigenfit.GDPRegressor(
        degree, width=width, projection="ntk", random_state=_NETWORK_SEED + seed
    )


def population(degree: int, seed: int = 0) -> eigenfit.GDPRegressor:
    """Return the network with the population projection, at its automatic width."""
    return eigenfit.GDPRegressor(degree, projection="population", random_state=_NETWORK_SEED + seed)


def algorithm_1(
    degree: int, n_steps: Any, width: int | None = None, seed: int = 0, *, augmented: bool = True
) -> eigenfit.GDPRegressor:
    """Return GDP exactly as the paper prints it."""
    return eigenfit.GDPRegressor(
        degree,
        width=width,
        projection="ntk",
        precondition=False,
        n_steps=n_steps,
        learning_rate=LEARNING_RATE,
        augmented=augmented,
        normalize_y=False,
        random_state=_NETWORK_SEED + seed,
    )


@contextmanager
def expecting(warning: str) -> Iterator[None]:
    """Silence a warning that a study causes on purpose."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", warning, eigenfit.EigenfitWarning)
        yield
