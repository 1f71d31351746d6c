"""What a ledger held before the run. It may tell of calls that never passed this sidecar."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from seamwitness import ledgers
from seamwitness.ledgers import Source, Sources
from seamwitness.ledgers.claims import Claim, Ledger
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
        old = ledgers.read(Sources(self.before), format=format, columns=columns)
        left = Counter(map(_identity, old.claims))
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
    copied, end = 0, 0
    for text in data.split(b"\n", MAX_LINES):
        end += len(text) + 1
        # Other lines may be dated when the fork was made.
        if (line := _parsed(text)) and line.timestamp and line.type in _TURNS:
            if in_utc(line.timestamp) >= began.replace(microsecond=0):
                break
            copied = end
    else:
        copied = 0  # Nothing follows them, so it is the client's clock that is off.
    return data[: max(copied, data.rfind(b"\n", 0, size_before) + 1)]


def _identity(claim: Claim) -> tuple[object, ...]:
    """What stays the same when later lines, or another account, add to a claim."""
    id = next(filter(None, (getattr(claim, name, None) for name in _IDS)), None)
    return (id,) if id else (type(claim), *(getattr(claim, name, None) for name in _CONTENT))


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
