"""Checking a user's labels, and turning them into a column of 0 or 1 for each class."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d

from eigenfit._backend.arrays import is_dask
from eigenfit._backend.rows import Block, MappedRows, Rows
from eigenfit._data.training_set import blanks_among
from eigenfit._estimators.fitted import Fitted
from eigenfit._estimators.reading import missing_codes
from eigenfit._messages import InputError, Remedy, listed, warn
from eigenfit._tables.labels import label
from eigenfit._types import MOST_CLASSES, Array, Missing

_FEW_ROWS = 2  # a class with no more rows than this gets a warning
_REGRESSOR = (
    Remedy("fit a quantity with {}", "SpectralRegressor"),
    Remedy("leave out {}", "--classify"),
)


def class_codes(y: Any) -> tuple[Array, Any]:
    """Return the sorted classes, and each row's index among them. For Dask, that is lazy."""
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    if is_dask(y):
        y = y[:, 0] if y.shape[1:] == (1,) else y
        column_or_1d(np.empty((0, *y.shape[1:])))
        classes, counts = _distinct_on_cluster(y)
        _check_classes(classes, counts)
        return classes, y.map_blocks(partial(np.searchsorted, classes), dtype=int)
    values = np.asarray(y)
    if values.dtype.kind == "U" and not hasattr(y, "dtype"):  # NumPy has spelt any NaN as "nan".
        boxed = np.asarray(y, dtype=object)
        values = boxed if (boxed != boxed).any() else values
    values = values.ravel()[column_or_1d(np.arange(values.size).reshape(values.shape), warn=True)]
    if (is_blank := _blanks(y, values)).any():
        raise ValueError(
            f"y has no label in row {is_blank.argmax()} (it is blank or NaN). Give it one, or drop "
            "that row."
        )
    try:
        classes, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    except TypeError:
        raise ValueError(
            "The labels are of types that cannot be put in order, such as numbers among text. "
            "Convert them to one type, as y.astype(str) does."
        ) from None
    _check_classes(classes, counts)
    return classes, codes


def _blanks(y: Any, values: Array) -> Array:
    is_blank = blanks_among(y, values)
    if values.dtype.kind in "OUT":
        is_blank[~is_blank] = values[~is_blank] == ""
    return is_blank


def _distinct_on_cluster(y: Any) -> tuple[Array, Array]:
    import dask.array as da

    classes, counts = da.compute(*da.unique(y, return_counts=True))
    if _blanks(classes, classes).any():
        raise ValueError("y has a row with no label. Give it one, or drop that row.")
    return classes, counts


def _check_classes(classes: Array, counts: Array) -> None:
    """Refuse classes that are continuous, too many or only one, and warn of tiny ones."""
    if odd := [c for c in classes.tolist() if isinstance(c, float) and not c.is_integer()]:
        raise InputError(
            f"The target is continuous: it holds {odd[0]:g}, which is no class.",
            *_REGRESSOR,
            "give the labels as text",
        )
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"The target has {len(classes):,} classes, and the most is {MOST_CLASSES}.",
            "merge the rare ones",
            *_REGRESSOR,
        )
    require_two(classes)
    if few := [*map(str, classes[counts <= _FEW_ROWS])]:
        warn(
            f"The class{'es' * (len(few) > 1)} {listed(few)} ha{'ve' if len(few) > 1 else 's'} "
            "only one or two rows, which is too few to learn or to validate.",
            "check the spelling",
            "add rows",
        )


def are_missing(classes: Array, missing: Missing) -> Array:
    """Return which classes are codes that the setting `missing` names."""
    codes = {label(code) for code in missing_codes(missing) or ()}
    return np.array([label(str(each)) in codes for each in classes])


def require_two(classes: Array) -> None:
    if len(classes) == 1:
        raise ValueError(
            f"Every row that counts is in one class, {str(classes[0])!r}, and a classifier needs "
            "at least two. Add rows of another."
        )


def class_names(fitted: Fitted) -> tuple[str, ...]:
    """Return the classes as text, spelt as in the training file. A regressor has none."""
    classes = () if fitted.classes is None else fitted.classes
    if fitted.preparation is not None and len(fitted.preparation.classes) == len(classes):
        return fitted.preparation.classes
    return tuple(str(each) if isinstance(each, str) else label(str(each)) for each in classes)


def labels_at(classes: Array, codes: Any) -> Any:
    """Return the class at each code. For a Dask array the result is lazy."""
    codes = codes.astype(np.intp)
    return codes.map_blocks(classes.take, dtype=classes.dtype) if is_dask(codes) else classes[codes]


@dataclass(frozen=True)
class OneHot(MappedRows):
    """Rows whose one target, the code of a class, is replaced by a 0 or 1 for each class."""

    classes: int

    @classmethod
    def of(cls, rows: Rows, classes: int) -> "OneHot":
        return cls(rows, partial(_one_hot, classes), rows.shape[1], classes)

    @property
    def n_targets(self) -> int:
        return self.classes


def _one_hot(classes: int, block: Block) -> Block:
    return block._replace(y=(block.y == np.arange(classes)).astype(np.float64))
