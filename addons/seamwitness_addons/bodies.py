"""Whole bodies, with --keep-bodies. They are cut and compressed here, to spare the sink.

No row waits for a body, and none depends on it: one that cannot be kept is only missing.
"""

import asyncio
from collections import deque
from contextlib import suppress
from functools import partial
from hashlib import sha256

from seamwitness.errors import SinkDownError
from seamwitness.log.content import pieces
from seamwitness.sink import messages as m
from seamwitness_addons.link import Link

BLOCK_BYTES = 128 * 1024
"""The most that is worked on, or sent, without letting other connections have their turn."""
_REMEMBERED = 100_000


class Bodies:
    def __init__(self, link: Link, limit: int) -> None:
        self.limit = limit
        self._link = link
        # What was sent for a run stays while it is open. Two generations bound the memory.
        self._sent: set[tuple[str, int, bytes]] = set()
        self._sent_earlier: set[tuple[str, int, bytes]] = set()
        self._failures: dict[str, int] = {}

    async def keep(self, run: str, data: bytes, digest: str, grain: pieces.Grain) -> None:
        if data:
            body = Body(self, run, grain)
            body.take(data)
            await body.keep(digest)

    def is_sent(self, run: str, digest: bytes) -> bool:
        """From now on it is: the caller must send it before it awaits anything else."""
        if (key := (run, self._failures.get(run, 0), digest)) in self._sent:
            return True
        if len(self._sent) >= _REMEMBERED:
            self._sent, self._sent_earlier = set(), self._sent
        self._sent.add(key)
        return key in self._sent_earlier

    async def send(self, run: str, new: list[pieces.Piece], wholes: list[pieces.Whole]) -> bool:
        if not (new or wholes):
            await asyncio.sleep(0)
            return True
        with suppress(SinkDownError):
            if isinstance(await self._link.ask(m.KeepBodies(run, new, wholes)), m.Done):
                return True
        if len(self._failures) >= _REMEMBERED:
            self.forget()
        self._failures[run] = self._failures.get(run, 0) + 1  # All is sent anew.
        return False

    def forget(self) -> None:
        self._sent, self._sent_earlier, self._failures = set(), set(), {}


class Body:
    """One that is still coming. It holds a block or so, however long that takes."""

    def __init__(self, bodies: Bodies, run: str, grain: pieces.Grain, encoding: str = "") -> None:
        self._bodies, self._run, self._encoding = bodies, run, encoding
        self._tree = pieces.Tree(grain, partial(bodies.is_sent, run))
        self._waiting: deque[memoryview] = deque()
        self._taken = 0
        self._cut = self._lost = False
        self._kept: str | None = None

    def take(self, data: bytes) -> None:
        room = 0 if self._lost else self._bodies.limit - self._taken
        self._cut |= len(data) > room
        view = memoryview(data)[:room]
        self._taken += len(view)
        self._waiting += (view[at : at + BLOCK_BYTES] for at in range(0, len(view), BLOCK_BYTES))

    @property
    def is_due(self) -> bool:
        """A stream of small events costs more in their number than in their bytes."""
        waiting = self._waiting
        return len(waiting) > 256 or bool(waiting and self._taken - self._tree.size >= BLOCK_BYTES)

    async def drain(self) -> None:
        while self.is_due:
            await self._send(self._feed(), [])

    async def keep(self, digest: str, encoded: bool = False) -> None:
        """The bytes so far are a body that a row has this digest of, if `encoded` as they are."""
        if digest == self._kept or not self._taken:
            return
        self._kept = digest
        await self.drain()
        if not self._lost:
            new = self._feed()
            root, last = self._tree.root()
            encoding = "" if encoded else self._encoding
            whole = pieces.Whole(digest, root, self._tree.size, encoding, self._cut)
            await self._send(new + last, [whole])

    def _feed(self) -> list[pieces.Piece]:
        block = bytearray()
        while self._waiting and len(block) < BLOCK_BYTES:
            block += self._waiting.popleft()
        return self._tree.feed(bytes(block))

    async def _send(self, new: list[pieces.Piece], wholes: list[pieces.Whole]) -> None:
        if not await self._bodies.send(self._run, new, wholes):
            self._lost = True
            self._waiting.clear()


class HashedBody(Body):
    """For bytes that may run ahead of the row that has their digest."""

    def __init__(self, bodies: Bodies, run: str, grain: pieces.Grain) -> None:
        super().__init__(bodies, run, grain)
        self._hash = sha256()

    def take(self, data: bytes) -> None:
        self._hash.update(data)
        super().take(data)

    async def keep_all(self) -> None:
        await self.keep(self._hash.hexdigest())
