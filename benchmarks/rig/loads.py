"""The loads, and the callers that apply them."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Literal

from rig import bodies
from rig.client import Connection, RefusedError, Route
from rig.replies import EVENTS


@dataclass(frozen=True)
class Load:
    name: str
    connections: int = 32
    api: Literal["messages", "mcp", "socket"] = "messages"
    history: bool = False
    stream: bool = False
    pace_ms: int = 0
    """Between a stream's events."""
    reconnect: bool = False


SINGLE = Load("4 KB, 1 connection", 1)
SMALL = Load("4 KB, 32 connections")
HISTORY = Load("200 KB history", history=True)
AGENT = Load("200 KB history, streamed reply", history=True, stream=True)
BURST = Load(f"{EVENTS} events at once", stream=True)
PACED = Load(f"{EVENTS} events, 8 ms apart", 8, stream=True, pace_ms=8)
HANDSHAKES = Load("New TLS connection per call", 8, reconnect=True)
MCP = Load("MCP tool calls", api="mcp")
SOCKET = Load("WebSocket calls", api="socket")
LOADS = [SINGLE, SMALL, HISTORY, AGENT, BURST, PACED, HANDSHAKES, MCP, SOCKET]


@dataclass
class Tally:
    latencies: list[float] = field(default_factory=list)
    seconds: float = 0
    bytes_sent: int = 0
    reads: int = 0

    @property
    def exchanges(self) -> int:
        return len(self.latencies)


class Caller:
    """One agent's connection, with its own conversation. `phase` says how far on that is."""

    def __init__(self, load: Load, route: Route, phase: float = 0.5) -> None:
        self.load, self.route, self.phase = load, route, phase
        self._talk = bodies.Conversation(int(phase * bodies.TURNS)) if load.history else None
        self._connection: Connection | None = None

    def body(self) -> bytes:
        if self.load.api != "messages":
            return bodies.mcp_call() if self.load.api == "mcp" else bodies.socket_call()
        make = self._talk.request if self._talk else bodies.question
        return make(self.load.stream, self.load.pace_ms)

    async def call(self, tally: Tally) -> None:
        body, began = self.body(), time.perf_counter()
        reply, reads = await self._exchange(body)
        tally.latencies.append(time.perf_counter() - began)
        tally.bytes_sent += len(body)
        tally.reads += reads
        self.check(reply)
        if self._talk:
            self._talk.hear(reply)
        if self.load.reconnect:
            self.close()

    def check(self, reply: bytes) -> None:
        if self.load.stream:
            whole = reply.count(b"data: {") == EVENTS
        else:
            whole = (b"isError" if self.load.api == "mcp" else b"output_tokens") in reply
        if not whole:
            raise RefusedError(f"the reply is not whole: {reply[-500:]!r}")

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    async def _exchange(self, body: bytes) -> tuple[bytes, int]:
        if not self._connection:
            self._connection = await Connection.open(self.route)
            if self.load.api == "socket":
                await self._connection.upgrade()
        if self.load.api == "socket":
            return await self._connection.converse(body), 1
        return await self._connection.post(
            "/mcp" if self.load.api == "mcp" else "/v1/messages", body
        )


@asynccontextmanager
async def callers(load: Load, route: Route) -> AsyncIterator[list[Caller]]:
    """Their conversations are spread over all lengths, so the mean stays as it is."""
    made = [Caller(load, route, (n + 0.5) / load.connections) for n in range(load.connections)]
    try:
        yield made
    finally:
        for caller in made:
            caller.close()


async def apply(crowd: list[Caller], seconds: float, pause: float = 0) -> Tally:
    """Each calls once, and again for as long as there is time. Every call is waited for."""
    tally, began = Tally(), time.perf_counter()

    async def keep_calling(caller: Caller) -> None:
        if caller.load.pace_ms:  # Or all the streams' events would share one wake-up.
            await asyncio.sleep(caller.phase * caller.load.pace_ms / 1000)
        await caller.call(tally)
        while time.perf_counter() + pause < began + seconds:
            if pause:
                await asyncio.sleep(pause)
            await caller.call(tally)

    async with asyncio.timeout(seconds + 120), asyncio.TaskGroup() as group:
        for caller in crowd:
            group.create_task(keep_calling(caller))
    tally.seconds = time.perf_counter() - began
    return tally
