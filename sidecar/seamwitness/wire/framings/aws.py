"""The binary event stream of AWS: frames with a length, typed headers and two checksums."""

import struct
import zlib
from collections.abc import Iterator

from seamwitness.wire.framings.base import Event, Framing, Mark, parse

_PRELUDE = struct.Struct("!III")
_CHECKSUM_BYTES = 4
# The format's own limits, past which the SDKs give up too.
_MAX_HEADERS_BYTES = 128 << 10
_MAX_PAYLOAD_BYTES = 24 << 20
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
"""By a header's type. Bytes and strings state their size."""
_SIZED = (6, 7)


class Frames(Framing):
    """After a damaged frame it reads no more, like the SDKs: nothing marks the next one."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._stopped = False

    def feed(self, chunk: bytes) -> Iterator[Event]:
        if self._stopped:
            return
        self._buffer += chunk
        try:
            while event := self._next():
                yield event
        except ValueError:
            self._stopped = True
            self._buffer.clear()
            yield Event(b"", Mark.DAMAGED)

    def flush(self) -> Iterator[Event]:
        if self._buffer:
            yield Event(b"", Mark.NOT_JSON)

    @property
    def is_between_events(self) -> bool:
        return not (self._buffer or self._stopped)

    def _next(self) -> Event | None:
        buffer = self._buffer
        if len(buffer) < _PRELUDE.size:
            return None
        size, headers_size, checksum = _PRELUDE.unpack_from(buffer)
        start, end = _PRELUDE.size + headers_size, size - _CHECKSUM_BYTES
        fits = headers_size <= _MAX_HEADERS_BYTES and 0 <= end - start <= _MAX_PAYLOAD_BYTES
        if zlib.crc32(buffer[:8]) != checksum or not fits:
            raise ValueError("bad prelude")
        self.streamed = True
        if len(buffer) < size:
            return None
        frame = bytes(buffer[:size])
        del buffer[:size]
        if zlib.crc32(frame[:end]) != int.from_bytes(frame[end:]):
            raise ValueError("bad checksum")
        return _event(_headers(frame[_PRELUDE.size : start]), frame[start:end])


def _headers(data: bytes) -> dict[bytes, bytes]:
    headers, at = {}, 0
    while at < len(data):
        name, at = data[at + 1 : at + 1 + data[at]], at + 2 + data[at]
        kind = data[at - 1] if at <= len(data) else -1
        if kind in _SIZED:
            size, at = int.from_bytes(data[at : at + 2]), at + 2
        elif (size := _FIXED_SIZES.get(kind, -1)) < 0:
            raise ValueError("bad header")
        headers[name], at = data[at : at + size], at + size
    if at > len(data):
        raise ValueError("cut header")
    return headers


def _event(headers: dict[bytes, bytes], payload: bytes) -> Event:
    if headers.get(b":message-type") in (b"exception", b"error"):
        code = headers.get(b":exception-type") or headers.get(b":error-code", b"")
        return Event(b"error", {"error": {"code": code.decode(errors="replace")}})
    return Event(headers.get(b":event-type", b""), parse(payload) if payload else {}, payload)
