"""As much of HTTP/1.1 and WebSocket as both ends need. A library's would cost more than a proxy."""

import re
from asyncio import IncompleteReadError, StreamReader

CLOSE, MESSAGE_ENDS = 0x88, (0x80, 0x81)
"""First bytes of frames."""
_LENGTH = re.compile(rb"\ncontent-length: *(\d+)", re.IGNORECASE)


async def read_body(head: bytes, reader: StreamReader) -> tuple[bytes, int]:
    """The body, with any chunks' framing left in, and how many reads it took."""
    if length := _LENGTH.search(head):
        return await reader.readexactly(int(length[1])), 1
    if b"chunked" not in head:
        return b"", 0
    body, reads = bytearray(), 0
    while not body.endswith(b"\r\n0\r\n\r\n"):
        if not (piece := await reader.read(2**20)):
            raise IncompleteReadError(bytes(body), None)
        body += piece
        reads += 1
    return bytes(body), reads


def frame(text: bytes, masked: bool = False) -> bytes:
    """A mask of zeros leaves the text as it is."""
    flag, size = 0x80 * masked, len(text)
    length = bytes([flag | size]) if size < 126 else bytes([flag | 126]) + size.to_bytes(2)
    return b"\x81" + length + bytes(4 * masked) + text


async def read_frame(reader: StreamReader) -> tuple[int, bytes]:
    """Its first byte, and its payload with any mask left on."""
    first, second = await reader.readexactly(2)
    if (size := second & 0x7F) >= 126:
        size = int.from_bytes(await reader.readexactly(2 if size == 126 else 8))
    return first, await reader.readexactly(size + 4 * (second >> 7))
