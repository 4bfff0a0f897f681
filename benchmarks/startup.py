"""How long commands take to start, and what a second demo compiles."""

import subprocess
import sys
import timeit

from harness import heading, row

DEMO = """
from numba.core import event
from eigenfit._cli.demo import run
with event.install_recorder("numba:run_pass") as recorder:
    run()
print(len(recorder.buffer))
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True).stdout


def seconds(*arguments, repeats):
    return min(timeit.repeat(lambda: python(*arguments), number=1, repeat=repeats))


if __name__ == "__main__":
    heading("Start-up", "Command", "Seconds", "Over importing scikit-learn")
    reference = seconds("-c", "import sklearn", repeats=7)
    for words, repeats in (("--help", 7), ("demo", 2)):
        taken = seconds("-m", "eigenfit", words, repeats=repeats)
        row(f"`eigenfit {words}`", f"{taken:.2f}", f"{taken / reference:.2f}")
    print(f"\nCompiler passes in a repeated demo: {int(python('-c', DEMO).split()[-1])}.")
