"""The warm-up: the first records are kept as text until the fields can be inferred."""

import difflib
from collections.abc import Container, Mapping

from anydensity._data.inference import infer
from anydensity._data.pending import labels_of
from anydensity._data.schema import Schema
from anydensity._data.table import Table
from anydensity._errors import InputError
from anydensity._options import Options, base_name, covers

WARM_UP = 128
_MIN_VALUES = 4  # a rarer field waits until it is steadily present


def records_of(table: Table, options: Options) -> list[dict[str, str] | None]:
    """Each row's labels by name; None for a row with nothing that could be modelled."""
    records: list[dict[str, str]] = [{} for _ in range(table.size)]
    for name, cells in labels_of(table, list(table.columns), table.size).items():
        for row, text in cells:
            records[row][name] = text
    unmodelled = {*options.ignore, *options.key, options.time}
    return [record if record.keys() - unmodelled else None for record in records]


def infer_schema(
    records: list[dict[str, str]],
    options: Options,
    seen: Container[str] = (),
    roles: Mapping[str, str] | None = None,
) -> Schema:
    """The schema of the warm-up. Refuses a declared field that is in no record, nor in `seen`.

    `roles` are those that earlier records have settled.
    """
    values: dict[str, list[str]] = {}
    for record in records:
        for name, text in record.items():
            values.setdefault(name, []).append(text)
    declared = *options.fields, *options.categorical, *options.numeric, *options.resolution
    held = {*values, *map(base_name, values)}
    for name in filter(None, (*declared, *options.rules, *options.key, options.time)):
        if name not in held and name not in options.ignore and name not in seen:
            near = difflib.get_close_matches(name.lower(), {k.lower(): k for k in values}, 1)
            hint = "".join(f"; is it {k!r}?" for k in values if [k.lower()] == near)
            raise InputError(f"none of the first {len(records)} records has {name!r}{hint}")
    schema = Schema()
    for name, labels in values.items():
        present = len(labels) >= min(_MIN_VALUES, len(records) // 2) or covers(options.fields, name)
        if present and schema.admit(name, (roles or {}).get(name) or infer(name, labels, options)):
            schema.fields[-1].first_values(labels)
    for entry in schema.fields:
        if entry.vocabulary and covers(options.rules, entry.name):
            raise InputError(f"{entry.name!r} is categorical, and only a number can have a rule")
    return schema
