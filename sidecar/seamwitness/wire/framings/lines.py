"""A plain JSON body, and JSON Lines, whose first line cannot be told from one."""

from collections.abc import Iterator

from seamwitness.wire import limits
from seamwitness.wire.framings.base import Event, Framing, Mark, parse


class Plain(Framing):
    def __init__(self) -> None:
        self.streamed = False
        self._value = bytearray()
        self._skipping = False

    def feed(self, chunk: bytes) -> Iterator[Event]:
        if last := chunk.rstrip()[-1:]:
            self.may_be_whole = last in b"}]"
        if self._skipping:
            return
        if len(self._value) + len(chunk) <= limits.MAX_VALUE_BYTES:
            self._value += chunk
            return
        self._skipping = True
        self._value.clear()
        yield Event(b"", Mark.TOO_LARGE)

    def flush(self) -> Iterator[Event]:
        data = self._take()
        if data:
            yield Event(None, parse(data), data)

    def _take(self) -> bytearray:
        data, self._value = self._value, bytearray()
        self._skipping = self.may_be_whole = False
        return data


class Lines(Plain):
    """Plain until the first line proves to be a value of its own, and more follows.

    If `eager`, lines are expected, and the first is given out without waiting for a second.
    """

    def __init__(self, eager: bool) -> None:
        super().__init__()
        self.spans_lines = False
        """The first line was no value, so this is a plain body."""
        self._eager = eager
        self._after_first = False

    def feed(self, chunk: bytes) -> Iterator[Event]:
        start = 0
        if not (self.streamed or self.spans_lines):
            if not self._after_first:
                start = chunk.find(b"\n") + 1
                self._after_first = start > 0
                start = start or len(chunk)
                yield from super().feed(chunk[:start])
            if self._after_first and (self._eager or chunk[start:].strip()):
                yield from self._decide()
        if not self.streamed:
            yield from super().feed(chunk[start:])
            return
        while end := chunk.find(b"\n", start) + 1:
            yield from super().feed(chunk[start:end])
            yield from self._line()
            start = end
        yield from super().feed(chunk[start:])

    def flush(self) -> Iterator[Event]:
        if self._eager and not (self.streamed or self.spans_lines):
            yield from self._decide()
        yield from self._line() if self.streamed else super().flush()

    @property
    def is_between_events(self) -> bool:
        return bool(self.streamed and not (self._value or self._skipping))

    def _decide(self) -> Iterator[Event]:
        value = Mark.TOO_LARGE if self._skipping else parse(self._value)
        self.spans_lines = value is Mark.NOT_JSON
        self.streamed = not self.spans_lines
        if self.streamed and (data := self._take().strip()):
            yield Event(b"", value, data)

    def _line(self) -> Iterator[Event]:
        if data := self._take().strip():
            yield Event(b"", parse(data), data)
