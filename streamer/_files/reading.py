"""Files and pipes as tables. What a file holds decides how it is read, never its name."""

import difflib
import math
import os
import re
import tempfile
import time
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain

from anydensity._api.base import InputError
from anydensity._api.data import MAX_RECORD_FIELDS, Table
from streamer._config.settings import Settings
from streamer._files import stream
from streamer._files.delimited import DelimitedReader, without_empty_rows
from streamer._files.following import Tail
from streamer._files.layout import SAMPLE_ROWS, find_layout
from streamer._files.parquet import parquet_tables
from streamer._formats import decoder_for, influx
from streamer._formats.messages import Decoder
from streamer._formats.points import PointTable, flattened

_SAMPLE_BYTES = 2**20
_SAMPLE_SECONDS = 0.3
_JSON_LINE = re.compile(rb'[ \t]*(?:\[[ \t]*)?\{[ \t]*["}]')
_JSON_DOCUMENT = re.compile(rb"\s*(?:[\[{ \t]+|\[[ \t]*\{.*[,{][ \t]*)\n")


class MissingColumnError(InputError):
    """A file lacks a column that is needed."""

    def __init__(self, path: str, name: str, present: Collection[str]) -> None:
        folded = {other.casefold(): other for other in present}
        close = difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=0.8)
        hint = f" (it has {folded[close[0]]!r})" if close else ""
        super().__init__(f"{label(path)} has no column {name!r}{hint}")
        self.name = name


def label(path: str) -> str:
    """What to call `path` in a message."""
    return "standard input" if path == "-" else path if path.isprintable() else repr(path)


def unreadable(path: str, error: OSError | InputError) -> InputError:
    cause = error.strerror if isinstance(error, OSError) else None
    return InputError(f"cannot read {label(path)}: {cause or error}")


def read_tables(
    path: str, as_text: Collection[str] = (), required: Collection[str] = ()
) -> Generator[Table | None, None, None]:
    """The records of `path` in bounded tables, with None now and then while a pipe is quiet.

    CSV columns in `as_text` also come as written: see `WrittenTable`. One in `required` must exist:
    that is checked before the first table, but only at the end for JSON Lines or Parquet on a pipe.
    """
    with closing(read_rows(path, as_text, required)) as tables:
        for table in tables:
            yield table and flattened(without_empty_rows(table))


def read_rows(
    path: str,
    as_text: Collection[str],
    required: Collection[str],
    settings: Settings | None = None,
    tail: Tail | None = None,
    empty: bool = False,
) -> Generator[Table | None, None, None]:
    """The same, with metrics as points, and a CSV file's empty rows still in their places.

    The `settings` may name the format of its lines. A `tail` gives its bytes as it grows. With
    `empty`, it may be so.
    """
    try:
        yield from _tables(path, as_text, required, settings or Settings(), tail, empty)
    except MissingColumnError:
        raise
    except (OSError, InputError) as error:
        raise unreadable(path, error) from None


def read_table(path: str) -> Table:
    """A whole file as one table."""
    parts: list[Table] = []
    rows, texts, names = 0, 0, dict[str, None]()
    for table in filter(None, read_tables(path)):
        parts.append(table)
        names |= dict.fromkeys(table.columns)
        if len(names) > MAX_RECORD_FIELDS:
            raise InputError(f"{label(path)} has over {MAX_RECORD_FIELDS} different fields")
        if stream.is_regular(path):
            rows, texts = rows + table.size, texts + _text_bytes(table)
            held = 8 * rows * len(names) + texts
            what = f"{label(path)} is held whole, and"
            stream.require_room(held, os.path.getsize(path), what, "use a sample of its rows")
    return Table.joined(parts)


def _text_bytes(table: Table) -> int:
    texts = (set(it.tolist()) for it in table.columns.values() if it.dtype == object)
    return sum(len(text) for text in chain.from_iterable(texts) if type(text) is str)


