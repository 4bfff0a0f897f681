"""The lengths of a kernel on the globe, in kilometres and in the other inputs' own units."""

import numpy as np

from eigenfit._data.geometry import SITE_COLUMNS
from eigenfit._data.scaling import Scaling
from eigenfit._estimators.fitted import Choice, Fitted
from eigenfit._kernels.sum import Sum, Term
from eigenfit._selection.search import Candidate
from eigenfit._selection.sites import GlobeFamily
from eigenfit._types import Array

_EARTH_RADIUS = 6371.0  # km


def length_choices(candidate: Candidate, scaling: Scaling) -> dict[str, Choice]:
    kernel, family = candidate.kernel, candidate.family
    if not scaling.has_sites:
        return {}
    if not isinstance(kernel, Sum):
        if not family.has_scale or family.is_angular:
            return {}
        length = _rounded(_EARTH_RADIUS * scaling.x_scale[:1] * candidate.length_scale)[0]
        reason = "The length scale, as a chord of the Earth"
        if length > 2 * _EARTH_RADIUS:
            reason += ". Beyond its diameter, this says nothing of the field's smoothness"
        return {"length_km": Choice(length, reason)}
    terms = kernel.terms[: len(GlobeFamily.profiles)]
    if tuple(term.profile for term in terms) != GlobeFamily.profiles:
        return {}
    lengths = np.array([_lengths(term, scaling) for term in terms])
    shares = ", ".join(f"{term.amplitude:.1%}" for term in terms)
    reason = f"Learned, as chords of the Earth, for terms with {shares} of the kernel's variance"
    if len(kernel.terms) > len(terms):
        reason += ". The terms for tables hold the rest"
    choices = {"length_km": Choice(_rounded(_EARTH_RADIUS * lengths[:, 0]), reason)}
    if others := [_rounded(column) for column in lengths.T[SITE_COLUMNS:]]:
        reason = "Those terms' lengths for each column after the site, in its own units"
        choices["other_lengths"] = Choice(others, reason)
    return choices


def stated_choices(fitted: Fitted) -> dict[str, Choice]:
    """The choices that apply, with the other columns' lengths under their names."""
    choices = {name: choice for name, choice in fitted.choices.items() if choice.value is not None}
    if (others := choices.get("other_lengths")) and isinstance(others.value, list):
        preparation, columns = fitted.preparation, fitted.predictor.scaling.columns[SITE_COLUMNS:]
        names = [f"column {column}" for column in columns]
        if preparation is not None:
            # A latitude and a longitude have two names for the site's three columns.
            names = [preparation.encoded_names[c - preparation.on_globe] for c in columns]
        named = dict(zip(names, others.value, strict=False))
        choices["other_lengths"] = Choice(named, others.reason)
    return choices


def _lengths(term: Term, scaling: Scaling) -> Array:
    """How far each column must move for the term's rows to move by 1."""
    d = len(scaling.columns)
    moves = np.linalg.norm(term.rows(np.eye(d)) - term.rows(np.zeros((1, d))), axis=1)
    return np.asarray(scaling.x_scale / np.maximum(moves, 1e-100))


def _rounded(values: Array) -> list[float]:
    return [float(f"{value:.3g}") for value in values]
