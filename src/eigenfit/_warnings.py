"""The one class of warning, and the one way to raise it."""

import inspect
import warnings


class EigenfitWarning(UserWarning):
    """The class of every warning that eigenfit gives."""


def warn(message: str) -> None:
    """Warn, pointing at the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("eigenfit."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, EigenfitWarning, stacklevel=level)
