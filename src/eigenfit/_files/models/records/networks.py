"""Networks of finite width, and the projections that they may be given."""

from eigenfit._files.models.node import POSITIVE, Node
from eigenfit._files.models.records.families import FUNCTIONS
from eigenfit._files.models.schema import record
from eigenfit._files.models.values import VALUES
from eigenfit._gdp.network import Network, NetworkFunction
from eigenfit._gdp.projection import Projection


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
