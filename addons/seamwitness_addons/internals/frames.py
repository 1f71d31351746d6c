"""WebSocket frames in, whole messages out, and back.

Messages leave uncompressed and unfragmented, with a mask of ours, so that no byte reaches the other
side that a digest does not cover. Compression is optional for each message, so any peer takes that.
"""

import zlib
from collections.abc import Iterator

from wsproto.frame_protocol import (
    CloseReason,
    FrameDecoder,
    FrameProtocol,
    Opcode,
    ParseFailed,
    RsvBits,
)

from seamwitness.wire import MAX_REQUEST_BYTES

DEFLATE = "permessage-deflate"
_END_OF_BLOCK = b"\x00\x00\xff\xff"


class _Decoder(FrameDecoder):
    """Leaves inflating to us: wsproto's has no bound, and a ping in mid-message derails it."""

    may_compress = False
    compressed = False
    """Whether the data message that began last is."""

    def extension_processing(self, opcode: Opcode, rsv: RsvBits, payload_len: int) -> None:
        begins = opcode in (Opcode.TEXT, Opcode.BINARY)
        if rsv.rsv2 or rsv.rsv3 or (rsv.rsv1 and not (begins and self.may_compress)):
            raise ParseFailed("a reserved bit is set")
        if begins:
            self.compressed = rsv.rsv1


class Frames:
    """One side of a socket."""

    def __init__(self, is_client: bool, deflate: bool) -> None:
        self._decoder = _Decoder(client=not is_client)
        self._decoder.may_compress = deflate
        self._encoder = FrameProtocol(client=not is_client, extensions=[])
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        self._opcode: Opcode | None = None
        self._message = bytearray()

    def read(self, data: bytes) -> Iterator[tuple[Opcode, bytes]]:
        """Raises ParseFailed, whose code is the one to close with."""
        self._decoder.receive_bytes(data)
        while frame := self._decoder.process_buffer():
            assert isinstance(frame.payload, bytes)
            if frame.opcode.iscontrol():
                yield frame.opcode, frame.payload
                continue
            if (frame.opcode is Opcode.CONTINUATION) != (self._opcode is not None):
                raise ParseFailed("fragments out of order")
            opcode = self._opcode = self._opcode or frame.opcode
            whole = frame.frame_finished and frame.message_finished
            self._add(frame.payload, whole)
            if whole:
                message, self._message, self._opcode = bytes(self._message), bytearray(), None
                yield opcode, message

    def sees_close(self, data: bytes) -> bool:
        """Drops everything else, at no cost in memory."""
        self._message = bytearray()
        self._decoder.receive_bytes(data)
        frames = iter(self._decoder.process_buffer, None)
        return any(frame.opcode is Opcode.CLOSE for frame in frames)

    def write(self, opcode: Opcode, payload: bytes) -> bytes:
        return bytes(self._encoder._serialize_frame(opcode, payload))

    def _add(self, data: bytes, whole: bool) -> None:
        room = MAX_REQUEST_BYTES - len(self._message)
        if self._decoder.compressed:
            data = self._inflate(data + _END_OF_BLOCK if whole else data, room + 1, whole)
        if len(data) > room:
            raise ParseFailed("too large", CloseReason.MESSAGE_TOO_BIG)
        self._message += data

    def _inflate(self, data: bytes, most: int, whole: bool) -> bytes:
        try:
            # Past a final block comes only padding, which zlib would keep.
            inflated = b"" if self._inflater.eof else self._inflater.decompress(data, most)
        except zlib.error:
            raise ParseFailed("bad deflate data", CloseReason.INVALID_FRAME_PAYLOAD_DATA) from None
        if whole and self._inflater.eof:
            self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        return inflated
