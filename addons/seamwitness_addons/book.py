"""The one write path for exchanges. Each method returns only once its rows are durable."""

from collections.abc import Iterable

from seamwitness.errors import SinkDownError
from seamwitness.log import rows
from seamwitness.prices import Prices
from seamwitness.sink import messages as m
from seamwitness_addons.bodies import Bodies
from seamwitness_addons.internals.connection import Connection
from seamwitness_addons.link import Link


class RefusedError(Exception):
    """The sink does not admit the exchange."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class _CutError(RefusedError, SinkDownError):
    """A refusal to those that can give one, and to all others a reason to reset."""


class Book:
    def __init__(self, link: Link, prices: Prices, bodies: Bodies | None) -> None:
        self.bodies = bodies
        self._link, self._prices = link, prices
        self._running: dict[int, tuple[Connection, rows.Request]] = {}
        """By exchange: who is reset if it can no longer be recorded, and its first row."""
        link.on_lost = self._lost
        link.on_cut = self._reset

    async def open(
        self, conn: Connection, entries: list[rows.Entry], by_agent: bool = False
    ) -> tuple[int, str]:
        """Gives the exchange and its run."""
        request = entries[0].row
        assert isinstance(request, rows.Request)
        request.client = conn.client.peername[0]
        self._price(entries, request)
        try:
            opened = await self._link.ask(m.Open(conn.credentials, entries, by_agent))
        except SinkDownError:
            raise RefusedError("sink_down") from None
        if isinstance(opened, m.Denied):
            if opened.reason == "quota" and (by_agent or request.socket is not None):
                conn.cause = "quota"  # Of the calls beside it, which end with the connection.
            raise RefusedError(opened.reason)
        if not closes(entries):
            self._running[opened.row] = (conn, request)
        return opened.row, opened.run

    async def append(self, exchange: int, entries: list[rows.Entry]) -> None:
        if exchange not in self._running:
            raise SinkDownError
        conn, request = self._running[exchange]
        self._price(entries, request)
        if closes(entries):
            del self._running[exchange]
        if isinstance(answer := await self._link.ask(m.Append(exchange, entries)), m.Denied):
            self._running.pop(exchange, None)
            if answer.reason == "quota":
                conn.cause = "quota"
                raise _CutError(answer.reason)
            raise SinkDownError

    def _price(self, entries: list[rows.Entry], request: rows.Request) -> None:
        for row in (entry.row for entry in entries):
            if isinstance(row, rows.Answer) and row.call:
                row.call.cost = self._prices.cost(row.call, request.host, request.model)

    def _lost(self) -> None:
        self._reset(list(self._running))
        if self.bodies:
            self.bodies.forget()

    def _reset(self, exchanges: Iterable[int]) -> None:
        for exchange in exchanges:
            if running := self._running.pop(exchange, None):
                running[0].reset()


def closes(entries: list[rows.Entry]) -> bool:
    return isinstance(entries[-1].row, rows.Response)
