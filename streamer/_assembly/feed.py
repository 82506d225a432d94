"""Finds out what a source sends, and turns its rows into the records that the model learns."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Literal, Self

import msgspec

from anydensity._api.base import InputError, Options
from anydensity._api.data import FILTERED, Table, select
from streamer._assembly.events import EventWindows
from streamer._assembly.join import Joiner
from streamer._assembly.metrics import Assembler
from streamer._assembly.stage import Output, Stage
from streamer._assembly.survey import Survey, timed_rows
from streamer._assembly.unjoined import Unjoined
from streamer._config.settings import Settings
from streamer._formats.messages import WRONG_FORMAT
from streamer._formats.points import TIME, PointTable, flattened, time_field
from streamer._sources.base import Delivery, Position, Source, Status

_STRAYS = 8  # ordinary records before a feed's points, such as a test message
_WAIT_SECONDS = 0.25
_FOREIGN = (
    "rejecting metric points, as %s was not learned from any: make the model with `replay --save` "
    "on this feed, or give --join none if each point is one of its records"
)

log = logging.getLogger(__name__)


class Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How a model's records are made. It is stored with the model, whose options have the rest."""

    kind: Literal["unknown", "survey", "records", "metrics", "events"] = "unknown"
    width: float = 0.0  # of a join or a window, in seconds
    transforms: dict[str, str] = {}  # of a metric feed, whose series the model cannot tell apart
    learned: Any = None  # the stage's

    @classmethod
    def of(cls, extra: dict[str, Any]) -> "Recipe":
        """From a model file's extra data. One that the library wrote has none."""
        return msgspec.convert(extra.get("feed") or {"kind": "records"}, cls)


