"""Reads a reply as it streams past: hashes all of it, and finds the facts in those we know."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from seamwitness.log import rows
from seamwitness.wire import credentials, limits, recognition
from seamwitness.wire.apis.base import Context, Reader
from seamwitness.wire.apis.mcp import McpReader
from seamwitness.wire.encoding import Decoder
from seamwitness.wire.fields import load
from seamwitness.wire.masking import Masker
from seamwitness.wire.request import RequestFacts
from seamwitness.wire.sse import Event, Events, Mark

_REQUEST_IDS = ("request-id", "x-request-id", "x-amzn-requestid", "apim-request-id")
_SETS_SECRET = ("set-cookie", "mcp-session-id")
_LEADING = b" \t\r\n\xef\xbb\xbf"  # Keep-alive padding, and a byte order mark.
_NEXT_LINE = re.compile(rb"\}\r?\n\{")
_STARTS_EVENTS = b":deir"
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
        self._decoder = Decoder(headers, _allowance)
        self._reader = _first_reader(request, headers)
        self._sure = request.match is None or request.match.sure
        self._guessed = request.match is not None and request.match.route is None
        self._events: Events | None = None
        self._plain: bytearray | None = None
        self._plain_size = 0
        self._not_json = False
        self._is_lines = False

    def feed(self, raw: bytes) -> None:
        """Takes de-chunked, still encoded bytes, split anywhere."""
        for piece in self._decoder.feed(raw):
            if self._reader and self._events is None and self._plain is None:
                piece = self._sniff(piece)
            if self._events:
                self._read_events(self._events.feed(piece))
            elif self._plain is not None:
                self._gather(self._plain, piece)
        self._collect()

    def end(self, clean: bool) -> bool:
        """The body ended, or was cut. Returns whether the reply is complete."""
        if clean:
            self._decoder.close()
        if self._events:
            self._read_events(self._events.flush(), cut=not clean)
        elif self._plain:
            self._read_plain(self._plain)
        self.may_be_whole = False
        if self._reader:
            self._reader.close()
        self._collect()
        if self.finished or not clean:
            return self.finished
        if not (self._reader and self._sure and self._succeeded and self._streamed()):
            return True
        return self._reader.may_end(self._events is not None and self._events.resumable)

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

    def _why_unparsed(self, reader: Reader, body: rows.Body) -> str | None:
        if not self._succeeded:
            # The status says what happened, and gateways send errors in any form.
            return None
        if self._decoder.broken:
            return limits.BAD_ENCODING
        if reader.fault or not reader.lacks_facts(self._status, self._streamed()):
            return reader.fault
        if body.encoded:
            return limits.BAD_ENCODING
        return limits.NOT_JSON if self._not_json else limits.NO_FACTS

    def _streamed(self) -> bool:
        if self._plain is not None:
            return False
        # The label counts only where there is too little of the body to tell.
        labelled = self._headers.get("content-type", "").startswith("text/event-stream")
        return (self._events is not None and self._events.seen) or labelled

    def _sniff(self, piece: bytes) -> bytes:
        piece = piece.lstrip(_LEADING)
        if piece.startswith((b"{", b"[")):
            self._plain = bytearray()
        elif piece and (self._sure or piece[0] in _STARTS_EVENTS):
            self._events = Events()
        elif piece:
            self._reader = None
        return piece

    def _gather(self, plain: bytearray, piece: bytes) -> None:
        # One value to a line is a stream, whose every line would otherwise look like its end.
        self._is_lines |= bool(_NEXT_LINE.search(plain[-3:] + piece))
        if last := piece.rstrip()[-1:]:
            self.may_be_whole = last in b"}]" and not self._is_lines
        self._plain_size += len(piece)
        if self._plain_size <= limits.MAX_VALUE_BYTES:
            plain += piece
        elif self._reader:
            plain.clear()
            self._reader.fail(limits.TOO_LARGE)

    def _read_plain(self, plain: bytearray) -> None:
        try:
            value = load(plain)
        except ValueError:
            self._not_json = True
        else:
            self._read(None, value)
        plain.clear()

    def _read_events(self, events: Iterable[Event], cut: bool = False) -> None:
        for name, value in events:
            # Half an event is what a cut looks like, and the outcome already says so.
            if not (cut and value is Mark.NOT_JSON):
                self._read(name, value)

    def _read(self, event: bytes | None, value: Any) -> None:
        """One event, or with None the whole of a plain body."""
        assert self._reader
        try:
            if self._guessed:
                self._settle(self._reader, value, streamed=event is not None)
            if self._sure:
                _dispatch(self._reader, event, value)
        except Exception:  # A fault of ours must cost some facts, and never the exchange.
            self._reader.fail(limits.PARSER_FAILED)

    def _settle(self, guess: Reader, value: Any, streamed: bool) -> None:
        if api := recognition.by_reply(value, streamed):
            self._sure, self._guessed = True, False
            if api.name != guess.api:
                self._collect()
                self._reader = api.reader(api.name, guess.masker)
                self._reader.fault, self._reader.context = guess.fault, guess.context

    def _collect(self) -> None:
        if reader := self._reader:
            self.entries += reader.entries
            reader.entries.clear()
            self.finished = reader.finished and self._events is not None


def _allowance(raw_size: int) -> int:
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
    reader.context = Context(
        row.method.upper(), row.host, route, parts, request.noted, dict(headers)
    )
    return reader


def _dispatch(reader: Reader, event: bytes | None, value: Any) -> None:
    if event is None:
        reader.body(value)
    elif not isinstance(value, Mark):
        reader.event(event, value)
    elif value is Mark.DONE:
        reader.done()
    elif value is Mark.TOO_LARGE:
        reader.fail(limits.TOO_LARGE)
    elif event == b"error":
        reader.abort(None)
    elif event not in _TEXT_EVENTS:
        reader.fail(limits.NOT_JSON)
