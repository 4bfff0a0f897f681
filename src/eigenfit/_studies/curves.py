"""What a study returns: measurements repeated over seeds, summarised and drawn, and verdicts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from eigenfit._backend.progress import listening, task
from eigenfit._types import Array


class Slope(NamedTuple):
    value: float
    error: float

    def __str__(self) -> str:
        return f"{self.value:.2f} ± {self.error:.2f}".replace("-", "−")


@dataclass(frozen=True)
class Curve:
    """One quantity against one variable: measured for several seeds, or given by a formula."""

    quantity: str
    series: str
    variable: str
    x: Array
    samples: Array  # a row for each seed from 0 up, or the single row of a formula

    @classmethod
    def exact(
        cls, quantity: str, series: str, variable: str, x: ArrayLike, y: ArrayLike
    ) -> "Curve":
        return cls(quantity, series, variable, np.asarray(x), np.atleast_2d(y))

    @property
    def is_exact(self) -> bool:
        return len(self.samples) == 1

    @property
    def mean(self) -> Array:
        return np.asarray(self.samples.mean(axis=0))

    @property
    def error(self) -> Array:
        """Return the standard error of the mean."""
        if self.is_exact:
            return np.zeros(len(self.x))
        return np.asarray(self.samples.std(axis=0, ddof=1) / np.sqrt(len(self.samples)))

    @property
    def slope(self) -> Slope:
        """Return the slope on logarithmic axes.

        Its standard error is a jackknife's over the seeds, since the points share their seeds.
        """
        count = len(self.samples)
        without_each = (count * self.mean - self.samples) / max(count - 1, 1)
        means = np.vstack([self.mean, self.mean if self.is_exact else without_each])
        slopes = np.polyfit(np.log(self.x), np.log(means.T), 1)[0]
        return Slope(float(slopes[0]), float(np.sqrt((count - 1) * slopes[1:].var())))

    def draw(self, axes: Axes, colour: str, **style: Any) -> None:
        """Draw a measurement as points with standard errors, or a formula as a dashed line."""
        look: dict[str, Any] = {"ls": "--"} if self.is_exact else {"marker": "o", "ms": 4}
        style = {"color": colour, "label": self.series, "lw": 1.4, **look, **style}
        if self.is_exact:
            axes.plot(self.x, self.mean, **style)
        else:
            axes.errorbar(self.x, self.mean, self.error, **style)


def sweep(
    label: str, trial: Callable[[Any, int], ArrayLike], x: Sequence[Any], seeds: int
) -> Array:
    """Return `trial(value, seed)` for each value of x and each seed, as the axes (…, seeds, x)."""

    def run(value: Any, seed: int) -> ArrayLike:
        with listening(None):  # thousands of brief fits would each flash a bar
            result = trial(value, seed)
        advance(1)
        return result

    with task(label, seeds * len(x)) as advance:
        results = np.array([[run(value, seed) for value in x] for seed in range(seeds)], float)
    return np.moveaxis(results, (0, 1), (-2, -1))


def curves(
    quantity: str, series: Sequence[str], variable: str, x: ArrayLike, samples: Array
) -> list[Curve]:
    """Return a curve for each of the numbers that a swept trial returns."""
    return [
        Curve(quantity, name, variable, np.asarray(x), values)
        for name, values in zip(series, samples, strict=True)
    ]


def span(values: Array, form: str = ".2f") -> str:
    """Return the range of the values as text, such as "1.02 to 1.10"."""
    least, greatest = format(values.min(), form), format(values.max(), form)
    return least if least == greatest else f"{least} to {greatest}"


@dataclass(frozen=True)
class Claim:
    statement: str
    test: str  # what the measurements must show for the claim to hold
    measured: str
    holds: bool


@dataclass(frozen=True)
class Study:
    name: str  # of its files
    title: str
    setup: str
    claims: Sequence[Claim]
    curves: Sequence[Curve]
    figure: Figure


def matches(
    statement: str, curve: Curve, baseline: Curve, *, baseline_name: str, places: Sequence[str]
) -> Claim:
    """Return the claim that a curve's risk is at most 1.25 times a baseline's at every point.

    `places` names the points, so that the verdict can say which is worst.
    """
    ratios = curve.mean / baseline.mean
    return Claim(
        statement,
        f"At most 1.25 times the risk of {baseline_name} in every setting",
        f"{span(ratios)} times that risk; worst at {places[int(ratios.argmax())]}",
        bool(ratios.max() <= 1.25),
    )
