"""Records drawn from the density."""

import numpy as np

from anydensity._errors import InputError
from anydensity._queries.model import Model
from anydensity._queries.rounding import Rounding
from anydensity._queries.situation import Given, situation


def sample(
    model: Model, n: int, seed: int | None = None, given: Given = None
) -> list[dict[str, object]]:
    """`n` records that agree with `given`, with values that their fields can take."""
    for name, value in (("n", n), ("seed", seed)):
        if value is not None and value < 0:
            raise InputError(f"{name}: expected a whole number from 0 up, not {value}")
    row, density = situation(model, given)
    rounding = Rounding(model.schema.columns, density)
    free = np.flatnonzero(np.isnan(row[: density.space.numeric])).tolist()
    rows = rounding.sharpened(density, free).sample(row, n, np.random.default_rng(seed))
    for j in free:
        rows[:, j] = rounding.drawn(j, rows[:, j])
    return model.schema.decode(rows)
