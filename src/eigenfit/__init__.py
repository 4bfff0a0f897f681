"""Regression with Gaussian processes, wide networks and random features, which tunes itself.

Everything public is named in `__init__.pyi`, and is imported on first use.
"""

import gc as _gc

import lazy_loader as _lazy_loader

from eigenfit._version import __version__ as __version__

_import_name, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    """Import a public name with the garbage collector paused, which makes the import faster."""
    was_enabled = _gc.isenabled()
    _gc.disable()
    try:
        return _import_name(name)
    finally:
        if was_enabled:
            _gc.enable()
