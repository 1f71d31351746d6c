"""Adds the replay of the runs' lifecycle to the verification of a log or a bundle."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile

import msgspec

from seamwitness.evidence.bundle import decode_head
from seamwitness.evidence.replay import Replay, Source
from seamwitness.log.store import Store
from seamwitness.log.verify import Verification
from seamwitness.log.walk import MAX_PROBLEMS


@dataclass
class _OfLog:
    store: Store

    def of_kinds(self, kinds: frozenset[str]) -> Iterator[bytes]:
        return self.store.bodies(kinds)

    def starting_at(self, seq: int) -> Iterator[bytes]:
        return (body for _, body, _ in self.store.rows(seq))


@dataclass
class _OfBundle:
    bodies: Callable[[], Iterator[bytes]]
    last: int

    def of_kinds(self, kinds: frozenset[str]) -> Iterator[bytes]:
        return self.starting_at(0)

    def starting_at(self, seq: int) -> Iterator[bytes]:
        return takewhile(lambda body: decode_head(body).seq <= self.last, self.bodies())


def add_to_log(result: Verification, store: Store, now: datetime) -> None:
    """Within the transaction in which the rows were verified."""
    if result.keys and not result.problems and (last := next(store.rows(result.rows - 1), None)):
        _add(result, _OfLog(store), now, lambda: decode_head(last[1]).time)


def add_to_bundle(
    result: Verification, bodies: Callable[[], Iterator[bytes]], last: int, as_of: datetime
) -> None:
    """A bundle says nothing of what came after it, so it is judged as of its last row."""
    _add(result, _OfBundle(bodies, last), as_of, lambda: as_of)


def _add(
    result: Verification, source: Source, now: datetime, logged_until: Callable[[], datetime]
) -> None:
    replay = Replay(source)
    try:
        result.runs = replay.run(now, logged_until())
    except msgspec.ValidationError as error:
        result.not_checked.append(f"How the runs ended: this version cannot read a row ({error}).")
        return
    if replay.problems:
        result.status, result.runs = "tampered", None
        result.problems += replay.problems[:MAX_PROBLEMS]
        result.more_problems += len(replay.problems[MAX_PROBLEMS:])
    elif result.status == "valid" and any(run.matters for run in result.runs.overdue):
        result.status = "unknown"
