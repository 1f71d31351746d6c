"""The one write path for exchanges. Each method returns only once its rows are durable."""

import asyncio
from collections.abc import Iterable

from seamwitness.errors import SinkDownError
from seamwitness.guards.intent import Intent
from seamwitness.log import rows
from seamwitness.prices import Prices
from seamwitness.sink import messages as m
from seamwitness_addons.bodies import Bodies
from seamwitness_addons.internals.connection import Connection
from seamwitness_addons.link import Link
from seamwitness_addons.warden import Warden

_HOLD_SECONDS = 0.2
"""Between two looks at a held exchange, and at whether its client is still there."""


class RefusedError(Exception):
    """The sink does not admit the exchange."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class GuardError(RefusedError):
    """A rule refuses it. The rows that say so are written."""

    def __init__(self, text: str) -> None:
        super().__init__("guard")
        self.text = text


class _CutError(RefusedError, SinkDownError):
    """A refusal to those that can give one, and to all others a reason to reset."""


class Book:
    def __init__(self, link: Link, prices: Prices, bodies: Bodies | None) -> None:
        self.bodies, self.warden = bodies, Warden(prices)
        self._link, self._prices = link, prices
        self._running: dict[int, tuple[Connection, rows.Request]] = {}
        """By exchange: who is reset if it can no longer be recorded, and its first row."""
        link.on_lost = self._lost
        link.on_cut = self._reset
        link.on_policy = self.warden.use

    async def open(
        self,
        conn: Connection,
        entries: list[rows.Entry],
        by_agent: bool = False,
        intent: Intent | None = None,
        builds_on: str | None = None,
    ) -> tuple[int, str]:
        """Gives the exchange and its run."""
        request = entries[0].row
        assert isinstance(request, rows.Request)
        request.client = conn.client.peername[0]
        self._prices.add_to(entries, request)
        message = m.Open(conn.credentials, entries, by_agent, intent, builds_on)
        try:
            async with conn.window:
                opened = await self._link.ask(message)
        except SinkDownError:
            raise RefusedError("sink_down") from None
        if isinstance(opened, m.Refused):
            raise GuardError(opened.text)
        if isinstance(opened, m.Denied):
            if opened.reason == "quota" and (by_agent or request.socket is not None):
                conn.cause = "quota"  # Of the calls beside it, which end with the connection.
            raise RefusedError(opened.reason)
        if not closes(entries):
            self._running[opened.row] = (conn, request)
        if isinstance(opened, m.Held) and (text := await self._wait(conn, opened, sent=False)):
            self._running.pop(opened.row, None)
            raise GuardError(text)
        return opened.row, opened.run

    async def append(
        self, exchange: int, entries: list[rows.Entry], intent: Intent | None = None
    ) -> None:
        """After a GuardError, the exchange is still to be closed."""
        if exchange not in self._running:
            raise SinkDownError
        conn, request = self._running[exchange]
        self._prices.add_to(entries, request)
        if closes(entries):
            del self._running[exchange]
        answer = await self._link.ask(m.Append(exchange, entries, intent))
        if isinstance(answer, m.Held) and (text := await self._wait(conn, answer, sent=True)):
            raise GuardError(text)
        if isinstance(answer, m.Refused):
            raise GuardError(answer.text)
        if isinstance(answer, m.Denied):
            self._running.pop(exchange, None)
            if answer.reason == "quota":
                conn.cause = "quota"
                raise _CutError(answer.reason)
            raise SinkDownError

    async def _wait(self, conn: Connection, held: m.Held, sent: bool) -> str | None:
        """For a person. Gives the refusal, if it ends in one."""
        answer: m.Done | m.Denied = held
        while isinstance(answer, m.Held):
            await asyncio.sleep(_HOLD_SECONDS)
            if conn.client_has_left:  # An approval must not send what nobody waits for.
                conn.reset("client")
                end = rows.Response(outcome="incomplete", cause=conn.cause, sent=sent)
                await self.append(held.row, [rows.Entry(end)])
                raise SinkDownError
            answer = await self._link.ask(m.Resume(held.row))
        if isinstance(answer, m.Denied) and not isinstance(answer, m.Refused):
            raise SinkDownError
        return answer.text if isinstance(answer, m.Refused) else None

    def _lost(self) -> None:
        self._reset(list(self._running))
        if self.bodies:
            self.bodies.forget()

    def _reset(self, exchanges: Iterable[int]) -> None:
        for exchange in exchanges:
            if running := self._running.pop(exchange, None):
                running[0].reset()


def closes(entries: list[rows.Entry]) -> bool:
    return bool(entries) and isinstance(entries[-1].row, rows.Response)
