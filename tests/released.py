"""What the current release promises: its public names and flags, and its saved models.

Run `python tests/released.py` on a release. It rewrites the interface in tests/release, and adds
the promises of the models that the release saves, which then never change.
"""

import dataclasses
import hashlib
import inspect
import json
from pathlib import Path

import numpy as np
import typer
from sklearn.base import BaseEstimator

import eigenfit as ef
from eigenfit._cli.app import app

from saved_models import FIXTURES, SAVED, label, promised

FOLDER = Path(__file__).parent / "release"
_MEMBERS = ("max_degree", "width", "encoded_names")  # properties of results


def interface():
    """The parameters of every public function, class and method, and each command's flags."""
    found = {}
    for name in set(ef.__all__) - {"EigenfitWarning"}:
        value = getattr(ef, name)
        found[name] = [*inspect.signature(value).parameters]
        for method, function in inspect.getmembers(value, inspect.isfunction):
            is_ours = function.__module__.startswith("eigenfit") and not method.startswith("_")
            if inspect.isclass(value) and is_ours:
                found[f"{name}.{method}"] = [*inspect.signature(function).parameters]
    for name, command in typer.main.get_command(app).commands.items():
        found[f"eigenfit {name}"] = [flag for p in command.params for flag in p.opts]
    return found


def plain(value):
    """Everything public in a value, as JSON."""
    if isinstance(value, BaseEstimator):
        names = [name for name in vars(value) if not name.startswith("_")]
    elif dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.name[0] != "_"]
        names += [name for name in _MEMBERS if hasattr(value, name)]
    elif isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    elif isinstance(value, list | tuple):
        return [plain(item) for item in value]
    elif isinstance(value, np.random.Generator | np.random.RandomState):
        return {"random": value.random()}
    else:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return {name: plain(getattr(value, name)) for name in names}


def intervals(path):
    return plain(ef.load(path).predict_interval(promised(path)[0], coverage=0.8))


def digests(version):
    files = (FIXTURES / version).iterdir()
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def _write(name, promises):
    lines = (f"{json.dumps(key)}: {json.dumps(promises[key])}" for key in sorted(promises))
    (FOLDER / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    _write("interface", interface())
    saved = {label(path): path for path in SAVED}
    has_bars = ef.SpectralRegressor | ef.HarmonicRegressor
    for kind, new in {
        "attributes": {name: plain(ef.load(path)) for name, path in saved.items()},
        "intervals": {
            name: intervals(path)
            for name, path in saved.items()
            if isinstance(getattr(model := ef.load(path), "estimator", model), has_bars)
        },
        "digests": {path.parent.name: digests(path.parent.name) for path in SAVED},
    }.items():
        _write(kind, new | json.loads((FOLDER / f"{kind}.json").read_text()))
