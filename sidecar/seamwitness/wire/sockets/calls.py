"""Makes an exchange of each model call on a socket, and puts each message in one digest."""

from collections import deque
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, NamedTuple

from seamwitness.log import rows
from seamwitness.wire import canonical, limits
from seamwitness.wire.apis.base import Reader
from seamwitness.wire.conversation import Conversation
from seamwitness.wire.fields import Json
from seamwitness.wire.request import RequestFacts
from seamwitness.wire.sockets.errors import SWITCHED, UNCLEAR, Failure, failure

MAX_OPEN_CALLS = 256
MAX_HELD_BYTES = 2 * limits.MAX_VALUE_BYTES
"""Of the messages whose facts a socket's open calls still hold."""
TOO_MANY_OPEN = "too many calls are open on one socket"


class Offer(NamedTuple):
    """The tools that a model is offered."""

    digest: rows.Digest | None = None
    size: int | None = None


def offer(tools: Any) -> Offer:
    size = len(tools) if isinstance(tools, list) else None
    return Offer(canonical.fingerprint(tools), size) if tools else Offer()


def key(value: Any) -> str:
    """A short stand-in for an id that is only compared. Empty if absent."""
    return rows.cap(value) if isinstance(value, str) else ""


@dataclass(eq=False, slots=True)
class Call[Notes]:
    number: int
    reader: Reader
    model: str | None
    notes: Notes
    """What its protocol needs to tell which messages are this call's."""
    response_id: str = ""
    started: bool = False
    """A server's message has been hashed into it."""
    size: int = 0
    held: int = 0
    skipped: bool = False
    """Some of its messages were not read."""
    doubt: Failure | None = None
    """An error that may have been its own. It was, if no more of the call comes."""
    hash: Any = field(default_factory=sha256)


class Calls:
    def __init__(self, out: Conversation, handshake: RequestFacts) -> None:
        self.out = out
        self.masker = handshake.masker
        self.host = handshake.row.host
        self.url = handshake.entries[0].content or ""
        self.open: list[Call[Any]] = []
        """Oldest first."""
        self.ended: deque[str] = deque(maxlen=MAX_OPEN_CALLS)
        """The latest responses' ids, since some events trail their response."""
        self.placed = False
        """The message being read is in a call's digest."""
        self.sent = 0
        """How many messages the client has sent, of any kind that a server may answer."""
        self._handshake = handshake.row
        self._held = 0
        self._traced = False

    def request(self, body: bytes) -> rows.Request:
        socket = self._handshake
        return rows.Request(
            method="WS",
            scheme=socket.scheme,
            host=socket.host,
            port=socket.port,
            target=socket.target,
            credentials=dict(socket.credentials),
            body=rows.Body.of(body),
        )

    def begin[Notes](
        self,
        reader: Reader,
        notes: Notes,
        request: bytes | None = None,
        *,
        model: str | None = None,
        tools: Offer | None = None,
        results: list[rows.Entry] | None = None,
        unparsed: str | None = None,
        aside: bool = False,
    ) -> Call[Notes]:
        """Without a `request`, the server began it. `model` is masked already."""
        if len(self.open) >= MAX_OPEN_CALLS:
            oldest = min(self.open, key=lambda call: call.started)
            oldest.reader.fail(TOO_MANY_OPEN)
            self.close(oldest, "sidecar")
        row = self.request(request or b"")
        row.api, row.model, row.unparsed, row.aside = reader.api, model, unparsed, aside
        row.tools, row.tool_count = tools or Offer()
        entry = rows.Entry(row, self.url)
        self.open.append(Call(self.out.begin([entry, *(results or ())]), reader, model, notes))
        self.placed |= request is not None
        self._traced = False
        return self.open[-1]

    def read(self, call: Call[Any], data: bytes, event: Any, held: int | None = None) -> None:
        """A server's message. `held` is what the reader may keep of it, if that is not all."""
        for part in len(data).to_bytes(8), data:
            call.hash.update(part)
            self.out.on_answer(call.number, part)
        call.size += len(data)
        call.started = self.placed = True
        call.doubt = None
        held = len(data) if held is None else held
        if self._held + held > MAX_HELD_BYTES:
            self._skip(call, limits.TOO_LARGE)
            return
        call.held += held
        self._held += held
        try:
            call.reader.event(b"", event)
        except Exception:  # A fault of ours must cost some facts, and never the exchange.
            self._skip(call, limits.PARSER_FAILED)
        self._collect(call)

    def reply(self, call: Call[Any]) -> None:
        """The reply is whole, though a message that belongs to it may follow."""
        self._answer(call, rows.Reply(status=SWITCHED))

    def fail(self, call: Call[Any], data: bytes, event: Json) -> None:
        """An `error` event that is the call's own."""
        status = failure(event, call.started, self.masker).status
        self.read(call, data, event)
        self.close(call, status=status)

    def doubt(self, call: Call[Any], event: Json) -> None:
        """An `error` event that may as well answer another message."""
        call.doubt = failure(event, call.started, self.masker)

    def choose[Notes](self, waiting: list[Call[Notes]]) -> Call[Notes] | None:
        """The request that the server answers next. Those that it passes over were refused."""
        chosen = min(waiting, key=lambda call: call.doubt is not None, default=None)
        for call in waiting[: waiting.index(chosen)] if chosen else ():
            self.close(call)
        return chosen

    def close(
        self, call: Call[Any], cause: rows.Cause | None = None, status: int = SWITCHED
    ) -> None:
        self.open.remove(call)
        self._held -= call.held
        if call.response_id:
            self.ended.append(call.response_id)
        if call.doubt:
            status = call.doubt.status
            call.reader.abort({"code": call.doubt.code})
            if call.doubt.provoked and cause == "client":
                call.reader.fail(UNCLEAR)
                status = SWITCHED
        if cause and not call.reader.finished:
            self._answer(call, rows.Response(outcome="incomplete", cause=cause, status=status))
        else:
            self._answer(call, rows.Response(outcome="complete", status=status))

    def unread(self, api: str, reason: str, request: bytes | None) -> None:
        """Leaves a trace of a message that could not be read. Without `request`, the server's."""
        if request is None and self.open:
            for call in self.open:
                self._skip(call, reason)
        elif not self._traced:  # One trace stands for all until the next call, or they could flood.
            reader = Reader(api, self.masker)
            reader.fail(reason)
            self.close(self.begin(reader, None, request, unparsed=reason if request else None))
            self._traced = True

    def _skip(self, call: Call[Any], reason: str) -> None:
        call.reader.fail(reason)
        call.skipped = True

    def _collect(self, call: Call[Any]) -> None:
        self.out.add(call.number, call.reader.entries)
        call.reader.entries.clear()

    def _answer(self, call: Call[Any], row: rows.Reply | rows.Response) -> None:
        reader, excerpt = call.reader, None
        row.body = rows.Body(sha256=call.hash.hexdigest(), size=call.size)
        try:
            reader.close()
            row.call, excerpt = reader.call(), reader.excerpt()
        except Exception:
            row.call = rows.Call(api=reader.api)
            self._skip(call, limits.PARSER_FAILED)
        row.call.model = row.call.model or call.model
        if call.skipped:
            row.call.text = None  # The digest of a part would contradict an honest ledger.
        row.unparsed = reader.fault
        self._collect(call)
        self.out.add(call.number, [rows.Entry(row, excerpt)])
