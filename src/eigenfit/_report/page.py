"""A page as plain data, and its HTML. Every string is text: the template escapes them all."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, Literal, TypeAlias

import jinja2

from eigenfit._messages import printable
from eigenfit._version import __version__


@dataclass(frozen=True)
class Badge:
    text: str
    tone: Literal["good", "bad"]
    kind: ClassVar[str] = "badge"


@dataclass(frozen=True)
class Link:
    text: str
    address: str
    kind: ClassVar[str] = "link"


@dataclass(frozen=True)
class Bar:
    """A bar that fills this share of a table's cell."""

    share: float
    kind: ClassVar[str] = "bar"


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str | Badge | Bar | Link]]
    folded_under: str | None = None  # a line that the reader clicks to see the table
    kind: ClassVar[str] = "table"


@dataclass(frozen=True)
class Bullets:
    lines: Sequence[str | Link]
    kind: ClassVar[str] = "bullets"


@dataclass(frozen=True)
class Picture:
    png: bytes
    alt: str
    kind: ClassVar[str] = "picture"

    @property
    def address(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


Block: TypeAlias = str | Table | Bullets | Picture


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    anchor: str | None = None


def render(title: str, lead: str, headlines: dict[str, str], sections: Sequence[Section]) -> str:
    """Return the page's HTML. `headlines` are labelled numbers, set large under the lead."""
    html = _template().render(
        title=title,
        lead=lead,
        headlines=headlines,
        sections=[section for section in sections if section.blocks],
        version=__version__,
    )
    return html.encode(errors="replace").decode()  # a lone surrogate could not be saved


def rounded(value: float, digits: int = 4) -> str:
    """Return a number to this many significant digits, or in full if it is large."""
    grouped = 10 ** (digits - 1) <= abs(value) < 1e9
    return (f"{value:,.0f}" if grouped else f"{value:.{digits}g}").replace("-", "−")


def _visible(value: object) -> object:
    """Spell out control characters in text. The template's own markup is left as it is."""
    return printable(value) if isinstance(value, str) and not hasattr(value, "__html__") else value


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("eigenfit._report"),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html")
