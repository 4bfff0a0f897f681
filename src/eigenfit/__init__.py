"""Regression with Gaussian processes, wide networks and random features, which tunes itself.

Everything public is named in `__init__.pyi`, and is imported on first use.
"""

import gc as _gc

import lazy_loader as _lazy_loader

from eigenfit._version import __version__ as __version__

_import_name, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    """Import a public name with the garbage collector paused, which makes the import faster.

    Freezing and unfreezing then moves what was imported to the oldest generation without a scan.
    """
    was_enabled = _gc.isenabled()
    _gc.disable()
    try:
        globals()[name] = value = _import_name(name)
        if not _gc.get_freeze_count():  # What the program itself has frozen must stay so.
            _gc.freeze()
            _gc.unfreeze()
        return value
    finally:
        if was_enabled:
            _gc.enable()
