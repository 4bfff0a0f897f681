"""The rows that a kernel learns from."""

from dataclasses import dataclass

from eigenfit._types import Array


@dataclass(frozen=True)
class Examples:
    """Targets have about unit spread, and a typical weight is 1."""

    X: Array
    y: Array  # (rows, targets)
    weights: Array
    groups: Array | None = None

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: Array | slice) -> "Examples":
        groups = None if self.groups is None else self.groups[rows]
        return Examples(self.X[rows], self.y[rows], self.weights[rows], groups)
