"""A map's kernel in the terms of geostatistics: its ranges, its nugget and its anisotropy."""

from dataclasses import dataclass

import numpy as np

from eigenfit._choices import Choice
from eigenfit._estimators.fitted import Fitted
from eigenfit._kernels.named import KernelFamily
from eigenfit._kernels.profiles import PROFILES
from eigenfit._kernels.sum import Sum, Term
from eigenfit._kernels.transforms import Scale
from eigenfit._likelihoods.links import Exponential
from eigenfit._solvers.error_bars import KernelBars
from eigenfit._types import Array

_ROUNDING = 1e-9  # A term whose rows move less for a step of one standard deviation has no site.
_RANGE_CORRELATION = 0.05  # the correlation at a term's practical range
_LEAST_RATIO = 1.01  # A smaller anisotropy comes from the curve of the Earth.


@dataclass(frozen=True)
class Structure:
    """The ranges of the kernel's terms that depend on the site, longest first, and their shape."""

    ranges: Array  # along the azimuth
    shares: Array  # of the kernel's variance
    ratio: float  # of those ranges to the ones across it
    azimuth: float | None  # in degrees, clockwise from north
    compass: Array  # the directions of east and north, in the site's columns

    @classmethod
    def of(cls, fitted: Fitted) -> "Structure | None":
        """Return it for a kernel of distance, on a plane or in a region, and otherwise None."""
        scaling, examples = fitted.predictor.scaling, fitted.evidence.examples
        geometry, site = scaling.geometry, slice(scaling.geometry.site_columns)
        if examples is None or not geometry.is_map or not geometry.is_regional(examples[:, site]):
            return None
        compass = geometry.compass(examples[:, site].mean(axis=0))
        steps = np.zeros((3, len(scaling.columns)))
        steps[:2, site] = compass / scaling.x_scale[site] * scaling.x_scale[0]
        found = []
        for term in _terms(fitted):
            rows = term.rows(steps)
            axes, rates, _ = np.linalg.svd(rows[:2] - rows[2], full_matrices=False)
            if len(rates) == 2 and rates[1] > _ROUNDING:
                length = geometry.unit * scaling.x_scale[0] * _practical_range(term) / rates[1]
                azimuth = np.degrees(np.arctan2(*axes[:, 1])) % 180
                found.append((length, term.amplitude, rates[0] / rates[1], azimuth))
        if not found:
            return None
        ranges, shares, (ratio, *_), (azimuth, *_) = np.transpose(sorted(found, reverse=True))
        if ratio < _LEAST_RATIO:
            return cls(ranges, shares, 1.0, None, compass)
        return cls(ranges, shares, float(ratio), float(azimuth), compass)


def _terms(fitted: Fitted) -> tuple[Term, ...]:
    if not {"kernel", "length_scale"} <= fitted.choices.keys():
        return ()
    family, length = KernelFamily(fitted.choices["kernel"].value), fitted.choices["length_scale"]
    if family.profile is not None:
        return () if family.is_angular else (Term(1, family.profile, (Scale(length.value),)),)
    return kernel.terms if isinstance(kernel := family.at(length.value), Sum) else ()


def _practical_range(term: Term) -> float:
    """Return the distance between the term's mapped rows at which its correlation is 5%."""
    distances = np.linspace(0, 4, 1001)[:, None]
    values = PROFILES[term.profile.name](distances[:1], distances)[0]
    return float(np.interp(-_RANGE_CORRELATION, -values, distances[:, 0]))


def variance_unit(fitted: Fitted) -> Array:
    """Return each target's factor from the process's variance to its own, or to its log's."""
    link, scaling = fitted.predictor.link, fitted.predictor.scaling
    return np.asarray((link.slope if isinstance(link, Exponential) else scaling.y_scale) ** 2)


def variogram_choices(fitted: Fitted) -> dict[str, Choice]:
    """Return the ranges, the nugget and the anisotropy, as `show` and the report print them."""
    if (structure := Structure.of(fitted)) is None:
        return {}
    predictor, shares = fitted.predictor, ", ".join(f"{x:.1%}" for x in structure.shares)
    unit = "km" if predictor.scaling.geometry.is_round else "the unit of x and y"
    why = f"In {unit}. Terms with {shares} of the variance have a correlation of 5% this far apart"
    choices = {"ranges": Choice(significant(structure.ranges), why)}
    if isinstance(bars := predictor.variance, KernelBars):
        nuggets = significant(bars.noise_variance * variance_unit(fitted))
        why = f"The variance of the noise, in the {'log' if predictor.link.name else 'target'}"
        choices["nugget"] = Choice(nuggets[0] if len(nuggets) == 1 else nuggets, why)
    if structure.azimuth is None:
        why = "No direction was found to differ, so there is no azimuth"
        return choices | {"anisotropy_ratio": Choice(1.0, why)}
    return choices | {
        "anisotropy_ratio": Choice(
            round(structure.ratio, 2), "The ranges are this many times those across them"
        ),
        "azimuth": Choice(
            round(structure.azimuth, 1), "The ranges' direction, in degrees clockwise from north"
        ),
    }


def significant(values: Array) -> list[float]:
    """Return the values rounded to three significant digits."""
    return [float(f"{value:.3g}") for value in values]
