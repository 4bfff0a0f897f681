"""Timing, peak memory and tables. Every contestant runs alone, in a fresh process."""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@dataclass
class Result:
    seconds: float
    megabytes: float
    value: object


def _run(prepare, arguments, repeats, warm):
    work = prepare(*arguments)
    if warm:
        work()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        value = work()
        seconds.append(time.perf_counter() - start)
    return Result(min(seconds), peak_megabytes(), value() if callable(value) else value)


def peak_megabytes():
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, ru_maxrss would include the parent's peak
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def measure(prepare, *arguments, repeats=1, warm=False):
    """Time the function that `prepare` returns. A function that it returns is called untimed."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_run, prepare, arguments, repeats, warm).result()


def measure_in_turns(entries, rounds, **options):
    """Each entry's fastest round. Taking turns spreads a busy spell over all the contestants."""
    turns = [
        {name: measure(*entry, **options) for name, entry in entries.items()} for _ in range(rounds)
    ]
    return {
        name: min((turn[name] for turn in turns), key=lambda result: result.seconds)
        for name in entries
    }


def heading(title, *columns):
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def row(*cells):
    print(f"| {' | '.join(map(_text, cells))} |", flush=True)


def _text(cell):
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:,.0f}" if cell >= 1000 else f"{cell:.4g}"


def race(title, quality, results):
    """A line for each contestant, eigenfit first."""
    heading(title, "", "Seconds", "Time over eigenfit's", "Peak MB", quality)
    ours = next(iter(results.values())).seconds
    for name, result in results.items():
        seconds, ratio = f"{result.seconds:.3g}", f"{result.seconds / ours:.2f}"
        row(name, seconds, ratio, round(result.megabytes), result.value)


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def smooth_table(n, d=10, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    target = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2 + np.cos(X[:, 3])
    return X, target + noise * rng.standard_normal(n)


def data_file(name):
    if not (DATA / name).exists():
        print(f"\nSkipped the rest: ../shared/data/{name} is absent.")
        sys.exit()
    return DATA / name


def standard_split(name, rows=4000):
    """X, y, X_test, y_test, with text one-hot encoded and blanks at the training median."""
    frame = pl.read_csv(data_file(f"{name}.csv"), infer_schema_length=None)
    values = frame.to_dummies(pl.selectors.string()).to_numpy().astype(float)
    test, train = np.split(np.random.default_rng(0).permutation(len(values)), [len(values) // 5])
    train = train[:rows]
    values = np.where(np.isnan(values), np.nanmedian(values[train], axis=0), values)
    return values[train, :-1], values[train, -1], values[test, :-1], values[test, -1]
