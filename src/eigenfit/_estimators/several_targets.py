"""Fitting several targets: which of them share a fit, and which may borrow from which.

| The targets                                  | Are fitted                                       |
|----------------------------------------------|--------------------------------------------------|
| Up to 16                                     | Each by itself, starting with that of most rows  |
| More, or under a named kernel that is fixed  | As one, wherever they have the same rows         |
| Under a Poisson or Tweedie loss              | Each by itself, however many they are            |

If blanks would still leave over 16 fits, one kernel is learned for them all. Only for that step are
the blanks filled in.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from eigenfit._backend.resources import Resources
from eigenfit._choices import Choice
from eigenfit._estimators.borrowing import Lender
from eigenfit._estimators.fitted import Fitted
from eigenfit._estimators.inputs import Inputs
from eigenfit._estimators.joined_fit import JoinedFit, TargetKernels
from eigenfit._estimators.kernel_model import FILTER_SETTINGS
from eigenfit._estimators.outcome import Outcome, calibrate_and_score
from eigenfit._estimators.target_sets import (
    TargetWarnings,
    inputs_of,
    issue_once,
    measured_rows,
    naming_targets,
    target_names,
    with_blanks_filled,
)
from eigenfit._kernels.named import KernelName
from eigenfit._messages import holding_warnings

_MOST_SEPARATE = 16
_MORE_ROWS = 1.5  # A lender has at least this many times the rows of a target that borrows from it.
# These settings may be lists, with an entry for each target.
_LISTED = ("length_scale", *FILTER_SETTINGS.values(), "loss", "target_transform", "bounds")

E = TypeVar("E", bound=BaseEstimator)


class _TargetEstimator(Protocol):
    """A `SpectralRegressor` with one target's settings."""

    kernel: KernelName

    @property
    def _may_share(self) -> bool: ...

    @property
    def _is_fixed(self) -> bool: ...

    @property
    def _learns(self) -> bool: ...

    def set_params(self, **settings: Any) -> Self: ...

    def _outcome(
        self, inputs: Inputs, resources: Resources, lenders: Sequence[Lender]
    ) -> Outcome: ...


def for_targets(estimator: E, count: int | None = None) -> list[E]:
    """Return the estimator as each target sees it, with that target's entry of every list.

    Without `count`, there are as many targets as the lists have entries.
    """
    lists = {name: value for name in _LISTED if _is_list(name, value := getattr(estimator, name))}
    count = count or max(map(len, lists.values()), default=1)
    for name, values in lists.items():
        if len(values) != count:
            raise ValueError(
                f"{name} must be one value, or a list with an entry for each target, here "
                f"{count:,}; got {len(values):,} entries."
            )
    if isinstance(kernel := estimator.kernel, TargetKernels):
        lists["kernel"] = kernel.each if len(kernel.each) == count else [kernel.first] * count
    if not lists:
        return [estimator] * count
    return [
        copy.copy(estimator).set_params(**{name: values[k] for name, values in lists.items()})
        for k in range(count)
    ]


def _is_list(name: str, value: Any) -> bool:
    is_several = isinstance(value, list | np.ndarray) and np.iterable(value) and len(value) > 1
    return is_several and (name != "bounds" or any(map(np.iterable, value)))


def fit_targets(
    estimators: Sequence[_TargetEstimator], inputs: Inputs, resources: Resources
) -> Fitted:
    """Return the record of a fit to several targets, given an estimator for each."""
    count, (sizes, patterns) = len(estimators), measured_rows(inputs.rows, resources)
    names, is_many = target_names(inputs.target_names, count), count > _MOST_SEPARATE
    by_key: dict[object, list[int]] = {}
    for k, each in enumerate(estimators):
        key = patterns[k], id(each.kernel), repr([getattr(each, name) for name in _LISTED])
        by_key.setdefault(key if each._may_share and (is_many or each._is_fixed) else k, []).append(
            k
        )
    sets = list(by_key.values())
    if len(sets) > _MOST_SEPARATE and all(each._learns and each._may_share for each in estimators):
        with holding_warnings():
            pooled = estimators[0]._outcome(with_blanks_filled(inputs, resources), resources, ())
        kernel = pooled.choices["kernel"].value
        estimators = [copy.copy(each).set_params(kernel=kernel) for each in estimators]
        del pooled

    parts, warnings, lenders = {}, TargetWarnings(), dict[int, Lender | None]()
    for targets in sorted(sets, key=lambda targets: -sizes[targets[0]]):
        k, own = targets[0], inputs_of(inputs, targets)
        richer = [each for j, each in lenders.items() if each and sizes[j] >= _MORE_ROWS * sizes[k]]
        with naming_targets([names[j] for j in targets], warnings):
            outcome = estimators[k]._outcome(own, resources, richer)
            parts[k] = calibrate_and_score(outcome, own)
        if not is_many and len(targets) == 1 and sizes[k] >= _MORE_ROWS * sizes.min():
            lenders[k] = Lender.of(names[k], outcome)
        del outcome  # It holds a factor, whose memory the next fit needs.
    issue_once(warnings, count)

    choice = Choice("separate", "Each target has its own kernel, loss and noise")
    if len(sets) < count or (is_many and estimators[0]._may_share):
        cause = f"There are over {_MOST_SEPARATE}" if is_many else "The settings are fixed"
        choice = Choice("shared", f"{cause}, so targets that have the same rows share one fit")
    if len(sets) == 1:
        return replace(parts[0], choices=parts[0].choices | {"targets": choice})
    choices = {"geometry": parts[0].choices["geometry"], "targets": choice}
    if loans := [
        f"{names[k]} from {' and '.join(part.choices['borrows_from'].value)}"
        for k, part in parts.items()
        if "borrows_from" in part.choices
    ]:
        choices["borrowing"] = Choice("; ".join(loans), "It lowers the held-out error")
    order = np.argsort(np.concatenate(sets))
    return JoinedFit.of([parts[k] for k in sorted(parts)], order, choices, inputs.preparation)
