"""Checks a log with its public key alone, and names what is wrong with it.

1. Each row's note opens under the key.
2. The numbers signed into the rows count up from 0, and are those they are stored under.
3. Each checkpoint opens under the key, and its root is that of the rows below its size.
4. The same holds for checkpoints kept elsewhere.
5. Whatever could not be checked is said.
"""

import heapq
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Literal

import msgspec

from seamwitness.log import database
from seamwitness.log.merkle import Tree, leaf_hash
from seamwitness.log.notes import Checkpoint, NoteError, Verifier, row_note
from seamwitness.log.store import Store, StoredRow

MAX_PROBLEMS = 100


class Problem(msgspec.Struct):
    row: int | None
    message: str


class Verification(msgspec.Struct):
    status: Literal["valid", "tampered", "unknown"]
    log: str
    rows: int
    checkpoints: int
    problems: list[Problem]
    more_problems: int
    not_checked: list[str]


class _Head(msgspec.Struct):
    """The fields that every version's rows have."""

    log: str
    seq: int
    kind: str
    role: str | None = None


_decode_head = msgspec.json.Decoder(_Head).decode


def verify(
    store: Store,
    verifier: Verifier,
    kept: Sequence[Checkpoint] = (),
    progress: Callable[[int], None] = lambda _: None,
) -> Verification:
    walk = _Walk(verifier)
    try:
        with database.transaction(store.db):  # One snapshot of a log that may be growing.
            walk.run(store, kept, progress)
    except sqlite3.DatabaseError as error:
        walk.problem(None, f"the database is damaged after {walk.tree.size} rows: {error}")
    if walk.tree.size and not walk.signed:
        walk.problems.insert(0, Problem(None, "this key signed no row: is it this log's key?"))
    return Verification(
        status="tampered" if walk.problems else "valid" if walk.covered else "unknown",
        log=verifier.name,
        rows=walk.tree.size,
        checkpoints=walk.checkpoints,
        problems=walk.problems,
        more_problems=walk.more_problems,
        not_checked=list(_not_checked(walk, kept)),
    )


class _Walk:
    def __init__(self, verifier: Verifier) -> None:
        self.verifier = verifier
        self.tree = Tree()
        self.problems: list[Problem] = []
        self.more_problems = 0
        self.signed = 0
        self.checkpoints = 0
        self.covered = 0
        self.last: _Head | None = None
        self._next = 0
        self._strays = 0
        self._shift = 0

    def run(
        self, store: Store, kept: Sequence[Checkpoint], progress: Callable[[int], None]
    ) -> None:
        due = heapq.merge(
            ((checkpoint, "the log's checkpoint") for checkpoint in self._opened(store)),
            sorted(((c, "the kept checkpoint") for c in kept), key=lambda pair: pair[0].size),
            key=lambda pair: pair[0].size,
        )
        stored = pairwise(chain(store.rows(), [(0, b"", b"")]))
        for checkpoint, whose in due:
            while self.tree.size < checkpoint.size and (row := next(stored, None)):
                self._row(*row)
                progress(self.tree.size)
            self._checkpoint(checkpoint, whose)
        for row in stored:
            self._row(*row)
            progress(self.tree.size)

    def problem(self, row: int | None, message: str) -> None:
        if len(self.problems) < MAX_PROBLEMS:
            self.problems.append(Problem(row, message))
        else:
            self.more_problems += 1

    def _row(self, row: StoredRow, following: StoredRow) -> None:
        number, body, signature = row
        note = row_note(body, signature)
        self.tree.append(leaf_hash(note))
        # (1)
        try:
            head = _decode_head(self.verifier.open(note))
            if head.log != self.verifier.name:
                raise NoteError("it belongs to another log")
        except ValueError as error:
            self.problem(number, f"row {number} was edited or inserted: {error}")
            self._strays += 1
            return
        self.signed += 1
        # (2) A stray may stand in the place of a row, or between two.
        expected = range(self._next, self._next + self._strays + 1)
        if head.seq < self._next or (
            head.seq not in expected and _number_in(following) in (self._next, expected.stop)
        ):
            self.problem(head.seq, f"row {head.seq} was moved or copied to place {number}")
            self._strays += 1
            return
        if head.seq not in expected:
            missing = _span(expected[-1], head.seq)
            self.problem(expected[-1], f"{missing}: deleted, or moved from before row {head.seq}")
        elif number - head.seq not in (0, self._shift) and not self._strays:
            self.problem(head.seq, f"row {head.seq} was renumbered as {number}")
        self._next, self._shift, self._strays = head.seq + 1, number - head.seq, 0
        self.last = head

    def _opened(self, store: Store) -> Iterator[Checkpoint]:
        for size, note in store.checkpoints():
            # (3)
            try:
                checkpoint = Checkpoint.open(note, self.verifier)
                if checkpoint.size != size:
                    raise NoteError(f"it was signed for {checkpoint.size} rows")
            except NoteError as error:
                self.problem(None, f"the checkpoint of {size} rows was edited: {error}")
            else:
                yield checkpoint

    def _checkpoint(self, checkpoint: Checkpoint, whose: str) -> None:
        # (3), (4)
        self.checkpoints += 1
        reached = max(self.tree.size, self._next + self._strays)
        if checkpoint.size > reached:
            cut = _span(reached, checkpoint.size)
            self.problem(reached, f"{cut}: cut off, though {whose} has {checkpoint.size} rows")
            self._next, self._strays = checkpoint.size, 0
        elif checkpoint == Checkpoint(self.tree.size, self.tree.root()):
            self.covered = checkpoint.size
        elif not self.problems:  # Otherwise every later root differs for the reason given.
            # The log's own checkpoints may have been signed again along with its rows.
            start = self.covered if whose.startswith("the log") else 0
            self.problem(start, f"{_span(start, checkpoint.size)}: not as {whose} has them")


def _number_in(row: StoredRow) -> int | None:
    """Unverified: it only decides how to word a problem."""
    try:
        return _decode_head(row[1]).seq
    except ValueError:
        return None


def _span(start: int, end: int) -> str:
    return f"row {start}" if end - start == 1 else f"rows {start} to {end - 1}"


def _not_checked(walk: _Walk, kept: Sequence[Checkpoint]) -> Iterator[str]:
    # (5)
    size = walk.tree.size
    held = max((checkpoint.size for checkpoint in kept), default=0)
    if not size:
        yield "The log is empty, as it would be if it had been wiped."
    elif not walk.problems and walk.covered < size:
        yield f"No checkpoint covers {_span(walk.covered, size)}."
    if size and not (walk.last and (walk.last.kind, walk.last.role) == ("stop", "sink")):
        yield "The log does not end with a stop: the sidecar is running, crashed, or rows were cut."
    if not kept:
        yield "Whether rows were cut from the end. Keep a checkpoint elsewhere; give --checkpoint."
    elif held < size:
        yield f"Whether rows were cut from the end: the kept checkpoint has {held} of {size} rows."
    if held < size:
        yield f"Whether the key's owner signed {_span(held, size)} again with other contents."
