"""Programs and models from commit 10b75ed keep working. Anything may be added; nothing may move."""

import json
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose

import eigenfit as ef

import released


def promised(name):
    return json.loads((released.FOLDER / f"{name}.json").read_text())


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


@pytest.mark.parametrize(("name", "old"), promised("signatures").items())
def test_signatures_only_grow_at_the_end_or_by_keyword(name, old):
    new = released.signature(reduce(getattr, name.split("."), ef))
    positional = [parameter for parameter in old if parameter[1] != "KEYWORD_ONLY"]
    assert new[: len(positional)] == positional
    assert [parameter for parameter in old if parameter not in new] == []
    assert all(parameter[2] is not None for parameter in new if parameter not in old)


@pytest.mark.parametrize(("command", "old"), promised("flags").items())
def test_commands_keep_their_arguments_and_flags(command, old):
    new = released.flags()[command]
    assert_holds(new, old)
    assert not any(new["flags"][flag]["required"] for flag in new["flags"].keys() - old["flags"])


@pytest.mark.parametrize("name", released.FITS)
def test_fixed_settings_predict_the_released_numbers(name):
    assert_allclose(released.predictions(name), promised("predictions")[name], 1e-7, 1e-9)


def test_functions_return_the_released_numbers():
    results, promises = released.results(), promised("results")
    # Draws of a Gaussian process follow the signs of eigenvectors, which differ between machines.
    assert np.shape(results["theory"].pop()) == np.shape(promises["theory"].pop())
    assert_holds(results, promises, rtol=1e-5)


@pytest.mark.parametrize("path", released.SAVED, ids=lambda path: path.stem)
def test_version_1_models_open_whole(path):
    assert_holds(ef.load(path), promised("attributes")[path.stem], rtol=1e-12)
