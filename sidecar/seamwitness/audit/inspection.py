"""Checks what is kept of an exchange against the digests in its signed rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from itertools import islice
from typing import Literal

from msgspec import Struct

from seamwitness.audit.view import LogView
from seamwitness.errors import GoneError, NotFoundError, TamperedError
from seamwitness.log import rows
from seamwitness.log.content import Content
from seamwitness.log.content.keys import DamagedError
from seamwitness.log.content.reading import Held
from seamwitness.log.exchange import Exchange
from seamwitness.wire import canonical, reply
from seamwitness.wire.encoding import Decoder

MAX_LISTED = 1000
"""Of a socket's messages. All are checked, and any that differs is listed."""

type Status = Literal["matches", "differs", "masked", "cut", "erased", "never_kept", "open"]


class PartCheck(Struct, kw_only=True):
    part: str
    """`url`, `arguments` or `excerpt`; or a body: `request`, `response` or a message's number."""
    row: int
    status: Status
    """`masked`: masked or shortened, so not to be compared. `cut`: only its start is kept."""
    text: str | None = None
    sha256: str | None = None
    size: int | None = None
    sender: str | None = None


class Inspection(Struct, kw_only=True):
    exchange: int
    verdict: Literal["valid", "tampered", "unknown"]
    """`valid` if every body is kept and has its row's digest."""
    erasure: int | None
    """The row that erased its content."""
    texts: list[PartCheck]
    bodies: list[PartCheck]
    left_out: int = 0


@dataclass(frozen=True)
class Body:
    part: str
    row: int
    sha256: str
    size: int
    sender: str | None = None


