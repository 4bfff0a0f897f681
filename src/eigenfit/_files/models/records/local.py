"""The local route's function and error bars. They share their arrays, which are stored once."""

import numpy as np

from eigenfit._files.models.node import Node
from eigenfit._files.models.records.families import FUNCTIONS, KERNELS, VARIANCES
from eigenfit._files.models.schema import record
from eigenfit._solve.local.blending import FARTHEST, Blending
from eigenfit._solve.local.function import KrigingVariance, LocalFunction, Neighbourhoods
from eigenfit._solve.local.kriging import Sites

_MOST_MEMBERS = 8192  # more than any fit takes; error bars factorise a matrix of this order


@record(
    "neighbourhoods",
    Neighbourhoods,
    "members starts",
    kernel=lambda cells: cells.sites.kernel,
    rows=lambda cells: cells.sites.X,
    ridges=lambda cells: cells.sites.ridges,
    centres=lambda cells: cells.blending.centres,
)
def _neighbourhoods(node: Node, d: int) -> Neighbourhoods:
    kernel, X = KERNELS.read(node["kernel"], d), node["rows"].floats(None, d)
    sites = Sites(kernel, X, node["ridges"].floats(len(X), low=0, high=np.inf))
    members = node["members"].integers(None, high=len(X) - 1)
    node["members"].require(len(members), "not be empty")
    width = kernel.embed(X[:1]).shape[1]
    centres = node["centres"].floats(None, width, low=-FARTHEST, high=FARTHEST)
    starts = node["starts"].integers(len(centres) + 1)
    sizes = np.diff(starts)
    node["starts"].require(
        starts[0] == 0
        and starts[-1] == len(members)
        and 0 < min(sizes) <= max(sizes) <= _MOST_MEMBERS,
        f"divide the members into runs of 1 to {_MOST_MEMBERS:,}",
    )
    return Neighbourhoods(sites, Blending(centres), members, starts)


@FUNCTIONS.record("local_function", LocalFunction, "neighbourhoods coefficients")
def _local_function(node: Node, d: int, targets: int) -> LocalFunction:
    cells = _neighbourhoods(node["neighbourhoods"], d)
    return LocalFunction(cells, node["coefficients"].floats(len(cells.members), targets))


@VARIANCES.record("kriging_variance", KrigingVariance, "neighbourhoods noise scale spread")
def _kriging_variance(node: Node, d: int, targets: int) -> KrigingVariance:
    return KrigingVariance(
        _neighbourhoods(node["neighbourhoods"], d),
        node["noise"].number(low=0),
        node["scale"].floats(targets, low=0),
        node["spread"].floats(targets, low=0),
    )
