"""Kafka topics as a source: every partition, from the offsets in the checkpoint."""

import logging
import math
import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from kafka.errors import LogTruncationError, OffsetOutOfRangeError

from anydensity._api.base import InputError
from anydensity._api.data import Table
from streamer._config.settings import Settings
from streamer._formats import decoder_for
from streamer._formats.messages import Decoder, Postponed
from streamer._formats.points import PointTable, time_field, times_of
from streamer._kafka import clients
from streamer._kafka.address import Address
from streamer._kafka.survey import Part, Survey, label
from streamer._sources.base import Delivery, Position, Status
from streamer._sources.kafka.cursor import Cursor, offsets_in
from streamer._sources.kafka.damage import Damage
from streamer._sources.kafka.decoding import CheckedDecoder
from streamer._sources.kafka.order import EventOrder
from streamer._sources.kafka.reader import Messages, Reader, Recreated
from streamer._sources.kafka.trial import Trial
from streamer._sources.kafka.watcher import Watcher

_FAULT_SECONDS = 5.0  # a fault that has not come back in this time is over
_RETRY_SECONDS = 1.0

log = logging.getLogger(__name__)


class KafkaSource:
    """Every fault but a damaged batch has one remedy: drop the reader, wait for a new survey,
    reconcile the cursor with it, and start another reader there.

    The cursor moves only with what is delivered, and nothing is until a record passes the trial.
    Records that have times are delivered in their order across partitions.
    """

    live = True

    def __init__(self, address: Address, decode: Decoder, settings: Settings | None = None) -> None:
        self._address, self._settings = address, settings or Settings()
        self._decode = CheckedDecoder(decode, self._settings)
        self._damage = Damage(self._settings.skip_batch, address.topics)
        self._postponed: tuple[Messages, str, float] | None = None  # why, and when to try again
        self._watcher = Watcher(address, self._settings.kafka_group)
        self._reader: Reader | None = None
        self._layout: object = None  # what the reader was made for
        self._dropped_at = -math.inf
        self._swept: Survey | None = None
        self._out_of_range: set[Part] = set()
        self._fault: str | None = None
        self._order = EventOrder()
        self.seek({})

    @classmethod
    def of(cls, settings: Settings, address: Address) -> Self:
        return cls(address, decoder_for(settings), settings)

    def identity(self) -> dict[str, str] | None:
        survey = self._watcher.survey_after(-math.inf, clients.CONNECT_SECONDS)
        if survey is None:
            return None
        if survey.refusal:
            raise InputError(survey.refusal)
        return {"cluster": survey.cluster, "topics": ",".join(self._address.topics)}

    def seek(self, position: Position) -> None:
        self._cursor = Cursor(position, self._settings.start == "latest")
        self._trial: Trial | None = Trial(self._settings, any(self._cursor.offsets.values()))
        self._delivered = dict(position)

    def read(self, timeout: float) -> Delivery | None:
        if self._postponed:
            messages, _, retry_at = self._postponed
            if time.monotonic() < retry_at:
                time.sleep(timeout)
                return None
        else:
            try:
                messages = self._fetch(timeout)
            except Exception as error:
                self._recover(error)
                messages = Messages()
        try:
            table, sources = messages.decoded(self._decode)
        except Postponed as why:
            if not self._postponed:
                log.warning("%s; trying again", why)
            self._postponed = messages, str(why), time.monotonic() + _RETRY_SECONDS
            return None
        self._postponed = None
        self._damage.note(messages)
        origin = partial(_origin, messages, sources)
        if self._trial and self._withholds(self._trial, messages, table, origin):
            messages, table = Messages(), Table(0, {})
        delivery = Delivery(table, {}, origin, lambda row: messages.values[sources[row]])
        reached = messages.reached
        if self._order.reached or self._has_order(table):
            delivery, reached = self._in_order(messages, table, sources)
        if self._reader:
            self._reader.hold_back(self._order.far_ahead())
            self._reader.look_ahead(self._decode, timeout)
        self._cursor.advance(reached)
        position = self._cursor.position()
        if position == self._delivered and not delivery.table.size:
            return None
        self._delivered = position
        return replace(delivery, position=dict(position))

    def at_end(self) -> bool:
        paused = () if self._order.waiting else self._damage.paused
        return self._cursor.at_end(self._trial.reached if self._trial else {}, paused)

    def require_all_read(self) -> None:
        """Raise if `at_end` holds only because the rest cannot be used."""
        if self._trial and (failure := self._trial.failure):
            raise InputError(self._decode.problem or failure)
        if problem := self._damage.problem:
            raise OSError(problem)

    def is_history(self, origin: str) -> bool:
        """Whether the record at `origin` was in its topic at the first start."""
        topic, partition, offset, _ = origin.split("/")
        return int(offset) < self._cursor.history.get((topic, int(partition)), 0)

    def unread_history(self) -> dict[Part, int]:
        """Where partitions ended at the first start, for those that are not yet read that far."""
        ends, offsets = dict(self._cursor.history), self._cursor.offsets
        return {part: end for part, end in ends.items() if offsets.get(part, 0) < end}

    def past_history(self) -> bool:
        """Whether all of the history that can be read has been delivered."""
        return self.unread_history().keys() <= self._damage.paused.keys()

    def behind(self, offsets: dict[Part, int]) -> list[Part]:
        """The partitions that hold messages beyond these offsets, or else the cursor's."""
        read, ends = self._cursor.offsets | offsets, self._watcher.held.items()
        return [part for part, held in ends if held and read.get(part, 0) < held.stop]

    def checkpointed(self, position: Position) -> None:
        self._watcher.commit(offsets_in(position))

    def status(self) -> Status:
        offsets = self._cursor.offsets
        lag = {
            label(part): max(0, held.stop - max(held.start, offsets.get(part, 0)))
            for part, held in self._watcher.held.items()
        }
        postponed, trial, damage = self._postponed, self._trial, self._damage
        undecoded = postponed[1] if postponed else self._decode.problem
        problems = self._watcher.problem, self._fault, damage.problem, undecoded
        return Status(
            next(filter(None, problems), trial.problem if trial else None),
            lag,
            self._cursor.lost + damage.lost,
            frozenset(map(label, damage.paused)),
            self._watcher.uncommitted,
            bool(damage.paused or self._order.stalled),
        )

    def close(self) -> None:
        self._drop_reader()
        self._watcher.close()

    def _has_order(self, table: Table) -> bool:
        timed = self._settings.options.time or self._settings.window or type(table) is PointTable
        return bool(timed) and len(self._watcher.held) > 1

    def _in_order(
        self, messages: Messages, table: Table, sources: Sequence[int]
    ) -> tuple[Delivery, dict[Part, int]]:
        """The rows whose turn has come by event time, and the offsets after them."""
        options, order = self._settings.options, self._order
        name = options.time or (time_field(table) if self._settings.window else None)
        keeps_messages = bool(self._settings.dead_letters)  # they are most of what would wait
        messages = messages if keeps_messages else replace(messages, values=())
        order.add(messages, table, np.array(sources, int), times_of(table, name, options.timezone))
        rows, reached = order.release(self.behind(order.reached), self._damage.paused)
        if rows is None:
            return Delivery(Table(0, {}), {}, str), reached
        return Delivery(
            rows.table, {}, rows.origin, rows.message if keeps_messages else None
        ), reached

    def _withholds(
        self, trial: Trial, messages: Messages, table: Table, origin: Callable[[int], str]
    ) -> bool:
        """Whether these messages must be left for later. Ends the trial at a usable record."""
        if not trial.passed(table, origin):
            if table.size or trial.reached:
                trial.reached |= messages.reached
            return bool(trial.reached)
        self._trial = None
        if again := self._reads_again(trial):
            self._damage.paused = {}
            self._drop_reader()
        return again

    def _reads_again(self, trial: Trial) -> bool:
        """Whether to go back after a trial, so that what it passed over is counted and copied."""
        return bool(trial.reached)

    def _fetch(self, timeout: float) -> Messages:
        survey = self._watcher.survey
        if self._reader is None or survey is None:
            self._start_reader(timeout)
            return Messages()
        if self._layout != self._layout_of(survey):
            self._drop_reader()
            return Messages()
        messages = self._reader.read(timeout)
        # Asking for positions is slow with many partitions, so a busy reader seldom does.
        if not messages.values or survey is not self._swept:
            self._swept = survey
            self._cursor.note_ends(survey)
            for part, held in survey.offsets.items():
                if self._cursor.offsets[part] < held.stop:
                    messages.reached[part] = self._reader.position(part)
        if time.monotonic() > self._dropped_at + _FAULT_SECONDS:
            self._fault = None
        return messages

    def _layout_of(self, survey: Survey) -> object:
        return survey.topic_ids, set(survey.offsets), self._watcher.recoveries

    def _start_reader(self, timeout: float) -> None:
        survey = self._watcher.survey_after(self._dropped_at, timeout)
        if survey is None:
            return
        self._cursor.reconcile(survey, self._out_of_range)
        self._damage.moved(self._cursor.offsets)
        if self._trial:
            self._trial.restart()
        self._out_of_range = set()
        self._layout = self._layout_of(survey)
        if survey.offsets:
            offsets = {part: self._cursor.offsets[part] for part in survey.offsets}
            self._reader = Reader(self._address, offsets, survey.topic_ids, self._damage.skips)
        else:
            self._drop_reader()

    def _drop_reader(self) -> None:
        reader, self._reader, self._order = self._reader, None, EventOrder()
        self._dropped_at = time.monotonic()
        if reader:
            reader.close()

    def _recover(self, error: Exception) -> None:
        self._drop_reader()
        if isinstance(error, LogTruncationError):
            for part, agreed in error.divergent_offsets.items():
                log.warning("%s lost its newest records in a change of leader", label(part))
                if agreed and agreed.offset < self._cursor.offsets[part]:
                    self._cursor.advance({part: agreed.offset})
        elif isinstance(error, OffsetOutOfRangeError):
            self._out_of_range = set(error.args[0])
        elif not isinstance(error, Recreated):
            fault = f"cannot read {self._address}: {clients.explain(error)}"
            if self._fault is None:
                log.warning("%s; trying again", fault)
            self._fault = fault


def _origin(messages: Messages, sources: Sequence[int], row: int) -> str:
    at = sources[row]
    return f"{label(messages.parts[at])}/{messages.offsets[at]}/{row - bisect_left(sources, at)}"
