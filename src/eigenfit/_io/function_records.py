"""The records of transforms and kernels, and of the functions and variances built on them."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import numpy as np

from eigenfit._gdp.network import Network, NetworkFunction
from eigenfit._gdp.projection import Projection
from eigenfit._io.schema import (
    BASES,
    FUNCTIONS,
    KERNELS,
    POSITIVE,
    POSTERIORS,
    TRANSFORMS,
    VALUES,
    VARIANCES,
    Node,
    record,
)
from eigenfit._io.target_records import read_scaling
from eigenfit._kernels.feature_map import FeatureMap
from eigenfit._kernels.kernel import KernelColumns, Transformed
from eigenfit._kernels.named import ADDITIVE, LEARNABLE, LEARNED, LearnedKernel
from eigenfit._kernels.profiles import PROFILES, Profile, named_profile
from eigenfit._kernels.sum import Sum, Term
from eigenfit._kernels.transforms import (
    Affine,
    Circle,
    Lift,
    Lookup,
    Matrix,
    Rounded,
    Scale,
    SideBySide,
    Transform,
    Warp,
)
from eigenfit._kernels.trend import Trended
from eigenfit._likelihoods.softmax import Moderated
from eigenfit._solvers.cells import FARTHEST, Blending
from eigenfit._solvers.error_bars import KernelBars
from eigenfit._solvers.local import LocalFunction, Neighbourhoods
from eigenfit._solvers.posterior import Posterior
from eigenfit._solvers.solution import Composed, Expansion, Tilted
from eigenfit._types import Label, Labels


def read_transforms(nodes: Iterable[Node], d: int) -> tuple[tuple[Transform, ...], int]:
    """Transforms that act in turn, and the number of columns that the last one gives."""
    transforms = []
    for node in nodes:
        transforms.append(TRANSFORMS.read(node, d))
        row = transforms[-1](np.ones((1, d)))
        node.require(row.size and np.isfinite(row).all(), "give finite rows")
        d = row.shape[1]
    return tuple(transforms), d


@TRANSFORMS.record("scale", Scale, "length")
def _scale(node: Node, d: int) -> Scale:
    return Scale(node["length"].number(low=POSITIVE, high=np.inf))


@TRANSFORMS.record("lift", Lift)
def _lift(node: Node, d: int) -> Lift:
    return Lift()


@TRANSFORMS.record("circle", Circle)
def _circle(node: Node, d: int) -> Circle:
    return Circle()


@TRANSFORMS.record("rounded", Rounded)
def _rounded(node: Node, d: int) -> Rounded:
    return Rounded()


@TRANSFORMS.record("lookup", Lookup, "table")
def _lookup(node: Node, d: int) -> Lookup:
    table = node["table"].floats(None, None)
    node["table"].require(len(table), "have a row")
    return Lookup(table)


@TRANSFORMS.record("matrix", Matrix, "matrix")
def _matrix(node: Node, d: int) -> Matrix:
    return Matrix(node["matrix"].floats(d, None))


@TRANSFORMS.record("affine", Affine, "columns factors shifts")
def _affine(node: Node, d: int) -> Affine:
    columns = node["columns"].integers(None, high=d - 1)
    return Affine(columns, *(node[name].floats(len(columns)) for name in ("factors", "shifts")))


@TRANSFORMS.record("warp", Warp, "knots values starts")
def _warp(node: Node, d: int) -> Warp:
    knots = node["knots"].floats(None)
    starts = node["starts"].integers(d + 1, high=len(knots))
    node["starts"].require((np.diff(starts) > 0).all(), "rise")
    rises = np.diff(knots[starts[0] : starts[-1]]) > 0
    rises[starts[1:-1] - starts[0] - 1] = True
    node["knots"].require(rises.all(), "rise within each column")
    return Warp(knots, node["values"].floats(len(knots)), starts)


@TRANSFORMS.record("side_by_side", SideBySide, "chains")
def _side_by_side(node: Node, d: int) -> SideBySide:
    chains = tuple(read_transforms(chain.items(), d)[0] for chain in node["chains"].items())
    node["chains"].require(chains, "hold a chain")
    return SideBySide(chains)


@KERNELS.record("profile", Profile, "name categories")
def _profile(node: Node, d: int) -> Profile:
    categories = node["categories"].optional(Node.integer, low=0, high=d // 2)
    return named_profile(node["name"].one_of(PROFILES), categories or 0)


@KERNELS.record("transformed", Transformed, "kernel transform")
def _transformed(node: Node, d: int) -> Transformed:
    (transform,), d = read_transforms([node["transform"]], d)
    return Transformed(KERNELS.read(node["kernel"], d), transform)


@KERNELS.record("sum", Sum, "terms")
def read_sum(node: Node, d: int) -> Sum:
    terms = node["terms"].each(_term, d)
    node["terms"].require(terms, "hold a term")
    return Sum(terms)


@KERNELS.record("trended", Trended, "kernel slopes")
def _trended(node: Node, d: int) -> Trended:
    return Trended(KERNELS.read(node["kernel"], d), read_transforms(node["slopes"].items(), d)[0])


@record("term", Term, "amplitude profile transforms")
def _term(node: Node, d: int) -> Term:
    transforms, width = read_transforms(node["transforms"].items(), d)
    term = Term(node["amplitude"].number(low=0), _profile(node["profile"], width), transforms)
    if term.profile.categories:  # A gap that varied would make the kernel asymmetric.
        gaps = term.profile.split(term.rows(np.outer([-1.3, 0.1, 0.9], np.ones(d))))[2]
        node["transforms"].require((gaps == gaps[0]).all(), "give every row the same gaps")
    return term


@BASES.record("kernel_columns", KernelColumns, "kernel centres precision")
def read_kernel_columns(node: Node, d: int) -> KernelColumns:
    kernel, centres = KERNELS.read(node["kernel"], d), node["centres"].floats(None, d)
    node["centres"].require(len(centres), "have a row")
    node["kernel"].require(np.isfinite(kernel(centres[:1], centres[-2:])).all(), "be finite")
    return KernelColumns(kernel, centres, _precision(node))


def _precision(node: Node) -> Any:
    return node["precision"].optional(Node.one_of, ("float32", "float64")) or "float64"


@BASES.record("feature_map", FeatureMap, "activation affine gates scale transforms weights")
def _feature_map(node: Node, d: int) -> FeatureMap:
    transforms, d = read_transforms(node["transforms"].items(), d)
    activation = node["activation"].one_of(("cosine", "relu", "gated"))
    affine = node["affine"].floats(None, d + 1)
    gates = node["gates"].floats(len(affine), d if activation == "gated" else 0)
    weights = node["weights"].optional(Node.floats, len(affine), low=0)
    return FeatureMap(activation, affine, gates, node["scale"].number(low=0), transforms, weights)


@FUNCTIONS.record("expansion", Expansion, "basis coefficients intercept")
def _expansion(node: Node, d: int, targets: int) -> Expansion:
    basis = BASES.read(node["basis"], d)
    coefficients = node["coefficients"].floats(basis.size, targets)
    return Expansion(basis, coefficients, node["intercept"].floats(targets))


@FUNCTIONS.record("composed", Composed, "function transforms")
def _composed(node: Node, d: int, targets: int) -> Composed:
    transforms, d = read_transforms(node["transforms"].items(), d)
    return Composed(FUNCTIONS.read(node["function"], d, targets), transforms)


@FUNCTIONS.record("tilted", Tilted, "function basis centre slopes")
def _tilted(node: Node, d: int, targets: int) -> Tilted:
    function = FUNCTIONS.read(node["function"], d, targets)
    basis, d = read_transforms(node["basis"].optional(Node.items) or [], d)
    return Tilted(function, basis, node["centre"].floats(d), node["slopes"].floats(d, targets))


@FUNCTIONS.record("moderated", Moderated, "function posterior usual amplitude spread extent")
def _moderated(node: Node, d: int, targets: int) -> Moderated:
    function, posterior = (
        FUNCTIONS.read(node["function"], d, targets),
        _posterior(node["posterior"], d),
    )
    return Moderated(
        function,
        posterior,
        node["usual"].number(low=0),
        node["amplitude"].number(low=POSITIVE),
        node["spread"].number(low=1),
        node["extent"].floats(2, d),
    )


@POSTERIORS.record("posterior", Posterior, "columns", ridges=attrgetter("noise"))
def _posterior(node: Node, d: int) -> Posterior:
    return read_posterior(node, d)


def read_posterior(node: Node, d: int) -> Posterior:
    columns = read_kernel_columns(node["columns"], d)
    return Posterior(
        columns.kernel, columns.centres, node["ridges"].floats(columns.size, low=0, high=np.inf)
    )


_MOST_MEMBERS = 8192  # more than any fit takes; error bars factorise a matrix of this order


@POSTERIORS.record(
    "neighbourhoods",
    Neighbourhoods,
    "members starts",
    kernel=lambda cells: cells.sites.kernel,
    rows=lambda cells: cells.sites.X,
    ridges=lambda cells: cells.sites.noise,
    centres=lambda cells: cells.blending.centres,
)
def _neighbourhoods(node: Node, d: int) -> Neighbourhoods:
    kernel, X = KERNELS.read(node["kernel"], d), node["rows"].floats(None, d)
    sites = Posterior(kernel, X, node["ridges"].floats(len(X), low=0, high=np.inf))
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


@FUNCTIONS.record("local_function", LocalFunction, "neighbourhoods coefficients precision")
def _local_function(node: Node, d: int, targets: int) -> LocalFunction:
    cells = _neighbourhoods(node["neighbourhoods"], d)
    return LocalFunction(
        cells, node["coefficients"].floats(len(cells.members), targets), _precision(node)
    )


@VARIANCES.record("kernel_bars", KernelBars, "posterior noise scale spread")
def _kernel_bars(node: Node, d: int, targets: int) -> KernelBars:
    return KernelBars(
        POSTERIORS.read(node["posterior"], d),
        node["noise"].number(low=0),
        node["scale"].floats(targets, low=0),
        node["spread"].optional(Node.floats, targets, low=0),
    )


@VALUES.record(
    "learned_kernel",
    LearnedKernel,
    "kernel slopes scaling width target_transform power noise fingerprint optimism labels",
    name=str,
)
def _learned_kernel(node: Node) -> LearnedKernel:
    width = node["width"].integer(low=1)
    scaling = read_scaling(node["scaling"], width)
    d, slopes = len(scaling.columns), node["slopes"].optional(Node.items) or []
    return LearnedKernel.of(
        node["name"].optional(Node.one_of, (*LEARNABLE, ADDITIVE)) or LEARNED,
        kernel=read_sum(node["kernel"], d),
        slopes=read_transforms(slopes, d)[0],
        scaling=scaling,
        width=width,
        target_transform=node["target_transform"].optional(Node.one_of, ["log"]),
        power=node["power"].optional(Node.number, low=0, high=1.99) or 0.0,
        noise=node["noise"].optional(Node.number, low=POSITIVE),
        fingerprint=node["fingerprint"].optional(Node.integer),
        optimism=node["optimism"].number(low=1),
        labels=node["labels"].optional(_labels, width),
    )


def _labels(node: Node, width: int) -> Labels:
    return tuple(map(_label, node.items(width)))


def _label(node: Node) -> Label:
    name, level, *more = node.items(2 if len(node.items()) == 2 else 5)  # format 2 has pairs
    rest: Any = more and (more[0].optional(Node.text), more[1].each(Node.text), more[2].flag())
    return Label(name.text(), level.optional(Node.text), *rest)


@record("network", Network, "initial_weights weights signs augmented_weights augmented")
def _network(node: Node, d: int) -> Network:
    signs = node["signs"].floats(None, low=-1, high=1, single=True)
    width = len(signs)
    node.require(width and width % 2 == 0, "have its neurons in pairs")
    arrays = (
        node["initial_weights"].floats(width, d, single=True),
        node["weights"].floats(width, d, single=True),
        signs,
        node["augmented_weights"].floats(width, single=True),
    )
    node.require(all(array.dtype == signs.dtype for array in arrays), "be of one precision")
    return Network(*arrays, node["augmented"].flag())


@FUNCTIONS.record("network_function", NetworkFunction, "network target_spread")
def _network_function(node: Node, d: int, targets: int) -> NetworkFunction:
    node.require(targets == 1, "be of one target")
    return NetworkFunction(_network(node["network"], d), node["target_spread"].number(low=POSITIVE))


@VALUES.record("projection", Projection, "basis eigenvalues is_of_ntk")
def _projection(node: Node) -> Projection:
    eigenvalues = node["eigenvalues"].floats(None, low=POSITIVE)
    basis = node["basis"].floats(None, len(eigenvalues))
    return Projection(basis, eigenvalues, node["is_of_ntk"].flag())
