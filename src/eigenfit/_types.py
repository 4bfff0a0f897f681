"""Type aliases shared by every layer."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
# For each encoded column, the name of its input, and its level if that is a category.
Labels: TypeAlias = tuple[tuple[str, str | None], ...]
