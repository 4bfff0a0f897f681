"""The lengths of a kernel, in its inputs' own units, and on the globe in kilometres."""

import math
from collections.abc import Sequence
from itertools import count

import numpy as np

from eigenfit._choices import Choice
from eigenfit._data.scaling import Scaling
from eigenfit._data.training_set import TrainingSet
from eigenfit._estimators.fitted import Fitted
from eigenfit._estimators.joined_fit import JoinedFit
from eigenfit._estimators.variogram import significant, variogram_choices
from eigenfit._kernels.named import ARD
from eigenfit._kernels.sum import Sum, Term
from eigenfit._selection.search import Candidate
from eigenfit._selection.sites import SiteFamily
from eigenfit._tables.preparation import CategoryInput
from eigenfit._types import Array

_UNUSED = 1e90  # A column that a term does not measure, such as a category, has a longer length.


def length_choices(candidate: Candidate, data: TrainingSet) -> dict[str, Choice]:
    """Return the fitted kernel's lengths, as settings to record with their reasons."""
    kernel, family, scaling = candidate.kernel, candidate.family, data.scaling
    geometry = scaling.geometry
    if family.name == ARD and isinstance(kernel, Sum):
        term, lengths = kernel.terms[0], np.full(data.width, np.inf)
        lengths[scaling.columns] = _lengths(term, scaling)
        choices = {
            "smoothness": Choice(term.profile.name, "Highest marginal likelihood"),
            "length_scales": Choice(lengths, "Highest marginal likelihood, in each input's unit"),
        }
        if geometry.is_map and geometry.is_round:
            length = _kilometres([term], scaling)[0]
            choices["length_km"] = Choice(length, "The site's length, as a chord of the Earth")
        return choices
    if not (geometry.is_map and geometry.is_round):
        return {}
    if not isinstance(kernel, Sum):
        if not family.has_scale or family.is_angular:
            return {}
        length = significant(geometry.unit * scaling.x_scale[:1] * candidate.length_scale)[0]
        reason = "The length scale, as a chord of the Earth"
        if length > 2 * geometry.unit:
            reason += ". Beyond its diameter, this says nothing of the field's smoothness"
        return {"length_km": Choice(length, reason)}
    terms = kernel.terms[: len(SiteFamily.profiles)]
    if [term.profile.name for term in terms] != [each.name for each in SiteFamily.profiles]:
        return {}
    lengths = np.array([_lengths(term, scaling) for term in terms])
    shares = ", ".join(f"{term.amplitude:.1%}" for term in terms)
    reason = f"Learned, as chords of the Earth, for terms with {shares} of the kernel's variance"
    if len(kernel.terms) > len(terms):
        reason += ". Other terms hold the rest"
    choices = {"length_km": Choice(_kilometres(terms, scaling), reason)}
    if others := [significant(column) for column in lengths.T[geometry.site_columns :]]:
        reason = "Those terms' lengths for each column after the site, in its own units"
        choices["other_lengths"] = Choice(others, reason)
    return choices


def length_scales(fitted: Fitted) -> Array:
    """Return a length for each of the user's columns: NaN for text, and inf for a constant."""
    if "length_scales" not in fitted.choices:
        raise AttributeError("Only a model whose kernel_ is 'ard' has length_scales_.")
    lengths, preparation = np.array(fitted.choices["length_scales"].value), fitted.preparation
    if preparation is None:
        return lengths
    lengths = lengths[np.unique(preparation.input_index, return_index=True)[1]]
    if preparation.on_globe:
        lengths[:2] = np.degrees(lengths[:2])
    return np.where(
        [isinstance(each, CategoryInput) for each in preparation.inputs], np.nan, lengths
    )


def stated_choices(fitted: Fitted) -> dict[str, Choice]:
    """Return the settings that `show` and the report print, with lengths under inputs' names."""
    if isinstance(fitted, JoinedFit):
        return fitted.stated(stated_choices)
    choices = {name: choice for name, choice in fitted.choices.items() if choice.value is not None}
    choices |= variogram_choices(fitted)
    if "length_scales" in choices:
        lengths = significant(length_scales(fitted))
        inputs = (
            fitted.preparation.names if fitted.preparation else map("column {}".format, count())
        )
        finite = {name: x for name, x in zip(inputs, lengths, strict=False) if math.isfinite(x)}
        choices["length_scales"] = Choice(finite, choices["length_scales"].reason)
    if (others := choices.get("other_lengths")) and isinstance(others.value, list):
        preparation, scaling = fitted.preparation, fitted.predictor.scaling
        columns = scaling.columns[scaling.geometry.site_columns :]
        named = {}
        for column, lengths in zip(columns, others.value, strict=False):
            if preparation is None:
                named[f"column {column}"] = lengths
            elif preparation.labels[column].level is None:  # A level may name a person.
                # A latitude and a longitude have two names for the site's three columns.
                named[preparation.encoded_names[column - preparation.on_globe]] = lengths
        named = {name: lengths for name, lengths in named.items() if min(lengths) < _UNUSED}
        choices["other_lengths"] = Choice(named, others.reason)
    return choices


def _lengths(term: Term, scaling: Scaling) -> Array:
    """Return how far each column must move, in its own unit, for the term's rows to move by 1."""
    d = len(scaling.columns)
    numbers = term.profile.split(term.rows(np.eye(d + 1, d)))[0]
    moves = np.linalg.norm(numbers[:-1] - numbers[-1], axis=1)
    return np.asarray(scaling.x_scale / np.maximum(moves, 1e-100))


def _kilometres(terms: Sequence[Term], scaling: Scaling) -> list[float]:
    """Return each term's length for the site, in kilometres.

    A site has three columns, and so three lengths. The middle one is that along the equator, or
    for an anisotropic survey, one between its longest and its shortest.
    """
    steps = np.eye(4, len(scaling.columns)) * [[1], [1], [1], [0]]
    rates = [np.linalg.svd((rows := t.rows(steps))[:3] - rows[3])[1][1] for t in terms]
    return significant(scaling.geometry.unit * scaling.x_scale[0] / np.maximum(rates, 1e-100))
