"""The command line: parse, call, print."""

from eigenfit._cli.app import main

__all__ = ["main"]
