"""An immutable view of the model, which any thread may query."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from anydensity._data.context import Context
from anydensity._data.table import Table
from anydensity._data.transforms import History
from anydensity._densities.density import Density
from anydensity._ensemble.pool import Slot
from anydensity._jit.arrays import Floats
from anydensity._model.learner import Learner
from anydensity._model.scores import Scores
from anydensity._options import Options
from anydensity._sequence.series.forecast import Forecaster
from anydensity._state import clone


class Snapshot:
    """Wraps a private copy of the learner, which never learns again."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.schema, self.target = learner.schema, learner.target
        self.ready: bool = learner.ready
        self.records: int = learner.records
        self.options: Options = learner.options
        self.names: tuple[str, ...] = learner.schema.names

    @classmethod
    def of(cls, learner: Learner) -> "Snapshot":
        """A copy of the learner as it is now, less its training rows and its samples of fields."""
        ensemble = learner.ensemble and replace(learner.ensemble, reservoir=None)
        target = learner.target and learner.target.published()
        watch = learner.watch.published()
        return cls(clone(replace(learner, ensemble=ensemble, target=target, watch=watch)))

    def score(self, table: Table, history: History | None = None) -> Scores:
        return self.learner.score(table, history)

    def situate(self, table: Table) -> tuple[Floats, Callable[[int], Density]]:
        return self.learner.situate(table)

    def forecaster(self, key: str) -> Forecaster:
        it, config = self.learner, self.learner.sequence_config
        calendars = it.detector.calendars(it.config, key)
        return Forecaster(config, it.sequences.states_of(config, key), calendars)

    def times(self, table: Table) -> Floats:
        """Each row's seconds since 1970; NaN where unknown."""
        return Context.of(table, self.options, self.learner.day_first).times

    def describe(self) -> dict[str, Any]:
        """What the model holds, as JSON data."""
        learner, ensemble = self.learner, self.learner.ensemble
        ignored = dict.fromkeys(learner.watch.pending.values, "new, and not yet steadily present")
        keys, (stacked, baseline) = learner.detector.keys, learner.recent
        members: Iterable[tuple[Slot, float]] = ()
        if ensemble:
            members = zip(ensemble.pool.slots, ensemble.pool.stacker.weights, strict=True)
        return {
            "state": "ready" if self.ready else "warming",
            "records": self.records,
            "rejected": sum(learner.rejected.values()),
            "rejected_by_reason": dict(learner.rejected),
            "fields": self._fields(),
            "ignored": [
                {"name": name, "reason": reason}
                for name, reason in (learner.schema.ignored | ignored).items()
            ],
            "members": [
                {
                    "name": f"{slot.member.name} #{slot.serial}",
                    "kind": slot.kind,
                    "weight": float(w),
                }
                for slot, w in members
            ],
            "log_density": float(stacked.mean()) if len(stacked) else None,
            "information_gain": float((stacked - baseline).mean()) if len(stacked) else None,
            "gated": ensemble.gated if ensemble else 0,
            "drifts": ensemble.drift.count if ensemble else 0,
            "alerts": learner.alerts,
            "shed": learner.shed,
            "shed_share": learner.shed / max(learner.records, 1),
            "paused": learner.paused,
            "keys": {
                "active": len(keys.blocks) - keys.silent if learner.options.key else 0,
                "silent": keys.silent,
                "expired": keys.expired,
                "overflow": keys.overflow,
            },
            "member_failures": ensemble.pool.failures if ensemble else 0,
            "target": self.target and self.target.summary(),
        }

    def _fields(self) -> list[dict[str, Any]]:
        schema, ensemble = self.learner.schema, self.learner.ensemble
        if ensemble is None:
            return []
        names = [entry.name for entry in schema.columns]
        resolution = dict(zip(names, ensemble.pool.space.resolution.tolist(), strict=False))
        return [
            {"name": entry.name, "kind": entry.kind, "invalid": entry.invalid}
            | (
                {"categories": len(entry.vocabulary.labels), "other": entry.vocabulary.overflow}
                if entry.vocabulary
                else {"resolution": resolution[entry.name]}
            )
            for entry in schema.fields
        ]
