"""Polars' threads do not survive a fork, and a child that needs them would wait for ever."""

import os

_users: set[int] = set()  # the processes, among this one and its ancestors, that have used them


def require_threads() -> None:
    if _users - {os.getpid()}:
        raise RuntimeError(
            "A forked process cannot fit on text, or read numbers or dates from text, once its "
            "parent has. Start it with multiprocessing's 'spawn' or 'forkserver' method. To "
            "predict, it is enough to convert those columns to numbers and datetimes."
        )
    _users.add(os.getpid())
