"""A learned kernel as a value, and the functions of a log target."""

import numpy as np

from eigenfit._files.models.node import POSITIVE, Node
from eigenfit._files.models.records.families import FUNCTIONS, VARIANCES
from eigenfit._files.models.records.fitted import read_scaling
from eigenfit._files.models.records.kernels import read_sum
from eigenfit._files.models.schema import record
from eigenfit._files.models.values import VALUES
from eigenfit._kernels.learned import ChosenForLog, LearnedKernel
from eigenfit._kernels.profiles import NAMES
from eigenfit._solve.log_target import Exponential, Exponentiated, LogNormalVariance
from eigenfit._types import Labels


@VALUES.record(
    "learned_kernel", LearnedKernel, "kernel scaling width target_transform optimism labels"
)
def _learned_kernel(node: Node) -> LearnedKernel:
    width = node["width"].integer(low=1)
    scaling = read_scaling(node["scaling"], width)
    transform = node["target_transform"].optional(Node.one_of, ["log"])
    kernel = read_sum(node["kernel"], len(scaling.columns))
    optimism, labels = node["optimism"].number(low=1), node["labels"].optional(_labels, width)
    return LearnedKernel.of(kernel, scaling, width, transform, optimism, labels)


def _labels(node: Node, width: int) -> Labels:
    pairs = (label.items(2) for label in node.items(width))
    return tuple((name.text(), level.optional(Node.text)) for name, level in pairs)


@VALUES.record("chosen_for_log", ChosenForLog, name=str)
def _chosen_for_log(node: Node) -> ChosenForLog:
    return ChosenForLog(node["name"].one_of(NAMES))


@record("exponential", Exponential, "origin intercept slope low high")
def _exponential(node: Node, targets: int) -> Exponential:
    origin, low, high = (node[name].floats(targets) for name in ("origin", "low", "high"))
    node["high"].require(np.all(high > np.maximum(origin, low)), "lie above origin and low")
    slope = node["slope"].floats(targets, low=POSITIVE)
    return Exponential(origin, node["intercept"].floats(targets), slope, low, high)


@FUNCTIONS.record("exponentiated", Exponentiated, "function link")
def _exponentiated(node: Node, d: int, targets: int) -> Exponentiated:
    function = FUNCTIONS.read(node["function"], d, targets)
    return Exponentiated(function, _exponential(node["link"], targets))


@VARIANCES.record("log_normal_variance", LogNormalVariance, "mean variance")
def _log_normal_variance(node: Node, d: int, targets: int) -> LogNormalVariance:
    mean = _exponentiated(node["mean"], d, targets)
    return LogNormalVariance(mean, VARIANCES.read(node["variance"], d, targets))
