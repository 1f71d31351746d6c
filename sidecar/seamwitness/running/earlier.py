"""What a ledger held before the run. It may tell of calls that never passed this sidecar."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile

import msgspec

from seamwitness import ledgers
from seamwitness.ledgers import Source, Sources
from seamwitness.ledgers.claims import Claim, Ledger, ToolClaim
from seamwitness.ledgers.limits import MAX_LINES
from seamwitness.log.report import Terms
from seamwitness.times import in_utc

_TURNS = ("user", "assistant", "gemini", "response_item")
_IDS = ("response_id", "request_id", "tool_call_id")
_CONTENT = ("time", "name", "model", "input_tokens", "output_tokens", "evidence_hash", "target")


class _Line(msgspec.Struct):
    timestamp: datetime | None = None
    type: str | None = None
    startTime: str | None = None
    requestSessionId: str | None = None

    def __post_init__(self) -> None:
        self.timestamp = self.timestamp and in_utc(self.timestamp)


_decode = msgspec.json.Decoder(_Line).decode


@dataclass
class Taken:
    """A ledger's files, and the same files as they were before the run."""

    now: Sources = field(default_factory=Sources)
    before: list[Source] = field(default_factory=list)

    def __add__(self, other: "Taken") -> "Taken":
        files, bad = self.now.files + other.now.files, self.now.unreadable + other.now.unreadable
        return Taken(Sources(files, bad), self.before + other.before)

    def read(self, format: str | None = None, terms: Terms | None = None) -> Ledger:
        columns = terms.columns if terms else {}
        ledger = ledgers.read(self.now, format=format, columns=columns)

        def claims_in(files: list[Source]) -> Counter[object]:
            old = ledgers.read(Sources(files), format=format, columns=columns)
            return Counter(map(_identity, old.claims))

        now = {file.name: file.data for file in self.now.files}
        grown = [file for file in self.before if now.get(file.name, b"").startswith(file.data)]
        left = claims_in(self.before)
        # An array or a database is added to by rewriting it. One that lost a claim was begun anew.
        if len(grown) < len(self.before) and left - Counter(map(_identity, ledger.claims)):
            left = claims_in(grown)
        for claim in ledger.claims:
            if left[identity := _identity(claim)] > 0:
                left[identity] -= 1
                claim.earlier = True
        return ledger

    def only_new(self) -> Sources:
        """For a reader that cannot be told which claims are earlier. Line numbers are kept."""
        old = {file.name: file.data for file in self.before}
        files = [Source(f.name, _without(old.get(f.name, b""), f.data)) for f in self.now.files]
        return Sources(files, self.now.unreadable)


def part_of(data: bytes, size_before: int, began: datetime) -> bytes:
    """A resumed session's lines were there before. Those that a fork copied keep their dates."""
    # Other lines may be dated when the fork was made.
    turns = [
        (line.timestamp, start, end)
        for line, start, end in _lines(data)
        if line.timestamp and line.type in _TURNS
    ]
    old = list(takewhile(lambda turn: turn[0] < began.replace(microsecond=0), turns))
    # If nothing follows them, it is the client's clock that is off.
    copied = old[-1][2] if 0 < len(old) < len(turns) else 0
    # The file may have been rewritten, with a new turn where old ones were.
    first_new = next((start for time, start, _ in turns if time > began), size_before)
    return data[: max(copied, data.rfind(b"\n", 0, min(size_before, first_new)) + 1)]


def parent_of(data: bytes) -> tuple[str, datetime] | None:
    """The session that Claude Code forked this one from, and when its last copied reply came."""
    found = None
    for line, _, _ in _lines(data) if b'"requestSessionId"' in data else ():
        if line.requestSessionId and line.timestamp:
            found = line.requestSessionId, line.timestamp
    return found


def until(data: bytes, last_reply: datetime) -> bytes:
    """A fork's parent may have gone on, and not through this sidecar."""
    for line, start, _ in _lines(data):
        if line.type == "assistant" and line.timestamp and line.timestamp > last_reply:
            return data[:start]
    return data


def _lines(data: bytes) -> Iterator[tuple[_Line, int, int]]:
    """Each with where it starts and ends."""
    end = 0
    for text in data.split(b"\n", MAX_LINES):
        start, end = end, end + len(text) + 1
        if line := _parsed(text):
            yield line, start, end


def _identity(claim: Claim) -> tuple[object, ...]:
    """What stays the same when later lines, or another account, add to a claim."""
    id = next(filter(None, (getattr(claim, name, None) for name in _IDS)), None)
    if id:
        return (id,)
    arguments = claim.arguments.digest if isinstance(claim, ToolClaim) and claim.arguments else None
    return type(claim), arguments, *(getattr(claim, name, None) for name in _CONTENT)


def _without(old: bytes, data: bytes) -> bytes:
    first = old.partition(b"\n")[0]
    if not (data.startswith(old) and (line := _parsed(first))):
        return data
    header = first if line.type == "session_meta" or line.startTime else b""
    return header + b"\n" * old.count(b"\n") + data[len(old) :]


def _parsed(text: bytes) -> _Line | None:
    try:
        return _decode(text)
    except (ValueError, RecursionError):
        return None
