"""The detector: keys, their incidents and the calibration, around the kernel in `kernel.py`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import numpy as np

from anydensity._anomaly import calibration, kernel, running
from anydensity._anomaly.alert import Alert, Event, Raised
from anydensity._anomaly.arguments import Detections, Policy, Records, Setting, Shared, Work
from anydensity._anomaly.calibration import BINS, DEFAULT_MAP, Calibration
from anydensity._anomaly.decision import ACCEPTED
from anydensity._anomaly.incidents import Incidents
from anydensity._anomaly.mode import Mode
from anydensity._anomaly.patterns import WHOLE, Patterns
from anydensity._anomaly.recode import recoded
from anydensity._anomaly.state import PEAKS, Shape, keys_of
from anydensity._data.context import Context
from anydensity._data.recoding import Recoding
from anydensity._data.schema import MAX_FIELDS, Schema
from anydensity._data.times import week_seconds
from anydensity._densities.base import Member
from anydensity._densities.broad import Broad
from anydensity._densities.density import Density
from anydensity._ensemble.pool import Pool
from anydensity._jit.arrays import Bools, Floats, Ints, Record, Singles
from anydensity._jit.chain import BoundKernel, Calls
from anydensity._options import Options
from anydensity._sequence import layout as at
from anydensity._sequence import member, profiles
from anydensity._sequence.cache import room
from anydensity._sequence.deferred import Copy, Deferred
from anydensity._sequence.keys import SAMPLED, Keys
from anydensity._sequence.own import GlobalPrior
from anydensity._sequence.recode import MANY_LABELS
from anydensity._state import Stored, require_shapes

_SWEEP = 2**16  # records between sweeps of the patterns
_NO_CLOCK_RATES = 1e-3, 1e-4  # of alerts and incidents, until there is a clock for a rate by time
_FIRST_NOTICES = 16  # that there is room for


class DetectorConfig(NamedTuple):
    """What the kernel needs to know of the fields, the global prior and the options."""

    broad: Broad
    options: Options
    shape: Shape
    setting: Setting

    @classmethod
    def of(cls, schema: Schema, broad: Broad, options: Options) -> "DetectorConfig":
        keyed = bool(options.key)
        shared = ~np.isnan(schema.declared_resolution(options)) | (not keyed)
        rules = [options.rule_of(it.name) for it in schema.columns if not it.vocabulary]
        signs = {"up": 1, "down": -1}
        directions = np.array([signs.get(it.get("direction", ""), 0) for it in rules], float)
        min_changes = np.array([it.get("min_change", 0) for it in rules], float)
        alerts, incidents = options.alerts, options.incidents
        policy = Policy(
            alerts.share or _NO_CLOCK_RATES[0],
            alerts.per_second,
            incidents.share or _NO_CLOCK_RATES[1],
            incidents.per_second,
            float(options.memory or 0),
            bool(directions.any() or min_changes.any()),
            directions,
            min_changes,
        )
        shape = Shape.of(broad.space, keyed, bool(options.time))
        setting = Setting(shape.layout, GlobalPrior.of(broad, shared), policy)
        return cls(broad, options, shape, setting)


@dataclass
class Detector(Stored):
    """The keys' states and the calibration. `maps` and `counts` have a row for each pattern."""

    keys: Keys = field(default_factory=Keys)
    incidents: Incidents = field(default_factory=Incidents)
    patterns: Patterns = field(default_factory=Patterns)
    maps: Floats = field(default_factory=lambda: np.tile(DEFAULT_MAP, (WHOLE + 1, 1)))
    counts: Singles = field(default_factory=lambda: np.zeros((WHOLE + 1, BINS), np.float32))
    tail: Floats = field(default_factory=lambda: np.array(calibration.FIRST_TAIL))
    tail_counts: Singles = field(default_factory=lambda: np.zeros(BINS, np.float32))
    shares: Singles = field(default_factory=lambda: np.ones(BINS, np.float32))
    peaks: Floats = field(default_factory=lambda: np.zeros(PEAKS.itemsize // 8))  # of all keys
    burstiness: Floats = field(default_factory=lambda: np.zeros((MAX_FIELDS, 2)))
    totals: Floats = field(default_factory=lambda: np.zeros(2 + at.CLOCK_SIZE))
    swept: float = 0.0
    broad: Broad | None = None  # the pool's, as it was at the last review
    # A copy of the pool's best member, to find the fields that do not fit the others.
    settled: Deferred[Member | None] = Deferred(type(None))  # noqa: RUF009
    settled_at: float = 0.0

    def __post_init__(self) -> None:
        n = max(len(self.maps), 1 + max(self.patterns.maps.values(), default=WHOLE))
        require_shapes(self, np.float64, maps=(n, at.MAP_SIZE), totals=(2 + at.CLOCK_SIZE,))
        require_shapes(self, np.float64, tail=(len(calibration.FIRST_TAIL),))
        require_shapes(self, np.float64, peaks=(PEAKS.itemsize // 8,), burstiness=(MAX_FIELDS, 2))
        require_shapes(self, np.float32, counts=(n, BINS), tail_counts=(BINS,), shares=(BINS,))

    def run(
        self,
        config: DetectorConfig,
        rows: Floats,
        global_log_density: Floats,
        in_range: Bools,
        it: Context,
        mode: Mode,
        banded: bool = False,
    ) -> Detections:
        """Score `rows` [n, width], given `global_log_density` [n] and `in_range` [n]."""
        options, shape, changes = config.options, config.shape, mode >= Mode.WATCH
        n, patterns = len(rows), self.maps_for(rows, mode == Mode.LEARN)
        moments = week_seconds(it.times, options.timezone) if options.time else it.times
        out = Detections.empty(shape, n, min(n, _FIRST_NOTICES) if changes else 0, banded)
        arrays = rows, global_log_density, patterns, it.times, moments, in_range
        given: Any = map(np.ascontiguousarray, arrays)
        records, start = Records(*given), 0
        max_keys = options.max_keys if mode == Mode.LEARN else 0
        while start < n:
            end = start + room(shape.size, len(self.keys.names))
            names = it.keys[start:end] if it.keys else [""]
            if changes:
                blocks, slots = self.keys.checkout(names, shape.size, max_keys)
            else:
                blocks, slots = self.keys.copies(names, shape.size)
            if not it.keys:
                slots = slots.repeat(n)
            elif mode == Mode.LEARN:
                self.keys.overflow += int((slots == len(blocks) - 1).sum())
            known = shape.views(blocks), config.setting, self._shared(), int(mode)
            places, start = np.arange(start, start + len(slots)), start + len(slots)
            if changes:
                out = running.in_order(records, places, slots, known, shape, out)
            else:
                running.key_by_key(records, places, slots, known, shape, out)
        return out

    def calls(
        self, config: DetectorConfig, record: Records, blocks: Floats, out: Detections
    ) -> Calls:
        """`run` on one record, whose key's block is the first row of `blocks` [2, size].

        The second row is blank. The calls are good until `maps` or `config` is replaced.
        """
        states, work = config.shape.views(blocks), Work.empty(config.shape)
        first = record, *np.zeros((2, 1), np.int64), states, config.setting, self._shared()
        score, learn = ((*first, int(mode), out, work) for mode in (Mode.SCORE_NEXT, Mode.LEARN))
        return Calls([BoundKernel(kernel.detect, score)], [BoundKernel(kernel.detect, learn)])

    def _shared(self) -> Shared:
        maps, counts = self.maps.ravel(), self.counts.ravel()
        calibrated = Calibration(maps, counts, self.tail, self.tail_counts, self.shares)
        return Shared(calibrated, self.peaks.view(PEAKS), self.burstiness, self.totals)

    @property
    def settled_member(self) -> Member | Copy | None:
        """`settled`, which may still have to be called."""
        held = vars(self)["settled"]
        return held if isinstance(held, Copy) else self.settled

    @property
    def last_incident(self) -> int:
        """The highest number that an incident has had."""
        return int(self.totals[1])

    def skip_incidents(self, last: int) -> None:
        """Number the next incident above `last`."""
        self.totals[1] = max(self.totals[1], last)

    def maps_for(self, rows: Floats, learn: bool) -> Ints:
        """Each row's quantile map [n], by its pattern of missing fields. Learning may add maps."""
        patterns = self.patterns.find(rows, learn)
        if learn and (more := patterns.max(initial=0) + 1 - len(self.maps)) > 0:
            self.maps = np.vstack([self.maps, np.tile(DEFAULT_MAP, (more, 1))])
            self.counts = np.vstack([self.counts, np.zeros((more, BINS), np.float32)])
        return patterns

    def weight_left(self) -> float:
        """The weight that the first keys' own members leave, on average, to the pool."""
        own = self.keys.cache.heads(at.OWN + 1, SAMPLED)[:, at.OWN]
        return 1 - float(own.sum()) / max(len(own), 1)

    def set_prior(self, pool: Pool) -> None:
        self.broad = cast(Broad, pool.slots[0].member)

    def review(
        self, pool: Pool, options: Options, behind: bool = False, muted: Collection[str] = ()
    ) -> Raised:
        """Upkeep at a fixed count of records. It reports silent and gone keys, with no row.

        While a part of the source is `behind` the rest, no key is either. Nor is a `muted` one.
        """
        self.set_prior(pool)
        now, out = float(self.totals[0]), Raised([], [])
        if now - self.swept >= _SWEEP:
            self.swept, freed = now, self.patterns.sweep()
            self.maps[freed], self.counts[freed] = DEFAULT_MAP, 0
        if not options.key:
            due = self.settled_member is None or now - self.settled_at >= min(now / 4, 16384)
            if due and not self.incidents.open:
                best = pool.slots[int(pool.stacker.fitted.argmax())]
                self.settled, self.settled_at = Copy(best.member), now
            return out
        self.keys.excuse(muted, now)
        silent, gone = ([], []) if behind else self.keys.sweep(now, options.max_keys)
        for key in silent:
            if not (number := self.incidents.number(key)):
                self.skip_incidents(number := self.last_incident + 1)
            since = self._reopen(key, number) if key in self.keys.names else None
            out.events.append(event := self.incidents.report(key, options, number, [], since))
            out.alerts.append(Alert(-1, number, event.key, None))
        for key in gone:
            out.events.extend(self.incidents.resolve(key, options, "expired"))
        return out

    def adopt(self, incidents: Incidents, shape: Shape) -> None:
        """Have these open and no others, so that each event that was sent still gets its end."""
        for key in {"", *self.incidents.open} & self.keys.blocks.keys():
            states = shape.views(np.frombuffer(self.keys.blocks[key]).copy()[None])
            states.keys["incident"] = states.fields["blamed"] = states.blocks[0, at.INCIDENT] = 0
            if key not in incidents.open:  # if it is silent, that is to be reported again
                states.blocks[0, at.SILENT] = 0
            self.keys.put([key], states.blocks)
        self.incidents = incidents
        self.keys.admit(incidents.open, shape.size)
        for key in incidents.open:
            self._reopen(key, incidents.number(key))

    def accept(self, number: int, options: Options) -> list[Event]:
        """Resolve an open incident. Its key learns it as normal, or is forgotten if silent."""
        key = next((it for it in self.incidents.open if self.incidents.number(it) == number), None)
        if key is None:
            return []
        [event] = self.incidents.resolve(key, options, "accepted")
        if event.silent and self.keys.is_silent(key):
            self.keys.forget(key)
        elif key in self.keys.names:
            block = np.frombuffer(self.keys.blocks[key]).copy()[None]
            keys_of(block)[0]["incident"]["held"] = ACCEPTED
            self.keys.put([key], block)
        return [event]

    def _reopen(self, key: str, number: int) -> float | None:
        """Give a key an incident that its next calm records resolve. Returns its last time."""
        block = np.frombuffer(self.keys.blocks[key]).copy()[None]
        [head] = keys_of(block)
        head["incident"]["open"], head["incident"]["calm"], block[0, at.INCIDENT] = 1, 0, number
        head["incident"]["held"] = min(head["incident"]["held"], 1)
        self.keys.put([key], block)
        return float(head["time"]) or None

    def recode(self, recoding: Recoding, config: DetectorConfig) -> None:
        """Follow a change of fields or labels, to those of `config`."""
        new = config.shape
        old = Shape.of(recoding.before, new.layout.keyed, new.layout.timed)
        if not recoding.same_fields:
            self.patterns = Patterns()
            self.maps[1:], self.counts[1:] = DEFAULT_MAP, 0
        if (recoding.after.sizes[recoding.categorical < 0] > MANY_LABELS).any():
            # Many labels raise every score, so the earlier ones are no measure.
            self.maps[0], self.counts[0] = DEFAULT_MAP, 0
            self.tail[:], self.tail_counts[:], self.shares[:] = calibration.FIRST_TAIL, 0, 1
        places = recoding.columns
        self.burstiness[: len(places)] = np.where(places[:, None] < 0, 0, self.burstiness[places])
        for names, blocks in self.keys.in_groups(old.size):
            self.keys.put(names, recoded(blocks, old, new, recoding, config.setting.prior))
        self.settled = None

    def calendars(self, config: DetectorConfig, key: str) -> Record:
        """A copy of a key's [d], or blank ones."""
        blocks, slots = self.keys.copies([key], config.shape.size)
        return config.shape.views(blocks).calendars[slots[0], : config.shape.layout.d].copy()

    def densities(
        self, config: DetectorConfig, pool: Pool, it: Context
    ) -> Callable[[int], tuple[Density, Singles]]:
        """The density that applies to each record, and its fields' seasons [d, 2]."""
        layout, moments = config.shape.layout, week_seconds(it.times, config.options.timezone)

        def density(row: int) -> tuple[Density, Singles]:
            key = it.keys[row] if it.keys else ""
            state = np.frombuffer(self.keys.blocks.get(key) or bytes(8 * layout.size))
            moment = state[at.TIME] if np.isnan(moments[row]) else moments[row]
            seasons = profiles.expect_all(self.calendars(config, key), np.array([moment]))[0]
            if not state[at.LEARNED]:
                return pool.density, seasons
            own = member.unpack(state, layout, config.setting.prior, seasons[:, 0], layout.active)
            return member.stacked(pool.density, state, own), seasons

        return density
