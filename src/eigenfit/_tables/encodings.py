"""How categories are laid out in the matrix: as a column for each level, or as one of codes."""

from collections import defaultdict
from dataclasses import replace

from eigenfit._tables.labels import one_hot
from eigenfit._tables.preparation import CategoryInput, Input, ignored
from eigenfit._types import Label, Labels

_FEW, _NARROW = 12, 64  # levels of a category, and columns of a table


def laid_out(inputs: tuple[Input, ...]) -> tuple[Input, ...]:
    """Return the inputs, with a column for each level of the categories that have few.

    A level with a column of its own can be learned to resemble another, as grades do. That is worth
    its cost for a few levels in a narrow table. Other categories keep their codes.
    """
    counts = [len(c.levels) for c in inputs if isinstance(c, CategoryInput)]
    width = sum(len(c.parts) + 1 for c in inputs) + sum(n - 1 for n in counts if n <= _FEW)
    few = _FEW if width <= _NARROW else 2
    return tuple(
        one_hot(c) if isinstance(c, CategoryInput) and len(c.levels) <= few else c for c in inputs
    )


def laid_out_as(labels: Labels, inputs: tuple[Input, ...]) -> tuple[Input, ...]:
    """Return the inputs, with the parts and codes of a kernel that was learned on `labels`.

    Levels that are new to the kernel come last.
    """
    own = defaultdict(list)
    for label in labels:
        own[label.name].append(label)

    def encoded(column: Input) -> Input:
        known = own[column.name]
        if known == [Label(column.name, level="")]:
            return ignored(CategoryInput(column.name, ()))
        if not isinstance(column, CategoryInput):
            return replace(column, parts=tuple(label.part for label in known if label.part))
        if known and known[0].levels:
            return replace(column, levels=tuple(dict.fromkeys(known[0].levels + column.levels)))
        return one_hot(column)

    return tuple(map(encoded, inputs))
