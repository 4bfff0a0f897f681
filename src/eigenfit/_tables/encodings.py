"""How much of what was inferred about a table's inputs a model is given.

Inference finds every level of a category, and every part of a number or a date. Only a kernel that
is learned can weigh those, so other models get less.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

from eigenfit._tables.labels import one_hot
from eigenfit._tables.preparation import CategoryInput, Input
from eigenfit._types import Labels

Encoding: TypeAlias = Callable[[tuple[Input, ...]], tuple[Input, ...]]

_FEW, _NARROW = 12, 64  # levels of a category, and columns of a table


def plain(inputs: tuple[Input, ...]) -> tuple[Input, ...]:
    """One-hot categories, and no parts."""
    return inherited((), inputs)


def for_learning(inputs: tuple[Input, ...]) -> tuple[Input, ...]:
    """Every part and every level.

    A level with a column of its own can be learned to resemble another, as grades do. That is worth
    its cost for a few levels in a narrow table. Other categories keep their codes.
    """
    counts = [len(c.levels) for c in inputs if isinstance(c, CategoryInput)]
    width = sum(len(c.parts) + 1 for c in inputs) + sum(n - 1 for n in counts if n <= _FEW)
    few = _FEW if width <= _NARROW else 2
    return tuple(
        one_hot(c) if isinstance(c, CategoryInput) and len(c.levels) <= few else c for c in inputs
    )


def inherited(labels: Labels, inputs: tuple[Input, ...]) -> tuple[Input, ...]:
    """The parts and the codes of a kernel that was learned on `labels`. New levels come last."""
    parts, levels = defaultdict(list), {label.name: label.levels for label in labels}
    for label in labels:
        if label.part is not None:
            parts[label.name].append(label.part)

    def encoded(column: Input) -> Input:
        if not isinstance(column, CategoryInput):
            own = tuple(parts[column.name])
            return column if own == column.parts else replace(column, parts=own)
        if known := levels.get(column.name):
            return replace(column, levels=tuple(dict.fromkeys(known + column.levels)))
        return one_hot(column)

    return tuple(map(encoded, inputs))
