"""Reads a reply as it streams past: hashes all of it, and finds the facts in those we know."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from seamwitness.log import rows
from seamwitness.wire import credentials, framings, limits, recognition
from seamwitness.wire.apis import APIS
from seamwitness.wire.apis.base import Context, Reader
from seamwitness.wire.apis.mcp import McpReader
from seamwitness.wire.encoding import Decoder
from seamwitness.wire.framings.base import Event, Framing, Mark
from seamwitness.wire.framings.lines import Lines
from seamwitness.wire.framings.sse import Events
from seamwitness.wire.masking import Masker
from seamwitness.wire.request import RequestFacts

_REQUEST_IDS = ("request-id", "x-request-id", "x-amzn-requestid", "apim-request-id")
_SETS_SECRET = ("set-cookie", "mcp-session-id")
_LEADING = b" \t\r\n\xef\xbb\xbf"  # Keep-alive padding, and a byte order mark.
_STREAM_TYPES = ("text/event-stream", "application/vnd.amazon.eventstream")
_TEXT_EVENTS = (b"ping", b"keepalive", b"keep-alive", b"endpoint")


@dataclass(frozen=True, slots=True)
class Summary:
    body: rows.Body
    call: rows.Call | None = None
    unparsed: str | None = None
    content: str | None = None
    """A masked excerpt of the reply's text."""


class ReplyReader:
    """No method raises, whatever the bytes."""

    def __init__(self, request: RequestFacts, status: int, headers: Sequence[tuple[str, str]]):
        self.entries: list[rows.Entry] = []
        """Rows to commit before passing on the chunk that completed them. The caller clears it."""
        self.finished = False
        """A stream's terminal event has been fed."""
        self.may_be_whole = False
        """What was fed so far could be all of a plain reply that we will read."""
        self._status = status
        self._succeeded = 200 <= status < 300
        self._headers = dict(headers)
        self._model = request.model
        self._decoder = Decoder(headers, allowance)
        self._reader = _first_reader(request, headers)
        match = request.match
        self._awaits_endpoint = request.asked is not None and request.asked.tentative
        self._sure = match.sure if match else not self._awaits_endpoint
        self._guessed = match is not None and (
            match.api.any_reply or not (match.sure and match.route)
        )
        self._candidates = match.candidates if match else ()
        # What is fetched by an API's path is that API's, or else some other service's data.
        self._apis = (match.api,) if match and match.method == "GET" else APIS
        self._may_be_opaque = match is not None and match.api.opaque
        self._head: bytes | None = b""
        """The body's start, until it has shown the framing."""
        self._framing: Framing | None = None
        self._not_json = False

    def feed(self, raw: bytes) -> None:
        """Takes de-chunked, still encoded bytes, split anywhere."""
        for piece in self._decoder.feed(raw):
            if self._head is not None:
                piece = self._sniff(self._head + piece)
            if self._framing:
                self._read_all(self._framing.feed(piece))
        # A reply can be shorter than the head that tells JSON from audio.
        unframed = (self._head or b"").rstrip().endswith(b"}")
        self.may_be_whole = self._framing.may_be_whole if self._framing else unframed
        self._collect()

    def end(self, clean: bool) -> bool:
        """The body ended, or was cut. Returns whether the reply is complete."""
        if clean:
            self._decoder.close()
        if self._head:
            head = self._sniff(self._head, last=True)
            self._read_all(self._framing.feed(head) if self._framing else ())
        if self._framing:
            self._read_all(self._framing.flush(), cut=not clean)
        self.may_be_whole = False
        if self._reader:
            self._reader.close()
        self._collect()
        if self.finished or not clean:
            return self.finished
        if not (self._reader and self._sure and self._succeeded and self._streamed()):
            return True
        return self._reader.may_end(self._framing is not None and self._framing.resumable)

    def summary(self) -> Summary:
        body, reader = self._decoder.body(), self._reader
        if reader is None or not self._sure:
            return Summary(body)
        call = reader.call()
        call.model = call.model or self._model
        ids = (self._headers.get(name) for name in _REQUEST_IDS)
        call.request_id = reader.name(next(filter(None, ids), ""))
        if not self._succeeded and call.error in (None, "error"):
            call.error = f"http_{self._status}"
        return Summary(body, call, self._why_unparsed(reader, body), reader.excerpt())

    @property
    def reader(self) -> Reader | None:
        """None once it is known to be no model's or MCP server's reply."""
        return self._reader

    @property
    def framing(self) -> Framing | None:
        return self._framing

    @property
    def is_between_events(self) -> bool:
        """No part of what was fed is yet to be read."""
        return self._framing.is_between_events if self._framing else self._head is None

    @property
    def is_undecodable(self) -> bool:
        return self._decoder.broken or self._decoder.unknown

    def _why_unparsed(self, reader: Reader, body: rows.Body) -> str | None:
        if not self._succeeded:
            # The status says what happened, and gateways send errors in any form.
            return None
        if self._decoder.broken:
            return limits.BAD_ENCODING
        if self._may_be_opaque and not (self._framing or body.encoded):
            return None
        if reader.fault or not reader.lacks_facts(self._status, self._streamed()):
            return reader.fault
        if body.encoded:
            return limits.BAD_ENCODING
        return limits.NOT_JSON if self._not_json else limits.NO_FACTS

    def _streamed(self) -> bool:
        if self._framing and self._framing.streamed is not None:
            return self._framing.streamed
        # The label counts only where there is too little of the body to tell.
        return self._headers.get("content-type", "").startswith(_STREAM_TYPES)

    def _sniff(self, head: bytes, last: bool = False) -> bytes:
        head = self._head = head.lstrip(_LEADING) if self._reader else b""
        needed = framings.HEAD_BYTES if self._may_be_opaque and not last else 1
        if self._reader and len(head) < needed:
            return b""
        self._head = None
        if self._reader and (not self._may_be_opaque or framings.is_structured(head)):
            self._framing = framings.choose(head, self._reader, self._sure)
        if self._awaits_endpoint and not isinstance(self._framing, Events):
            self._give_up()
        # An error's body looks like the line of a batch's failed request.
        may_fit = self._succeeded and head.startswith(b"{")
        if not (self._sure or self._framing) or (self._candidates and not may_fit):
            self._give_up()
        return head

    def _give_up(self) -> None:
        """This is no model's or MCP server's reply."""
        self._reader = self._framing = None

    def _read_all(self, events: Iterable[Event], cut: bool = False) -> None:
        for event in events:
            if not (reader := self._reader):
                return
            if event.value is Mark.NOT_JSON and event.name is None:
                self._not_json = True
            # Half an event is what a cut looks like, and the outcome already says so.
            elif not (cut and event.value is Mark.NOT_JSON):
                self._read(reader, event)
        spans_lines = isinstance(self._framing, Lines) and self._framing.spans_lines
        if spans_lines and self._candidates and self._reader and self._reader.expects_lines():
            self._give_up()

    def _read(self, reader: Reader, event: Event) -> None:
        try:
            if self._guessed:
                reader = self._settle(reader, event)
            elif self._awaits_endpoint:
                self._settle_mcp(event)
            if self._sure:
                reader.event_id, reader.event_data = event.id, event.data
                _dispatch(reader, event)
                reader.event_data = b""
        except Exception:  # A fault of ours must cost some facts, and never the exchange.
            reader.fail(limits.PARSER_FAILED)

    def _settle(self, guess: Reader, event: Event) -> Reader:
        if self._candidates:
            fitting = (
                recognition.by_reply(event.value, s, self._candidates) for s in (True, False)
            )
            api = next(filter(None, fitting), None)
        else:
            api = recognition.by_reply(event.value, event.name is not None, self._apis)
        if api is None:
            if self._candidates:
                self._give_up()
            return guess
        was_sure = self._sure
        self._sure, self._guessed, self._candidates = True, False, ()
        if api.name != guess.api or not was_sure:
            self._collect()
            self._reader = api.reader(api.name, guess.masker)
            self._reader.fault, self._reader.context = guess.fault, guess.context
        return self._reader or guess

    def _settle_mcp(self, event: Event) -> None:
        """An HTTP+SSE stream starts by naming the URI to post to."""
        if event.name == b"endpoint" and event.value is Mark.NOT_JSON and self._succeeded:
            self._sure, self._awaits_endpoint = True, False
        elif event.value is not Mark.EMPTY and event.name not in _TEXT_EVENTS:
            self._give_up()

    def _collect(self) -> None:
        if (reader := self._reader) and not self._awaits_endpoint:
            self.entries += reader.entries
            reader.entries.clear()
            self.finished = reader.finished and bool(self._framing and self._framing.streamed)


