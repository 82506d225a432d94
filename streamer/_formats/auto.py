"""`--format auto`: each message is read in the format that it begins like, or else as JSON."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from anydensity._api.data import Table
from streamer._config.settings import Settings
from streamer._formats import decoder_for
from streamer._formats.messages import Decoder
from streamer._formats.points import interleaved
from streamer._formats.sniff import sniff


def decoder(settings: Settings) -> Decoder:
    return _AnyFormat(settings)


class _AnyFormat:
    """Most feeds have one format, so only the first message and the rejected ones are sniffed."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._decoders: dict[str, Decoder] = {}
        if settings.schema_registry:
            self._decoder("avro")  # wrong settings are refused at the start

    def __call__(self, messages: Sequence[bytes | None]) -> tuple[Table, Sequence[int]]:
        first = self._format(messages[0] if messages else None)
        table, origins = self._decoder(first)(messages)
        failed = {origins[row] for row in table.rejected}
        if first != "json":  # a message that looks like nothing may be a bad one of this format
            failed = {at for at in failed if sniff(messages[at] or b"")}
        others = {at: name for at in failed if (name := self._format(messages[at])) != first}
        if not others:
            return table, origins
        kept = np.flatnonzero(~np.isin(origins, list(others)))
        tables, places = [table.take(kept)], [np.array(origins, int)[kept]]
        for name in sorted(set(others.values())):
            chosen = np.array(sorted(at for at in others if others[at] == name))
            table, origins = self._decoder(name)([messages[at] for at in chosen.tolist()])
            tables.append(table)
            places.append(chosen[np.array(origins, int)])
        return interleaved(tables, places)

    def _format(self, message: bytes | None) -> str:
        name = sniff(message or b"") or "json"
        return "json" if name == "avro" and not self._settings.schema_registry else name

    def _decoder(self, name: str) -> Decoder:
        if name not in self._decoders:
            self._decoders[name] = decoder_for(replace(self._settings, format=name))  # type: ignore[arg-type]
        return self._decoders[name]
