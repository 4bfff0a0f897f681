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


def plain(inputs: tuple[Input, ...]) -> tuple[Input, ...]:
    """One-hot categories, and no parts."""
    return inherited((), inputs)


def for_learning(inputs: tuple[Input, ...]) -> tuple[Input, ...]:
    """Every part."""
    return tuple(one_hot(c) if isinstance(c, CategoryInput) else c for c in inputs)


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
