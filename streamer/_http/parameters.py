"""Reads the names and conditions of a question, which depend on the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Query

from anydensity._api.base import InputError, split_names
from anydensity._api.model import Snapshot
from streamer._http.conditions import pairs

Key = Annotated[str | None, Query(description="The key; `a,b` for two key fields.")]


@dataclass
class Conditions:
    """What a question is conditioned on: a key, a time and known fields, all as text."""

    key: Key = None
    time: Annotated[str | None, Query(description="ISO 8601, or a Unix time.")] = None
    given: Annotated[
        list[str] | None, Query(description="Known fields: `load=3,zone=eu`, or a JSON object.")
    ] = None

    def record(self, snapshot: Snapshot) -> dict[str, Any]:
        """All three as one partial record."""
        record, options = pairs(self.given or []), snapshot.options
        if self.key is not None:
            values = self.key.split(",") if len(options.key) > 1 else [self.key]
            if not options.key:
                raise InputError("key: this model was learned without --key")
            if len(values) != len(options.key):
                raise InputError(f"key: expected a value for each of {','.join(options.key)}")
            record |= zip(options.key, values, strict=True)
        if self.time is not None:
            if not options.time:
                raise InputError("time: this model was learned without --time")
            record[options.time] = self.time
        return record


def names(snapshot: Snapshot, texts: Sequence[str]) -> list[str]:
    """Split each text at its commas, unless it is a field's whole name."""
    known = {*snapshot.names, snapshot.options.target}
    return [name for text in texts for name in ([text] if text in known else split_names(text))]
