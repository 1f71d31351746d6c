"""Goes through a stored log in order, and names the rows at fault. verify.py lists the steps.

A stretch of rows is first skimmed: hashed into the tree, whose root a checkpoint vouches for.
Only if anything is amiss is it gone through again, a signature at a time.
"""

import heapq
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from hashlib import sha256
from itertools import chain, islice, pairwise
from operator import itemgetter

import msgspec

from seamwitness.errors import SeamwitnessError, TamperedError
from seamwitness.log.chains import Recount, false_root
from seamwitness.log.keyring import KEY_ROW_STARTS, Keyring, is_key_row
from seamwitness.log.merkle import Tree, leaf_hash
from seamwitness.log.notes import Checkpoint, NoteError, OtherKeyError, checkpoint_text, row_note
from seamwitness.log.proofs import Proofs
from seamwitness.log.store import Store, StoredRow

MAX_PROBLEMS = 100
STRETCH = 4096
_LAST_NUMBER = 2**63 - 1

type Kept = bytes | Checkpoint
"""A checkpoint from elsewhere: its note, or what it says if the caller has checked that."""
type _Due = tuple[int, Kept, bool]
"""A checkpoint's size, itself, and whether it is the log's own."""


class Problem(msgspec.Struct):
    row: int | None
    message: str


class Head(msgspec.Struct, gc=False):
    """The fields that every version's rows have."""

    log: str
    seq: int
    kind: str
    role: str | None = None
    agent: str | None = None
    agent_seq: int | None = None
    general_seq: int | None = None


_decode_head = msgspec.json.Decoder(Head).decode