def _tables(
    path: str,
    as_text: Collection[str],
    required: Collection[str],
    settings: Settings,
    tail: Tail | None = None,
    empty: bool = False,
) -> Iterator[Table | None]:
    if settings.format == "avro":
        raise InputError("--format avro needs a Kafka topic as the SOURCE")
    stored = 0

    def counted(piece: bytes) -> bytes:
        nonlocal stored
        stored += len(piece)
        return piece

    pieces = stream.unzipped(map(counted, tail.pieces() if tail else stream.raw_pieces(path)))
    head = [b""]
    yield from stream.gather(pieces, head, lambda start: len(start) >= 5 or b"\n" in start)
    if head[0].startswith(b"PAR1\x15"):  # the magic number, and the start of Thrift data
        yield from _checked(path, _parquet(path, chain(head, pieces), lambda: stored), required)
        return
    blocks = stream.whole_lines(chain(head, pieces))
    regular = not tail and stream.is_regular(path)
    first_blocks = yield from _first_blocks(blocks, regular)
    sample = b"".join(first_blocks)[:_SAMPLE_BYTES]
    if not sample.strip():
        if regular and not empty:
            raise InputError("it is empty")
    elif _JSON_DOCUMENT.match(sample):
        raise InputError("it is one JSON document, not JSON Lines; `jq -c '.[]'` converts a list")
    elif _is_json(sample) or _is_line_protocol(sample) or settings.format in ("influx", "otlp"):
        each = partial(_table_of_lines, decoder_for(settings), not _is_json(sample))
        yield from _checked(path, map(each, chain(first_blocks, blocks)), required)
    else:
        layout = find_layout(sample.decode(errors="surrogateescape"))
        _require(path, required, layout.names)
        body = _without_lines(layout.skip, chain(first_blocks, blocks))
        yield from DelimitedReader(layout, as_text).tables(body)


def _first_blocks(blocks: Iterator[bytes], regular: bool) -> Generator[None, None, list[bytes]]:
    """Enough of the start to tell the format by. For a slow pipe, what it has sent so far."""
    first: list[bytes] = []
    sample, deadline = b"", math.inf
    for block in blocks:
        if block.strip() and not regular:
            deadline = min(deadline, time.monotonic() + _SAMPLE_SECONDS)
        if block:
            first.append(block)
            sample += block
            if len(sample) >= _SAMPLE_BYTES or sample.count(b"\n") >= SAMPLE_ROWS:
                break
        if _JSON_LINE.match(sample) or (not regular and influx.START.match(sample)):
            break
        if time.monotonic() > deadline and len(_filled_lines(sample)) >= 2:
            break
        yield None
    return first


def _filled_lines(block: bytes) -> list[bytes]:
    return list(filter(bytes.strip, block.split(b"\n")))


def _is_json(sample: bytes) -> bool:
    lines = _filled_lines(sample)[:SAMPLE_ROWS]
    objects = [bool(_JSON_LINE.match(line)) for line in lines]
    return any(objects) and (objects[0] or 2 * sum(objects) >= len(objects))


def _is_line_protocol(sample: bytes) -> bool:
    lines = [it for it in _filled_lines(sample) if not it.lstrip().startswith(b"#")][:SAMPLE_ROWS]
    return 2 * len(influx.decode_singly(lines)[0].rejected) < len(lines)


def _table_of_lines(decode: Decoder, comments: bool, block: bytes) -> Table | None:
    lines = _filled_lines(block)
    lines = [it for it in lines if not it.lstrip().startswith(b"#")] if comments else lines
    return decode(lines)[0] if lines else None


def _without_lines(count: int, blocks: Iterable[bytes]) -> Iterator[bytes]:
    for block in blocks:
        if count:
            *skipped, block = block.split(b"\n", count)
            count -= len(skipped)
        yield block


def _parquet(
    path: str, pieces: Iterable[bytes], stored: Callable[[], int]
) -> Iterator[Table | None]:
    if stream.is_regular(path):
        with open(path, "rb") as file:
            if file.read(4) == b"PAR1":
                yield from parquet_tables(file)
                return
    with tempfile.TemporaryFile() as copy:  # Parquet's index is at its end
        for piece in pieces:
            copy.write(piece)
            stream.require_room(copy.tell(), stored(), "the gzipped Parquet", "gunzip it first")
            yield None
        yield from parquet_tables(copy)


def _checked(
    path: str, tables: Iterable[Table | None], required: Collection[str]
) -> Iterator[Table | None]:
    """For formats in which a field may first appear in any record."""
    if required and stream.is_regular(path):
        for _ in _until_found(path, _tables(path, (), (), Settings()), required):
            pass
    else:
        tables = iter(tables)
        yield from _until_found(path, tables, required)
    yield from tables


def _until_found(
    path: str, tables: Iterable[Table | None], required: Collection[str]
) -> Iterator[Table | None]:
    present: set[str] = set()
    for table in tables:
        if isinstance(table, PointTable):  # its records' fields have other names
            yield table
            return
        if table is not None:
            present.update(name for name in required if name in table.columns)
            if len(present) < MAX_RECORD_FIELDS:  # the others serve only to suggest a name
                present.update(table.columns)
        yield table
        if present.issuperset(required):
            return
    _require(path, required, present)


def _require(path: str, required: Collection[str], present: Collection[str]) -> None:
    for name in required:
        if name not in present:
            raise MissingColumnError(path, name, present)
