"""One exchange's recording: which bytes of its response may go on, and which rows they need."""

from hashlib import sha256

from seamwitness.errors import SinkDownError
from seamwitness.guards.answers import Answer
from seamwitness.guards.intent import Intent
from seamwitness.log import rows
from seamwitness.log.content import pieces
from seamwitness.wire import ReplyReader, RequestFacts, limits
from seamwitness.wire.conversation import hashed
from seamwitness.wire.encoding import Decoder
from seamwitness_addons.bodies import Bodies, Body
from seamwitness_addons.book import Book, GuardError
from seamwitness_addons.screen import Screen
from seamwitness_addons.warden import Plan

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
        self.plan: Plan | None = None
        self.instead: Answer | bytes | None = None
        """After a guard's refusal: another response, or the last bytes of this one."""
        self._screen: Screen | None = None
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
        if self.plan and self.plan.gate:
            self._screen = Screen.of(self.plan, self._reader, status, headers, length)
        if self._book.bodies:
            encoding = _encoding(headers)
            self._kept_response = Body(self._book.bodies, self.run, pieces.COARSE, encoding)

    def take(self, data: bytes) -> None:
        assert self._reader
        self._reader.feed(data)
        if self._screen:
            self._screen.take(data, self._received + len(data) - self._released)
        self._held.append(data)
        self._received += len(data)
        if self._kept_response:
            self._kept_response.take(data)

    @property
    def is_screened(self) -> bool:
        return self._screen is not None

    @property
    def defers_head(self) -> bool:
        """So that a refusal can still have a status of its own."""
        return self._screen is not None and self._screen.defers_head

    @property
    def owes_rows(self) -> bool:
        """Whether the bytes that are held complete something. The last byte waits for `end`."""
        is_piling_up = self._kept_response is not None and self._kept_response.is_due
        return self._received != self.length and (self._completes_something or is_piling_up)

    @property
    def _completes_something(self) -> bool:
        reader = self._reader
        if self._screen and self._screen.is_due:
            return True
        return bool(reader and (reader.entries or (reader.finished and not self._replied)))

    def release(self) -> bytes:
        if not self._recorded and (
            self._received == self.length
            or self._completes_something
            or self._may_be_whole
            or (self._screen and self._screen.withholds)
        ):
            return b""
        data = b"".join(self._held)
        self._held.clear()
        if self._screen:
            self._screen.released()
        self._released = self._received
        return data

    @property
    def _may_be_whole(self) -> bool:
        withheld = self._received - self._released
        return bool(self._reader and self._reader.may_be_whole and withheld < _MAX_WITHHELD_BYTES)

    async def record_so_far(self, peer: rows.Peer | None) -> None:
        assert self._reader
        screen, reply = self._screen, rows.Reply(peer=peer)
        entries = [*(screen.due_entries() if screen else ()), *self._reader.entries]
        if finished := self._reader.finished and not self._replied:
            entries.append(self._described(reply))
        self._reader.entries.clear()
        intent = screen.intent(entries) if screen else None
        refusal = await self._append(entries, intent) if entries or intent else None
        self._replied |= finished
        if refusal:
            self.ended = True
            await self._close(rows.Response(outcome="incomplete", cause="guard", peer=peer), [])
            return self._refuse(refusal)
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
        details, refusal = self._reader.entries if self._reader else [], None
        if screen := self._screen:
            details = [*screen.end(), *details]
            if intent := screen.intent(details, is_cut=cause is not None):
                if intent.acts and row.outcome == "complete" and not self._replied:
                    details.append(self._described(rows.Reply(peer=peer)))
                    self._replied = True
                refusal, details = await self._append(details, intent), []
        if refusal:
            row.outcome, row.cause = "incomplete", cause or "guard"
        await self._close(row, details)
        if cause and screen and (refusal or screen.withholds):
            self._held.clear()
            return False
        if refusal:
            self._refuse(refusal)
        return row.outcome == "complete"

    async def _append(self, entries: list[rows.Entry], intent: Intent | None) -> str | None:
        """Gives a guard's refusal."""
        try:
            await self._book.append(self.exchange, entries, intent)
        except GuardError as refused:
            return refused.text
        return None

    def _refuse(self, text: str) -> None:
        assert self._screen
        self._held.clear()
        self.instead = self._screen.instead(text, has_begun=self._released > 0)
        if self.instead is None:
            raise SinkDownError  # Nothing can be said in this stream, so it is reset.

    async def _close(self, row: rows.Response, details: list[rows.Entry]) -> None:
        await self._book.append(self.exchange, [*details, self._described(row)])
        for kept, body in (self._kept_request, row.request_body), (self._kept_response, row.body):
            if kept and body:
                await kept.keep(body.sha256, body.encoded)
        self._recorded = True

    def _described(self, row: rows.Reply | rows.Response) -> rows.Entry:
        if not self._reader:
            return rows.Entry(row)
        summary = self._reader.summary()
        row.status, row.body = self._status, summary.body
        row.call, row.unparsed = summary.call, summary.unparsed
        return rows.Entry(row, None if self._replied else summary.content)


def _encoding(headers: Headers) -> str:
    return ",".join(value for name, value in headers if name == "content-encoding")
