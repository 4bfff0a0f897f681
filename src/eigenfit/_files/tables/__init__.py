"""Tables in, matrices out, and predictions back into tables.

A table goes through three steps:

1. `open_table` or `wrap_frame` settles the layout, and gives named columns of untouched cells.
2. `learn_preparation` decides what each column is, and returns a record to save with the model.
3. `training_arrays`, `cluster_arrays`, `predict_table` and `write_predictions` apply that record.

Bad input raises `ValueError`. Whatever was done to the data comes back as notices: plain strings,
which may quote the user's text and so need escaping wherever they are shown.
"""

from eigenfit._files.tables.arrays import (
    TrainingArrays,
    cluster_arrays,
    require_parquet,
    training_arrays,
)
from eigenfit._files.tables.frames import wrap_frame
from eigenfit._files.tables.learning import learn_preparation
from eigenfit._files.tables.opening import open_table
from eigenfit._files.tables.options import ReadOptions
from eigenfit._files.tables.predictions import encode_table, predict_table, write_predictions
from eigenfit._files.tables.preparation import CategoryInput, DateInput, NumberInput, Preparation
from eigenfit._files.tables.roles import Roles
from eigenfit._files.tables.table import Table

__all__ = [
    "CategoryInput",
    "DateInput",
    "NumberInput",
    "Preparation",
    "ReadOptions",
    "Roles",
    "Table",
    "TrainingArrays",
    "cluster_arrays",
    "encode_table",
    "learn_preparation",
    "open_table",
    "predict_table",
    "require_parquet",
    "training_arrays",
    "wrap_frame",
    "write_predictions",
]
