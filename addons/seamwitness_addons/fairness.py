"""Addon: keeps one agent from taking a worker's time, memory or descriptors from the others.

Agents are told apart by their tokens, since anyone can claim a name.
"""

import asyncio
import resource
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Literal, Self

from mitmproxy import connection, http

from seamwitness.runs.admission import Credentials
from seamwitness.wire import MAX_REQUEST_BYTES
from seamwitness_addons.internals.connection import Connection
from seamwitness_addons.refuser import Refuser

MAX_CONNECTIONS = 2048
MAX_HELD_BYTES = 2 * MAX_REQUEST_BYTES
"""Of an agent's large requests. Each is held until its reply begins."""
_AT_ONCE = 16
"""Exchanges that wait for their first row. A flood's steps would otherwise all come together."""
_LONG_SECONDS, _REST = 0.02, 3
"""After a request that took so long to read, its agent waits so many times as long."""
_LOOK_SECONDS = 0.05
_READERS = ThreadPoolExecutor(2)
"""Few, since each may hold a body of the largest size, decoded and parsed."""

type _Who = Credentials | Literal["stranger"] | None


@dataclass(eq=False)
class _Share:
    who: _Who
    connections: dict[Connection, None] = field(default_factory=dict)
    """The one that was used last comes last."""
    large: dict[http.HTTPFlow, tuple[Connection, int]] = field(default_factory=dict)
    queue: asyncio.Lock = field(default_factory=asyncio.Lock)
    window: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_AT_ONCE))
    rested: float = 0

    def forget_ended(self) -> None:
        self.large = {
            f: at for f, at in self.large.items() if _is_held(f) and at[0] in self.connections
        }

    def has_room_for(self, flow: http.HTTPFlow) -> bool:
        """The oldest always has, so that bodies which grow cannot all wait for each other."""
        self.forget_ended()
        held = 0
        for other, (_, size) in self.large.items():
            if other is flow:
                return not held or held + size <= MAX_HELD_BYTES
            held += size
        return True


class Fairness:
    def __init__(self, refuser: Refuser) -> None:
        self._refuse = refuser
        self._shares: dict[_Who, _Share] = {}
        self._of: dict[Connection, _Share] = {}
        # Each may need a second descriptor, for its server.
        self._most = min(MAX_CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4)

    def client_connected(self, conn: Connection, client: connection.Client) -> None:
        self._join(conn, "stranger")

    def client_disconnected(self, conn: Connection, client: connection.Client) -> None:
        self._leave(conn)

    async def http_connect(self, conn: Connection, flow: http.HTTPFlow) -> None:
        if not (flow.response or self._join(conn, conn.credentials)):
            await self._refuse.flow(conn, flow, "crowded")

    request = http_connect

    async def large_request(self, conn: Connection, flow: http.HTTPFlow, size: int) -> None:
        """Nothing more is read from the client meanwhile."""
        await self.request(conn, flow)
        if flow.response or conn.http2 or not (share := self._of.get(conn)):
            return  # On HTTP/2, a wait would also stall the exchanges that it waits for.
        has_length = "content-length" in flow.request.headers  # Else we hear again at twice this.
        share.large[flow] = conn, size if has_length else min(2 * size, MAX_REQUEST_BYTES)
        while not (share.has_room_for(flow) or conn.client_has_left):  # noqa: ASYNC110
            await asyncio.sleep(_LOOK_SECONDS)

    async def long_work(self, conn: Connection, work: Callable[[], None] | None) -> None:
        await (asyncio.to_thread(work) if work else asyncio.sleep(0))

    def turn(self, conn: Connection) -> "_Turn":
        return _Turn(self._of.get(conn) or _Share(conn.credentials))

    def _join(self, conn: Connection, who: _Who) -> bool:
        """At the limit, the connection that has been idle longest gives way."""
        if (own := self._of.get(conn)) and own.who == who:
            own.connections[conn] = own.connections.pop(conn)
            return True
        if (share := self._shares.get(who)) and len(share.connections) >= self._most:
            spare = (one for one in share.connections if who == "stranger" or _is_idle(one))
            if not (idle := next(spare, None)):
                return False
            self._leave(idle)
            idle.close()
        self._leave(conn)
        share = self._of[conn] = self._shares.get(who) or self._shares.setdefault(who, _Share(who))
        share.connections[conn], conn.window = None, share.window
        return True

    def _leave(self, conn: Connection) -> None:
        if share := self._of.pop(conn, None):
            del share.connections[conn]
            share.forget_ended()
            self._dissolve(share)

    def _dissolve(self, share: _Share) -> None:
        """Not during its rest, which a new connection would otherwise skip."""
        if share.connections or self._shares.get(share.who) is not share:
            return
        if (rest := share.rested - time.monotonic()) > 0:
            asyncio.get_running_loop().call_later(rest, self._dissolve, share)
        else:
            del self._shares[share.who]


class _Turn:
    """For reading a request. An agent's are read one at a time, with a rest after a long one."""

    def __init__(self, share: _Share) -> None:
        self._share = share

    async def __aenter__(self) -> Self:
        await (share := self._share).queue.acquire()
        try:
            if (rest := share.rested - time.monotonic()) > 0:
                await asyncio.sleep(rest)
        except BaseException:
            share.queue.release()
            raise
        self._began, self._aside = time.thread_time(), 0.0
        return self

    async def __aexit__(self, *_: object) -> None:
        if (spent := time.thread_time() - self._began + self._aside) > _LONG_SECONDS:
            self._share.rested = time.monotonic() + _REST * spent
        self._share.queue.release()

    async def aside[T](self, work: Callable[[], T]) -> T:
        """In a thread, so that others' exchanges go on between the steps of a parser."""

        def timed() -> T:
            began = time.thread_time()
            try:
                return work()
            finally:
                self._aside = time.thread_time() - began

        try:
            return await asyncio.get_running_loop().run_in_executor(_READERS, timed)
        finally:
            self._began = time.thread_time()


def _is_held(flow: http.HTTPFlow) -> bool:
    return flow.live and not flow.response


def _is_idle(conn: Connection) -> bool:
    return not (conn.is_busy or conn.holds_a_reply)
