"""One exchange's recording: which bytes of its response may go on, and which rows they need."""

from hashlib import sha256

from seamwitness.log import rows
from seamwitness.log.content import pieces
from seamwitness.wire import ReplyReader, RequestFacts, limits
from seamwitness.wire.conversation import hashed
from seamwitness.wire.encoding import Decoder
from seamwitness_addons.bodies import Bodies, Body
from seamwitness_addons.book import Book

type Headers = list[tuple[str, str]]

TAP = "seamwitness.tap"
"""Its key in a flow's metadata."""
_MAX_WITHHELD_BYTES = 64 * 2**20


class Tap:
    def __init__(
        self, book: Book, exchange: int, run: str, request: RequestFacts, start: bytes = b""
    ) -> None:
        """`start` is the beginning of a body that is still open."""
        self.exchange, self.run = exchange, run
        self.request = request
        self.sent = False
        self.ended = False
        self.length: int | None = None
        """As HTTP/1 frames the body: its size, None if chunked, -1 if it ends with the socket."""
        self._book = book
        self._reader: ReplyReader | None = None
        self._status: int | None = None
        self._held: list[bytes] = []
        self._received = 0
        self._released = 0
        self._replied = False
        self._recorded = False
        self._request_hash, self._request_size = sha256(start), len(start)
        self._kept_request: Body | None = None
        self._kept_response: Body | None = None

    async def keep_request(self, bodies: Bodies, headers: Headers, raw: bytes) -> None:
        row, data = self.request.row, raw
        if row.streamed:
            self._kept_request = Body(bodies, self.run, pieces.COARSE)
            self._kept_request.take(raw)
        if _encoding(headers) and not row.body.encoded:  # Compressed, no two would share a chunk.
            data = b"".join(Decoder(headers, lambda _: limits.MAX_REQUEST_BYTES).feed(raw))
        await bodies.keep(self.run, data, row.body.sha256, pieces.FINE)

    async def record_more_of_request(self, data: bytes) -> None:
        self._request_hash.update(data)
        self._request_size += len(data)
        piece = hashed("client", "data", data)
        await self._book.append(self.exchange, [rows.Entry(rows.Messages(messages=[piece]))])
        if self._kept_request:
            self._kept_request.take(data)
            await self._kept_request.drain()

    def begin(self, status: int, headers: Headers, length: int | None) -> None:
        self._reader = ReplyReader(self.request, status, headers)
        self._status, self.length = status, length
        if self._book.bodies:
            encoding = _encoding(headers)
            self._kept_response = Body(self._book.bodies, self.run, pieces.COARSE, encoding)

    def take(self, data: bytes) -> None:
        assert self._reader
        self._reader.feed(data)
        self._held.append(data)
        self._received += len(data)
        if self._kept_response:
            self._kept_response.take(data)

    @property
    def owes_rows(self) -> bool:
        """Whether the bytes that are held complete something. The last byte waits for `end`."""
        is_piling_up = self._kept_response is not None and self._kept_response.is_due
        return self._received != self.length and (self._completes_something or is_piling_up)

    @property
    def _completes_something(self) -> bool:
        reader = self._reader
        return bool(reader and (reader.entries or (reader.finished and not self._replied)))

    def release(self) -> bytes:
        if not self._recorded and (
            self._received == self.length or self._completes_something or self._may_be_whole
        ):
            return b""
        data = b"".join(self._held)
        self._held.clear()
        self._released = self._received
        return data

    @property
    def _may_be_whole(self) -> bool:
        withheld = self._received - self._released
        return bool(self._reader and self._reader.may_be_whole and withheld < _MAX_WITHHELD_BYTES)

    async def record_so_far(self, peer: rows.Peer | None) -> None:
        assert self._reader
        entries, reply = list(self._reader.entries), rows.Reply(peer=peer)
        if finished := self._reader.finished and not self._replied:
            entries.append(self._described(reply))
        self._reader.entries.clear()
        if entries:
            await self._book.append(self.exchange, entries)
        self._replied |= finished
        if self._kept_response and reply.body:  # It may be the last row with a digest.
            await self._kept_response.keep(reply.body.sha256, reply.body.encoded)
        elif self._kept_response:
            await self._kept_response.drain()

    async def end(
        self, cause: rows.Cause | None, peer: rows.Peer | None, status: int | None = None
    ) -> bool:
        """Write the closing row, and say whether the reply was complete."""
        self.ended = True
        row = rows.Response(outcome="incomplete", peer=peer, sent=self.sent, status=status)
        if self._reader and self._reader.end(clean=cause is None):
            row.outcome = "complete"
        else:
            row.cause = cause or "upstream"
            if cause == "destination":
                row.outcome = "refused"
        if self.request.row.streamed:
            digest = self._request_hash.hexdigest()
            row.request_body = rows.Body(sha256=digest, size=self._request_size)
        details = self._reader.entries if self._reader else []
        await self._book.append(self.exchange, [*details, self._described(row)])
        for kept, body in (self._kept_request, row.request_body), (self._kept_response, row.body):
            if kept and body:
                await kept.keep(body.sha256, body.encoded)
        self._recorded = True
        return row.outcome == "complete"

    def _described(self, row: rows.Reply | rows.Response) -> rows.Entry:
        if not self._reader:
            return rows.Entry(row)
        summary = self._reader.summary()
        row.status, row.body = self._status, summary.body
        row.call, row.unparsed = summary.call, summary.unparsed
        return rows.Entry(row, None if self._replied else summary.content)


def _encoding(headers: Headers) -> str:
    return ",".join(value for name, value in headers if name == "content-encoding")
