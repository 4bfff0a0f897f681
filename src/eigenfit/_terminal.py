"""Progress on standard error: bars on a terminal, and a plain line now and then in a log."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from eigenfit._backend.progress import Advance, listening

_BAR_AFTER_SECONDS = 0.5
_LOG_EVERY_SECONDS = 10.0


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the progress and remaining time of long work that this thread starts."""
    console = Console(stderr=True)
    with listening(_Display(console).task):
        yield


class _Display:
    def __init__(self, console: Console) -> None:
        self.console = console
        self.lock = threading.Lock()
        self.bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
        )

    @contextmanager
    def task(self, label: str, total: float | None) -> Iterator[Advance]:
        interactive = self.console.is_terminal or self.console.is_jupyter
        with (self._bar if interactive else self._log)(label, total) as advance:
            yield advance

    @contextmanager
    def _bar(self, label: str, total: float | None) -> Iterator[Advance]:
        bar = self.bars.add_task(label, total=total, visible=False)

        def reveal() -> None:
            with self.lock:
                if bar in self.bars.task_ids:
                    self.bars.update(bar, visible=True)
                    self.bars.start()

        timer = threading.Timer(_BAR_AFTER_SECONDS, reveal)
        timer.start()

        def advance(amount: float) -> None:
            with self.lock:
                if bar in self.bars.task_ids:  # a thread may report after an interrupt
                    self.bars.advance(bar, amount)

        try:
            yield advance
        finally:
            timer.cancel()
            with self.lock:
                self.bars.remove_task(bar)
                if self.bars.live.is_started and not any(task.visible for task in self.bars.tasks):
                    self.bars.stop()

    @contextmanager
    def _log(self, label: str, total: float | None) -> Iterator[Advance]:
        start = logged = time.monotonic()
        done = 0.0

        def advance(amount: float) -> None:
            nonlocal done, logged
            with self.lock:
                done, now = done + amount, time.monotonic()
                if now - logged < _LOG_EVERY_SECONDS:
                    return
                logged, status = now, f"{timedelta(seconds=round(now - start))} so far"
                if total and 0 < done <= total:
                    left = timedelta(seconds=round((now - start) * (total - done) / done))
                    status = f"{done / total:.0%}, about {left} left"
                self.console.print(f"{label}: {status}", markup=False, highlight=False)

        yield advance