class Inspector:
    """Made within `view.current()`. It may be used outside, since a long body takes long."""

    def __init__(self, view: LogView, seen: Exchange | rows.Refusal) -> None:
        if isinstance(seen, rows.Refusal):
            raise NotFoundError(f"{seen.seq} is a refusal, which has no content")
        self._view, self._seen, self._run = view, seen, seen.request.run or ""
        self._content: Content = view.content
        self._salt = view.salts(seen.request.agent or "").runs.get(self._run)
        self._content.key  # noqa: B018 - Without it, all would seem never to have been kept.

    def inspect(self, progress: Callable[[int], None] = lambda _: None) -> Inspection:
        texts, bodies, statuses, left_out = [*self._texts()], list[PartCheck](), set[Status](), 0
        for done, body in enumerate(self._bodies()):
            statuses.add((check := self.check(body)).status)
            if len(bodies) < MAX_LISTED or check.status == "differs":
                bodies.append(check)
            else:
                left_out += 1
            progress(done)
        if self._seen.response is None:
            statuses.add("open")
            bodies.append(PartCheck(part="end", row=self._seen.id, status="open"))
        elif self._lacks_digest():
            statuses.add("never_kept")
            row = self._seen.response.seq
            bodies.append(PartCheck(part="response", row=row, status="never_kept"))
        differs = "differs" in statuses or any(text.status == "differs" for text in texts)
        return Inspection(
            exchange=self._seen.id,
            verdict="tampered" if differs else "valid" if statuses == {"matches"} else "unknown",
            erasure=self._erasure(),
            texts=texts,
            bodies=bodies,
            left_out=left_out,
        )

    def readable(self, part: str) -> tuple[Body, PartCheck]:
        """Raises unless it matches, or is the start of a body that was too long."""
        if not (body := next((body for body in self._bodies() if body.part == part), None)):
            raise NotFoundError(
                f"exchange {self._seen.id} has no body {part!a};"
                " give request, response or the number of one of its messages"
            )
        what = f"body {part} of exchange {self._seen.id}"
        match (check := self.check(body)).status:
            case "differs":
                raise TamperedError(f"{what} does not match the digest in row {body.row}")
            case "erased":
                raise GoneError(f"{what} was erased, as row {self._erasure()} says")
            case "never_kept":
                raise GoneError(f"{what} was never kept; that needs `serve --keep-bodies`")
        return body, check

    def check(self, body: Body) -> PartCheck:
        status: Status
        try:
            digest, held = sha256(), self._held(body)
            for data in self._read(held) if held else ():
                digest.update(data)
            if held and held.whole.cut:
                status = "cut"
            elif digest.hexdigest() == body.sha256:
                status = "matches"
            else:
                status = "differs" if held else self._absent()
        except DamagedError:  # An erasure may have overtaken the reading.
            status = "erased" if self._erasure() else "differs"
        return PartCheck(
            part=body.part,
            row=body.row,
            status=status,
            sha256=body.sha256,
            size=body.size,
            sender=body.sender,
        )

    def read(self, body: Body) -> Iterator[bytes]:
        """The bytes that `check` hashes."""
        if held := self._held(body):
            yield from self._read(held)
        elif body.size:
            raise DamagedError

    def is_framed(self, body: Body) -> bool:
        """A socket's answer is its messages, each behind its length in 8 bytes."""
        held = self._held(body)
        is_answer = self._seen.request.method == "WS" and body.part == "response"
        return bool(is_answer and held and held.whole.size != body.size)

    def _lacks_digest(self) -> bool:
        """Part of a response may have passed before the sidecar cut it, and no row hashes it."""
        seen = self._seen
        was_cut = seen.sent and seen.cause in rows.OUR_CUTS
        return was_cut and not (seen.is_socket or (seen.answer and seen.answer.body))

    def _held(self, body: Body) -> Held | None:
        return self._content.body(self._run, body.sha256)

    def _read(self, held: Held) -> Iterator[bytes]:
        decoder = Decoder([("content-encoding", held.whole.encoding)], reply.allowance)
        for chunk in self._content.read(held):
            yield from decoder.feed(chunk) if held.whole.encoding else [chunk]

    def _bodies(self) -> Iterator[Body]:
        seen = self._seen
        row = seen.response if seen.response and seen.response.request_body else seen.request
        yield Body("request", row.seq, seen.request_body.sha256, seen.request_body.size)
        if seen.answer and seen.answer.body:
            yield Body("response", seen.answer.seq, seen.answer.body.sha256, seen.answer.body.size)
        # Those of a streamed request are the pieces of its body.
        messages = (
            (row, one) for row in self._message_rows() for one in row.messages if one.type != "data"
        )
        for number, (carrier, one) in enumerate(messages, 1):
            yield Body(str(number), carrier.seq, one.sha256, one.size, one.sender)

    def _message_rows(self) -> Iterator[rows.Messages]:
        """The view keeps only their count."""
        seen, marks = self._seen, ['"kind":"messages"', f'"exchange":{self._seen.id}']
        start, end = seen.id, seen.response.seq if seen.response else None
        while seen.messages:
            with self._view.current() as view:
                found = [*islice(view.rows_with(marks, start, end), 64)]
            yield from (r for r in found if isinstance(r, rows.Messages) and r.exchange == seen.id)
            if not found:
                return
            start = found[-1].seq + 1

    def _texts(self) -> Iterator[PartCheck]:
        seen = self._seen
        yield self._text("url", seen.request.seq, seen.request.target, _target_digest)
        for one in (seen, *seen.results):
            calls: list[rows.ToolCall | rows.McpCall] = [*one.tool_calls.values(), *one.mcp_calls]
            for call in calls:
                yield self._text("arguments", call.seq, call.arguments.digest, _arguments_digest)
            if (row := one.reply or one.answer) and row.call and row.call.text:
                yield self._text("excerpt", row.seq, row.call.text, canonical.digest)

    def _text(self, part: str, row: int, signed: str, digest: Callable[[str], str]) -> PartCheck:
        try:
            text = self._content.checked_text(row)
        except DamagedError:
            return PartCheck(part=part, row=row, status="differs")
        if text is None:
            return PartCheck(part=part, row=row, status=self._absent())
        is_same = self._salt and rows.keyed(self._salt, digest(text)) == signed
        return PartCheck(part=part, row=row, status="matches" if is_same else "masked", text=text)

    def _absent(self) -> Status:
        return "erased" if self._erasure() else "never_kept"

    def _erasure(self) -> int | None:
        with self._view.current() as view:
            return run.traffic_erasure if (run := view.state.retained.find(self._run)) else None


def _target_digest(url: str) -> str:
    _, slash, rest = url.partition("://")[2].partition("/")
    return canonical.digest(slash + rest)


def _arguments_digest(text: str) -> str:
    return canonical.arguments(text).digest
