"""CSV and its kin. Arrow parses regular lines; the others are first repaired or rejected."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from anydensity._api.data import Column, Table
from streamer._files.layout import EMPTY, Layout
from streamer._files.numbers import read_text, read_values
from streamer._formats.messages import MAX_MESSAGE_BYTES

MAX_CELL_LINES = 100
"""A quote that is still open after this many lines is a stray one, and costs only its own row."""

_MAX_CELLS = 2**20
_UNDECODED = "\udc80-\udcff"


@dataclass(frozen=True)
class WrittenTable(Table):
    """A table that also has some columns as they were written (2.50), for copying."""

    written: dict[str, Column] = field(default_factory=dict)

    def slice(self, start: int, stop: int) -> "WrittenTable":
        part = super().slice(start, stop)
        written = {name: column[start:stop] for name, column in self.written.items()}
        return WrittenTable(part.size, part.columns, part.rejected, written)


def without_empty_rows(table: Table) -> Table:
    """A CSV row of separators alone is no record, as a blank line is none."""
    if not isinstance(table, WrittenTable) or EMPTY not in table.rejected.values():
        return table
    keep = np.ones(table.size, np.bool_)
    keep[[row for row, reason in table.rejected.items() if reason == EMPTY]] = False
    places = keep.cumsum() - 1
    return WrittenTable(
        int(keep.sum()),
        {name: column[keep] for name, column in table.columns.items()},
        {int(places[row]): reason for row, reason in table.rejected.items() if keep[row]},
        {name: column[keep] for name, column in table.written.items()},
    )


class DelimitedReader:
    """Turns blocks of whole lines into tables, in which every line but a blank one has a place."""

    def __init__(self, layout: Layout, as_text: Collection[str] = ()) -> None:
        self._layout = layout
        self._as_text = as_text
        self._held = ""  # lines from a record whose quote is still open
        sep = re.escape(layout.separator)
        cell = rf'(?:"(?>[^"\n{_UNDECODED}]++|"")*+"|(?![ \t]*+")[^{sep}\n{_UNDECODED}]*+)'
        if layout.separator == "\t":
            cell = cell.replace(r"[ \t]", " ")
        line = rf"(?![^\S{sep}\n]*+\n){cell}(?:{sep}{cell}){{{len(layout.names) - 1}}}\n"
        self._regular = re.compile(f"(?>{line})*+").match
        pad = rf"[^\S{sep}\n]*+"
        inside = rf'(?>[^"\n]++|"")*+(?>\n(?>[^"\n]++|"")*+){{0,{MAX_CELL_LINES}}}+'
        cell = rf'{pad}(?:"{inside}"{pad}|(?!")[^{sep}\n]*+)'
        self._record = re.compile(rf"{cell}(?>{sep}{cell})*+\n").match
        self._open = re.compile(rf'(?>{cell}{sep})*+{pad}"{inside}\Z').match

    def tables(self, blocks: Iterable[bytes]) -> Iterator[Table | None]:
        """Tables of bounded size, and None after each block."""
        for block in blocks:
            if block.find(b"\n") > MAX_MESSAGE_BYTES:
                yield from self._read(b"", last=True)
                yield Table(1, {}, {0: "too_large"})
                block = block.partition(b"\n")[2]
            if block:
                yield from self._read(block)
            yield None
        yield from self._read(b"", last=True)

    def _read(self, block: bytes, last: bool = False) -> Iterable[Table]:
        if block and not self._held and b'"' not in block and len(self._layout.names) > 1:
            with suppress(pa.ArrowInvalid):
                return [self._parse(block, {})]
        repaired = self._repair(self._held + block.decode(errors="surrogateescape"), last)
        return (self._parse(text.encode(), rejected) for text, rejected in repaired if text)

    def _repair(self, text: str, last: bool) -> Iterator[tuple[str, dict[int, str]]]:
        """The text in parts with regular records only. A rejected one is left with empty cells."""
        lines: list[str] = []
        rejected: dict[int, str] = {}
        row = at = 0
        while at < len(text):
            if row * len(self._layout.names) > _MAX_CELLS:  # short lines grow as they are filled
                yield "".join(lines), rejected
                lines, rejected, row = [], {}, 0
            if (run := self._regular(text, at)) and run[0]:
                lines.append(run[0])
                row, at = row + run[0].count("\n"), run.end()
                continue
            if record := self._record(text, at):
                at = record.end()
                if record[0].isspace() and self._layout.separator not in record[0]:
                    continue
                cells = self._cells(record[0])
            elif not last and len(text) - at <= MAX_MESSAGE_BYTES and self._open(text, at):
                break
            else:
                cells, at = "bad_quotes", text.index("\n", at) + 1
            if isinstance(cells, str):
                rejected[row], cells = cells, []
            cells += [""] * (len(self._layout.names) - len(cells))
            quoted = ('"' + cell.replace('"', '""') + '"' for cell in cells)
            lines.append(self._layout.separator.join(quoted) + "\n")
            row += 1
        self._held = text[at:]
        yield "".join(lines), rejected

    def _cells(self, record: str) -> list[str] | str:
        """The cells of an irregular record, or the reason to reject it."""
        layout = self._layout
        if re.search(f"[{_UNDECODED}]", record):
            return "bad_utf8"
        if layout.separator != "\t":
            record = record.replace(f'{layout.separator}\t"', f'{layout.separator}"')
        try:
            cells = next(csv.reader([record], delimiter=layout.separator, skipinitialspace=True))
        except csv.Error:
            return "too_large"
        if not "".join(cells).strip():
            return EMPTY
        if "".join(cells[len(layout.names) :]).strip():
            return "too_many_cells"
        return "too_few_cells" if len(cells) < layout.needed else cells[: len(layout.names)]

    def _parse(self, block: bytes, rejected: dict[int, str]) -> Table:
        layout = self._layout
        parsed = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                column_names=layout.names, use_threads=False, block_size=len(block) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=layout.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(layout.names, pa.string())),
        )
        texts = [column.combine_chunks() for column in parsed.columns]
        for reason, wanted in layout.no_records:
            for row in _rows_with(wanted, texts):
                rejected.setdefault(row, reason)
        unread = np.zeros(parsed.num_rows, dtype=bool)
        unread[list(rejected)] = True
        columns: dict[str, Column] = {}
        written: dict[str, Column] = {}
        for at, (name, cells) in enumerate(zip(layout.names, texts, strict=True)):
            if rejected:
                cells = pc.if_else(unread, pa.scalar(None, pa.string()), cells)
            column = read_values(cells, layout.marks[at], layout.text[at], layout.units[at])
            filled = layout.header[at] or column.dtype == object or not np.isnan(column).all()
            if filled and not (layout.row_names and at == 0):
                columns[name] = column
            if name in self._as_text:
                written[name] = read_text(cells, layout.marks[at])
        return WrittenTable(parsed.num_rows, columns, rejected, written)


def _rows_with(wanted: dict[int, str], texts: list[pa.Array]) -> list[int]:
    same = np.ones(len(texts[0]), dtype=bool)
    for at, cell in wanted.items():
        equal = pc.equal(pc.utf8_trim_whitespace(texts[at]), cell)
        same &= equal.to_numpy(zero_copy_only=False)
        if not same.any():
            break
    return [int(row) for row in np.flatnonzero(same)]
