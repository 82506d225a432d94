"""Which fields make a record strange, and what was expected of them.

A field's contribution is −log ∫ min(p(v), p(value)) dv, where p is its density given the other
fields. That is 0 at the likeliest value and about z²/2 in a Gaussian's tail. It has no unit, and
is high in a gap between two modes, but not beside a spike of tied values.
"""

from typing import Any

import numpy as np

from anydensity._data.schema import Field
from anydensity._data.table import Table
from anydensity._data.values import label
from anydensity._densities.density import Density
from anydensity._errors import InputError
from anydensity._jit.arrays import Bools, Floats, Ints
from anydensity._queries.conditional import (
    Conditionals,
    focused,
    invert,
    probabilities,
    spread,
    without,
)
from anydensity._queries.model import Model
from anydensity._queries.situation import batches

_LEVELS = 0.01, 0.5, 0.99
_NOTABLE = 3.5  # about the contribution of a value 3 standard deviations out
_MAX_CULPRITS = 4
_MAX_LABELS = 5
_MIN_SHARE = 1e-3  # of a component, for it to count toward an expected range
_SPARE = 2  # suspects examined beyond those asked for

Blame = dict[str, Any]


def explain(model: Model, table: Table, most: int | None = None) -> list[list[Blame]]:
    """For each row its observed fields, most to blame first; none for a row without any.

    A field is `{"name", "value", "contribution", "direction", "expected"}`.
    """
    if most is not None and most < 1:
        raise InputError(f"most: expected a whole number from 1 up, not {most}")
    entries = model.schema.columns
    found: list[list[Blame]] = [[] for _ in range(table.size)]
    for places, rows, density in batches(model, table, 512 // max(len(entries), 1)):
        blames = _explain(focused(density, rows), entries, rows, most)
        for place, fields in zip(places.tolist(), blames, strict=True):
            found[place] = sorted(fields, key=lambda it: -it["contribution"])[:most]
            for it in found[place]:
                if it["value"] is None:  # a label that the vocabulary lacks
                    it["value"] = label(table.columns[it["name"]][place])
    return found


def _explain(
    density: Density, entries: list[Field], rows: Floats, limit: int | None
) -> list[list[Blame]]:
    """Score each suspect given the fields that are not culprits, since one fault hides another.

    An ordinary value can then still be the other half of a broken relation. So a suspect that
    looked wrong beside the culprits is also scored beside them, and the higher score stands.
    """
    first, worst, culprits = _screen(density, rows)
    ranks = np.argsort(np.argsort(-worst, axis=1, kind="stable"), axis=1)
    suspects = ~np.isnan(rows) & (ranks < (min(limit or rows.shape[1], rows.shape[1]) + _SPARE))
    has_others = culprits.sum(axis=1, keepdims=True) > culprits
    row, field = np.nonzero(suspects)
    again, field_again = np.nonzero(suspects & has_others & ~culprits & (first > 0))
    contexts = np.vstack([np.where(culprits, np.nan, rows)[row], rows[again]])
    row, field = np.concatenate([row, again]), np.concatenate([field, field_again])
    contexts[np.arange(len(row)), field] = rows[row, field]
    kept: list[dict[int, Blame]] = [{} for _ in rows]
    blames = _blame(density, entries, contexts, field)
    for i, j, blame in zip(row.tolist(), field.tolist(), blames, strict=True):
        if j not in kept[i] or blame["contribution"] > max(kept[i][j]["contribution"], 2):
            kept[i][j] = blame
    return [list(fields.values()) for fields in kept]


def _screen(density: Density, rows: Floats) -> tuple[Floats, Floats, Bools]:
    """Set the worst field aside while one stands out, by log densities alone.

    A field's suspicion is the log odds that it was drawn flat over its usual span, rather than
    given the others. Returns the first and the highest suspicions, and the fields set aside,
    all [n, width].
    """
    log_span = np.log(np.concatenate([3 * spread(density)[1], density.space.sizes]))
    rounds = np.full((_MAX_CULPRITS, *rows.shape), -np.inf)
    left, active = rows.copy(), np.arange(len(rows))
    for suspicion in rounds:
        at, field = np.nonzero(~np.isnan(left[active]))
        row = active[at]
        logs = density.logpdf(np.vstack([left[active], without(left[row], field)]))
        suspicion[row, field] = logs[len(active) :] - logs[at] - log_span[field]
        active = active[suspicion[active].max(axis=1) > _NOTABLE]
        if not len(active):
            break
        left[active, suspicion[active].argmax(axis=1)] = np.nan
    return rounds[0], rounds.max(axis=0), np.isnan(left) & ~np.isnan(rows)


def _blame(density: Density, entries: list[Field], rows: Floats, fields: Ints) -> list[Blame]:
    """The contribution and expectation of `fields[i]`, given the other cells of `rows[i]`."""
    blames: list[Blame] = [{"name": entries[j].name} for j in fields]
    if len(numeric := np.flatnonzero(fields < density.space.numeric)):
        floors = np.array([entries[j].floor for j in fields[numeric]])
        answers = _numbers(density, rows[numeric], fields[numeric], floors)
        for i, answer in zip(numeric, answers, strict=True):
            blames[i] |= answer
    for j in np.unique(fields[fields >= density.space.numeric]).tolist():
        some = np.flatnonzero(fields == j)
        for i, shares in zip(some, probabilities(density, rows[some], j), strict=True):
            blames[i] |= blame_category(entries[j], int(rows[i, j]), shares)
    return blames


def _numbers(density: Density, rows: Floats, fields: Ints, floors: Floats) -> list[Blame]:
    given = Conditionals(density, rows, fields, min_share=_MIN_SHARE)
    points, below = given.trace(_LEVELS, 0.02)
    low, median, high = invert(points, below, _LEVELS).T
    values = rows[np.arange(len(rows)), fields]
    log_height = density.logpdf(rows) - given.log_evidence
    # The integral over p(value): the width of each gap in the mesh, unless its mass is less.
    widths = np.minimum(
        np.diff(points), np.diff(below) * np.exp(np.minimum(-log_height, 700))[:, None]
    )
    # The mesh is coarse and the shares are pruned far out, where the width is known anyway.
    away = np.abs(values - median)
    beyond = (values < low) | (values > high)
    width = np.where(beyond, 2 * away, widths.sum(axis=1))
    contributions = np.maximum(-log_height - np.log(np.maximum(width, 1e-300)), 0)
    low, median, high = np.maximum([low, median, high], floors)
    # A tied value stands for a whole step of the resolution.
    half = density.space.resolution[fields] / 2
    inside = np.where(contributions > _NOTABLE, "unusual", "ordinary")
    directions = np.where(
        values - half > high, "high", np.where(values + half < low, "low", inside)
    )
    columns = (part.tolist() for part in (values, contributions, directions, low, median, high))
    return [
        {
            "value": value,
            "contribution": contribution,
            "direction": direction,
            "expected": dict(zip(("low", "median", "high"), expected, strict=True)),
        }
        for value, contribution, direction, *expected in zip(*columns, strict=True)
    ]


def blame_category(entry: Field, code: int, shares: Floats) -> Blame:
    """Of a label, from the probabilities of its field's codes."""
    assert entry.vocabulary
    labels = entry.vocabulary.labels
    contribution = max(0.0, -float(np.log(np.minimum(shares, max(shares[code], 1e-300)).sum())))
    likeliest = np.argsort(-shares[1:], kind="stable")[:_MAX_LABELS]
    return {
        "value": labels[code - 1] if code else None,
        "contribution": contribution,
        "direction": "unusual" if contribution > _NOTABLE else "ordinary",
        "expected": {"probabilities": {labels[i]: float(shares[i + 1]) for i in likeliest}},
    }
