"""Request bodies that are read whole, up to a limit."""

from collections.abc import AsyncIterable


async def read_at_most(limit: int, pieces: AsyncIterable[bytes], too_large: Exception) -> bytes:
    found, size = [], 0
    async for piece in pieces:
        if (size := size + len(piece)) > limit:
            raise too_large
        found.append(piece)
    return b"".join(found)
