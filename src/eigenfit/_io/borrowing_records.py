"""The records of a target that borrows from others: its trend and its error bars."""

from typing import cast

from eigenfit._io.function_records import read_transforms
from eigenfit._io.schema import FUNCTIONS, POSITIVE, POSTERIORS, TRANSFORMS, VARIANCES, Node, record
from eigenfit._io.target_records import read_known_inputs
from eigenfit._kernels.transforms import Affine
from eigenfit._selection.shared_fields import BorrowingBars, Drift, SharedField
from eigenfit._solvers.error_bars import KernelBars


@record("shared_field", SharedField, "rescale function bars measured")
def _shared_field(node: Node, d: int) -> SharedField:
    node["rescale"]["kind"].one_of(["affine"])
    node["bars"]["kind"].one_of(["kernel_bars", "borrowing_bars"])
    (rescale,), d = read_transforms([node["rescale"]], d)
    return SharedField(
        cast(Affine, rescale),
        FUNCTIONS.read(node["function"], d, 1),
        cast(KernelBars, VARIANCES.read(node["bars"], d, 1)),
        read_known_inputs(node["measured"], d, 2),
    )


@TRANSFORMS.record("drift", Drift, "columns factors shifts fields")
def _drift(node: Node, d: int) -> Drift:
    fields = node["fields"].each(_shared_field, d)
    columns = node["columns"].integers(None, high=d + 2 * len(fields) - 1)
    factors, shifts = (node[name].floats(len(columns)) for name in ("factors", "shifts"))
    return Drift(columns, factors, shifts, fields)


@VARIANCES.record(
    "borrowing_bars", BorrowingBars, "posterior noise scale before fields loadings absorbed"
)
def _borrowing_bars(node: Node, d: int, targets: int) -> BorrowingBars:
    node["posterior"]["kind"].one_of(["posterior"])
    before, width = read_transforms(node["before"].items(), d)
    fields = node["fields"].each(_shared_field, width)
    node.require(fields and targets == 1, "be of one target, and have a field")
    return BorrowingBars(
        POSTERIORS.read(node["posterior"], d),
        node["noise"].number(low=0),
        node["scale"].floats(1, low=POSITIVE),
        before=before,
        fields=fields,
        loadings=node["loadings"].floats(len(fields), 2),
        absorbed=node["absorbed"].floats(len(fields), low=0),
    )
