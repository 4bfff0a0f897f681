"""Small pieces of messages."""

import unicodedata
from collections.abc import Mapping, Sequence


def quoted(text: str) -> str:
    """The user's text, cut short and with control characters made visible."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(texts: Sequence[str], most: int = 8) -> str:
    shown = ", ".join(map(quoted, texts[:most]))
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def spelled(value: object) -> str:
    """A setting's value in words, without Python's brackets."""
    if isinstance(value, dict):
        return "; ".join(f"{name}: {spelled(item)}" for name, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(spelled, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def summarised(notices: Mapping[str, str], summary: str) -> list[str]:
    """The notice on each of a few columns, or for many, `summary` followed by their names."""
    if len(notices) <= 3:
        return list(notices.values())
    return [f"{summary} {counted(len(notices), 'column')}: {listed(list(notices))}."]


def printable(text: str) -> str:
    """Spell out control characters, so that a file's text cannot drive the terminal."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf") else c for c in text)
