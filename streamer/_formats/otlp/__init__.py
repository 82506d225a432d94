"""OTLP metrics, as protobuf or JSON: a row for each resource, set of attributes and time.

Large reads of protobuf go through the kernel in `scanner.py`, and `rows.py` makes rows of what it
finds. `parser.py` gets the messages that they leave, and is their twin.
"""

from collections.abc import Sequence

from anydensity._api.data import Table
from streamer._config.settings import Settings
from streamer._formats.messages import Decoder
from streamer._formats.otlp.parser import decode_singly
from streamer._formats.otlp.rows import scanned
from streamer._formats.otlp.scanner import RESOURCE_METRICS
from streamer._formats.packed import Packed
from streamer._formats.scanning import scan_or_parse, scanning_threads


def decoder(settings: Settings) -> Decoder:
    return decode


def decode(messages: Sequence[bytes | None]) -> tuple[Table, list[int]]:
    packed = Packed.of(messages)
    starts, sizes = packed.spans[packed.spans[:, 1] > 0].T
    size = int(sizes[packed.data[starts] == RESOURCE_METRICS].sum())  # JSON is not scanned
    if threads := scanning_threads(size):
        return decode_scanning(packed, threads)
    return decode_singly(messages)


def decode_scanning(packed: Packed, threads: int = 1) -> tuple[Table, list[int]]:
    """As `decode_singly`, with the kernel on so many `threads`."""
    return scan_or_parse(packed, threads, scanned, decode_singly)
