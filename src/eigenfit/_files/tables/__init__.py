"""Files of tables in, matrices out, and predictions back into files.

1. `open_table` settles the layout, and gives named columns of untouched cells.
2. `learn_preparation` chooses the inputs, and returns a record to save with the model.
3. `training_arrays`, `cluster_arrays` and `Predictions` apply that record.

Bad input raises `ValueError`. Whatever was done to the data comes back as notices: plain strings,
which may quote the user's text and so need escaping wherever they are shown.
"""

from eigenfit._files.tables.arrays import (
    cluster_arrays,
    require_parquet,
    training_arrays,
    training_places,
)
from eigenfit._files.tables.opening import open_table
from eigenfit._files.tables.options import ReadOptions
from eigenfit._files.tables.parquet import parts_of
from eigenfit._files.tables.predictions import Predictions
from eigenfit._files.tables.roles import Roles
from eigenfit._files.tables.selection import learn_preparation
from eigenfit._files.tables.writing import write_predictions

__all__ = [
    "Predictions",
    "ReadOptions",
    "Roles",
    "cluster_arrays",
    "learn_preparation",
    "open_table",
    "parts_of",
    "require_parquet",
    "training_arrays",
    "training_places",
    "write_predictions",
]
