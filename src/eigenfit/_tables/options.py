"""What the user can say about a file, and how much of one is accepted. docs/files.md has both."""

from dataclasses import dataclass

MAX_LINE_CHARACTERS = 1 << 24
MAX_WORKBOOK_MEMORY = 1 << 32

# A compressed file may unpack to whichever of these is larger.
MAX_UNPACKED_BYTES = 1 << 28
MAX_UNPACKED_RATIO = 200

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file, with a field for each command-line flag.

    None leaves it to be inferred.
    """

    missing: tuple[str, ...] = ()
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    date_order: str | None = None
    seeks_placeholders: bool = True  # False for --missing none

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(
                f"--delimiter takes one character, 'tab' or 'space', not {self.delimiter!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise ValueError(f"--date-order takes dmy, mdy or ymd, not {self.date_order!r}.")
        if self.skip_rows is not None and self.skip_rows < 0:
            raise ValueError(f"--skip-rows takes a number of rows, not {self.skip_rows}.")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, ValueError):
                raise ValueError(
                    f"--encoding takes a name such as utf-8 or cp1252, not {self.encoding!r}."
                ) from None

    @property
    def separator(self) -> str | None:
        """The character that `delimiter` names."""
        return self.delimiter and _DELIMITER_NAMES.get(self.delimiter.lower(), self.delimiter)