def allowance(raw_size: int) -> int:
    return max(limits.MAX_VALUE_BYTES, limits.MAX_RATIO * raw_size)


def _first_reader(request: RequestFacts, headers: Sequence[tuple[str, str]]) -> Reader | None:
    masker = request.masker
    if (request.asked or request.match) and (given := [h for h in headers if h[0] in _SETS_SECRET]):
        masker = Masker([*masker.secrets, *credentials.secrets(credentials.find(given))])
    row, match = request.row, request.match
    reader: Reader
    if request.asked:
        reader = McpReader(request.asked, masker)
    elif match:
        reader = match.api.reader(match.api.name, masker)
    else:
        return None
    route, parts = (match.route, match.parts) if match else (None, {})
    method = (match and match.method) or row.method.upper()
    reader.context = Context(method, row.host, route, parts, request.noted, dict(headers))
    return reader


def _dispatch(reader: Reader, event: Event) -> None:
    name, value = event.name, event.value
    if name is None:
        reader.body(value)
    elif not isinstance(value, Mark):
        reader.event(name, value)
    elif value is Mark.DONE:
        reader.done()
    elif value is Mark.TOO_LARGE:
        reader.fail(limits.TOO_LARGE)
    elif value is Mark.DAMAGED:
        reader.fail(limits.DAMAGED)
    elif reader.text_event(name, bytes(event.data)) or value is Mark.EMPTY:
        pass
    elif name == b"error":
        reader.abort(None)
    elif name not in _TEXT_EVENTS:
        reader.fail(limits.NOT_JSON)
