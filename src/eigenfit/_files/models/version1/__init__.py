"""From version 1's JSON to version 2's. No class is used here, so no later change can break it."""

from eigenfit._files.models.version1.estimators import migrated

__all__ = ["migrated"]
