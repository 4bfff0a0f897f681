"""Run every benchmark in turn, or those named. Leave the machine otherwise idle."""

import subprocess
import sys
from pathlib import Path

ALL = [
    "surface",
    "network",
    "eigenvectors",
    "tuning",
    "many_rows",
    "harmonics",
    "memory",
    "sphere",
    "scenarios",
    "tables",
    "large",
    "classes",
    "counts",
    "globe",
    "maps",
    "forecasts",
    "plans",
]

if __name__ == "__main__":
    for name in sys.argv[1:] or ALL:
        print(f"\n## python benchmarks/{name}.py", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
