"""What one call may spend, and the block sizes and refusals that follow."""

import re
import sys
from dataclasses import dataclass, replace
from functools import cache
from numbers import Real
from pathlib import Path

import psutil

from eigenfit._compute.effort import Effort
from eigenfit._compute.threads import thread_count
from eigenfit._messages import InputError, Remedy

if sys.platform == "linux":
    import resource

FLOAT_BYTES = 8
_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}
_BLOCK_BYTES = 16 * 10**6  # larger blocks leave the cache and gain nothing
_CACHE_BYTES = 256 * 10**6


@dataclass(frozen=True)
class Resources:
    """Made once by each public function, and passed down."""

    memory: int  # the bytes that working arrays may take, beyond the data itself
    effort: Effort
    held: int = 0  # the bytes of the user's limit that are spoken for, and not part of `memory`

    @classmethod
    def of(cls, max_memory: int | float | str | None) -> "Resources":
        """Read bytes, or a size such as "2GB". None means half of what the machine allows."""
        if max_memory is None:
            return cls(_machine_limit() // 2, Effort())
        size = _parse(max_memory) if isinstance(max_memory, str) else max_memory
        if not isinstance(size, Real) or not 1 <= float(size) < float("inf"):
            raise ValueError(
                "max_memory must be a positive number of bytes, or a size such as '500MB' or "
                f"'2GB'; got {max_memory!r}."
            )
        return cls(int(float(size)), Effort())

    def holding(self, floats: float) -> "Resources":
        """What is left while this much stays in use."""
        size = int(floats * FLOAT_BYTES)
        return replace(self, memory=self.memory - size, held=self.held + size)

    def fits(self, floats: float) -> bool:
        return floats * FLOAT_BYTES <= self.memory

    def require(self, floats: float, purpose: str, *remedies: Remedy | str) -> None:
        """Refuse work that cannot fit, before anything is allocated."""
        if not self.fits(floats):
            raise InputError(
                f"{purpose} needs about {_format(floats * FLOAT_BYTES + self.held)} of memory, but "
                f"the limit is {_format(self.memory + self.held)}.",
                *remedies,
                Remedy("raise {}", "max_memory"),
            )

    def may_cache(self, floats: float) -> bool:
        """Whether to keep an array that could also be recomputed block by block."""
        return floats * FLOAT_BYTES <= min(self.memory // 4, _CACHE_BYTES)

    def block_rows(self, floats_per_row: int) -> int:
        """How many rows each thread should handle at a time."""
        size = min(self.memory // max(16, 4 * thread_count()), _BLOCK_BYTES)
        return max(1, min(size // (FLOAT_BYTES * max(floats_per_row, 1)), 2**16))

    def workers(self, floats_each: float) -> int:
        """How many threads may each hold this much at once."""
        return self.room_for(floats_each)

    def room_for(self, floats_each: float) -> int:
        """How many arrays of this size fit, or 1 if none does."""
        return max(1, int(self.memory / (FLOAT_BYTES * max(floats_each, 1))))


def _parse(text: str) -> float | None:
    match = re.fullmatch(r"\s*(\d+\.?\d*(?:e\d+)?)\s*([kmgt]?)(i?)b?\s*", text.lower())
    if match is None:
        return None
    return float(float(match[1]) * (1024 if match[3] else 1000) ** _UNITS[match[2]])


def _format(size: float) -> str:
    for unit, power in (("TB", 4), ("GB", 3), ("MB", 2)):
        if size >= 1000**power:
            return f"{size / 1000**power:,.1f} {unit}"
    return f"{size / 1000:,.1f} kB"


def _machine_limit() -> int:
    """The least of physical memory, the container's limit and the address space left."""
    if sys.platform == "linux":
        address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
        if address_space != resource.RLIM_INFINITY:
            left: int = address_space - psutil.Process().memory_info().vms
            return min(_fixed_limit(), max(left, 2))
    return _fixed_limit()


@cache
def _fixed_limit() -> int:
    """Read once: it takes longer than predicting a row."""
    return int(min([psutil.virtual_memory().total, *_cgroup_limits()]))


def _cgroup_limits(root: Path = Path("/")) -> list[int]:
    """The limits of this process's control groups and their ancestors, in either version."""
    groups = [Path(line.split(":", 2)[-1]) for line in _read(root / "proc/self/cgroup").split()]
    folders = {Path("/"), *groups, *(parent for group in groups for parent in group.parents)}
    texts = [
        _read(root / mount / str(folder).lstrip("/") / name).strip()
        for folder in folders
        for mount, name in (
            ("sys/fs/cgroup", "memory.max"),
            ("sys/fs/cgroup", "memory.high"),  # past it, the kernel slows the process to a crawl
            ("sys/fs/cgroup/memory", "memory.limit_in_bytes"),
        )
    ]
    return [int(text) for text in texts if text.isdigit()]


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
