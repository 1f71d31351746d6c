"""What may disturb a quiet agent. These run in a process of their own, and say what they did."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import httpx2
import uvloop

from rig import bodies
from rig.client import FAILURES, Connection, Route
from rig.contenders import api_client

FLOODING, SENDING_HUGE, OPENING_AT_ONCE = 256, 2, 64
"""Connections."""

type Done = Counter[str]


@dataclass(frozen=True)
class Neighbour:
    route: Route
    """Of a second agent."""
    api_url: str
    api_token: str
    ledger: Path
    calls: int
    """In the ledger, and in the log for the agent `default`."""
    run: str
    megabytes: int
    idle_connections: int
    seconds: float
    """Nothing is begun after so long."""

    def prepare(self) -> None:
        """Builds the large body, and waits until the API has read the log."""
        _huge(self.megabytes)
        with self._api() as api:
            while "still reading" in api.get("/v1/exchanges?limit=1").text:
                pass

    def nothing(self) -> Done:
        time.sleep(self.seconds)
        return Counter()

    def busy(self) -> Done:
        end = time.monotonic() + self.seconds
        while time.monotonic() < end:
            sum(range(100_000))
        return Counter()

    def flood(self) -> Done:
        return uvloop.run(self._send(FLOODING, bodies.question))

    def huge_bodies(self) -> Done:
        return uvloop.run(self._send(SENDING_HUGE, lambda: _huge(self.megabytes)))

    def idle(self) -> Done:
        return uvloop.run(self._hold())

    def diff(self) -> Done:
        def post(api: httpx2.Client) -> None:
            with self.ledger.open("rb") as ledger:
                answer = api.post("/v1/reports?agent=default", content=ledger)
            if (matched := answer.raise_for_status().json()["matched"]) < self.calls:
                raise RuntimeError(f"the diff matched {matched} of {self.calls} calls")

        return self._repeat("diffs", post)

    def export(self) -> Done:
        return self._repeat(
            "exports", lambda api: api.get("/v1/bundle?agent=default").raise_for_status()
        )

    def pages(self) -> Done:
        return self._repeat(
            "pages", lambda api: api.get(f"/review/runs/{self.run}").raise_for_status()
        )

    def _api(self) -> httpx2.Client:
        return api_client(self.api_url, self.api_token)

    def _repeat(self, what: str, ask: Callable[[httpx2.Client], object]) -> Done:
        done, end = Counter(), time.monotonic() + self.seconds
        with self._api() as api:
            api.post("/review/login", data={"token": self.api_token})
            while time.monotonic() < end:
                ask(api)
                done[what] += 1
        return done

    async def _send(self, connections: int, body: Callable[[], bytes]) -> Done:
        done, end = Counter(), time.monotonic() + self.seconds

        async def keep_calling() -> None:
            with closing(await Connection.open(self.route)) as connection:
                while True:
                    await connection.post("/v1/messages", body())
                    done["calls"] += 1
                    if time.monotonic() > end:
                        return

        async def persist() -> None:
            while time.monotonic() < end:
                await _tried(keep_calling(), done)

        await asyncio.gather(*(persist() for _ in range(connections)))
        return done

    async def _hold(self) -> Done:
        """Each has its tunnel and its TLS, and then says nothing."""
        done, held, gate = Counter(), [], asyncio.Semaphore(OPENING_AT_ONCE)

        async def add() -> None:
            held.append(await Connection.open(self.route))

        async def in_turn() -> None:
            async with gate:
                await _tried(add(), done)

        await asyncio.gather(*(in_turn() for _ in range(self.idle_connections)))
        await asyncio.sleep(self.seconds / 2)
        done["held"] = sum(not connection.writer.is_closing() for connection in held)
        for connection in held:
            connection.writer.transport.abort()
        await asyncio.sleep(self.seconds / 4)  # The proxy has them all to close.
        return done


async def _tried(attempt: Awaitable[None], done: Done) -> None:
    """The proxy may defend itself by turning this agent away."""
    try:
        await asyncio.wait_for(attempt, 120)
    except FAILURES:
        done["turned away"] += 1


@cache
def _huge(megabytes: int) -> bytes:
    """A history whose tool results have 100 KB each."""
    return bodies.Conversation(10 * megabytes, passages=58).request()
