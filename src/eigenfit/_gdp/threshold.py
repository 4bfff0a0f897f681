"""Algorithm 2: train at each degree from the top down, and stop where the loss jumps."""

from collections.abc import Callable

from eigenfit._sphere.degrees import ntk_eigenvalues


def paper_steps(n: int, d: int, degree: int) -> int:
    """T = n / d^k, rounded, and at least 1."""
    return max(1, round(n / int(d**degree)))


def search_by_threshold(
    loss_at: Callable[[int], float], d: int, max_degree: int, beta0: float
) -> tuple[int | None, dict[int, float]]:
    """The degree, or None if none passes, and the loss at each degree tried.

    The printed algorithm reads a loss at max_degree + 1, which is skipped here. It also cannot
    return 0, which is returned here when the loss is still small at degree 0.
    """
    mu = ntk_eigenvalues(d, max_degree + 1)
    losses: dict[int, float] = {}
    above_fits = False
    for degree in range(max_degree, -1, -1):
        losses[degree] = loss_at(degree)
        ratio = losses[degree] / (mu[degree + 1] * beta0**2)
        if above_fits and ratio >= 1 / 4:
            return degree + 1, losses
        above_fits = ratio <= 1 / 8
    return 0 if above_fits else None, losses
