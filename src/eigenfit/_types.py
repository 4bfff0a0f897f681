"""Type aliases shared by every layer."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
Missing: TypeAlias = Sequence[float | str] | None  # the codes that mean a blank
MOST_CLASSES = 100
BLANK = "blank"  # the `part` of a column that is 1 where its input is blank


class Label(NamedTuple):
    """What a column of a model's matrix holds. A label with only a name is the input's value."""

    name: str  # of its input
    level: str | None = None  # the level that the column marks with 1, or a site's axis
    part: str | None = None  # something derived from the value, such as whether it is blank
    levels: tuple[str, ...] = ()  # the column holds a position among these levels, or −1
    is_time: bool = False  # the value is a date, in days


Labels: TypeAlias = tuple[Label, ...]
