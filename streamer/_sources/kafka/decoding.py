"""Decodes a topic's messages, and says so where they are in another format than the one set."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from anydensity._api.data import Table
from streamer._config.settings import Format, Settings, choices
from streamer._formats.messages import WRONG_FORMAT, Decoder
from streamer._formats.points import PointTable
from streamer._formats.sniff import sniff

_RUN = 10  # foreign messages in a row that make a problem, once any message has been read

log = logging.getLogger(__name__)


class CheckedDecoder:
    """A `Decoder`. `problem` is set for as long as only foreign messages come."""

    def __init__(self, decode: Decoder, settings: Settings) -> None:
        self.problem: str | None = None
        self._decode, self._name = decode, settings.format
        self._foreign = set(choices(Format)) - {self._name}
        if self._name == "auto":
            self._foreign = set() if settings.schema_registry else {"avro"}
        self._run = _RUN - 1
        self._logged: set[str] = set()

    def __call__(self, messages: Sequence[bytes | None]) -> tuple[Table, Sequence[int]]:
        table, origins = self._decode(messages)
        if len(table.rejected) < table.size:
            self._run, self.problem = 0, None
        if not table.rejected:
            return table, origins
        read = {at for row, at in enumerate(origins) if row not in table.rejected}
        guesses = {at: sniff(messages[at] or b"") for at in sorted({*origins} - read)}
        foreign = {at: name for at, name in guesses.items() if name in self._foreign}
        for name in foreign.values():
            text = f"messages look like {name}, but --format is {self._name}; use --format {name}"
            if self._name == "auto":
                text = "messages look like avro; use --schema-registry URL"
            self._run += not read
            if self._run >= _RUN:
                self.problem = text
            if text not in self._logged:
                self._logged.add(text)
                log.warning("%s", text if self.problem else f"some {text} to read those")
        wrong = {row: WRONG_FORMAT for row in table.rejected if origins[row] in foreign}
        if isinstance(table, PointTable):
            return table.rejecting(wrong), origins
        return replace(table, rejected=table.rejected | wrong), origins