class Walk:
    def __init__(self, store: Store, keyring: Keyring, progress: Callable[[int], None]) -> None:
        self.keyring = keyring
        self.problems: list[Problem] = []
        self.more_problems = 0
        self.rows = 0
        self.checkpoints = 0
        self.skimmed_rows = 0
        self.skimmed_checkpoints = 0
        """Those whose signatures were not checked."""
        self.signed = False
        """Whether any signature was found good."""
        self.covered = 0
        self.last: Head | None = None
        self.roots: dict[int, bytes | None] = {}
        """The caller names sizes. Each gets its root once a checkpoint of the rows has it."""
        self._store = store
        self._progress = progress
        self._tree = Tree()
        self._unread = -(2**63)
        """The least number that a row not yet read may be stored under."""
        self._next = 0
        self._strays = 0
        self._shift = 0
        self._recount = Recount()
        self._recounted = 0
        self._miscounts: list[Problem] = []
        self._astray = False
        """A fault was named for which every later root differs."""
        self._foreign: tuple[Problem, str] | None = None
        """The problem that the rows just read share, and their fault."""

    def run(self, kept: Sequence[Kept], *, every_signature: bool) -> None:
        own = ((size, note, True) for size, note in self._store.checkpoints())
        others = sorted(((size_of(each), each, False) for each in kept), key=itemgetter(0))
        due: Iterator[_Due] = heapq.merge(own, others, key=itemgetter(0)) if others else own
        while stretch := self._stretch(due):
            if every_signature or self._astray or not self._skim(stretch):
                self._scrutinise(stretch)
        for row in self._stored():
            self._row(*row)
        if not self.problems:  # Otherwise a row that is missing would be named twice.
            self.problems = self._miscounts

    def problem(self, row: int | None, message: str) -> Problem:
        problem = Problem(row, message)
        if len(self.problems) < MAX_PROBLEMS:
            self.problems.append(problem)
        else:
            self.more_problems += 1
        return problem

    def _stretch(self, due: Iterator[_Due]) -> list[_Due]:
        stretch, end = [], self._tree.size + STRETCH
        for checkpoint in islice(due, STRETCH):
            stretch.append(checkpoint)
            if checkpoint[0] >= end:
                break
        return stretch

    def _skim(self, stretch: list[_Due]) -> bool:
        """Whether all is well. If not, only the keyring and the recount have moved on."""
        tree, keyring, head = deepcopy(self._tree), self.keyring, self.last
        seq, name, signed_by = tree.size, keyring.name, keyring.at(tree.size).line_start
        stored, append, opened = self._store.rows(self._unread), tree.append, 0
        recount = self._recount.problem
        try:
            for due in stretch:
                size, note, is_own = due
                for number, body, signature in islice(stored, max(size - seq, 0)):
                    # (2), and of (1) only that it names the right key.
                    head = _decode_head(body)
                    if not (head.seq == number == seq and head.log == name):
                        return False
                    if not signature.startswith(signed_by):
                        return False
                    if body.startswith(KEY_ROW_STARTS):
                        keyring.follow(row_note(body, signature), tree.root())
                        signed_by = keyring.at(seq + 1).line_start
                    if head.kind == "run_closed" and (fault := false_root(seq, body, tree.root())):
                        self._miscounted(seq, fault)
                    append(leaf := sha256(b"\0%b\n\n%b" % (body, signature)).digest())
                    if miscount := recount(head, leaf, body):
                        self._miscounted(seq, miscount)
                    seq += 1
                # (3), (4)
                if seq != size:
                    return False
                if is_own and isinstance(note, bytes) and due is not stretch[-1]:
                    if not note.startswith(
                        checkpoint_text(name, seq, tree.root()) + b"\n" + signed_by
                    ):
                        return False
                elif self._open(note) == Checkpoint(seq, tree.root()):
                    opened += 1
                else:
                    return False
                if size in self.roots:
                    self.roots[size] = tree.root()
        except (ValueError, RecursionError):
            return False
        finally:
            self._recounted = seq
        self.rows += seq - self._tree.size
        self.skimmed_rows += seq - self._tree.size
        self.checkpoints += len(stretch)
        self.skimmed_checkpoints += len(stretch) - opened
        if seq > self._tree.size:
            self._unread = self._next = seq
        self._tree, self.last, self.covered = tree, head, seq
        self._progress(self.rows)
        return True

    def _scrutinise(self, stretch: list[_Due]) -> None:
        stored = self._stored()
        for size, note, is_own in stretch:
            while self._tree.size < size and (row := next(stored, None)):
                self._row(*row)
            if checkpoint := self._own(size, note) if is_own else self._kept(note):
                self._checkpoint(checkpoint, is_own)
        if self._astray and checkpoint:
            self._get_back_on_track(checkpoint)

    def _stored(self) -> Iterator[tuple[StoredRow, StoredRow]]:
        """Each row not yet read, with the one after it."""
        unread = self._store.rows(self._unread) if self._unread <= _LAST_NUMBER else ()
        return pairwise(chain(unread, [(0, b"", b"")]))

    def _row(self, row: StoredRow, following: StoredRow) -> None:
        number, body, signature = row
        note = row_note(body, signature)
        self._unread, self.rows = number + 1, self.rows + 1
        self._progress(self.rows)
        # (1)
        try:
            head = self._open_row(row, note)
        except (ValueError, RecursionError) as error:
            self._stray(number, error)
        else:
            self._foreign = None
            self._place(head, number, following)
            is_new = head.seq >= self._recounted
            if is_new and (miscount := self._recount.problem(head, leaf_hash(note), body)):
                self._miscounted(head.seq, miscount)
            closes = is_new and head.kind == "run_closed"
            if closes and (fault := false_root(head.seq, body, self._tree.root())):
                self._miscounted(head.seq, fault)
        self._tree.append(leaf_hash(note))

    def _open_row(self, row: StoredRow, note: bytes) -> Head:
        seq = claimed if (claimed := _number_in(row)) is not None else row[0]
        head = _decode_head(self.keyring.open_row(seq, note))
        if head.log != self.keyring.name:
            raise NoteError("it belongs to another log")
        self.signed = True
        if is_key_row(row[1]):
            self.keyring.follow(note)
            try:
                in_step = not self._astray and seq == self._tree.size
                self.keyring.follow(note, self._tree.root() if in_step else None)
            except NoteError:
                self._fault(0, f"{span(0, seq)}: not as the new key took them over in row {seq}")
        return head

    def _stray(self, number: int, error: Exception) -> None:
        """Once a rotation is lost, all later rows are a stranger's: that is one problem."""
        self._strays += 1
        if self._foreign and self._foreign[1] == str(error):
            problem, fault = self._foreign
            problem.message = f"rows {problem.row} to {number} do not open; of each, {fault}"
        else:
            problem = self._fault(number, f"row {number} was edited or inserted: {error}")
            self._foreign = (problem, str(error)) if isinstance(error, OtherKeyError) else None

    def _place(self, head: Head, number: int, following: StoredRow) -> None:
        # (2) A stray may stand in the place of a row, or between two.
        expected = range(self._next, self._next + self._strays + 1)
        if head.seq < self._next or (
            head.seq not in expected and _number_in(following) in (self._next, expected.stop)
        ):
            self._fault(head.seq, f"row {head.seq} was moved or copied to place {number}")
            self._strays += 1
            return
        if head.seq not in expected:
            missing = span(expected[-1], head.seq)
            self._fault(expected[-1], f"{missing}: deleted, or moved from before row {head.seq}")
        elif number - head.seq not in (0, self._shift) and not self._strays:
            self._fault(head.seq, f"row {head.seq} was renumbered as {number}")
        self._next, self._shift, self._strays = head.seq + 1, number - head.seq, 0
        self.last = head

    def _miscounted(self, row: int, message: str) -> None:
        if len(self._miscounts) < MAX_PROBLEMS:
            self._miscounts.append(Problem(row, message))

    def _fault(self, row: int, message: str) -> Problem:
        self._astray = True
        return self.problem(row, message)

    def _open(self, note: Kept) -> Checkpoint:
        if isinstance(note, Checkpoint):
            return note
        checkpoint, self.signed = self.keyring.open_checkpoint(note), True
        return checkpoint

    def _own(self, size: int, note: Kept) -> Checkpoint | None:
        # (3)
        try:
            checkpoint = self._open(note)
            if checkpoint.size != size:
                raise NoteError(f"it was signed for {checkpoint.size} rows")
        except NoteError as error:
            if not isinstance(error, OtherKeyError):
                self.problem(None, f"the checkpoint of {size} rows was edited: {error}")
            elif not self._foreign:
                self._by_another_key(size, "the log's checkpoint", error)
            return None
        return checkpoint

    def _kept(self, note: Kept) -> Checkpoint | None:
        # (4)
        try:
            return self._open(note)
        except NoteError as error:
            said = note if isinstance(note, Checkpoint) else Checkpoint.parse(note)
            # A witness that knows only the old key may have kept only its signature.
            for key in self.keyring.keys:
                if key.overlap_until and isinstance(note, bytes):
                    with suppress(NoteError):
                        return Checkpoint.open(note, key.verifier)
            agrees = said == Checkpoint(self._tree.size, self._tree.root())
            if not isinstance(error, OtherKeyError) or (agrees and not self.problems):
                raise SeamwitnessError(
                    f"the kept checkpoint of {said.size} rows cannot be used: {error}"
                ) from None
            self._by_another_key(said.size, "the kept checkpoint", error)
            return None

    def _by_another_key(self, size: int, whose: str, error: NoteError) -> None:
        if size <= self._reached():
            self.problem(None, f"{whose} of {size} rows is not of this history: {error}")
        else:
            self._cut(size, f"{whose}, under a key that no row hands over to,")

    def _reached(self) -> int:
        return max(self._tree.size, self._next + self._strays)

    def _cut(self, size: int, whose: str) -> None:
        reached = self._reached()
        self._fault(reached, f"{span(reached, size)}: cut off, though {whose} has {size} rows")
        self._next, self._strays = size, 0

    def _checkpoint(self, checkpoint: Checkpoint, is_own: bool) -> None:
        self.checkpoints += 1
        whose = "the log's checkpoint" if is_own else "the kept checkpoint"
        if checkpoint.size > self._reached():
            self._cut(checkpoint.size, whose)
        elif checkpoint == Checkpoint(self._tree.size, self._tree.root()):
            self.covered = checkpoint.size
            if checkpoint.size in self.roots:
                self.roots[checkpoint.size] = checkpoint.root
        elif not self._astray:
            # The log's own checkpoints may have been signed again along with its rows.
            start = self.covered if is_own else 0
            self._fault(start, f"{span(start, checkpoint.size)}: not as {whose} has them")

    def _get_back_on_track(self, checkpoint: Checkpoint) -> None:
        """Stored subtrees that give the signed root spare the rest of the log its signatures."""
        if self._strays or self._shift or self._next < checkpoint.size:
            return
        try:
            tree = Tree.of(checkpoint.size, Proofs(self._store).root)
        except (TamperedError, sqlite3.OperationalError):
            return
        if tree.root() == checkpoint.root:
            self._tree, self._astray, self.covered = tree, False, checkpoint.size
            # A deleted row has let the walk run ahead.
            self.rows -= self._next - tree.size
            self._unread = self._next = tree.size


def size_of(kept: Kept) -> int:
    return (kept if isinstance(kept, Checkpoint) else Checkpoint.parse(kept)).size


def span(start: int, end: int) -> str:
    return f"row {start}" if end - start == 1 else f"rows {start} to {end - 1}"


def _number_in(row: StoredRow) -> int | None:
    """Unverified: it only decides which key to try, and how to word a problem."""
    try:
        return _decode_head(row[1]).seq
    except (ValueError, RecursionError):
        return None
