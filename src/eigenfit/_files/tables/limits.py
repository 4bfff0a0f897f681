"""How much of a file is accepted. docs/files.md states the limits."""

MAX_LINE_CHARACTERS = 1 << 24
MAX_WORKBOOK_MEMORY = 1 << 32

# A compressed file may unpack to whichever of these is larger.
MAX_UNPACKED_BYTES = 1 << 28
MAX_UNPACKED_RATIO = 200
