"""The shape of the package: its exports, its start-up and its manual."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import eigenfit
from eigenfit._cli.app import app

ROOT = Path(__file__).parents[1]
SOURCE = Path(eigenfit.__file__).parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, check=True, capture_output=True, text=True, env=os.environ | environment
    ).stdout


def test_only_the_documented_names_are_public():
    manual = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in dir(eigenfit) if not name.startswith("_")] == sorted(eigenfit.__all__)
    for name in eigenfit.__all__:
        assert getattr(eigenfit, name).__doc__
        assert f"`{name}" in manual
    public = {path.name for path in SOURCE.iterdir() if not path.name.startswith("_")}
    assert public == {"py.typed", "torch.py"}


def test_help_imports_nothing_heavy():
    code = """
import sys
from eigenfit._cli.app import app
app(["--help"], standalone_mode=False)
print(*sys.modules)
"""
    assert not {"numba", "sklearn", "polars", "matplotlib", "numpy"} & set(python(code).split())


def test_loading_a_model_imports_no_reader_of_files():
    path = ROOT / "tests" / "fixtures" / "v3" / "frame.eigenfit"
    code = f"import sys, eigenfit; eigenfit.load({str(path)!r}); print(*sys.modules)"
    assert not {"polars", "matplotlib", "sklearn.metrics"} & set(python(code).split())


def test_a_second_run_compiles_nothing(tmp_path):
    code = """
from numba.core import event
import eigenfit as ef
with event.install_recorder("numba:run_pass") as recorder:
    X, y, _ = ef.make_spherical_polynomial(50, 3, 1, random_state=0)
    ef.GDPRegressor(1, width=64).fit(X, y).predict(X)
print(len(recorder.buffer))
"""
    first, second = (int(python(code, NUMBA_CACHE_DIR=str(tmp_path))) for _ in range(2))
    assert first > second == 0


def test_loops_run_where_no_cache_can_be_written():
    code = "from eigenfit._backend.jit import compiled; print(compiled(lambda x: x + 1)(1))"
    assert python(code) == "2\n"  # code given with -c has no folder to cache in


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search("```(python|console)", page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_the_manuals_examples_run(page, tmp_path, monkeypatch):
    """Python blocks run in order, and so do the `$ eigenfit` lines of console blocks."""
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, code in re.findall(
        r"```(python|console)\n(.*?)```", page.read_text("utf-8"), re.S
    ):
        if "import torch" in code:
            pytest.importorskip("torch")
        if language == "python":
            exec(code, namespace)
        for line in re.findall(r"^\$ eigenfit (.*)", code, re.M):
            result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
            assert result.exit_code == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
