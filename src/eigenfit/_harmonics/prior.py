"""The damping of each degree, learned from the data by maximising the marginal likelihood.

Coefficients of degree l have the prior variance σ²/λ_l, for penalties λ. Let H be the hat matrix
on the side of the coefficients, and γ_l its trace over degree l: the number of that degree's
coefficients that the data fix. At the maximum (MacKay's conditions),

    σ² = (the sum of squared residuals) / (n − Σ γ_l),    λ_l ‖c_l‖² = σ² γ_l.

One extra solve, on a vector z of random signs, gives Hz and so estimates every γ_l.
"""

from dataclasses import dataclass

import numpy as np

from eigenfit._harmonics.conjugate_gradients import Gram, Iterate, System, dot
from eigenfit._harmonics.normal_equations import Equations
from eigenfit._sphere.degrees import column_degrees, ntk_eigenvalues
from eigenfit._types import Array

RESOLUTION = 1e-8  # the rounding error of a residual sum of squares, relative to Σ w y²
_ROUNDS, _SETTLED = 4, 0.15  # the most updates, and the mean change in log λ that ends them
_ROUGH_TOLERANCE = 3e-5
_PROBE_TOLERANCE = 3e-4  # relative to the most that Σ γ_l can be
_BAND_INFORMATION = 50  # enough to estimate a band's variance to about 20%
_LARGEST_STEP = 10  # how far one update may go beyond the plain fixed-point step
_LEAST_END = 8  # below this degree, a steep fall may only mean that the survey is regional


