"""The framing of MCP over stdio: one message to a line."""

from collections.abc import Iterator

from seamwitness.errors import TooLargeError

MAX_MESSAGE_BYTES = 128 << 20
TOO_LARGE = f"a message is limited to {MAX_MESSAGE_BYTES >> 20} MiB"
CHUNK_BYTES = 1 << 20
"""No pipe holds more."""


class Lines:
    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """The lines that the chunk completes, without their newlines."""
        *ends, start = chunk.split(b"\n")
        for end in ends:
            self._add(end)
            yield self.rest()
        self._add(start)

    def rest(self) -> bytes:
        line = b"".join(self._parts)
        self._parts, self._size = [], 0
        return line

    def _add(self, part: bytes) -> None:
        self._size += len(part)
        if self._size > MAX_MESSAGE_BYTES:
            raise TooLargeError(TOO_LARGE)
        if part:
            self._parts.append(part)
