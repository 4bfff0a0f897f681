"""The places where several kinds of record may stand, and what their readers are told."""

from typing import Any

from eigenfit._compute.basis import Basis
from eigenfit._files.models.schema import Family
from eigenfit._kernels.kernel import Kernel
from eigenfit._kernels.transforms import Transform
from eigenfit._solve.solution import Function

MODELS: Family[[], Any] = Family()

# These are told d, the number of columns in the rows that they will be given.
TRANSFORMS: Family[[int], Transform] = Family()
KERNELS: Family[[int], Kernel] = Family()
BASES: Family[[int], Basis] = Family()

# These are told d, and the number of targets.
FUNCTIONS: Family[[int, int], Function] = Family()
VARIANCES: Family[[int, int], Function] = Family()
