"""Transforms and kernels, their bases, and the functions and variances that are built on those."""

from collections.abc import Iterable

import numpy as np

from eigenfit._files.models.node import POSITIVE, Node
from eigenfit._files.models.records.families import BASES, FUNCTIONS, KERNELS, TRANSFORMS, VARIANCES
from eigenfit._files.models.schema import record
from eigenfit._kernels.features import FeatureMap
from eigenfit._kernels.kernel import KernelColumns, Transformed
from eigenfit._kernels.profiles import PROFILES, Profile
from eigenfit._kernels.sum import Sum, Term
from eigenfit._kernels.transforms import Affine, Lift, Matrix, Scale, SideBySide, Transform
from eigenfit._kernels.warp import Warp
from eigenfit._solve.solution import Composed, Expansion
from eigenfit._solve.uncertainty import KernelVariance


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


@KERNELS.record("profile", Profile, "name")
def _profile(node: Node, d: int) -> Profile:
    return PROFILES[node["name"].one_of(PROFILES)]


@KERNELS.record("transformed", Transformed, "kernel transform")
def _transformed(node: Node, d: int) -> Transformed:
    (transform,), d = read_transforms([node["transform"]], d)
    return Transformed(KERNELS.read(node["kernel"], d), transform)


@KERNELS.record("sum", Sum, "terms")
def read_sum(node: Node, d: int) -> Sum:
    terms = node["terms"].each(_term, d)
    node["terms"].require(terms, "hold a term")
    return Sum(terms)


@record("term", Term, "amplitude profile transforms")
def _term(node: Node, d: int) -> Term:
    transforms, d = read_transforms(node["transforms"].items(), d)
    return Term(node["amplitude"].number(low=0), _profile(node["profile"], d), transforms)


@BASES.record("kernel_columns", KernelColumns, "kernel centres")
def read_kernel_columns(node: Node, d: int) -> KernelColumns:
    kernel, centres = KERNELS.read(node["kernel"], d), node["centres"].floats(None, d)
    node["centres"].require(len(centres), "have a row")
    node["kernel"].require(np.isfinite(kernel(centres[:1], centres[-2:])).all(), "be finite")
    return KernelColumns(kernel, centres)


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


@VARIANCES.record(
    "kernel_variance", KernelVariance, "columns ridges noise copies squared_errors groups"
)
def _kernel_variance(node: Node, d: int, targets: int) -> KernelVariance:
    columns = read_kernel_columns(node["columns"], d)
    rows = columns.size
    return KernelVariance(
        columns,
        node["ridges"].floats(rows, low=POSITIVE, high=np.inf),
        node["noise"].number(low=0),
        node["copies"].integers(rows, low=1),
        node["squared_errors"].floats(rows, targets, low=0),
        node["groups"].optional(Node.integers, rows),
    )
