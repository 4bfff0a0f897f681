"""An estimator's settings for reading its training rows: `missing`, `exposure` and `kernel`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from eigenfit._backend.resources import Resources
from eigenfit._backend.rows import Rows
from eigenfit._kernels.named import LearnedKernel
from eigenfit._messages import quoted
from eigenfit._tables.arrays import ArrayColumns, encoded_rows, infer_columns, with_real_targets
from eigenfit._tables.encodings import laid_out, laid_out_as
from eigenfit._tables.frame_inputs import Rules, infer_inputs, with_roles
from eigenfit._tables.frames import names_of
from eigenfit._tables.preparation import Input, Preparation
from eigenfit._tables.table import find_name
from eigenfit._types import Array


@dataclass(frozen=True)
class Reading:
    """How an estimator's settings say that its training rows are to be read."""

    estimator: BaseEstimator | None
    kernel: object
    geometry: str
    rules: Rules
    resources: Resources
    targets: Sequence[str]  # their names, if they have any

    @classmethod
    def of(
        cls, estimator: BaseEstimator | None, kernel: object, targets: Sequence[str]
    ) -> "Reading":
        setting = partial(getattr, estimator)
        codes = missing_codes(setting("missing", None))
        # Without an intercept, the user wants the textbook's fit to the numbers as they are.
        seeks = codes != () and bool(setting("fit_intercept", True))
        # An estimator without the setting works only on the sphere.
        geometry = "auto" if estimator is None else setting("geometry", "sphere")
        rules, resources = Rules(codes or (), seeks), Resources.of(setting("max_memory", None))
        return cls(estimator, setting("kernel", kernel), geometry, rules, resources, targets)

    def exposure(self, width: int, names: Sequence[str] = ()) -> int | None:
        return _exposure_position(getattr(self.estimator, "exposure", None), width, names)

    def of_frame(self, frame: Any, weights: Array | None) -> Preparation:
        """Return the preparation of a data frame."""
        names = names_of(frame)
        position = self.exposure(len(names), names)
        rules = replace(self.rules, exposure=None if position is None else names[position])
        preparation = Preparation(
            None,
            inputs_for(self.kernel, frame, rules, weights),
            missing_codes=rules.missing,
            from_frame=True,
            exposure=rules.exposure,
            seeks_placeholders=rules.seeks_placeholders,
        )
        return with_roles(self._named(preparation), self.geometry)

    def of_array(self, rows: Rows, *, is_single: bool) -> tuple[Rows, Preparation | None]:
        """Return the rows of an array, and their preparation if they need one."""
        if not (self.rules.missing or self.rules.seeks_placeholders):
            return rows, None
        position = self.exposure(rows.shape[1])
        rules = replace(self.rules, exposure=None if position is None else str(position))
        found = infer_columns(rows, rules, self.resources, is_single=is_single)
        if isinstance(found, ArrayColumns):
            if self.estimator is not None:
                self.estimator._array_columns = found
            return rows, None
        inputs = _laid_out_for(self.kernel, found.inputs)
        preparation = with_roles(self._named(replace(found, inputs=inputs)), self.geometry)
        return encoded_rows(rows, preparation, self.geometry, is_single=is_single), preparation

    def with_real_targets(self, rows: Rows, *, may_be_blank: bool) -> Rows:
        """Return the rows without those whose target is a named code. Refuse any other code."""
        names = [f"The target {quoted(name)}" for name in self.targets] or [
            "The target" + f" in column {j}" * (rows.n_targets > 1) for j in range(rows.n_targets)
        ]
        return with_real_targets(rows, names, self.rules, self.resources, may_be_blank=may_be_blank)

    def _named(self, preparation: Preparation) -> Preparation:
        target, others = next(iter(self.targets), None), tuple(self.targets[1:])
        return replace(preparation, target=target, other_targets=others)


def missing_codes(missing: Any) -> tuple[str, ...] | None:
    """Return the parameter `missing` as text, which is how a file's codes are given too."""
    if missing is None:
        return None
    codes = [missing] if isinstance(missing, str) or not np.iterable(missing) else list(missing)
    if any(isinstance(c, bool) or not isinstance(c, str | Real | date) for c in codes):
        raise ValueError(
            f"missing must be a list of codes, such as [-1, 'unknown'], or () to say that there "
            f"are none; got {missing!r}."
        )
    return tuple(map(str, codes))


def inputs_for(
    kernel: object, frame: Any, rules: Rules, weights: Array | None = None
) -> tuple[Input, ...]:
    """Return a frame's inputs. A learned kernel gets the columns that it was learned on."""
    if isinstance(kernel, LearnedKernel):
        used = kernel.labels and {kernel.labels[j].name for j in kernel.scaling.columns}
        rules = replace(rules, kept=used or names_of(frame))
    return _laid_out_for(kernel, infer_inputs(frame, rules, weights))


def _laid_out_for(kernel: object, inputs: tuple[Input, ...]) -> tuple[Input, ...]:
    if isinstance(kernel, LearnedKernel):
        return laid_out_as(kernel.labels or (), inputs)
    return laid_out(inputs)


def _exposure_position(exposure: object, width: int, names: Sequence[str] = ()) -> int | None:
    """Return the position of the user's column that `exposure` names."""
    if exposure is None:
        return None
    if isinstance(exposure, str) and names:
        return names.index(find_name(exposure, names, "X"))
    if isinstance(exposure, str):
        raise ValueError(
            f"exposure names the column {quoted(exposure)}, but X has no names. Give X as a data "
            "frame, or give the column's position."
        )
    if isinstance(exposure, bool) or not isinstance(exposure, Integral):
        raise ValueError(
            "exposure must be the name or the position of a column of X; got "
            f"{type(exposure).__name__}. Put the exposures in X, as one more column."
        )
    if not -width <= int(exposure) < width:
        raise ValueError(f"exposure is the position {exposure}, but X has {width:,} columns.")
    return int(exposure) % width
