"""Reads a log from the start and as it grows, giving out only rows that it has verified."""

import sqlite3
from collections.abc import Iterator

import msgspec

from seamwitness.errors import SeamwitnessError, TamperedError
from seamwitness.log import rows
from seamwitness.log.merkle import Tree, leaf_hash
from seamwitness.log.notes import Checkpoint, NoteError, Verifier, row_note
from seamwitness.log.store import Store

_BATCH = 4096


class Follower:
    """A checkpoint vouches for a whole batch, which is far quicker than a signature a row."""

    def __init__(self, store: Store, verifier: Verifier) -> None:
        self.store = store
        self.verifier = verifier
        self.tree = Tree()
        self.checkpointed = 0
        self._fault: TamperedError | None = None

    def new_rows(self) -> Iterator[rows.AnyRow]:
        """Must be read to its end."""
        if self._fault:
            raise self._fault
        try:
            while batch := self._next_batch():
                yield from map(self._decode, batch)
        except sqlite3.OperationalError as error:
            raise SeamwitnessError(f"cannot read the log: {error}") from None
        except (NoteError, sqlite3.DatabaseError) as error:
            self._fault = _tampered(f"near row {self.tree.size}: {error}")
            raise self._fault from None

    def read_again(self, start: int, count: int) -> list[rows.AnyRow]:
        """Rows that were given out before and not kept."""
        try:
            notes = [row_note(body, sig) for _, body, sig in self.store.rows(start, count)]
            found = [self._decode(self.verifier.open(note)) for note in notes]
        except NoteError as error:
            raise _tampered(f"near row {start}: {error}") from None
        if [row.seq for row in found] != list(range(start, start + count)):
            raise _tampered(f"near row {start}: rows are missing or out of order")
        return found

    def _next_batch(self) -> list[bytes]:
        start = self.tree.size
        note = self.store.checkpoint_from(start + _BATCH) or self.store.newest_checkpoint()
        checkpoint = Checkpoint.open(note, self.verifier) if note is not None else None
        if checkpoint and checkpoint.size > start:
            stored = list(self.store.rows(start, checkpoint.size - start))
            for _, body, signature in stored:
                self.tree.append(leaf_hash(row_note(body, signature)))
            if Checkpoint(self.tree.size, self.tree.root()) != checkpoint:
                raise NoteError(f"rows {start} to {checkpoint.size - 1} are not those signed")
            self.checkpointed = checkpoint.size
        else:
            stored = list(self.store.rows(start, _BATCH))
            for _, body, signature in stored:
                note = row_note(body, signature)
                if self._decode(self.verifier.open(note)).seq != self.tree.size:
                    raise NoteError("a row is missing or out of order")
                self.tree.append(leaf_hash(note))
        return [body for _, body, _ in stored]

    def _decode(self, body: bytes) -> rows.AnyRow:
        try:
            return rows.decode(body)
        except msgspec.DecodeError as error:
            self._fault = TamperedError(
                f"the log has a signed row that this version cannot read ({error}); upgrade"
            )
            raise self._fault from None


def _tampered(cause: str) -> TamperedError:
    return TamperedError(f"the log does not verify {cause}; `seamwitness verify` names the rows")
