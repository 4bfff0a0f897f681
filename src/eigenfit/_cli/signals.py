"""Ending promptly on a signal, and leaving no temporary file behind."""

import os
import signal
import socket
import sys
import threading
import time

from eigenfit._atomic import remove_all

_UNWINDING_SECONDS = 0.5
_SHOW_CURSOR = b"\x1b[?25h\n"


def end_promptly_on_signals() -> None:
    """Make Ctrl-C, SIGTERM and SIGHUP raise SystemExit, and force an exit if that is too slow.

    Python handles a signal only between bytecodes, and one decomposition can take a minute. It
    does write the signal's number to the wakeup socket at once, where another thread sees it.
    """
    endings = {signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)}
    for number in endings:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, _exit_quietly)
    sys.unraisablehook = _report_unless_ending
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.detach())
    threading.Thread(target=_watch, args=(receiver, endings), daemon=True).start()


def _exit_quietly(number: int, _: object) -> None:
    # A library that is being imported may turn SystemExit into an error of its own.
    sys.excepthook = lambda *_: os._exit(128 + number)
    sys.exit(128 + number)


def _report_unless_ending(event: "sys.UnraisableHookArgs") -> None:
    """Hide a signal's exception in a destructor, where it cannot propagate. `_watch` then exits."""
    if not issubclass(event.exc_type, KeyboardInterrupt | SystemExit):
        sys.__unraisablehook__(event)


def _watch(receiver: socket.socket, endings: set[signal.Signals]) -> None:
    while (number := receiver.recv(1)[0]) not in endings:
        pass
    time.sleep(_UNWINDING_SECONDS)
    remove_all()
    if os.isatty(2):  # A progress bar may have hidden the cursor.
        os.write(2, _SHOW_CURSOR)
    os._exit(128 + number)
