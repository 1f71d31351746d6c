"""Reads a log from the start and as it grows, giving out only rows that it has verified."""

import sqlite3
from collections.abc import Iterator

import msgspec

from seamwitness.errors import SeamwitnessError, TamperedError
from seamwitness.log import rows
from seamwitness.log.keyring import Keyring, is_key_row
from seamwitness.log.merkle import Tree, leaf_hash
from seamwitness.log.notes import Checkpoint, NoteError, Verifier, row_note
from seamwitness.log.store import Store, StoredRow

_BATCH = 4096


class Follower:
    """A checkpoint vouches for a whole batch, which is far quicker than a signature a row."""

    def __init__(self, store: Store, verifier: Verifier, tree: Tree | None = None) -> None:
        """`verifier` is any of the log's keys. It goes on from a trusted `tree`."""
        self.store = store
        try:
            self.keyring = Keyring.read(store, verifier)
        except sqlite3.OperationalError as error:
            raise SeamwitnessError(f"cannot read the log: {error}") from None
        except (NoteError, sqlite3.DatabaseError) as error:
            raise _tampered(f"in a row about its keys: {error}") from None
        self.tree = tree or Tree()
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
        found = list(map(self.opened, self.store.rows(start, count)))
        if [row.seq for row in found] != list(range(start, start + count)):
            raise _tampered(f"near row {start}: rows are missing or out of order")
        return found

    def opened(self, stored: StoredRow) -> rows.AnyRow:
        """One of those, from any connection."""
        seq, body, signature = stored
        try:
            row = self._decode(self.keyring.open_row(seq, row_note(body, signature)))
        except NoteError as error:
            raise _tampered(f"near row {seq}: {error}") from None
        if row.seq != seq:
            raise _tampered(f"near row {seq}: rows are missing or out of order")
        return row

    def _next_batch(self) -> list[bytes]:
        start = self.tree.size
        note = self.store.checkpoint_from(start + _BATCH) or self.store.newest_checkpoint()
        size = Checkpoint.parse(note).size if note is not None else 0
        if note and size > start:
            stored = list(self.store.rows(start, min(size - start, 2**62)))
            for _, body, signature in stored:
                self._append(body, signature)
            # Opened only now, since its key may be one that these rows bring.
            if Checkpoint(self.tree.size, self.tree.root()) != self.keyring.open_checkpoint(note):
                raise NoteError(f"rows {start} to {size - 1} are not those signed")
            self.checkpointed = size
        else:
            if note and size == start != self.checkpointed:  # It was resumed just here.
                if Checkpoint(size, self.tree.root()) != self.keyring.open_checkpoint(note):
                    raise NoteError(f"the rows before {size} are not those signed")
            elif note and size != self.checkpointed:
                self.keyring.open_checkpoint(note)
            self.checkpointed = size
            stored = list(self.store.rows(start, _BATCH))
            for _, body, signature in stored:
                text = self.keyring.open_row(self.tree.size, row_note(body, signature))
                if self._decode(text).seq != self.tree.size:
                    raise NoteError("a row is missing or out of order")
                self._append(body, signature)
        return [body for _, body, _ in stored]

    def _append(self, body: bytes, signature: bytes) -> None:
        note = row_note(body, signature)
        if is_key_row(body):
            self.keyring.follow(note, self.tree.root())
        self.tree.append(leaf_hash(note))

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
