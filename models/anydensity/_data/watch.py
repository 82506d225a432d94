"""Keeps watch over a feed's fields, for new ones and for those whose role should change."""

import re
from dataclasses import dataclass, field, replace

from anydensity._data.inference import KINDS, TIMESTAMP, declared_role
from anydensity._data.look import Change, Look, Subject
from anydensity._data.names import Name
from anydensity._data.pending import PendingFields
from anydensity._data.schema import OVER_LIMIT, Field, Schema
from anydensity._data.table import Table
from anydensity._options import Options
from anydensity._state import Stored

SETTLING = 32768  # records by which the roles in a steady feed are known
_NUMBER = re.compile(r"[-+.\d][-+.\deE]*")


@dataclass
class Watch(Stored):
    """`observe` only takes notes, and `review` decides. So how a stream is cut changes nothing."""

    pending: PendingFields = field(default_factory=PendingFields)
    looks: dict[str, Look] = field(default_factory=dict)

    @property
    def wanted(self) -> list[str]:
        """The fields of the schema whose values `observe` would note."""
        return [name for name, look in self.looks.items() if look.open]

    def published(self) -> "Watch":
        """Without the samples, which may be of identifiers and free text."""
        looks = {
            name: replace(look, values=[], returns=None) if look.open else look
            for name, look in self.looks.items()
        }
        return Watch(self.pending, looks)

    def observe(self, table: Table, schema: Schema, first: int, skip: str | None = None) -> None:
        """Note a table that begins at record number `first`. The field `skip` is not new."""
        known = {*schema.names, *schema.ignored, skip}
        if unknown := [name for name in table.columns if name not in known]:
            self.pending.observe(table, unknown, first)
        self.observe_known(table, first)

    def observe_known(self, table: Table, first: int) -> None:
        for name in self.wanted:
            if name in table.columns:
                self.looks[name].observe(table.columns[name], first)

    def review(
        self, schema: Schema, options: Options, now: int, counted: bool = True
    ) -> dict[str, Change]:
        """The changes to make to the schema's fields, after `now` records.

        If the schema has `counted` the values that it could not encode, a field with none is not
        looked at.
        """
        entries, changes = {entry.name: entry for entry in schema.fields}, {}
        roles = schema.ignored | {name: entry.kind for name, entry in entries.items()}
        self.looks = {name: look for name, look in self.looks.items() if name in roles}
        clock, unnamed = _times(roles, options)
        times = self._read(clock, options, now)
        for name in sorted(roles):
            look, entry = self.looks.get(name), entries.get(name)
            if look and not look.open and now < look.start:
                continue
            if counted and not look and entry and not entry.vocabulary and not entry.invalid:
                continue
            if declared_role(name, options) or options.rule_of(name) or roles[name] == OVER_LIMIT:
                continue
            look = self.looks.setdefault(name, Look())
            if not look.open:
                if not (counted and entry) or _suspect(entry, look):
                    look.begin(now)
            elif look.sampled(now):
                subject = Subject(name, roles[name], options, times.get(look.start, 0.0))
                if change := look.review(subject, now):
                    changes[name] = change
        if clock and any(it.open and it.start == now for it in map(self.looks.get, unnamed) if it):
            self.looks.setdefault(clock, Look()).begin(now)
        return _leaving_a_field(changes, entries)

    def _read(self, clock: str | None, options: Options, now: int) -> dict[int, float]:
        """The time in the sample of the field `clock`, by the record at which it began."""
        if not (clock and (look := self.looks.get(clock)) and look.sampled(now)):
            return {}
        times = {look.start: look.time(options)}
        if clock == options.time:  # it is not reviewed
            look.values = None
        return times


def _times(roles: dict[str, str], options: Options) -> tuple[str | None, list[str]]:
    """A field that surely holds times, if there are others to check against it, and those."""
    times = sorted(name for name, role in roles.items() if role == TIMESTAMP)
    unnamed = [name for name in times if not Name(name).event]
    clock = options.time or next((name for name in times if name not in unnamed), None)
    return clock if unnamed else None, unnamed


def _suspect(entry: Field, look: Look) -> bool:
    """Whether a modelled field has had values, since its last look, that its kind may not suit."""
    before, look.unencoded = look.unencoded, entry.unencoded
    labels = entry.vocabulary.labels if entry.vocabulary else ()
    return before != entry.unencoded or any(map(_NUMBER.fullmatch, labels))


def _leaving_a_field(changes: dict[str, Change], entries: dict[str, Field]) -> dict[str, Change]:
    """A model needs a field, so the last ones stay."""
    roles = {name: entry.kind for name, entry in entries.items()}
    roles |= {name: change.role for name, change in changes.items()}
    if any(role in KINDS for role in roles.values()):
        return changes
    return {name: change for name, change in changes.items() if name not in entries}
