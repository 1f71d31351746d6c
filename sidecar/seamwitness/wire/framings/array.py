"""A JSON array that is sent as a stream, an element at a time."""

import re
from collections.abc import Iterator

from seamwitness.wire import canonical, limits
from seamwitness.wire.framings.base import Event, Framing, Mark, parse

_BETWEEN = re.compile(rb"[\s,]*+")
_IN_STRING = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
_TO_BRACKET = re.compile(rb'(?:[^"{}\[\]]++|"(?:[^"\\]++|\\.)*+")*+', re.DOTALL)


class Elements(Framing):
    """After anything that it cannot read, it reads no more: no client could either."""

    def __init__(self) -> None:
        self.streamed = True
        self._element = bytearray()
        self._opened = False
        self._stopped = False
        self._closed = False
        self._depth = 0
        self._containers = 0
        self._in_string = False
        self._escaped = False

    def feed(self, chunk: bytes) -> Iterator[Event]:
        at = 0
        if chunk and not self._opened:
            self._opened, at = True, 1
        while at < len(chunk) and not self._stopped:
            if self._depth == 0:
                at = _skip(_BETWEEN, chunk, at)
                if at == len(chunk):
                    return
                if self._closed or chunk[at] not in b"{[]":
                    yield self._stop(Mark.DAMAGED)
                    return
                if chunk[at] in b"]":
                    self._closed, at = True, at + 1
                    yield Event(b"", Mark.DONE)
                    continue
            start, at = at, self._scan(chunk, at)
            if len(self._element) + at - start > limits.MAX_VALUE_BYTES or self._is_past_limits():
                yield self._stop(Mark.TOO_LARGE)
                return
            self._element += chunk[start:at]
            if self._depth == 0:
                data, self._element, self._containers = self._element, bytearray(), 0
                yield Event(b"", parse(data), data)

    def flush(self) -> Iterator[Event]:
        if self._element:
            yield self._stop(Mark.NOT_JSON)

    def _scan(self, chunk: bytes, at: int) -> int:
        """To the end of the element, or of the chunk."""
        while at < len(chunk) and not self._is_past_limits():
            if self._escaped:
                self._escaped, at = False, at + 1
            at = _skip(_IN_STRING if self._in_string else _TO_BRACKET, chunk, at)
            if at == len(chunk):
                break
            byte, at = chunk[at], at + 1
            if byte in b'"':
                self._in_string = not self._in_string
            elif self._in_string:
                self._escaped = True
            elif byte in b"{[":
                self._depth += 1
                self._containers += 1
            else:
                self._depth -= 1
                if self._depth == 0:
                    break
        return at

    def _is_past_limits(self) -> bool:
        return self._depth > canonical.MAX_DEPTH or self._containers > limits.MAX_CONTAINERS

    def _stop(self, mark: Mark) -> Event:
        self._stopped = True
        self._element.clear()
        return Event(b"", mark)


def _skip(pattern: re.Pattern[bytes], chunk: bytes, at: int) -> int:
    found = pattern.match(chunk, at)
    assert found
    return found.end()
