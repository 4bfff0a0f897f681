"""The model that the command line saves: a regressor that finds its columns by name."""

from typing import cast

from eigenfit._data.tables.preparation import Preparation
from eigenfit._estimators.base import Regressor, fitted_of
from eigenfit._files.models.node import Node
from eigenfit._files.models.records.estimators import ADDITIONS, with_additions
from eigenfit._files.models.records.families import MODELS
from eigenfit._files.table_model import TableModel


@MODELS.record("table", TableModel, "estimator", **ADDITIONS)
def _table(node: Node) -> TableModel:
    estimator = MODELS.read(node["estimator"])
    preparation = fitted_of(estimator).preparation if isinstance(estimator, Regressor) else None
    node["estimator"].require(preparation is not None, "be a regressor with a preparation")
    return with_additions(node, TableModel(estimator, cast(Preparation, preparation)))
