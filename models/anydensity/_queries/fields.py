"""Each numeric field's own distribution, whatever the others are."""

from typing import NamedTuple

import numpy as np

from anydensity._jit.arrays import Floats
from anydensity._queries.conditional import Conditionals, focused
from anydensity._queries.model import Model
from anydensity._queries.predict import LEVELS
from anydensity._queries.situation import columns_of, situation


class FieldDistribution(NamedTuple):
    """One numeric field's marginal."""

    name: str
    floor: float  # the lowest value that is reported for it
    quantiles: list[float]  # at `LEVELS`
    conditionals: Conditionals

    def cdf(self, values: Floats) -> Floats:
        return np.asarray(self.conditionals.cdf(values[None])[0])


def field_distributions(model: Model, limit: int) -> list[FieldDistribution]:
    """Those of the first `limit` numeric fields."""
    entries = [it for it in model.schema.fields if not it.vocabulary][:limit]
    (row, density), found = situation(model, None), []
    for entry, j in zip(entries, columns_of(model, [it.name for it in entries]), strict=True):
        curve = Conditionals(focused(density, row[None], [j]), row[None], np.array([j]))
        quantiles = curve.quantiles(LEVELS)[0].clip(entry.floor).tolist()
        found.append(FieldDistribution(entry.name, entry.floor, quantiles, curve))
    return found
