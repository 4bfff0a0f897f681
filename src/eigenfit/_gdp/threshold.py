"""Algorithm 2: train at each degree from the top down, and stop where the loss jumps."""

from collections.abc import Callable
from dataclasses import dataclass

from eigenfit._sphere.degrees import ntk_eigenvalues


def paper_steps(n: int, d: int, degree: int) -> int:
    """Return the paper's number of steps, T = n / d^k, rounded and at least 1."""
    return max(1, round(n / int(d**degree)))


@dataclass(frozen=True)
class ThresholdSearch:
    """What Algorithm 2 found, and the evidence. The dicts have a key for each degree tried.

    Attributes
    ----------
    degree : the highest whose ratio is at most the lower threshold, while the ratio of the degree
        below it is at least the upper one; or None
    losses : E_l
    ratios : E_l / μ_(l+1)
    thresholds : β₀²/8 and β₀²/4
    """

    degree: int | None
    losses: dict[int, float]
    ratios: dict[int, float]
    thresholds: tuple[float, float]


def search_by_threshold(
    loss_at: Callable[[int], float], d: int, max_degree: int, beta0: float
) -> ThresholdSearch:
    """Run Algorithm 2, where `loss_at(degree)` trains a network and returns its loss.

    The printed algorithm reads a loss at max_degree + 1, which is skipped here. It also cannot
    return 0, which is returned here when the loss is still small at degree 0.
    """
    mu = ntk_eigenvalues(d, max_degree + 1)
    low, high = thresholds = beta0**2 / 8, beta0**2 / 4
    losses: dict[int, float] = {}
    ratios: dict[int, float] = {}
    above_fits = False
    for degree in range(max_degree, -1, -1):
        losses[degree] = loss_at(degree)
        ratios[degree] = float(losses[degree] / mu[degree + 1])
        if above_fits and ratios[degree] >= high:
            return ThresholdSearch(degree + 1, losses, ratios, thresholds)
        above_fits = ratios[degree] <= low
    return ThresholdSearch(0 if above_fits else None, losses, ratios, thresholds)
