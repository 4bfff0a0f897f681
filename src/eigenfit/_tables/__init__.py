"""From files and data frames to matrices, and from predictions back into files.

1. `open_table` settles a file's layout, and gives named columns of untouched cells.
2. `learn_preparation` chooses the inputs, and returns a record to save with the model.
3. `training_arrays`, `cluster_arrays` and `Predictions` apply that record.

Bad input raises `ValueError`. Whatever was done to the data comes back as notices: plain strings,
which may quote the user's text and so need escaping wherever they are shown.
"""
