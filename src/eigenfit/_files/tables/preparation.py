"""What was learnt about a table's columns. Model files keep these records, so fields must stay."""

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class NumberInput:
    """Numbers, passed on as they are. The median fills blanks."""

    name: str
    median: float
    minimum: float
    maximum: float


@dataclass(frozen=True)
class DateInput:
    """Dates, passed on as days since 1970. The median fills blanks."""

    name: str
    median: float
    minimum: float
    maximum: float
    order: str | None  # How the training file wrote the likes of 01/02/2024, if it did.


@dataclass(frozen=True)
class CategoryInput:
    """Text, passed on as one column of 0 or 1 for each level. The level '' is a blank."""

    name: str
    levels: tuple[str, ...]


Input: TypeAlias = NumberInput | DateInput | CategoryInput


@dataclass(frozen=True)
class Preparation:
    """How the rows of a table become the rows of a matrix."""

    target: str
    inputs: tuple[NumberInput | DateInput | CategoryInput, ...]
    weights: str | None = None
    missing_codes: tuple[str, ...] = ()
    # The inputs are a latitude and a longitude, in that order and in degrees.
    on_globe: bool = False
    # Where the training file had no header, how many columns it had.
    n_unnamed_columns: int | None = None

    @property
    def encoded_names(self) -> tuple[str, ...]:
        """A name for each column of the matrix."""
        names: list[str] = []
        for column in self.inputs:
            if isinstance(column, CategoryInput):
                names += [f"{column.name}={level or '(blank)'}" for level in column.levels]
            else:
                names.append(column.name)
        return tuple(names)
