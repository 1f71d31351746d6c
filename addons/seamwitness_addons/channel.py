"""Records a conversation, each of whose calls is an exchange of its own."""

import asyncio
from contextlib import suppress

from seamwitness.errors import SinkDownError
from seamwitness.log import rows
from seamwitness.wire.conversation import Conversation, Kind, Sender, Step
from seamwitness_addons.book import Book, closes
from seamwitness_addons.channel_bodies import ChannelBodies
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
        socket: Tap | None = None,
        peer: rows.Peer | None = None,
    ) -> None:
        """Without a `socket`, the messages are only the agent's word."""
        self.conversation = conversation
        self.ended = False
        self.calls: dict[int, int] = {}
        """The exchange of each open call."""
        self._book, self._conn, self._socket, self._peer = book, conn, socket, peer
        self._turn = asyncio.Lock()
        self._bodies = ChannelBodies(book.bodies, conversation) if book.bodies else None

    def message(self, sender: Sender, kind: Kind, data: bytes) -> None:
        if self._bodies:
            self._bodies.hear(sender, data)
        self.conversation.message(sender, kind, data)

    @property
    def is_due(self) -> bool:
        """Whether the messages so far must wait for a commit."""
        return bool(self.conversation.steps or (self._bodies and self._bodies.is_due))

    async def commit(self) -> None:
        async with self._turn:
            for step in self._take_steps():
                await self._write(step)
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

    async def _write(self, step: Step) -> None:
        call, entries = step
        run = None
        self._fill_in(entries)
        if call is None:
            assert self._socket
            run = self._socket.run
            await self._book.append(self._socket.exchange, entries)
        elif isinstance(entries[0].row, rows.Request):
            exchange, run = await self._book.open(self._conn, entries, by_agent=not self._socket)
            if not closes(entries):
                self.calls[call] = exchange
        else:
            exchange = self.calls.pop(call) if closes(entries) else self.calls[call]
            await self._book.append(exchange, entries)
        if self._bodies:
            self._bodies.written(call, run, entries)

    def _fill_in(self, entries: list[rows.Entry]) -> None:
        for row in (entry.row for entry in entries):
            if isinstance(row, rows.Answer):
                row.peer = self._peer
            elif isinstance(row, rows.Request) and self._socket:
                handshake = self._socket.request.row
                row.socket, row.connect_to = self._socket.exchange, handshake.connect_to
                row.base_url = handshake.base_url