class Feed:
    """`options` are the learner's, and are replaced once the feed has shown its key and time.

    Only a `live` feed closes windows by the clock. One with a `step` delivers whole windows.
    """

    def __init__(
        self,
        settings: Settings,
        live: bool = False,
        step: float | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        if settings.join and settings.window:
            raise InputError("--join is for metrics and --window for events; choose one")
        self.options = settings.options
        self.stage: Stage | None = None
        self._settings, self.live, self._step, self._clock = settings, live, step, clock
        self._recipe, self._survey, self._rows = Recipe(), Survey(), 0
        self._waited = self._troubled = clock()
        self._warned = False

    @classmethod
    def of(cls, settings: Settings, source: Source) -> Self:
        live = getattr(source, "live", False)
        return cls(settings, live, None if settings.join else getattr(source, "step", None))

    @property
    def recipe(self) -> Recipe:
        learned = self.stage.learned() if self.stage else None
        return msgspec.structs.replace(self._recipe, learned=learned)

    @property
    def assembles(self) -> bool:
        """Whether its records are other than the source's rows."""
        return self.stage is not None or self._recipe.kind == "survey"

    def wanted(self, saved: Options, recipe: Recipe) -> tuple[Options, Recipe]:
        """What the settings ask of saved state. What a metric feed has shown need not be said."""
        settings, options = self._settings, self._settings.options
        if recipe.kind in ("unknown", "survey"):
            return options, recipe
        if settings.window:
            given = None if settings.time_assumed else options.time
            options = replace(options, time=given or saved.time)
            return _for_events(options), Recipe("events", settings.window)
        width = settings.join or 0.0
        of_points = saved.time == TIME and (recipe.width or settings.format in ("influx", "otlp"))
        if recipe.kind == "metrics" or (recipe.kind == "records" and of_points):
            options = self._completed(saved.key, saved.time)
            width = recipe.width if settings.join is None else width
        if recipe.kind != "metrics":
            return options, Recipe("records", width)
        return _untransformed(options), Recipe("metrics", width, options.transforms, recipe.learned)

    def resume(self, options: Options, recipe: Recipe, state: Any = None) -> None:
        """Go on as a saved model's feed did, with a checkpoint's `state` or with none."""
        self.options, self._recipe = options, recipe
        self._rows = 0 if recipe.kind == "unknown" else _STRAYS
        self.stage = self._stage()
        if self.stage:
            self.stage.restore(recipe.learned, state)
        elif recipe.kind == "survey":
            self._survey.restore(state)

    def export(self) -> Any:
        return self.stage.export() if self.stage else self._survey.export()

    def describe(self, ignored: list[dict[str, str]]) -> dict[str, Any]:
        """Its part of `/v1/model`, given the fields that the learner has `ignored`."""
        kind, width = self._recipe.kind, self._recipe.width or None
        reasons = self.stage.left_out() if self.stage else {}
        feed = {
            "kind": "metrics" if kind == "survey" else kind,
            "key": list(self.options.key),
            "time": self.options.time,
            "join": None if kind == "events" else width,
            "window": width if kind == "events" else None,
            "counters": self.stage.counters() if isinstance(self.stage, Assembler) else [],
            "held": len(self._survey.rows),
        }
        left_out = [{"name": name, "reason": reason} for name, reason in reasons.items()]
        return {"feed": feed, "ignored": ignored + left_out}

    def take(
        self, delivery: Delivery | None, position: Position, status: Status, ended: bool
    ) -> list[Delivery]:
        """The records that are complete now, and the rejected rows. `position` is the last."""
        out = Output()
        if delivery:
            position = delivery.position
            table = matching(self._unless_foreign(delivery.table), self.options)
            delivery = replace(delivery, table=table)
            self._recognise(delivery.table)
            if not self.assembles:
                return [replace(delivery, table=flattened(delivery.table))]
            if self.stage:
                self.stage.add(delivery, out)
            else:
                self._hold(delivery, out)
        if ended and self._recipe.kind == "survey":
            self._settle(out)
        if self.stage and (ended or self._step):
            self.stage.finish(out)
        elif self.stage and self.live:
            self._wait(self.stage, status, out)
        return out.deliveries(position) if delivery or out.records else []

    def read(self, source: Source) -> Iterator[Delivery]:
        """All the records of a source that ends."""
        ended = False
        while not ended:
            delivery = source.read(0.1)
            yield from self.take(delivery, {}, Status(), ended := source.at_end())

    def _recognise(self, table: Table) -> None:
        settings, usable = self._settings, table.size - len(table.rejected)
        if self.assembles or not usable or self._rows >= _STRAYS:
            return
        points = table.size - len(table.others) if type(table) is PointTable else 0
        if settings.window:
            given = None if settings.time_assumed else self.options.time
            if not (name := given or time_field(table)):
                raise InputError("--window needs --time, such as --time timestamp")
            self.options = _for_events(replace(self.options, time=name))
            self._recipe = Recipe("events", settings.window)
        elif 2 * points > usable and self.options.time in (None, TIME):
            self._recipe = Recipe("survey")
        else:
            if settings.time_assumed:
                replace(self.options, time=None)  # raises, and names the setting that needs it
            if settings.join and not self.options.time:
                raise InputError("--join needs --time, such as --time timestamp --key host")
            self._recipe = Recipe("records", settings.join or 0.0)
            self._rows += usable
        self.stage = self._stage()

    def _hold(self, delivery: Delivery, out: Output) -> None:
        for row, points in timed_rows(delivery, self.options.timezone, out, untimed=True):
            self._survey.add(delivery.origin(row), points)
            if self._survey.settled:
                self._settle(out).add(delivery.after(row), out)
                return

    def _unless_foreign(self, table: Table) -> Table:
        """Reject points if the `--model` is of ready records, to which raw counters are faults."""
        settings = self._settings
        of_records = self._recipe.kind == "records" and not self._recipe.width
        if not (
            isinstance(table, PointTable)
            and settings.model
            and settings.join is None
            and of_records
        ):
            return table
        if not self._warned:
            log.error(_FOREIGN, settings.model)
        self._warned = True
        return table.rejecting(dict.fromkeys(table.counts.nonzero()[0].tolist(), WRONG_FORMAT))

    def _settle(self, out: Output) -> Assembler | Unjoined:
        survey, self._survey, join = self._survey, Survey(), self._settings.join
        key = survey.key("instance" if self._step else None)
        options = self._completed(key, TIME if survey.is_timed() else None)
        if join and not options.time:
            raise InputError("--join needs a time, and these points have none")
        width = (self._step or survey.interval()) if join is None and options.time else join or 0.0
        self.options = _untransformed(options)
        self._recipe = Recipe("metrics", width, options.transforms)
        flags = f"--key {','.join(options.key) or 'none'} --time {options.time or 'none'}"
        log.info("reading metrics with %s --join %s", flags, f"{width:g}s" if width else "none")
        self.stage = stage = self._metrics_stage()
        stage.start(survey.rows, out)
        return stage

    def _completed(self, key: tuple[str, ...], name: str | None) -> Options:
        """The user's options, with this key and time unless they say otherwise."""
        options, off = self._settings.options, self._settings.switched_off
        taken = {*options.ignore, *options.fields, *options.categorical, options.target}
        key = options.key or (() if "key" in off or taken & set(key) else key)
        return replace(options, key=key, time=options.time or (None if "time" in off else name))

    def _stage(self) -> Stage | None:
        kind, width = self._recipe.kind, self._recipe.width
        if kind == "events":
            roles = {"key": self.options.key, "time": self.options.time}
            return EventWindows(width, replace(self._settings.options, **roles), self._clock)  # type: ignore[arg-type]
        if kind == "metrics":
            return self._metrics_stage()
        return Joiner(width, self.options, self._clock) if width else None

    def _metrics_stage(self) -> Assembler | Unjoined:
        width, transforms = self._recipe.width, self._recipe.transforms
        if width:
            return Assembler(width, self.options, transforms, self._clock)
        return Unjoined(self.options, transforms)

    def _wait(self, stage: Stage, status: Status, out: Output) -> None:
        now = self._clock()
        if status.problem:
            self._troubled = now
        elif not status.behind and now >= self._waited + _WAIT_SECONDS:
            self._waited = now
            stage.wait(now - self._troubled, out)


def matching(table: Table, options: Options) -> Table:
    """With the rows that `--where` leaves out rejected."""
    if not (options.where and isinstance(table, PointTable)):
        return select(table, options.where)
    reasons = select(flattened(table), options.where).rejected
    return table.rejecting({row: it for row, it in reasons.items() if it == FILTERED})


def _untransformed(options: Options) -> Options:
    rules = {
        name: {part: it for part, it in rule.items() if part != "transform"}
        for name, rule in options.rules.items()
    }
    return replace(options, rules={name: rule for name, rule in rules.items() if rule})


def _for_events(options: Options) -> Options:
    """These name the events' fields, which the model never sees."""
    return replace(options, fields=(), categorical=(), numeric=())
