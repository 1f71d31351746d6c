"""CSV, as programs write it and as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from seamwitness.ledgers import limits
from seamwitness.ledgers.forms.records import (
    NO_COLUMNS,
    NOT_UTF8,
    UNFINISHED,
    Columns,
    Fault,
    Record,
)

_HEADER_LINES = 30
_MAX_HEADER_LENGTH = 8192
_SNIFFED_LENGTH = 400
_DELIMITERS = ",;\t|"
_WORDS = re.compile(f'[^{_DELIMITERS}"]+')
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(slots=True)
class _Header:
    line: int
    names: list[str]
    delimiter: str
    known: int

    @property
    def padded(self) -> bool:
        """Typed as `a, b`. Anywhere else, a cell's leading space is part of a tool's output."""
        spaced = [name.startswith(" ") for name in self.names]
        return spaced[:2] == [False, True] and all(spaced[1:])


def _text(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", "surrogateescape", newline="")


class _Lines:
    """Feeds the CSV reader, and keeps what is needed to judge the row that it is on."""

    def __init__(self, data: bytes) -> None:
        self._text = _text(data)
        self.number = 0
        self.row_bytes = 0
        self.undecoded = False
        self.ended = True
        self.exhausted = False

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        line = self._text.readline()
        if not line:
            self.exhausted = True
            raise StopIteration
        self.number += 1
        self.ended = line.endswith(("\n", "\r"))
        if line.isascii():
            self.row_bytes += len(line)
        else:
            self.row_bytes += len(line.encode(errors="surrogateescape"))
            self.undecoded = self.undecoded or bool(_UNDECODED.search(line))
        if self.row_bytes > limits.MAX_LINE_BYTES:
            raise csv.Error
        return line

    def start_row(self) -> int:
        self.row_bytes, self.undecoded = 0, False
        return self.number + 1


def read(name: str, data: bytes, columns: Columns) -> Iterator[Record | Fault]:
    header = _find_header(data, columns)
    if header is None and b"\0" in data[:1024]:
        reason = "is binary, or UTF-16 without a byte order mark; a ledger is JSON, CSV or SQLite"
        yield Fault(name, reason, fatal=True)
        return
    if header is None:
        reason = f"is neither JSON nor SQLite, and as CSV none of its first lines {NO_COLUMNS}"
        yield Fault(f"{name}:1", reason, fatal=True)
        return
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_BYTES))
    lines = _Lines(data)
    while lines.start_row() <= header.line:
        next(lines)
    rows = csv.reader(
        lines, delimiter=header.delimiter, skipinitialspace=header.padded, strict=True
    )
    while not lines.exhausted:
        first = lines.start_row()
        place = f"{name}:{first}"
        try:
            cells = next(rows, [])
        except csv.Error:
            yield Fault(place, _why_broken(lines, first))
            continue
        if not any(map(str.strip, cells)) or _repeats(header, cells):
            continue
        if unusable := _why_unusable(lines, cells, len(header.names)):
            yield Fault(place, unusable)
        else:
            yield Record(place, zip(header.names, cells, strict=False), table="")


def _find_header(data: bytes, columns: Columns) -> _Header | None:
    """The line with the most known names; a title above it may well hold one."""
    best: _Header | None = None
    head = _text(data[: _HEADER_LINES * _MAX_HEADER_LENGTH])
    for number, line in enumerate(islice(head, _HEADER_LINES), 1):
        if len(line) <= _MAX_HEADER_LENGTH and line.strip():
            delimiter = _delimiter(line)
            names = next(csv.reader([line], delimiter=delimiter))
            known = sum(map(columns.knows, names))
            if known > (best.known if best else 0) and columns.suffice(names):
                best = _Header(number, names, delimiter, known)
        if best and best.known > 2:
            break
    return best


def _delimiter(line: str) -> str:
    """Of the header alone: JSON in the cells would pass for other quotes and escapes."""
    # Without its words, on which CleverCSV takes quadratic time.
    shape = _WORDS.sub("a", line.rstrip("\r\n"))[:_SNIFFED_LENGTH]
    import clevercsv  # Late, since importing it takes a third of a second.

    dialect = clevercsv.Sniffer().sniff(shape, delimiters=_DELIMITERS)
    return (dialect and dialect.delimiter) or ","


def _repeats(header: _Header, cells: list[str]) -> bool:
    """As in files that were joined, or appended to by a program that starts with a header."""
    return len(cells) == len(header.names) and all(
        cell.strip("\ufeff ") == name.strip()
        for cell, name in zip(cells, header.names, strict=True)
    )


def _why_broken(lines: _Lines, first: int) -> str:
    if lines.row_bytes > limits.MAX_LINE_BYTES:
        return limits.LINE_TOO_LONG
    if lines.exhausted:
        return f"a quote is never closed: {UNFINISHED}"
    extent = f", which spoils all up to line {lines.number}" if lines.number > first else ""
    return f"a quote is misplaced{extent}; double each quote inside a quoted cell"


def _why_unusable(lines: _Lines, cells: list[str], width: int) -> str | None:
    if len(cells) < width and not lines.ended:
        return UNFINISHED
    if lines.undecoded:
        return NOT_UTF8
    if any(map(str.strip, cells[width:])) or len(cells) == 1 < width:
        return f"the header has {width} cells, and this line has {len(cells)}"
    return None
