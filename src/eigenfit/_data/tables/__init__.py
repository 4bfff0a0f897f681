"""Cells to numbers, for data frames and files alike.

A `Table` is named columns of untouched cells. `learning` decides what each column holds and records
that in a `Preparation`, which is saved with the model. An `Encoder` applies the record to a table.

This file and `preparation` import no Polars, so that fitting plain arrays never loads it.
"""
