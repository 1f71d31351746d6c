"""What one HTTP request gets back: JSON if answers are all there is to say, else events."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from seamwitness.observers.hosting.messages import INTERNAL_ERROR, Id, Message

KEEP_ALIVE_SECONDS = 15
MAX_UNREAD_BYTES = 32 << 20
"""Past it a client misses all but its answers, since the server cannot wait for one reader."""


class Outbox:
    def __init__(self) -> None:
        self._lines: deque[bytes] = deque()
        self._size = 0

    def __len__(self) -> int:
        return len(self._lines)

    @property
    def is_full(self) -> bool:
        return self._size > MAX_UNREAD_BYTES

    def put(self, line: bytes) -> None:
        self._lines.append(line)
        self._size += len(line)

    def take(self) -> list[bytes]:
        lines, self._lines, self._size = list(self._lines), deque(), 0
        return lines


class Stream(Response):
    """Ends once each of `awaited` is answered. With none, it stands until it is ended."""

    def __init__(self, awaited: set[Id], *, events: bool, batch: bool = False) -> None:
        super().__init__(headers={"cache-control": "no-cache, no-transform"})
        del self.headers["content-length"]
        self.awaited, self.takes_events, self._batch = awaited, events, batch
        self.is_standing = not awaited
        self.is_open = True
        self.on_close: Callable[[], None] = lambda: None
        self._outbox = Outbox()
        self._needs_events = self.is_standing
        self._changed = asyncio.Event()

    def put(self, line: bytes) -> None:
        """A notification, or a request of the server's."""
        if self.is_open and self.takes_events and not self._outbox.is_full:
            self._needs_events = True
            self._outbox.put(line)
            self._changed.set()

    def answer(self, id: Id, message: Message | None, status: int = 200) -> None:
        """Without a message, for a request that was cancelled."""
        if message and self.is_open:
            self._outbox.put(message.line)
        self.status_code = 200 if self._batch else status
        self.awaited.discard(id)
        self._changed.set()
        if not self.awaited:
            self.end()

    def fail(self) -> None:
        for id in list(self.awaited):
            self.answer(id, Message.error(id, INTERNAL_ERROR, "the server has ended"), 502)
        self.end()

    def end(self) -> None:
        self.is_open = False
        self._changed.set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        watching = asyncio.create_task(self._end_on_disconnect(receive))
        try:
            # An event has a size limit in some clients, and no status. So JSON is preferred.
            while self.is_open and not self._needs_events:
                if not await self._change() and self.takes_events:
                    break
            if self.is_open or self._needs_events or (self.takes_events and not self._outbox):
                await self._send_events(send)
            else:
                await self._as_json()(scope, receive, send)
        finally:
            watching.cancel()
            self.end()
            self._outbox.take()
            self.on_close()

    async def _end_on_disconnect(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self.end()

    async def _change(self) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), KEEP_ALIVE_SECONDS)
        changed = self._changed.is_set()
        self._changed.clear()
        return changed

    def _as_json(self) -> Response:
        if not (lines := self._outbox.take()):
            return Response(status_code=202)
        body = b"[%b]" % b",".join(lines) if self._batch else lines[0]
        return Response(body, self.status_code, self.headers, "application/json")

    async def _send_events(self, send: Send) -> None:
        self.headers["content-type"] = "text/event-stream"
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        while True:
            more = self.is_open
            body = b"".join(b"event: message\ndata: %b\n\n" % line for line in self._outbox.take())
            self._changed.clear()
            await send({"type": "http.response.body", "body": body or b":\n\n", "more_body": more})
            if not more:
                return
            await self._change()
