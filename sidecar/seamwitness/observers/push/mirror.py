"""The sidecar's copy, as far as this process knows it, and the pushes that bring it up to date."""

import gzip
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from hashlib import sha256
from typing import NamedTuple

import msgspec

from seamwitness import intake
from seamwitness.errors import SeamwitnessError
from seamwitness.ledgers.received.pushes import EMPTY, MAX_PIECES, Piece, Push
from seamwitness.observers.intake_client import IntakeClient

_PIECE_BYTES = 4 << 20
_PROGRESS_SECONDS = 3


class Copy(NamedTuple):
    size: int
    version: str


_NO_COPY = Copy(0, EMPTY)


class Mirror:
    def __init__(self, client: IntakeClient, origin: str, say: Callable[[str], None]) -> None:
        self.copies: dict[str, Copy] = {}
        self._client, self._origin, self._say = client, origin, say

    def update(self, kept: Iterable[str], changed: Mapping[str, bytes], unread: int) -> bool:
        """False if the sidecar lacks what it was thought to hold. All files must then be given."""
        copies = {name: self.copies[name] for name in kept if name in self.copies}
        starts = {}
        for name, data in changed.items():
            starts[name], copies[name] = _compare(self.copies.get(name, _NO_COPY), data)
        listing = {name: copy.version for name, copy in copies.items()}
        last = Push(self._origin, listing=listing, unread=unread)
        # With no copies known, the sidecar may still hold them from before a restart.
        held = {copy.version for copy in self.copies.values()}
        wanted = {*listing.values()} - held if self.copies else self._send(last)
        if wanted or self.copies:
            names = {listing[name]: name for name in changed if listing[name] in wanted}.values()
            pieces = (p for n in names for p in _cut(changed[n], starts[n], copies[n]))
            total = sum(copies[name].size - starts[name].size for name in names)
            if not self._send_all(pieces, total, last):
                copies = {}
        self.copies = copies
        return len(copies) == len(listing)

    def give_up(self) -> None:
        """Tells the sidecar that its copy is stale, and raises its refusal."""
        self._send(Push(self._origin, too_large=True))

    def _send_all(self, pieces: Iterable[Piece], total: int, last: Push) -> bool:
        batch: list[Piece] = []
        size, sent, said = 0, 0, time.monotonic()
        for piece in pieces:
            if size >= _PIECE_BYTES or len(batch) == MAX_PIECES:
                if self._send(Push(self._origin, batch)):
                    return False
                batch, size, sent = [], 0, sent + size
                if time.monotonic() > said + _PROGRESS_SECONDS:
                    self._say(f"sent {sent:,} of {total:,} bytes")
                    said = time.monotonic()
            batch.append(piece)
            size += len(piece.data)
        return not self._send(msgspec.structs.replace(last, pieces=batch))

    def _send(self, push: Push) -> set[str]:
        """The versions that the sidecar lacks."""
        body = gzip.compress(msgspec.msgpack.encode(push), 1)
        answer = self._client.insist(
            "POST", intake.LEDGER_PATH, body, 0, {"Content-Encoding": "gzip"}
        )
        try:
            return msgspec.json.decode(answer or b"[]", type=set[str])
        except ValueError:
            raise SeamwitnessError(
                "the answer is not Seamwitness's; is it another proxy?"
            ) from None


def _compare(old: Copy, data: bytes) -> tuple[Copy, Copy]:
    """What of the data was sent before, and all of it. Only the bytes can tell an append."""
    digest = sha256(memoryview(data)[: old.size])
    start = old if digest.hexdigest() == old.version else _NO_COPY
    digest.update(memoryview(data)[old.size :])
    return start, Copy(len(data), digest.hexdigest())


def _cut(data: bytes, start: Copy, end: Copy) -> Iterator[Piece]:
    """A version can be continued in one way only, so no two files or tries share one midway."""
    base = start.version
    for at in range(start.size, end.size, _PIECE_BYTES):
        version = secrets.token_hex(32) if at + _PIECE_BYTES < end.size else end.version
        yield Piece(base, version, data[at : at + _PIECE_BYTES])
        base = version
