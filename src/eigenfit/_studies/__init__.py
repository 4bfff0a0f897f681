"""The papers' claims, put to the test on generated data through the public interface.

Each study is a module whose `run` returns its curves, its figure and its verdicts. The module has
the same name as the files that it writes.
"""

from pathlib import Path

from eigenfit._backend.progress import task
from eigenfit._studies import (
    augmentation,
    degree_rules,
    double_descent,
    effective_ridge,
    eigenvalues,
    risk,
    rivals,
    sinusoid,
    steps,
    uneven_sites,
    width,
)
from eigenfit._studies.output import make_folder, write_page, write_study

__all__ = ["reproduce"]

STUDIES = (
    risk,
    rivals,
    steps,
    uneven_sites,
    width,
    eigenvalues,
    augmentation,
    degree_rules,
    sinusoid,
    effective_ridge,
    double_descent,
)


def reproduce(out: Path, *, quick: bool) -> Path:
    """Run every study, write its figure and its CSV in `out`, and return the page's path."""
    make_folder(out, [module.__name__.rpartition(".")[2] for module in STUDIES])
    written = []
    with task("Studies", len(STUDIES)) as advance:
        for module in STUDIES:
            written.append(write_study(out, module.run(quick=quick)))
            advance(1)
    return write_page(out, written, quick=quick)
