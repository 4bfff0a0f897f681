"""The model that the command line saves: a regressor, and the preparation of its table."""

from eigenfit._estimators.base import Regressor
from eigenfit._files.models.node import Node
from eigenfit._files.models.records.estimators import ADDITIONS, with_additions
from eigenfit._files.models.records.families import MODELS
from eigenfit._files.models.records.preparation import read_preparation
from eigenfit._files.table_model import TableModel


@MODELS.record("table", TableModel, "estimator preparation", **ADDITIONS)
def _table(node: Node) -> TableModel:
    estimator, preparation = MODELS.read(node["estimator"]), read_preparation(node["preparation"])
    node["estimator"].require(isinstance(estimator, Regressor), "be a regressor")
    columns = 3 if preparation.on_globe else sum(preparation.widths)
    node["preparation"].require(columns == estimator.n_features_in_, "agree with n_features_in_")
    return with_additions(node, TableModel(estimator, preparation))
