"""Hands a socket's bytes to the layers as they arrive, without waking the task that reads them."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

_TURN_BYTES = 1 << 20
"""Then one read goes by the task. The loop would take 8 MB from a socket before it turns."""


class Outlet(NamedTuple):
    take_now: Callable[[bytes], bool]
    """False if the bytes must wait."""
    settle: Callable[[], Awaitable[None]]
    """Waits for what those that were taken have set going."""
    take: Callable[[bytes], Awaitable[None]]


class Inlet(asyncio.StreamReader):
    outlet: Outlet
    _is_awaited = False
    _handed_over = 0

    def feed_data(self, data: bytes) -> None:  # type: ignore[override]
        if self._is_awaited and self._handed_over < _TURN_BYTES and self.outlet.take_now(data):
            self._handed_over += len(data)
        else:
            self._is_awaited = False  # Nothing may overtake these.
            super().feed_data(data)

    async def read(self, n: int = -1) -> bytes:
        """Returns only at the end. mitmproxy would hold on to the last bytes that it was given."""
        while await self._pass_on(n):
            pass
        return b""

    async def _pass_on(self, n: int) -> bool:
        self._is_awaited, self._handed_over = True, 0
        try:
            data = await super().read(n)
        except OSError:
            data = b""
        finally:
            self._is_awaited = False
        if self._handed_over:
            await self.outlet.settle()
        if data:
            await self.outlet.take(data)
        return bool(data)
