"""Records a conversation, each of whose calls is an exchange of its own."""

import asyncio
from contextlib import suppress

from seamwitness.errors import SinkDownError
from seamwitness.guards.intent import Intent
from seamwitness.log import rows
from seamwitness.wire.conversation import Conversation, Kind, Sender, Step
from seamwitness_addons.book import Book, GuardError, closes
from seamwitness_addons.channel_bodies import ChannelBodies
from seamwitness_addons.channel_guard import ChannelGuard
from seamwitness_addons.internals.connection import Connection
from seamwitness_addons.tap import Tap

CHANNEL = "seamwitness.channel"
"""In the metadata of a flow that became a WebSocket."""


class Channel:
    def __init__(
        self,
        book: Book,
        conn: Connection,
        conversation: Conversation,
        place: tuple[rows.Request, str],
        socket: Tap | None = None,
        peer: rows.Peer | None = None,
    ) -> None:
        """Without a `socket`, the messages are only the agent's word.

        `place` is a row that names the server, and the path on it.
        """
        self.conversation = conversation
        self.ended = False
        self.calls: dict[int, int] = {}
        """The exchange of each open call."""
        self.instead: bytes | None = None
        """After a guard's refusal: what the client gets in place of the last messages."""
        self._guard = ChannelGuard(book.warden, conn.agent, conversation, *place)
        self._book, self._conn, self._socket, self._peer = book, conn, socket, peer
        self._turn = asyncio.Lock()
        self._bodies = ChannelBodies(book.bodies, conversation) if book.bodies else None

    def message(self, sender: Sender, kind: Kind, data: bytes) -> None:
        if self._bodies:
            self._bodies.hear(sender, data)
        before = len(self.conversation.steps)
        self.conversation.message(sender, kind, data)
        self._guard.hear(sender, kind, data, self.conversation.steps[before:])

    @property
    def withholds(self) -> bool:
        """The server's messages must wait for the rest of a tool call."""
        return self._guard.withholds

    @property
    def is_due(self) -> bool:
        """Whether the messages so far must wait for a commit."""
        is_piling_up = self._bodies is not None and self._bodies.is_due
        return bool(self.conversation.steps or self._guard.is_due or is_piling_up)

    async def commit(self) -> None:
        async with self._turn:
            self.instead = None
            for step in self._take_steps() or [Step(None, [])] * self._guard.is_due:
                try:
                    await self._write(step, guarded=True)
                except GuardError as refused:
                    self.instead = self._guard.instead(refused.text)
                    if self._socket:
                        self._conn.cause = "guard"
                        break
            self._guard.committed(None if self._socket else self.instead)
            await self._keep_bodies()

    async def end(self, cause: rows.Cause) -> None:
        """Closes every call that can still be closed, also after a commit has failed."""
        self.ended = True
        async with self._turn:
            self._take_steps()  # Their messages were never passed on.
            self.conversation.end(cause)
            for step in self._take_steps():
                if step.call is None or step.call in self.calls:
                    with suppress(SinkDownError):
                        await self._write(step)
            for call in list(self.calls):
                row = rows.Response(outcome="incomplete", cause="sidecar")
                with suppress(SinkDownError):
                    await self._write(Step(call, [rows.Entry(row)]))
            await self._keep_bodies()

    async def _keep_bodies(self) -> None:
        if self._bodies:
            await self._bodies.keep(pending=bool(self.conversation.steps))

    def _take_steps(self) -> list[Step]:
        steps = self.conversation.steps.copy()
        self.conversation.steps.clear()
        return steps

    async def _write(self, step: Step, guarded: bool = False) -> None:
        call, entries = step
        self._fill_in(entries)
        opens = call is not None and isinstance(entries[0].row, rows.Request)
        asked = self._guard.of_request(step) if guarded and opens else None
        told = self._guard.of_reply(entries) if guarded else None
        # The guards decide on an exchange that is still open.
        end = entries[-1:] if (asked or told) and closes(entries) else []
        rest = entries[: len(entries) - len(end)]
        run = self._socket.run if self._socket and call is None else None
        if call is not None and opens:
            first, rest = (rest[:1], rest[1:]) if told else (rest, [])
            by_agent = not self._socket
            self.calls[call], run = await self._book.open(self._conn, first, by_agent, asked)
            if closes(first):
                del self.calls[call]
        try:
            if rest or told:
                await self._append(call, rest, told)
        except GuardError:
            if end and isinstance(row := end[0].row, rows.Response):
                row.outcome, row.cause = "incomplete", "guard"
                await self._append(call, end)
            raise
        if end:
            await self._append(call, end)
        if self._bodies:
            self._bodies.written(call, run, entries)

    async def _append(
        self, call: int | None, entries: list[rows.Entry], intent: Intent | None = None
    ) -> None:
        if call is None:
            assert self._socket
            exchange = self._socket.exchange
        else:
            exchange = self.calls.pop(call) if closes(entries) else self.calls[call]
        await self._book.append(exchange, entries, intent)

    def _fill_in(self, entries: list[rows.Entry]) -> None:
        for row in (entry.row for entry in entries):
            if isinstance(row, rows.Answer):
                row.peer = self._peer
            elif isinstance(row, rows.Request) and self._socket:
                handshake = self._socket.request.row
                row.socket, row.connect_to = self._socket.exchange, handshake.connect_to
                row.base_url = handshake.base_url
