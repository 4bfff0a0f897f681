"""Model files: the archive, the record of each part of a model, and older formats."""
