"""Predicting for every row of a table."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from eigenfit._data.geometry import lengths, off_sphere
from eigenfit._data.tables.doubts import Doubts, Tally
from eigenfit._data.tables.encoder import Encoded, Encoder
from eigenfit._data.tables.preparation import Preparation
from eigenfit._data.tables.readers import DateReader
from eigenfit._data.tables.table import Batch, Table
from eigenfit._data.tables.wording import quoted
from eigenfit._files.tables.notices import of_units
from eigenfit._types import Array

# From encoded rows to a column for each output.
Predict: TypeAlias = Callable[[Array], Array]


class Predictions:
    """Predicts batch by batch. A row that lacks part of its site on the sphere gets NaN."""

    def __init__(
        self,
        table: Table,
        preparation: Preparation,
        predict: Predict,
        *,
        n_outputs: int = 1,
        on_sphere: bool = False,
        outcomes: Sequence[str] = (),
    ) -> None:
        self.table, self.encoder = table, Encoder.of(preparation, table, outcomes)
        self._predict, self._n_outputs = predict, n_outputs
        self._on_sphere = on_sphere or preparation.on_globe
        self._doubts, self._siteless = Doubts(self.encoder), Tally()

    def batches(self, columns: Sequence[str] = ()) -> Iterator[tuple[Batch, Array]]:
        """Each batch with its results. It holds `columns`, or else just those that are needed."""
        batches = self.table.batches(columns or list(self.encoder.columns.values()), "Predicting")
        for encoded in self.encoder.encoded(batches):
            usable = self._usable(encoded)
            self._siteless.add(~usable, encoded.batch)
            self._doubts.add(encoded, usable)
            results = np.full((len(usable), self._n_outputs), np.nan)
            if usable.any():
                results[usable] = self._predict(encoded.X[usable])
            yield encoded.batch, results

    def notices(self) -> list[str]:
        readers = self.encoder.readers.values()
        notices = [*self.table.notices, *of_units(readers)]
        n_trained = self.encoder.preparation.n_unnamed_columns
        if not self.table.has_header and len(self.table.columns) + 1 == n_trained:
            notices.append("Took the columns to be those of the training file without the target.")
        for reader in readers:
            if isinstance(reader, DateReader) and reader.order:
                notices.append(f"Read dates in {quoted(reader.name)} in the order {reader.order}.")
        if self._siteless.n_rows:
            notices.append(f"Gave no prediction for {self._siteless} with a blank coordinate.")
        doubts = self._doubts
        return [*notices, *doubts.unseen(), *doubts.blanks(), *doubts.extrapolations()]

    def _usable(self, encoded: Encoded) -> Array:
        """The model would refuse a row off the sphere too, but only here is its line known."""
        if not self._on_sphere:
            return np.ones(len(encoded.X), dtype=bool)
        if self.encoder.preparation.on_globe:
            sizes = encoded.X[:, 0]
            is_off = np.abs(sizes) > 90
            fault = "a latitude of {:g}, beyond ±90°. Check that it is not the longitude"
        else:
            sizes, is_off = lengths(encoded.X), off_sphere(encoded.X)
            fault = (
                "inputs of length {:g}, but the model was fitted on the unit sphere. "
                "Divide each row by its length"
            )
        usable = np.asarray(~encoded.gaps[:, self.encoder.preparation.coordinates].any(axis=1))
        if (rows := np.flatnonzero(is_off & usable)).size:
            place = encoded.batch.place(rows[0])
            raise ValueError(f"On {place}, {self.table.name} has {fault.format(sizes[rows[0]])}.")
        return usable
