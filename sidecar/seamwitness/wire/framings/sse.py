"""Server-sent events, each given out as early as any client could act on it."""

from collections.abc import Iterator
from typing import Any

from seamwitness.wire import limits
from seamwitness.wire.framings.base import Event, Framing, Mark, parse

_FIELDS = (b"data", b"event", b"id", b"retry", b"")
_MAX_ERROR_BYTES = 64 << 10


class Events(Framing):
    def __init__(self) -> None:
        self._line = bytearray()
        self._after_cr = False
        self._skipping = False
        self._name = b""
        self._id: bytes | None = None
        self._id_is_new = False
        self._is_begun = False
        """An event has its name, and no data yet."""
        self._data = bytearray()
        """Data lines that did not parse alone."""
        self._bare = bytearray()
        """Lines that are no fields. Gemini sends an error in mid-stream so, as plain JSON."""

    def feed(self, chunk: bytes) -> Iterator[Event]:
        if not chunk:
            return
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        rest = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else b""
        for line in lines:
            if self._line or self._data or self._skipping or len(line) > limits.MAX_VALUE_BYTES:
                yield from self._extend(line)
                if self._skipping:
                    self._skipping = False
                    continue
                line = bytes(self._line)
                self._line.clear()
            if event := self._read(line):
                yield event
        if rest:
            yield from self._extend(rest)

    def flush(self) -> Iterator[Event]:
        """At the body's end: some clients act on a last event that was never terminated."""
        self._after_cr = False
        return self.feed(b"\n\n")

    @property
    def is_between_events(self) -> bool:
        return not (self._line or self._data or self._bare or self._skipping or self._is_begun)

    def _extend(self, part: bytes) -> Iterator[Event]:
        if self._skipping:
            return
        if len(self._data) + len(self._line) + len(part) <= limits.MAX_VALUE_BYTES:
            self._line += part
            return
        self._skipping = True
        self._line.clear()
        self._data.clear()
        yield Event(b"", Mark.TOO_LARGE)

    def _read(self, line: bytes) -> Event | None:
        if not line:
            self._bare.clear()
            return self._end_event()
        if line.startswith((b"{", b" ", b"}")):
            return self._read_bare(line)
        field, colon, value = line.partition(b":")
        if colon and field in _FIELDS:
            self.streamed = True
        if field == b"data":
            return self._read_data(value)
        if field == b"event":
            self._name, self._is_begun = value.strip(), True
        elif field == b"id":
            self._id = value.removeprefix(b" ")
            self.resumable = self._id_is_new = True
        return None

    def _read_bare(self, line: bytes) -> Event | None:
        if line.startswith(b"{") or len(self._bare) + len(line) > _MAX_ERROR_BYTES:
            self._bare.clear()
        self._bare += line[:_MAX_ERROR_BYTES]
        if line.startswith(b" ") or not line.rstrip().endswith(b"}"):
            return None
        data, self._bare = self._bare, bytearray()
        value = parse(data)
        return (
            Event(b"error", value, data) if isinstance(value, dict) and value.get("error") else None
        )

    def _end_event(self) -> Event | None:
        event = None
        if self._data:
            data, self._data = self._data[:-1], bytearray()
            event = Event(self._name, _parse(data), data, self._id)
        elif self._id_is_new:
            event = Event(b"", Mark.EMPTY, b"", self._id)
        self._name, self._id, self._id_is_new, self._is_begun = b"", None, False, False
        return event

    def _read_data(self, value: bytes) -> Event | None:
        if not self._data:
            if not value or value.isspace():
                return None
            # Line-based clients do not wait for the blank line.
            if (data := _parse(value)) is not Mark.NOT_JSON:
                self._id_is_new = self._is_begun = False
                return Event(self._name, data, value, self._id)
        self._data += value.removeprefix(b" ") + b"\n"
        return None


def _parse(data: bytes | bytearray) -> Any:
    return Mark.DONE if data.startswith((b" [DONE]", b"[DONE]")) else parse(data)
