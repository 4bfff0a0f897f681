"""Programs and models from every release keep working. Anything may be added; nothing may move."""

import json
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose

import eigenfit as ef

import released
from saved_models import FIXTURES


def promises(kind):
    """Each release's promises of one kind, as parameters: the release, a name and the promise."""
    return [
        pytest.param(path.parent.name, name, promise, id=f"{path.parent.name}-{name}")
        for path in sorted(released.FOLDER.glob(f"*/{kind}.json"))
        for name, promise in json.loads(path.read_text()).items()
    ]


def each(kind):
    return pytest.mark.parametrize(("release", "name", "old"), promises(kind))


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


@each("signatures")
def test_signatures_only_grow_at_the_end_or_by_keyword(release, name, old):
    new = released.signature(reduce(getattr, name.split("."), ef))
    positional = [parameter for parameter in old if parameter[1] != "KEYWORD_ONLY"]
    assert new[: len(positional)] == positional
    assert [parameter for parameter in old if parameter not in new] == []
    assert all(parameter[2] is not None for parameter in new if parameter not in old)


@each("flags")
def test_commands_keep_their_arguments_and_flags(release, name, old):
    new = released.flags()[name]
    assert_holds(new, old)
    assert not any(new["flags"][flag]["required"] for flag in new["flags"].keys() - old["flags"])


@each("predictions")
def test_fixed_settings_predict_the_released_numbers(release, name, old):
    # The local route's cells follow the order that NumPy partitions in, which varies by processor.
    assert_allclose(released.predictions(name), old, 1e-7, 0.01 if name == "local, many" else 1e-9)


@pytest.mark.parametrize("release", released.FORMATS)
def test_functions_return_the_released_numbers(release):
    results = released.results()
    old = json.loads((released.FOLDER / release / "results.json").read_text())
    # Draws of a Gaussian process follow the signs of eigenvectors, which differ between machines.
    assert np.shape(results["theory"].pop()) == np.shape(old["theory"].pop())
    assert_holds(results, old, rtol=1e-5)


@each("attributes")
def test_saved_models_open_whole(release, name, old):
    path = FIXTURES / released.FORMATS[release] / f"{name}.eigenfit"
    assert_holds(ef.load(path), old, rtol=1e-12)


@each("intervals")
def test_saved_models_keep_their_intervals(release, name, old):
    assert_allclose(released.intervals(FIXTURES / f"{name}.eigenfit"), old, 1e-5, 1e-6)


@each("digests")
def test_released_fixtures_never_change(release, name, old):
    assert released.digests(name) == old
