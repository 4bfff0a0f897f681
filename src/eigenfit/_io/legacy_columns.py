"""Inputs that only model files of formats 1 to 3 have."""

import zlib
from dataclasses import dataclass, field

from eigenfit._tables.labels import folded, untyped
from eigenfit._tables.preparation import CategoryInput


@dataclass(frozen=True)
class CappedCategory(CategoryInput):
    """A category of which only the commonest levels have a column.

    The other labels of training are known by their checksums, so that they are not taken for new.
    """

    rare: tuple[int, ...] = field(default=(), hash=False, repr=False)

    def has_unlisted(self, text: str) -> bool:
        return zlib.crc32(untyped(folded(text)).encode(errors="replace")) in self.rare
