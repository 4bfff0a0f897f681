"""How much is accepted, and how much is held at once. docs/files.md states the limits."""

MAX_COLUMNS = 20_000
MAX_LINE_CHARACTERS = 1 << 24
MAX_WORKBOOK_BYTES = 1 << 30
MAX_SHEET_CELLS = 50_000_000

# A compressed file may unpack to whichever of these is larger.
MAX_UNPACKED_BYTES = 1 << 28
MAX_UNPACKED_RATIO = 200

_BATCH_CELLS = 1 << 22


def batch_rows(n_columns: int) -> int:
    """How many rows of this width to hold at once."""
    return max(1, _BATCH_CELLS // max(n_columns, 8))


def check_width(n_columns: int, source: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"{source} has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Keep fewer columns, with one row for each observation."
        )
