"""Every kind of record, in one file for each family. Importing a file declares its kinds."""

from eigenfit._files.models.records import (
    estimators,
    harmonics,
    kernels,
    learned,
    local,
    networks,
    tables,
    theory,
)
from eigenfit._files.models.records.families import MODELS

__all__ = [
    "MODELS",
    "estimators",
    "harmonics",
    "kernels",
    "learned",
    "local",
    "networks",
    "tables",
    "theory",
]
