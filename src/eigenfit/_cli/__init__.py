"""The command line: parse, call, print."""

import os


def main() -> None:
    """Run the command. Its modules are imported in here, so that an early Ctrl-C is quiet too."""
    try:
        from eigenfit._cli.signals import end_promptly_on_signals

        end_promptly_on_signals()
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    # Polars ignores the usual limit on threads, and reads its own once, at import.
    threads = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if threads.isdecimal() and int(threads) > 0:
        os.environ.setdefault("POLARS_MAX_THREADS", threads)
    # Figures only go to files, and the backend that a notebook names may not be installed here.
    os.environ.pop("MPLBACKEND", None)
    from eigenfit._cli.app import app

    app(prog_name="eigenfit", windows_expand_args=False)
