"""The messages of a WebSocket or a stdio server, with --keep-bodies."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from hashlib import sha256

from seamwitness.log import rows
from seamwitness.log.content import pieces
from seamwitness.wire.conversation import Conversation, Sender
from seamwitness_addons.bodies import BLOCK_BYTES, Bodies, HashedBody

_GRAINS = {"client": pieces.FINE, "server": pieces.COARSE}


class ChannelBodies:
    """Each message waits here until the next commit, whose rows say whose it is."""

    def __init__(self, bodies: Bodies, conversation: Conversation) -> None:
        self._bodies = bodies
        self._heard: dict[str, tuple[Sender, bytes]] = {}
        self._heard_bytes = 0
        self._parts: dict[int, list[bytes]] = defaultdict(list)
        self._answers: dict[int, HashedBody] = {}
        self._runs: dict[int, str] = {}
        self._written: list[tuple[int | None, str, list[rows.Entry]]] = []
        conversation.on_answer = lambda call, data: self._parts[call].append(data)

    def hear(self, sender: Sender, data: bytes) -> None:
        self._heard[sha256(data).hexdigest()] = sender, data
        self._heard_bytes += len(data) + 256

    @property
    def is_due(self) -> bool:
        return self._heard_bytes >= BLOCK_BYTES

    def written(self, call: int | None, run: str | None, entries: list[rows.Entry]) -> None:
        """`run` is None for a call that was written before."""
        if call is not None:
            run = self._runs.setdefault(call, run or "")
        self._written.append((call, run or "", entries))

    async def keep(self, pending: bool) -> None:
        """`pending`: more rows wait to be written, and may be about what was heard meanwhile."""
        heard, written, self._written = self._heard, self._written, []
        if not pending:
            self._heard, self._heard_bytes = {}, 0
        for call in [call for call in self._parts if call in self._runs]:
            if call not in self._answers:
                self._answers[call] = HashedBody(self._bodies, self._runs[call], pieces.COARSE)
            for data in self._parts.pop(call):
                self._answers[call].take(data)
        named = {(run, sha) for _, run, entries in written for sha in _digests(entries)}
        jobs = [
            self._bodies.keep(run, heard[sha][1], sha, _GRAINS[heard[sha][0]])
            for run, sha in named
            if sha in heard
        ]
        answered = {c for c, _, entries in written if isinstance(entries[-1].row, rows.Answer)}
        jobs += [
            answer.keep_all() if call in answered else answer.drain()
            for call, answer in self._answers.items()
            if call in answered or answer.is_due
        ]
        for number, _, entries in written:
            if number is not None and isinstance(entries[-1].row, rows.Response):
                self._runs.pop(number, None)
                self._answers.pop(number, None)
        await asyncio.gather(*jobs)


def _digests(entries: list[rows.Entry]) -> Iterator[str]:
    for row in (entry.row for entry in entries):
        if isinstance(row, rows.Messages):
            yield from (message.sha256 for message in row.messages)
        elif isinstance(row, (rows.Request, rows.Answer)) and row.body:
            yield row.body.sha256