@dataclass(frozen=True)
class PenalisedFit:
    """The fit at some penalties, with the statistics that are needed to improve them."""

    penalties: Array  # for each degree
    coefficients: Array
    probe: Array  # A⁻¹ √λ z
    freedom: Array  # γ_l, the effective number of coefficients of each degree
    hat_squares: Array  # ‖Hz‖² over each degree
    residual_squares: float
    records: int  # n
    converged: bool

    @classmethod
    def solved(
        cls,
        equations: Equations,
        gram: Gram,
        penalties: Array,
        records: int,
        start: "PenalisedFit | None",
        tolerance: float = _ROUGH_TOLERANCE,
    ) -> "PenalisedFit":
        """Return the fit at these penalties. `start` may be a solution at another degree.

        `tolerance` is relative to the penalised sum of squares.
        """
        system, size = gram.damped(penalties), len(equations.target_sums)
        starts = np.zeros((2, size))
        if start is not None:
            shared = min(size, len(start.coefficients))
            starts[:, :shared] = start.coefficients[:shared], start.probe[:shared]
        iterate, squares = solve_within_noise(equations, system, starts[0], tolerance)
        traces = hat_traces(system, records, starts[1])
        return cls(penalties, iterate.values, *traces, squares, records, iterate.converged)

    @property
    def degree(self) -> int:
        return len(self.penalties) - 1

    @property
    def shares(self) -> Array:
        """Return γ_l / (2l + 1): the share of each degree's signal that the damping keeps."""
        shares = self.freedom / (2 * np.arange(self.degree + 1) + 1)
        return np.asarray(shares.clip(RESOLUTION, 1 - RESOLUTION))

    @property
    def unit_noise(self) -> float:
        """Return σ², the noise variance of a row of weight 1."""
        return float(self.residual_squares / max(self.records - self.freedom.sum(), 1))

    @property
    def energies(self) -> Array:
        """Return λ_l ‖c_l‖² / σ² for each degree, which equals γ_l at the best penalties."""
        power = np.bincount(column_degrees(3, self.degree), self.coefficients**2)
        return np.asarray(self.penalties * power / self.unit_noise)

    def useful_degree(self, least_share: float) -> int:
        """Return the highest degree that is worth keeping.

        That is where the field stops, if it stops abruptly. Otherwise it is where `shares` falls
        below `least_share`.
        """
        shares, end = self.shares, self._likeliest_end(least_share)
        below, above = shares[end - end // 20 : end + 1], shares[end + 1 : end + 4 + end // 5]
        if not len(above) or (end >= _LEAST_END and above.mean() < below.mean() / 2):
            return end
        return end + int(np.argmax(np.cumsum(np.append(0, shares[end + 1 :] - least_share))))

    def _likeliest_end(self, least_share: float) -> int:
        """Return the degree that maximises the log likelihood, less a price for each degree."""
        shares, counts = self.shares, 2 * np.arange(self.degree + 1) + 1
        gains = (self.energies / (1 - shares) + counts * np.log1p(-shares)) / 2
        # At the maximum, a weak degree gains γ × share / 4, and 1 more by fitting noise.
        gains -= self.freedom * least_share / 4 + 1
        return int(np.argmax(np.cumsum(np.append(0, gains[1:]))))

    def variance_steps(self) -> Array:
        """Return the factor by which to change each degree's prior variance.

        This is one step of Fisher scoring, on bands of degrees.
        """
        bands = _bands(self.freedom[1:] * self.shares[1:])
        freedom, energy, hat_squares = (
            np.bincount(bands, values[1:])
            for values in (self.freedom, self.energies, self.hat_squares)
        )
        ratio = np.maximum(energy / freedom, RESOLUTION)
        # ‖Hz‖² includes a band's effect on the other bands, so these steps never overshoot.
        steps = 1 + (ratio - 1) / (hat_squares / freedom).clip(RESOLUTION, 1)
        limits = np.minimum(ratio, 1) / _LARGEST_STEP, np.maximum(ratio, 1) * _LARGEST_STEP
        return np.append(1, steps.clip(*limits)[bands])


def ridge_penalties(alpha: float, d: int, degree: int) -> Array:
    """Return α/μ_l, each degree's penalty under a given ridge. Degree 0 is not penalised."""
    return np.append(0, alpha / ntk_eigenvalues(d, degree)[1:])


def learn(
    equations: Equations, gram: Gram, penalties: Array, records: int, start: PenalisedFit | None
) -> PenalisedFit:
    """Return the fit after a few steps from `penalties` towards the most likely ones."""
    damped = PenalisedFit.solved(equations, gram, penalties, records, start)
    for _ in range(_ROUNDS):
        steps = damped.variance_steps()
        if np.average(np.abs(np.log(steps)), weights=damped.freedom) < _SETTLED:
            break
        penalties = np.minimum(damped.penalties / steps, equations.total_weight / RESOLUTION)
        damped = PenalisedFit.solved(equations, gram, penalties, records, damped)
    return damped


def hat_traces(system: System, records: int, start: Array | None) -> tuple[Array, Array, Array]:
    """Return A⁻¹ √λ z, and from it zᵀHz and ‖Hz‖² summed over each degree."""
    root, size = np.sqrt(system.penalties), len(system.penalties)
    signs = np.where(np.random.default_rng(0).random(size) < 0.5, -1, 1)
    probe = system.solve(root * signs, _PROBE_TOLERANCE * min(records, size), start).values
    passed, degrees = signs - root * probe, column_degrees(3, system.gram.transform.degree)
    freedom = np.maximum(np.bincount(degrees, signs * passed), RESOLUTION)
    return probe, freedom, np.bincount(degrees, passed**2)


def solve_within_noise(
    equations: Equations, system: System, start: Array, tolerance: float = _ROUGH_TOLERANCE
) -> tuple[Iterate, float]:
    """Return the coefficients, and their weighted residual sum of squares.

    The solve stops when its error is a small part of the penalised sum of squares.

    A `start` of zeros stands for the equations' origin.
    """
    origin, least = equations.origin, RESOLUTION * (equations.squares or equations.total_weight)
    right = equations.target_sums - system.penalties * origin
    at_origin = equations.squares + dot(system.penalties, origin**2)

    def misfit(change: Array) -> float:
        return max(at_origin + dot(change, system(change) - 2 * right), least)

    change = start - origin if start.any() else start
    before = misfit(change)
    while True:
        iterate = system.solve(right, tolerance * before, change)
        change, after = iterate.values, misfit(iterate.values)
        if after > before / 4 or not iterate.converged:
            squares = after - dot(system.penalties, (origin + change) ** 2)
            return Iterate(origin + change, iterate.converged), max(squares, least)
        before = after


def _bands(information: Array) -> Array:
    """Return each degree's band: a run of degrees long enough to estimate a variance."""
    bands, band, gathered = np.empty(len(information), int), 0, 0.0
    for index, amount in enumerate(information):
        bands[index], gathered = band, gathered + amount
        if gathered >= _BAND_INFORMATION:
            band, gathered = band + 1, 0.0
    return bands
