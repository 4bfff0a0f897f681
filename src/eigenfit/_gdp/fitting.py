"""From a training set and a user's settings to a trained network."""

import numpy as np

from eigenfit._arguments import generator
from eigenfit._compute.resources import FLOAT_BYTES
from eigenfit._gdp.design import HarmonicModel, schedule_of, subspace_of
from eigenfit._gdp.methods import Method, Plain, Population, Projected
from eigenfit._gdp.network import Network
from eigenfit._gdp.rows import SphereData
from eigenfit._gdp.settings import Settings
from eigenfit._gdp.width import choose_width
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Seed


def method_of(data: SphereData, settings: Settings, harmonics: HarmonicModel) -> Method:
    schedule = schedule_of(settings)
    if settings.projection is None:
        return Plain(data, schedule, settings.augmented, is_finite=settings.width is not None)
    if settings.projection == "population":
        basis = Harmonics(data.d, settings.degree or 0)
        return Population(data, schedule, harmonics, basis, settings.augmented)
    return Projected(data, schedule, subspace_of(data, settings), settings.augmented)


def prepare_training(
    data: SphereData, settings: Settings, harmonics: HarmonicModel, seed: Seed
) -> tuple[Method, Network | None]:
    """How to train, and the network to start from, which is None at infinite width."""
    resources, width = data.source.resources, settings.width
    floats_per_neuron = 8 * data.d + 4
    if settings.projection not in ("population", None):
        floats_per_neuron += settings.rank or 0
    if isinstance(width, int):
        purpose = f"A network of width {width:,}"
        resources.require(width * floats_per_neuron, purpose, "lower the width")
    method = method_of(data, settings, harmonics)
    if width is None:
        return method, None

    def draw(width: int, rng: np.random.Generator) -> Network:
        options = settings.init_scale, settings.dtype, settings.augmented
        return Network.symmetric(width, data.d, rng, *options)

    if width == "auto":
        rng = generator(seed, "pilot networks")
        degree = harmonics.degree if settings.degree is None else settings.degree
        width = choose_width(
            data,
            lambda m: data.function_of(method.run(draw(m, rng)).trained.function),
            noise_variance=harmonics.fit(data.source, degree)[1],
            rank=settings.rank or 1,
            within_memory=resources.memory // (FLOAT_BYTES * floats_per_neuron),
        )
    return method, draw(width, generator(seed, "network"))
