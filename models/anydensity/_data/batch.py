"""A table, encoded: what the learning step works on."""

from typing import NamedTuple

import numpy as np

from anydensity._data.context import Context
from anydensity._data.table import Table
from anydensity._jit.arrays import Bools, Floats, Ints

NO_FIELD = "no_modelled_field"


class Batch(NamedTuple):
    """`rows`, `context` and `places` hold the table's m rows that have a modelled field."""

    table: Table
    rows: Floats  # [m, width]
    context: Context
    places: Ints  # [m] where each lies in the table
    end_time: float  # of the table's last row; NaN if unknown
    start: int = 0  # where the table lies in the one that it is a part of

    @classmethod
    def of(cls, table: Table, rows: Floats, context: Context, start: int = 0) -> "Batch":
        """From the rows [n, width] and the context of the whole table."""
        end_time = context.times[-1] if table.size else np.nan
        if not np.isnan(rows[:, 0]).any():
            return cls(table, rows, context, np.arange(len(rows)), end_time, start)
        usable = np.asarray(~np.isnan(rows).all(axis=1))
        places = np.flatnonzero(usable)
        return cls(table, rows[usable], context.where(usable), places, end_time, start)

    def where(self, chosen: Bools) -> "Batch":
        """With these [m] of its rows."""
        context, places = self.context.where(chosen), self.places[chosen]
        return self._replace(rows=self.rows[chosen], context=context, places=places)

    @property
    def rejected(self) -> dict[int, str]:
        """Why each other row was left out, by its place counted from `start`."""
        if len(self.places) == self.table.size:
            return {}
        others = np.delete(np.arange(self.table.size), self.places).tolist()
        return {self.start + row: self.table.rejected.get(row, NO_FIELD) for row in others}
