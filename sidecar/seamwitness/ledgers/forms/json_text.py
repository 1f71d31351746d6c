"""JSON Lines, also pretty-printed or run together, and JSON arrays."""

import re
from collections.abc import Iterator

from seamwitness.ledgers import limits
from seamwitness.ledgers.forms.records import NOT_UTF8, UNFINISHED, Fault, Record
from seamwitness.wire import canonical

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|%s)*+(?:([\[{])|[\]}])' % _STRING, re.DOTALL)
_SCALAR = re.compile(rb'%s|[^\s,"\[\]{}]++' % _STRING, re.DOTALL)
# Files that were joined with `cat` have byte order marks in the middle.
_SPACE = re.compile(rb"(?:\s++|\xef\xbb\xbf)*+")
_NEXT_OBJECT = re.compile(rb"\n(?:\xef\xbb\xbf)?\{|\Z")
_LONE_CR = re.compile(rb"\}\r(?=\{)")


def read_lines(name: str, data: bytes) -> Iterator[Record | Fault]:
    if b"\n" not in data:
        data = _LONE_CR.sub(b"}\n", data)
    number, counted, searched = 1, 0, 0
    start = _skip(data, 0)
    while start < len(data):
        number += data.count(b"\n", counted, start)
        counted, place = start, f"{name}:{number}"
        end = data.find(b"\n", start)
        end = len(data) if end < 0 else end
        found = _record(place, data, start, end)
        if isinstance(found, Fault) and start >= searched and data.startswith(b"{", start):
            # Each stretch is searched once, which keeps a file of broken lines linear.
            searched = _next_object(data, end)
            if spans := _spans(data, start, searched):
                for first, last in spans:
                    number += data.count(b"\n", counted, first)
                    counted = first
                    yield _record(f"{name}:{number}", data, first, last)
                start = _skip(data, spans[-1][1])
                continue
            if data[start:end].rstrip() == b"{":
                end = searched  # Its inner lines must not pass for records.
        if isinstance(found, Fault) and end == len(data) and _is_unfinished(data, start):
            found.reason = UNFINISHED
        yield found
        start = _skip(data, end)


def read_array(name: str, data: bytes) -> Iterator[Record | Fault]:
    """Item by item, so that the line limit holds for each and a cut array gives what it has."""
    index, start = 0, _skip(data, _skip(data, 0) + 1)
    while not data.startswith(b"]", start):
        end = _end_of_value(data, start, len(data))
        if end is None:
            break
        yield _record(f"{name}[{index}]", data, start, end)
        index, start = index + 1, _skip(data, end)
        if not data.startswith(b",", start):
            break
        start = _skip(data, start + 1)
    if data.startswith(b"]", start):
        start = _skip(data, start + 1)
        if start == len(data):
            return
        reason = "more text follows the JSON array"
    elif data.rstrip().endswith(b"]"):
        reason = f"the JSON array is broken at item {index}"
    else:
        reason = "the JSON array is not closed; it may still be being written"
    line = data.count(b"\n", 0, start) + 1
    yield Fault(f"{name}:{line}", reason, fatal=True)


def _record(place: str, data: bytes, start: int, end: int) -> Record | Fault:
    if end - start > limits.MAX_LINE_BYTES:
        return Fault(place, limits.LINE_TOO_LONG)
    try:
        value = canonical.parse(data[start:end].decode())
    except UnicodeError:
        return Fault(place, NOT_UTF8)
    except ValueError:
        return Fault(place, f"is not valid JSON, or nests deeper than {canonical.MAX_DEPTH}")
    if not isinstance(value, dict):
        return Fault(place, "is not a JSON object")
    return Record(place, value.items())


def _skip(data: bytes, start: int) -> int:
    if data[start : start + 2] == b"\n{":
        return start + 1
    space = _SPACE.match(data, start)
    return space.end() if space else start


def _next_object(data: bytes, start: int) -> int:
    found = _NEXT_OBJECT.search(data, start)
    return found.start() if found else len(data)


def _is_unfinished(data: bytes, start: int) -> bool:
    return (
        len(data) - start <= limits.MAX_LINE_BYTES
        and data.startswith(b"{", start)
        and _end_of_value(data, start, len(data)) is None
    )


def _spans(data: bytes, start: int, stop: int) -> list[tuple[int, int]]:
    """The whole objects that follow one another from `start`."""
    spans: list[tuple[int, int]] = []
    while len(spans) <= limits.MAX_LINES and data.startswith(b"{", start, stop):
        end = _end_of_value(data, start, stop)
        if end is None:
            break
        spans.append((start, end))
        start = _skip(data, end)
    return spans


def _end_of_value(data: bytes, start: int, stop: int) -> int | None:
    """By brackets alone, so that nothing is built before its size is known."""
    if not data.startswith((b"{", b"["), start):
        scalar = _SCALAR.match(data, start, stop)
        return scalar.end() if scalar else None
    depth = 0
    while bracket := _TO_BRACKET.match(data, start, stop):
        depth += 1 if bracket.lastindex else -1
        start = bracket.end()
        if depth == 0:
            return start
    return None
