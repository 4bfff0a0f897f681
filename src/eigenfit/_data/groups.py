"""A user's labels of groups, as codes."""

from typing import Any

import numpy as np

from eigenfit._types import Array


def group_codes(labels: Any, n_rows: int) -> Array:
    """A code from 0 for each row. Labels may be numbers, text or dates, but not blank."""
    values = np.asarray(labels.to_numpy() if hasattr(labels, "to_numpy") else labels)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.shape != (n_rows,):
        raise ValueError(
            f"groups must have the shape ({n_rows},), one label a row; got {values.shape}."
        )
    is_blank = values != values if values.dtype != object else np.array(list(map(_blank, values)))
    if np.ma.isMaskedArray(labels):
        is_blank |= np.ma.getmaskarray(labels).ravel()
    if is_blank.any():
        raise ValueError(
            f"groups has no label in row {is_blank.argmax()}. Give it one, or drop that row."
        )
    comparable = values.astype(str) if values.dtype == object else values
    return np.unique(comparable, return_inverse=True)[1]


def _blank(label: object) -> bool:
    is_itself = label == label  # false for NaN and NaT, and neither for pandas' NA
    return label is None or not isinstance(is_itself, bool | np.bool_) or not is_itself
