"""Reads through a log to find where a bundle can end. What it finds is checked as it is written."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from seamwitness.errors import NotFoundError, SeamwitnessError, TamperedError
from seamwitness.evidence.bundle import Head, decode_head
from seamwitness.evidence.summary import Summariser
from seamwitness.log.chains import is_general
from seamwitness.log.report import Scope
from seamwitness.log.store import Store

type Progress = Callable[[int], None]


class Ending(NamedTuple):
    row: int
    time: datetime
    own: int
    """The agent's last row by then."""
    tallied: list[int]
    """For a tally, the last row of every agent."""


class Survey:
    def __init__(self, store: Store, scope: Scope) -> None:
        """The scope's agent is empty if only its run is known."""
        self.scope = scope
        self.size = 0
        self._store = store
        self._summariser = Summariser(scope)
        self._ends: dict[str, int] = {}
        self._first: Ending | None = None
        """The first tally after all that concerns the scope."""
        self._newest: Ending | None = None

    def advance(self, progress: Progress) -> None:
        """To the newest checkpoint."""
        size, _ = self._store.checkpoint(None) or (0, b"")
        for head, body, _ in heads(self._store, self.size, size):
            try:
                self._add(head, body)
            except (ValueError, LookupError, TypeError) as error:
                raise unsound(f"row {head.seq} cannot be read: {error}") from None
            progress(head.seq)
        self.size = size
        if self.scope.run and not self._summariser.runs:
            raise NotFoundError(
                f"there is no run {self.scope.run!r}; `seamwitness runs list` shows them"
            )
        if self.scope.agent not in self._ends:
            raise NotFoundError(
                f"the log has no row of an agent {self.scope.agent!r};"
                " `seamwitness agent list` shows them"
            )

    @property
    def settled(self) -> Ending | None:
        """No later row is needed, unless to show that no later report came."""
        return self._first if all(run.closed for run in self._summariser.runs.values()) else None

    @property
    def newest(self) -> Ending:
        assert self._newest
        return self._newest

    def _add(self, head: Head, body: bytes) -> None:
        if head.kind == "run_opened" and head.run == self.scope.run and head.agent:
            if self.scope.agent not in ("", head.agent):
                raise SeamwitnessError(
                    f"run {head.run} is agent {head.agent}'s, not {self.scope.agent!r}'s"
                )
            self.scope = replace(self.scope, agent=head.agent)
        if head.agent is not None:
            self._ends[head.agent] = head.seq
        if head.agent == self.scope.agent:
            self._newest = Ending(head.seq, head.time, head.seq, [])
        if (head.agent == self.scope.agent or is_general(head)) and self._summariser.add(
            head, body
        ):
            self._first = None
        if head.kind == "tally" and (own := self._ends.get(self.scope.agent)) is not None:
            self._newest = Ending(head.seq, head.time, own, sorted(self._ends.values()))
            if not self._first and head.time >= (self.scope.until or head.time):
                self._first = self._newest


def heads(store: Store, start: int, end: int) -> Iterator[tuple[Head, bytes, bytes]]:
    due = start
    for seq, body, signature in store.rows(start, max(end - start, 0)):
        try:
            head = decode_head(body)
        except (ValueError, RecursionError) as error:
            raise unsound(f"row {seq} cannot be read: {error}") from None
        if not seq == head.seq == due:
            break
        due += 1
        yield head, body, signature
    if due < end:
        raise unsound(f"row {due} is missing or out of place")


def unsound(cause: str) -> TamperedError:
    return TamperedError(f"no bundle is made, since {cause}; `seamwitness verify` names the rows")
