"""The one level of parallelism: a thread pool, inside which BLAS runs serially."""

import operator
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache, cached_property, reduce
from typing import Any, TypeVar

import joblib
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_local = threading.local()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@cache
def _cpus() -> int:
    """Return how many CPUs the process may use, given its affinity and a container's quota."""
    return int(joblib.cpu_count())


def _blas_threads() -> list[int]:
    return [library.num_threads for library in _blas().lib_controllers]


def _start_worker() -> None:
    """Limit MKL and OpenMP in a new thread. Their limits are per thread, unlike OpenBLAS's."""
    for library in _blas().lib_controllers:
        if library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp":
            library.set_num_threads(1)


class _Shared:
    """The thread pool and the limit on BLAS's threads, which concurrent fits share."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.pool = ThreadPoolExecutor(os.cpu_count(), "eigenfit", _start_worker)
        self.threads_before: int | None = None  # the thread count, while BLAS is limited to one


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    # A forked child inherits the pool without its threads.
    os.register_at_fork(after_in_child=lambda: _Shared.__init__(_shared))


def thread_count() -> int:
    """Return how many threads may work, given CPU quotas, threadpoolctl and OMP_NUM_THREADS."""
    if getattr(_local, "serial", False):
        return 1
    with _shared.lock:
        if _shared.threads_before:
            return _shared.threads_before
        limits = [_cpus(), *_blas_threads()]
    requested = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if requested.isdecimal() and int(requested) > 0:
        limits.append(int(requested))
    return int(min(limits))


@contextmanager
def blas_within_quota() -> Iterator[None]:
    """Limit BLAS to the CPUs that a container may use. By itself it counts the host's cores."""
    limit = ExitStack()
    with _shared.lock:
        if not _shared.threads_before and max(_blas_threads(), default=0) > _cpus():
            limit.enter_context(_blas().limit(limits=min(_cpus(), *_blas_threads())))
    try:
        yield
    finally:
        with _shared.lock:
            limit.close()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Limit BLAS to one thread, unless another caller has done so already.

    The first caller restores the user's setting, even if others are still at work, because
    threadpoolctl lets only the thread that set a limit lift it.
    """
    limit = ExitStack()
    with _shared.lock:
        if is_first := not _shared.threads_before:
            _shared.threads_before = thread_count()
            limit.enter_context(_blas().limit(limits=1))
    try:
        yield
    finally:
        if is_first:
            with _shared.lock:
                limit.close()
                _shared.threads_before = None


def serially(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call `function` as one worker among others: it starts no threads of its own."""
    before, _local.serial = getattr(_local, "serial", False), True
    try:
        return function(*arguments)
    finally:
        _local.serial = before


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], *, workers: int | None = None
) -> Iterator[Result]:
    """Yield `function(item)` in order, with at most `workers` items in hand at a time."""
    items = list(items)
    workers = min(thread_count(), workers or len(items), len(items))
    if workers <= 1:
        yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    with serial_blas():
        for item in items:
            if len(pending) == workers:
                yield pending.popleft().result()
            pending.append(_shared.pool.submit(serially, function, item))
        while pending:
            yield pending.popleft().result()


def thread_fold(
    step: Callable[[Result | None, Item], Result],
    items: Sequence[Item],
    *,
    workers: int | None = None,
) -> list[Result]:
    """Deal the items out in turn, and return what each thread folded from its share.

    The deal is fixed, so that a sum comes out the same on every run.
    """
    workers = min(thread_count(), workers or len(items), len(items)) if len(items) > 1 else 1
    stop = threading.Event()

    def fold(first: int) -> Result | None:
        total = None
        for item in items[first::workers]:
            if stop.is_set():
                break
            total = step(total, item)
        return total

    if workers == 1:
        return [total for total in [fold(0)] if total is not None]
    with serial_blas():
        try:
            # The caller takes a share: it is already awake, and waking a thread is slow.
            others = [_shared.pool.submit(serially, fold, first) for first in range(1, workers)]
            totals = [serially(fold, 0), *(future.result() for future in others)]
        finally:
            stop.set()  # after an error or Ctrl-C, the other threads need not finish
    return [total for total in totals if total is not None]


def thread_sum(
    function: Callable[[Item], Result], items: Sequence[Item], *, workers: int | None = None
) -> Result:
    """Return the sum of `function(item)` over at least one item."""

    def add(total: Any, item: Item) -> Any:
        return function(item) if total is None else total + function(item)

    total: Result = reduce(operator.add, thread_fold(add, items, workers=workers))
    return total


def thread_each(function: Callable[[Item], object], items: Sequence[Item]) -> None:
    """Call `function` on every item, for its effect."""
    thread_fold(lambda _, item: function(item), items)


class unlocked_cached_property(cached_property[Result]):
    """A `cached_property` that threads can compute side by side, for different objects.

    Until Python 3.12 the standard one holds a single lock for all the objects of a class.
    """

    def __set_name__(self, owner: type[Any], name: str) -> None:
        super().__set_name__(owner, name)
        self.lock = nullcontext()


def spans(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into consecutive slices of at most `size`."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def tiles(rows: int, columns: int) -> list[slice]:
    """Cut a matrix into strips that fit the L2 cache, yet are each worth a call to BLAS."""
    return spans(rows, max(32, 2**15 // max(columns, 1)))
