"""The limits on one call's time and memory, and the block sizes and errors that follow."""

import re
import sys
from dataclasses import dataclass, replace
from functools import cache
from numbers import Real
from pathlib import Path

import psutil

from eigenfit._backend.threads import thread_count
from eigenfit._messages import InputError, Remedy

if sys.platform == "linux":
    import resource

FLOAT_BYTES = 8
_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}  # the power of 1000 or 1024 of each prefix
_BLOCK_BYTES = 16 * 10**6  # larger blocks leave the cache and gain nothing
_CACHE_BYTES = 256 * 10**6  # the largest array that is kept to save recomputing it


@dataclass(frozen=True)
class Effort:
    """The limits that trade accuracy for time. Tests lower them to reach the large-data routes."""

    # Exact solves and validation
    exact_rows: int = 5000  # the most that "auto" solves exactly, and the size of the sample
    few_scored_rows: int = 2000  # the rows validated, where rows far outnumber basis functions
    scored_rows: int = 20_000  # the most validated, where groups or repeats add to the sample
    variance_rows: int = 2000  # the rows behind the error bars of a landmark fit

    # The kernel search
    first_screen_rows: int = 400  # on which named kernels and their scales are first compared
    second_screen_rows: int = 1500  # the largest decomposition that is cheap enough to repeat

    # Learning a kernel. A pilot is a quick trial kernel, learned without some rows to score it.
    learning_steps: tuple[int, int] = (20, 50)  # Adam's fewest and most, for a pilot and after
    learning_cells: int = 600_000  # rows × columns that batches are drawn from
    rows_per_step: int = 12
    pilot_batch_rows: int = 200
    learning_batch_rows: int = 360
    ard_rows: tuple[int, int] = (200, 500)  # in a block, for a pilot and for the final kernel
    screening_rows: int = 1600  # on which pilots are solved
    screening_group_rows: int = 800  # the same with groups, where the ridge must be tuned
    warped_rows: int = 32  # the fewest on which "auto" tries the warped kernel
    short_rows: int = 1000  # up to this, the smooth kernel is kept in a tie
    judged_rows: int = 350  # the fewest that are held out from the pilots, in all

    # Landmarks
    landmark_flops: float = 3e11
    fewest_landmarks: int = 1000
    most_landmarks: int = 4000
    whitened_flops: float = 1e10  # up to this, full whitening costs too little to save

    # The local route
    neighbourhood_rows: tuple[int, ...] = (192, 256, 384, 512, 768, 1024, 1536, 2048)
    # For n rows in neighbourhoods of m, nm² up to the first is spent even if little is gained,
    # which helps in gaps. Past the second, m stays at `ample_rows`.
    local_flops: tuple[float, float] = (1e10, 2e11)
    ample_rows: int = 1024
    ridge_rows: int = 1000  # in the patches that tune the ridge

    # Harmonics
    tested_harmonics: int = 2000  # the most that the degree test tries at first
    dense_harmonics: int = 4000  # the most whose normal matrix is factorised by choice


@dataclass(frozen=True)
class Resources:
    """The memory and the effort that one call may use.

    Each public function makes one, and passes it down.
    """

    memory: int  # the bytes that working arrays may take, beyond the data itself
    effort: Effort
    held: int = 0  # the bytes of the user's limit that are already in use, and not part of `memory`

    @classmethod
    def of(cls, max_memory: int | float | str | None) -> "Resources":
        """Return the resources for a limit in bytes, or a size such as "2GB".

        None means half of the memory that the machine allows.
        """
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
        """Return the resources that are left while this many floats stay in use."""
        size = int(floats * FLOAT_BYTES)
        return replace(self, memory=self.memory - size, held=self.held + size)

    def fits(self, floats: float) -> bool:
        return floats * FLOAT_BYTES <= self.memory

    def require(self, floats: float, purpose: str, *remedies: Remedy | str) -> None:
        """Raise an error if this many floats do not fit, before anything is allocated."""
        if not self.fits(floats):
            raise InputError(
                f"{purpose} needs about {_format(floats * FLOAT_BYTES + self.held)} of memory, but "
                f"the limit is {_format(self.memory + self.held)}.",
                *remedies,
                Remedy("raise {}", "max_memory"),
            )

    def may_cache(self, floats: float) -> bool:
        """Return whether to keep an array that could also be recomputed block by block."""
        return floats * FLOAT_BYTES <= min(self.memory // 4, _CACHE_BYTES)

    def block_rows(self, floats_per_row: int) -> int:
        """Return how many rows each thread should handle at a time."""
        size = min(self.memory // max(16, 4 * thread_count()), _BLOCK_BYTES)
        return max(1, min(size // (FLOAT_BYTES * max(floats_per_row, 1)), 2**16))

    def workers(self, floats_each: float) -> int:
        """Return how many threads may each hold this many floats at once."""
        return self.room_for(floats_each)

    def room_for(self, floats_each: float) -> int:
        """Return how many arrays of this many floats fit, or 1 if none does."""
        return max(1, int(self.memory / (FLOAT_BYTES * max(floats_each, 1))))


def _parse(text: str) -> float | None:
    """Return the bytes in a size such as "2GB" or "1.5 KiB", or None if it is no size."""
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
    """Return the least of the physical memory, the container's limit and the address space left."""
    if sys.platform == "linux":
        address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
        if address_space != resource.RLIM_INFINITY:
            left: int = address_space - psutil.Process().memory_info().vms
            return min(_fixed_limit(), max(left, 2))
    return _fixed_limit()


@cache
def _fixed_limit() -> int:
    """Return the lesser of the physical memory and the container's limit.

    It is cached, since reading it takes longer than predicting a row.
    """
    return int(min([psutil.virtual_memory().total, *_cgroup_limits()]))


def _cgroup_limits(root: Path = Path("/")) -> list[int]:
    """Return the memory limits of this process's control groups and their ancestors, v1 or v2."""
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
