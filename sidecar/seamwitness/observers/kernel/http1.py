"""One TLS session's plaintext as HTTP/1.1 exchanges, in the rows that the proxy would write."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from urllib.parse import urlsplit

import h11

from seamwitness import hosts, wire
from seamwitness.errors import TooLargeError
from seamwitness.log import rows
from seamwitness.prices import Prices
from seamwitness.sink.messages import Stretch

_HTTP2 = b"PRI * HTTP/2"
_MAX_HEAD_BYTES = 1 << 18
_MAX_PIPELINED = 64
_numbers = count()


class UnreadError(Exception):
    def __init__(self, why: rows.Unread) -> None:
        self.why = why


@dataclass(slots=True)
class _Exchange:
    head: h11.Request
    began: datetime
    number: int = field(default_factory=lambda: next(_numbers))
    body: bytearray = field(default_factory=bytearray)
    facts: wire.RequestFacts | None = None
    """Once its request has a row."""
    status: int | None = None
    reader: wire.ReplyReader | None = None
    replied: bool = False
    ends_with_the_socket: bool = False


class Conversation:
    """`wrote` and `read` raise UnreadError, after which only `end` may be called."""

    def __init__(
        self,
        stretches: list[Stretch],
        prices: Prices,
        peer_of: Callable[[str | None], rows.Peer],
    ) -> None:
        """It adds to `stretches`. `peer_of` gets the host of a model or MCP call."""
        self._stretches, self._prices, self._peer_of = stretches, prices, peer_of
        self._waiting: deque[_Exchange] = deque()
        self._sending: _Exchange | None = None
        self._requests = _parser(h11.SERVER)
        self._responses: h11.Connection | None = None

    @property
    def held_bytes(self) -> int:
        return len(self._sending.body) if self._sending else 0

    def wrote(self, data: bytes, time: datetime) -> None:
        if not self._sending and data.startswith(_HTTP2):
            raise UnreadError("http2")
        self._requests.receive_data(data)
        while (event := _next(self._requests)) is not h11.NEED_DATA:
            if isinstance(event, h11.Request):
                if event.method == b"CONNECT" or len(self._waiting) >= _MAX_PIPELINED:
                    raise UnreadError("not_http")
                self._waiting.append(one := _Exchange(event, time))
                self._sending = one
            elif isinstance(event, h11.Data) and self._sending and not self._sending.facts:
                self._sending.body += event.data
                if self.held_bytes > wire.MAX_REQUEST_BYTES:
                    raise UnreadError("too_large")
            elif isinstance(event, h11.EndOfMessage) and self._sending:
                self._open(self._sending)
                rest, self._sending = self._requests.trailing_data[0], None
                self._requests = _parser(h11.SERVER, rest)

    def read(self, data: bytes) -> None:
        while data:
            if not self._waiting:
                raise UnreadError("not_http")
            data = self._answer(self._waiting[0], data)

    def end(self, cause: rows.Cause) -> bool:
        """Whether all that was sent is in rows."""
        is_whole = not self._requests.trailing_data[0] and all(one.facts for one in self._waiting)
        while self._waiting:
            if (one := self._waiting.popleft()).facts:
                is_clean = one.ends_with_the_socket and cause == "upstream"
                self._close(one, None if is_clean else cause)
        self._sending = None
        return is_whole

    def _open(self, one: _Exchange) -> None:
        if one.facts:
            return
        head, headers = one.head, _headers(one.head)
        try:
            to = urlsplit("//" + dict(headers).get("host", ""))
            host, port, target = hosts.normal(to.hostname or ""), to.port or 443, head.target
            one.facts = wire.read_request(
                head.method.decode(), "https", host, port, target.decode(), headers, bytes(one.body)
            )
        except TooLargeError:
            raise UnreadError("too_large") from None
        except ValueError:
            raise UnreadError("not_http") from None
        one.facts.row.began, one.facts.value, one.body = one.began, None, bytearray()
        self._stretches.append(Stretch(one.number, one.facts.entries))

    def _answer(self, one: _Exchange, data: bytes) -> bytes:
        """Gives what belongs to the next one."""
        if not (parser := self._responses):
            parser = self._responses = _parser(h11.CLIENT)
            parser.send(h11.Request(method=one.head.method, target="/", headers=[("host", "x")]))
            parser.send(h11.EndOfMessage())
        parser.receive_data(data)
        while (event := _next(parser)) is not h11.NEED_DATA:
            if isinstance(event, h11.Response):
                self._begin(one, event)
            elif isinstance(event, h11.Data) and one.reader:
                one.reader.feed(bytes(event.data))
            elif isinstance(event, h11.EndOfMessage):
                self._close(self._waiting.popleft(), None)
                self._responses = None
                return parser.trailing_data[0]
        self._so_far(one)
        return b""

    def _begin(self, one: _Exchange, head: h11.Response) -> None:
        if not one.facts and head.status_code < 400:  # Its body is still to come.
            raise UnreadError("not_http")
        self._open(one)
        assert one.facts
        headers, one.status = _headers(head), head.status_code
        one.reader = wire.ReplyReader(one.facts, one.status, headers)
        one.ends_with_the_socket = not {"content-length", "transfer-encoding"} & {*dict(headers)}

    def _so_far(self, one: _Exchange) -> None:
        if not one.reader:
            return
        entries, one.reader.entries = one.reader.entries, []
        if one.reader.finished and not one.replied:
            entries.append(self._described(one, rows.Reply()))
            one.replied = True
        if entries:
            self._add(one, entries)

    def _close(self, one: _Exchange, cause: rows.Cause | None) -> None:
        row = rows.Response(outcome="complete")
        if not (one.reader and one.reader.end(clean=cause is None)):
            row.outcome, row.cause = "incomplete", cause or "upstream"
        self._add(one, [*(one.reader.entries if one.reader else ()), self._described(one, row)])

    def _described(self, one: _Exchange, row: rows.Reply | rows.Response) -> rows.Entry:
        if not (one.reader and one.facts):
            return rows.Entry(row)
        summary = one.reader.summary()
        row.status, row.body = one.status, summary.body
        row.call, row.unparsed = summary.call, summary.unparsed
        row.peer = self._peer_of(one.facts.row.host if row.call or one.facts.row.api else None)
        return rows.Entry(row, None if one.replied else summary.content)

    def _add(self, one: _Exchange, entries: list[rows.Entry]) -> None:
        assert one.facts
        self._prices.add_to(entries, one.facts.row)
        self._stretches.append(Stretch(one.number, entries))


def _parser(role: type[h11.CLIENT | h11.SERVER], start: bytes = b"") -> h11.Connection:
    """One for each message: h11 would begin the next only after sending the other side's."""
    parser = h11.Connection(role, _MAX_HEAD_BYTES)
    if start:
        parser.receive_data(start)
    return parser


def _next(parser: h11.Connection) -> object:
    try:
        return parser.next_event()
    except h11.ProtocolError:
        raise UnreadError("not_http") from None


def _headers(head: h11.Request | h11.Response) -> list[tuple[str, str]]:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in head.headers]
