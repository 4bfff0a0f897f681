"""Regression with Gaussian processes, wide networks and random features, which tunes itself.

Everything public is named in `__init__.pyi`, and is imported on first use.
"""

import lazy_loader as _lazy_loader

from eigenfit._version import __version__ as __version__

__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
