"""Takes changes of fields and frequent new labels into a schema, and recodes the training rows."""

import numpy as np

from anydensity._data.inference import infer
from anydensity._data.look import Change
from anydensity._data.schema import Schema
from anydensity._data.watch import Watch
from anydensity._densities.base import Sample, Space
from anydensity._options import Options


def field_changes(watch: Watch, schema: Schema, options: Options, now: int) -> dict[str, Change]:
    """The fields whose role should change, and the new ones that are steadily present."""
    steady = watch.pending.take_steady(now, options)
    new = {name: Change(infer(name, labels, options), labels) for name, labels in steady.items()}
    return watch.review(schema, options, now) | new


def labels_due(schema: Schema, records: int, since: int) -> bool:
    """A rebuild is costly, so the rarer the new labels, the longer they wait."""
    vocabularies = [entry.vocabulary for entry in schema.fields if entry.vocabulary]
    waiting = sum(n for v in vocabularies for n in v.waiting.values() if n >= _min_count(records))
    return waiting * since >= min(records, 65536) and since >= min(records // 8, 2048)


def revise(
    schema: Schema, sample: Sample, changes: dict[str, Change], options: Options, records: int
) -> Sample | None:
    """Change `schema` in place and return the recoded rows, or return None."""
    columns = {entry.name: x for entry, x in zip(schema.columns, sample.rows.T, strict=True)}
    fresh = {name: it.labels for name, it in changes.items() if schema.admit(name, it.role)}
    changed = bool(fresh) or len(schema.fields) != len(columns)
    for entry in schema.columns:
        if entry.name in fresh:
            columns[entry.name] = np.full(len(sample.rows), np.nan)
            values = fresh[entry.name][-len(sample.rows) :]
            columns[entry.name][-len(values) :] = entry.first_values(values)
            if not entry.vocabulary:
                entry.note(columns[entry.name][:, None], 0)
        elif entry.vocabulary:
            column = columns[entry.name]
            renumber = entry.vocabulary.revise(column, _min_count(records))
            if renumber is not None:
                known, changed = ~np.isnan(column), True
                column[known] = renumber[column[known].astype(np.int64)]
    if not changed:
        return None
    rows = np.ascontiguousarray(np.column_stack([columns[entry.name] for entry in schema.columns]))
    space = Space(schema.declared_resolution(options), schema.sizes)
    kept = ~np.isnan(rows).all(axis=1)
    kept |= not kept.any()
    return Sample(space, rows[kept], sample.ages[kept])


def _min_count(records: int) -> int:
    return 2 if records < 1024 else 4
