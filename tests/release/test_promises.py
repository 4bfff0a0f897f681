"""The release's names and flags exist, and the models of every release open as they were."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import eigenfit as ef

import released
from saved_models import FIXTURES


def each(kind):
    """Parametrise a test by the name and the value of every promise of one kind."""
    promises = json.loads((released.FOLDER / f"{kind}.json").read_text())
    return pytest.mark.parametrize(("name", "old"), promises.items(), ids=list(promises))


def assert_holds(value, promise, where="", rtol=1e-7):
    """`value` has every member, key and item of `promise`, and perhaps more members and keys."""
    if isinstance(value, np.random.Generator | np.random.RandomState):
        assert value.random() == promise["random"], where
    elif isinstance(promise, dict):
        keyed = {str(key): value[key] for key in value} if isinstance(value, dict) else None
        for name, part in promise.items():
            member = getattr(value, name) if keyed is None else keyed[name]
            assert_holds(member, part, f"{where}.{name}", rtol)
    elif isinstance(promise, list):
        for i, (item, part) in enumerate(zip(value, promise, strict=True)):
            assert_holds(item, part, f"{where}[{i}]", rtol)
    elif isinstance(promise, float):
        assert value == pytest.approx(promise, rel=rtol, abs=1e-12), where
    else:
        assert value == promise, where


def test_the_released_names_and_flags_exist():
    new, old = released.interface(), json.loads((released.FOLDER / "interface.json").read_text())
    assert [(name, part) for name in old for part in old[name] if part not in new[name]] == []


@each("attributes")
def test_saved_models_open_whole(name, old):
    path = FIXTURES / f"{name}.eigenfit"
    assert_holds(ef.load(path), old, rtol=1e-12)


@each("intervals")
def test_saved_models_keep_their_intervals(name, old):
    assert_allclose(released.intervals(FIXTURES / f"{name}.eigenfit"), old, 1e-5, 1e-6)


@each("digests")
def test_released_fixtures_never_change(name, old):
    assert released.digests(name) == old
