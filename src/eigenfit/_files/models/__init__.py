"""Model files: a zip of one JSON document and its arrays. Loading runs no code."""

from eigenfit._files.models.archive import load, save, write_model

__all__ = ["load", "save", "write_model"]
