"""How long commands take to start, what a first run pays to compile, and that a second does not."""

import os
import re
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import tables

import eigenfit as ef

from harness import heading, row

DEMO = """
from numba.core import event
from eigenfit._cli.demo import run
with event.install_recorder("numba:run_pass") as recorder:
    run()
print(len(recorder.buffer))
"""


def python(*arguments, **environment):
    command, environment = [sys.executable, *arguments], os.environ | environment
    return subprocess.run(command, check=True, capture_output=True, env=environment).stdout


def cpu_seconds(code, cache):
    timed = f"{code}\nimport time\nprint(time.process_time())"
    return float(python("-c", timed, NUMBA_CACHE_DIR=cache).split()[-1])


def first_runs(repeats=3):
    """Return the CPU time of the README's first example, with an empty and a full cache."""
    readme = (Path(__file__).parents[1] / "README.md").read_text("utf-8")
    code, runs = re.search(r"```python\n(.*?)```", readme, re.S)[1], []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as cache:
            runs.append([cpu_seconds(code, cache) for _ in range(2)])
    return map(min, zip(*runs, strict=True))


def seconds(*arguments, repeats):
    return min(timeit.repeat(lambda: python(*arguments), number=1, repeat=repeats))


def serving(repeats=7):
    """Return the seconds to start, load a model and predict a row: eigenfit's, then CatBoost's."""
    X, y, new, _ = tables.frames("diamonds")
    record = new[:1].to_dict("records")[0]
    with tempfile.TemporaryDirectory() as folder:
        own, peers = str(Path(folder, "own")), str(Path(folder, "peers"))
        ef.save(ef.SpectralRegressor().fit(X, y), own)
        tables.catboost(X, y, new)[0]().save_model(peers)
        programs = (
            f"import eigenfit as ef; ef.load({own!r}).predict({record!r})",
            "from catboost import CatBoostRegressor as Model; "
            f"Model().load_model({peers!r}).predict({[*record.values()]!r})",
        )
        return [seconds("-c", program, repeats=repeats) for program in programs]


if __name__ == "__main__":
    heading("Starting Python, loading and predicting a row", "Seconds", "CatBoost", "Ratio")
    own, peers = serving()
    row(*(f"{figure:.2f}" for figure in (own, peers, own / peers)))
    heading("Start-up", "Command", "Seconds", "Over importing scikit-learn")
    reference = seconds("-c", "import sklearn", repeats=7)
    for words, repeats in (("--help", 7), ("demo", 2)):
        taken = seconds("-m", "eigenfit", words, repeats=repeats)
        row(f"`eigenfit {words}`", f"{taken:.2f}", f"{taken / reference:.2f}")
    heading("The README's first example, in CPU seconds", "Empty cache", "Full cache", "Extra")
    empty, full = first_runs()
    row(*(f"{taken:.1f}" for taken in (empty, full, empty - full)))
    print(f"\nCompiler passes in a repeated demo: {int(python('-c', DEMO).split()[-1])}.")
