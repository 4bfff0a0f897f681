"""Networks of finite width."""

from eigenfit._files.models.node import Node
from eigenfit._files.models.records.families import FUNCTIONS
from eigenfit._files.models.schema import record
from eigenfit._gdp.network import Network, NetworkFunction


@record("network", Network, "initial_weights weights signs augmented_weights")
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
    return Network(*arrays)


@FUNCTIONS.record("network_function", NetworkFunction, "network")
def _network_function(node: Node, d: int, targets: int) -> NetworkFunction:
    node.require(targets == 1, "be of one target")
    return NetworkFunction(_network(node["network"], d))
