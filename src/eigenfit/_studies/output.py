"""The files of a run: a figure and a CSV for each study, and one page for them all."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from eigenfit._atomic import atomic_write
from eigenfit._report.page import Badge, Bullets, Link, Picture, Section, Table, render
from eigenfit._report.plots import png
from eigenfit._studies.curves import Claim, Curve, Study

_ON_VERDICTS = (
    "Each verdict is computed from this run's measurements, by the test stated beside it. Some "
    "claims are the authors' own, and others ask how far a result can be taken in practice. One "
    "that fails was not borne out at these sizes; a theorem about large n, or with unknown "
    "constants, may be true all the same."
)
_ON_FIGURES = (
    "Below, error bars and ± are one standard error over seeds, and dashed lines are formulas. "
    "Risk is the mean squared error against the noise-free target at new sites. There are n (or N) "
    "rows of d coordinates, r harmonics up to the target's degree, and P random features; μ is an "
    "eigenvalue of the neural tangent kernel (NTK)."
)
_TITLE = "Do the papers hold?"
_COLUMNS = ("quantity", "series", "variable", "x", "mean", "standard_error", "seeds")
# Text near the start of each kind of file, by which one from an earlier run is recognised.
_MARKS = {".csv": ",".join(_COLUMNS), ".png": "Software\0eigenfit", ".html": f"<title>{_TITLE}<"}


class Written(NamedTuple):
    study: Study
    picture: Picture


def make_folder(out: Path, studies: Iterable[str] = ()) -> None:
    """Create the folder, and refuse it if the files of these studies would replace the user's."""
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(
            f"Cannot make the folder {out}: {error.strerror or error}. Choose another place for it."
        ) from error
    for name in ("index.html", *(study + end for study in studies for end in (".csv", ".png"))):
        _require_replaceable(out / name)


def write_study(out: Path, study: Study) -> Written:
    picture = Picture(png(study.figure), f"The measurements of the study: {study.title}")
    _write(out / f"{study.name}.png", picture.png)
    _write(out / f"{study.name}.csv", _csv(study.curves).encode())
    return Written(study, picture)


def write_page(out: Path, written: Sequence[Written], *, quick: bool) -> Path:
    claims = [(study, claim) for study, _ in written for claim in study.claims]
    held = sum(claim.holds for _, claim in claims)
    summary = Table(
        ["Study", "Claim", "Test", "Verdict"],
        [
            [Link(study.title, f"#{study.name}"), claim.statement, claim.test, _verdict(claim)]
            for study, claim in claims
        ],
    )
    lead = (
        "Yang and Li's Gradient Descent with Projection (GDP), and the theory of the implicit "
        "regularisation of random features, measured on generated data."
    )
    if quick:
        lead += " This is the quick run: its sizes are small, so a close verdict may change."
    page = render(
        _TITLE,
        lead,
        {
            "Studies": str(len(written)),
            "Claims that hold": str(held),
            "Claims that fail": str(len(claims) - held),
        },
        [
            Section("The verdicts", [_ON_VERDICTS, summary, _ON_FIGURES]),
            *(_section(*entry) for entry in written),
        ],
    )
    return _write(out / "index.html", page.encode())


def _section(study: Study, picture: Picture) -> Section:
    table = Table(
        ["Claim", "Test", "Measured", "Verdict"],
        [[claim.statement, claim.test, claim.measured, _verdict(claim)] for claim in study.claims],
    )
    numbers = Bullets([Link(f"The numbers, in {study.name}.csv", f"{study.name}.csv")])
    return Section(study.title, [study.setup, picture, table, numbers], anchor=study.name)


def _verdict(claim: Claim) -> Badge:
    return Badge("Holds", "good") if claim.holds else Badge("Fails", "bad")


def _csv(curves: Sequence[Curve]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_COLUMNS)
    for curve in curves:
        seeds = "" if curve.is_exact else f"0..{len(curve.samples) - 1}"
        for point in zip(curve.x, curve.mean, curve.error, strict=True):
            numbers = [f"{number:.6g}" for number in point]
            writer.writerow([curve.quantity, curve.series, curve.variable, *numbers, seeds])
    return text.getvalue()


def _require_replaceable(path: Path) -> None:
    if not path.is_file():
        return
    with path.open("rb") as file:
        if _MARKS[path.suffix].encode() not in file.read(1000):
            raise ValueError(
                f"The results would replace {path}, which is not from an earlier run. Move it, or "
                "give --out a new folder."
            )


def _write(path: Path, content: bytes) -> Path:
    _require_replaceable(path)
    with atomic_write(path) as file:
        file.write(content)
    return path
