"""The entries of a bundle's log, from the store."""

from collections import deque
from collections.abc import Iterator, Sequence

from seamwitness.errors import SeamwitnessError
from seamwitness.evidence.bundle import Entry, Header, decode_head
from seamwitness.evidence.survey import heads
from seamwitness.log.chains import is_general
from seamwitness.log.cosignatures import Cosignatures
from seamwitness.log.merkle import leaf_hash, root_of
from seamwitness.log.notes import row_note
from seamwitness.log.proofs import SMALLEST_KEPT, Proofs
from seamwitness.log.store import Store, StoredRow

RECENT_CHECKPOINTS = 256
"""A bundle can be checked against any of these, which an auditor may have fetched just before."""


class Entries:
    """The agent's rows and the general ones, with a hash for each subtree in between."""

    def __init__(
        self, store: Store, header: Header, cosigned: tuple[int, bytes] | None, held: Sequence[int]
    ) -> None:
        self._store, self._header, self._proofs = store, header, Proofs(store)
        query = "SELECT size FROM checkpoints ORDER BY size DESC LIMIT ?"
        recent = [size for (size,) in store.db.execute(query, (RECENT_CHECKPOINTS,))]
        self._size = size = recent[0]
        if max(held, default=0) > size:
            raise SeamwitnessError(
                f"the checkpoint given has {max(held)} rows and the log only {size}:"
                " this is an older copy, or the log was cut"
            )
        self._notes = dict(
            [(size, Cosignatures(store).note(size)), *([cosigned] if cosigned else [])]
        )
        self._cuts = sorted({*recent, *held, *self._notes}, reverse=True)
        self._at = 0
        self._passed: deque[StoredRow] = deque(maxlen=SMALLEST_KEPT)
        """The last rows that were left out, which spare a query where agents take turns."""

    def __iter__(self) -> Iterator[Entry]:
        for seq, body, signature in self._rows():
            if seq >= self._cuts[-1] or seq > self._at:
                yield from self._up_to(seq)
            yield Entry(body.decode(), signature.decode())
            self._at += 1
        yield from self._up_to(self._size)

    def _rows(self) -> Iterator[StoredRow]:
        agent, last = self._header.agent, self._header.last
        for head, body, signature in heads(self._store, 0, last + 1):
            if head.agent == agent or is_general(head) or head.seq == last:
                yield head.seq, body, signature
                self._passed.clear()
            else:
                self._passed.append((head.seq, body, signature))
        # The checkpoints may be under a later key.
        for seq, body, signature in self._store.key_rows():
            if last < seq < self._size and decode_head(body).kind == "key_rotated":
                yield seq, body, signature

    def _up_to(self, end: int) -> Iterator[Entry]:
        while self._cuts and self._cuts[-1] <= end:
            yield from self._skips(cut := self._cuts.pop())
            if cut in self._notes:
                yield Entry(checkpoint=self._notes[cut].decode())
        yield from self._skips(end)

    def _skips(self, end: int) -> Iterator[Entry]:
        while (start := self._at) < end:
            fits = 1 << (end - start).bit_length() - 1
            self._at += (width := min(fits, start & -start or fits))
            yield Entry(skip=width, hash=self._root(start, self._at))

    def _root(self, start: int, end: int) -> bytes:
        if not (self._passed and self._passed[0][0] <= start and end <= self._passed[-1][0] + 1):
            return self._proofs.root(start, end)
        passed = (row for row in self._passed if start <= row[0] < end)
        return root_of([leaf_hash(row_note(body, signature)) for _, body, signature in passed])
